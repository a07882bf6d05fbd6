import numpy as np
import pytest

from commonfinder.plugin.algorithms import hinge


@pytest.mark.parametrize(
    ("count", "score", "expected"),
    [(1, -2, 0), (1, -0.5, 0.125), (1, 0, 0.5), (1, 2, 2.5), (2, 2, 0), (2, -2, 2.5)],
)
def test_loss_is_the_smooth_hinge(count, score, expected):
    signs = hinge.compute_signs(np.array([[count]]), np.array([1, 2]))
    value = hinge.compute_loss(np.array([[float(score)]]), np.zeros((1, 1)), signs, np.ones((1, 1)))
    assert value == pytest.approx([expected])


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    scores, thresholds = rng.normal(size=(3, 9)), rng.normal(size=(3, len(hinge.LEVELS) - 1))
    signs, weights = hinge.compute_signs(rng.integers(1, 40, (3, 9))), rng.random((3, 9))

    def differentiate(function, point):
        steps = 1e-6 * np.eye(point.shape[1])
        return np.transpose([(function(point + e) - function(point - e)) / 2e-6 for e in steps])

    score_gradient = hinge.compute_score_gradient(scores, thresholds, signs, weights)
    threshold_gradient = hinge.compute_threshold_gradient(scores, thresholds, signs, weights)
    expected = differentiate(lambda s: hinge.compute_loss(s, thresholds, signs, weights), scores)
    assert score_gradient == pytest.approx(expected, abs=1e-5)
    expected = differentiate(lambda t: hinge.compute_loss(scores, t, signs, weights), thresholds)
    assert threshold_gradient == pytest.approx(expected, abs=1e-5)


def test_to_counts_is_independent_of_threshold_order():
    scores = np.array([[-9, 0, 0.5, 1, 9]] * 2)
    thresholds = np.array([[0, 1, 2], [2, 0.5, -10]])
    mapped = hinge.to_counts(scores, thresholds, np.array([1, 2, 5, 9]))
    assert mapped.tolist() == [[1, 2, 2, 5, 9], [2, 2, 5, 5, 9]]


def test_levels_are_exact_for_small_counts_and_close_for_large():
    counts = np.arange(1, 700)
    rounded = hinge.to_counts(counts, hinge.compute_boundaries())
    assert (rounded[:10] == counts[:10]).all()
    assert np.abs(rounded / counts - 1).max() < 0.1
