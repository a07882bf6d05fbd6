import numpy as np
import pytest

from commonfinder.plugin.algorithms import conjugate


def compute_rosenbrock(point):
    x, y = point.T
    return (1 - x) ** 2 + 100 * (y - x**2) ** 2


def compute_rosenbrock_gradient(point):
    x, y = point.T
    return np.stack([2 * (x - 1) - 400 * x * (y - x**2), 200 * (y - x**2)], axis=1)


START_POINTS = np.array([[-1.2, 1], [2, -1], [0, 0], [1, 1]])


def test_n_dimensional_quadratic_converges_in_n_iterations():
    curvature, optimum = np.array([1.0, 4, 20, 100]), np.array([[1, -2, 0.5, 0.1], [0, 1, 1, -1]])
    result = conjugate.minimise_loss(
        lambda x: (curvature * (x - optimum) ** 2).sum(axis=1) / 2,
        lambda x: curvature * (x - optimum),
        np.zeros((2, 4)),
        iterations=4,
    )
    assert result == pytest.approx(optimum, abs=1e-6)


def test_rosenbrock_converges_with_non_increasing_loss():
    state = conjugate.start_search(START_POINTS)
    for _ in range(300):
        previous_loss = compute_rosenbrock(state.point)
        state = conjugate.step_search(compute_rosenbrock, compute_rosenbrock_gradient, state)
        assert (compute_rosenbrock(state.point) <= previous_loss).all()
    assert state.point == pytest.approx(np.ones((4, 2)), abs=1e-2)


@pytest.mark.parametrize(
    ("last_gradient", "last_direction"),
    [([0.5, 0], [9, 9]), ([2, 0], [0, 9])],
    ids=["ascent direction", "negative beta"],
)
def test_search_restarts_along_the_gradient(last_gradient, last_direction):
    state = conjugate.SearchState(*np.array([[[1.0, 0]], [last_gradient], [last_direction]]))
    state = conjugate.step_search(lambda x: (x**2).sum(axis=1) / 2, lambda x: x, state)
    assert state.direction.tolist() == [[-1, 0]]


def test_batched_result_equals_single_row_results():
    batched = conjugate.minimise_loss(
        compute_rosenbrock, compute_rosenbrock_gradient, START_POINTS, 5
    )
    for start, expected in zip(START_POINTS, batched, strict=True):
        single = conjugate.minimise_loss(
            compute_rosenbrock, compute_rosenbrock_gradient, start[None], 5
        )
        assert single[0] == pytest.approx(expected)
