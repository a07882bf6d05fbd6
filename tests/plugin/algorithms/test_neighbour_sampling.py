import numpy as np
import pytest

from commonfinder.plugin.algorithms.sampling import (
    SAMPLE_COUNT,
    TOP_SAMPLE_COUNT,
    choose_samples,
    compute_sample_weights,
)


def test_top_samples_come_first_and_weighted_total_is_unbiased():
    counts = np.tile(np.arange(1, 501), (200, 1))
    chosen = choose_samples(counts, np.random.default_rng(0).random(counts.shape))
    assert (chosen[:, :TOP_SAMPLE_COUNT] == 499 - np.arange(TOP_SAMPLE_COUNT)).all()
    assert all(len(set(row)) == SAMPLE_COUNT for row in chosen.tolist())
    weighted_totals = (chosen + 1) @ compute_sample_weights(500)
    assert weighted_totals.mean() == pytest.approx(counts[0].sum(), rel=0.02)


def test_new_candidate_replaces_at_most_one_sample():
    rng = np.random.default_rng(0)
    counts, uniforms = rng.integers(1, 30, 300), rng.random(300)
    chosen = [set(choose_samples(counts[:n], uniforms[:n]).tolist()) for n in range(300)]
    assert all(len(chosen[n + 1] - chosen[n]) <= 1 for n in range(299))


def test_small_candidate_set_precedes_padding_and_has_unit_weights():
    counts = np.tile([0, 1, 0, 0], 50)
    chosen = choose_samples(counts, np.random.default_rng(0).random(200))
    assert counts[chosen[:50]].all()
    assert (compute_sample_weights(50) == 1).all()
