"""Precision@10 of `rank="best"` and of other link predictors, as multiples of mutual count's."""

from collections.abc import AsyncIterator
from statistics import mean

import numpy as np
from measure import DATA_DIRECTORY, Row

from commonfinder.sim_harness import Graph, load_graph
from commonfinder.sim_harness.experiments.holdout import (
    hold_out_edges,
    select_test_users,
    split_by_time,
)
from commonfinder.sim_harness.experiments.link_prediction import (
    MUTUAL_COUNT,
    OURS,
    SHARE_SCORE,
    count_hits,
)

_TEST_SCHOOLS = "Caltech36", "Reed98", "Haverford76", "Cornell5"
_SCHOOL_USER_COUNT, _NEW_ORLEANS_USER_COUNT = 800, 1600


def compare_methods(
    visible: Graph, hidden: Graph, user_count: int, **options: float
) -> tuple[dict[str, float], str]:
    """Return each method's ratio to mutual count, and a description of them all."""
    rng = np.random.default_rng(1)
    users = select_test_users(visible, hidden, rng, user_count)
    hits = count_hits(visible, hidden, users, rng, **options)
    baseline = hits.pop(MUTUAL_COUNT).sum()
    ratios = {method: float(counts.sum() / baseline) for method, counts in hits.items()}
    description = ", ".join(f"{method} {ratio:.2f}" for method, ratio in ratios.items())
    return ratios, f"{description} (mutual count: {baseline / len(users) / 10:.3f})"


def _build_mean_row(title: str, results: list[dict[str, float]], target: float | None) -> Row:
    """Without a `target`, it is the share score's mean."""
    ours, share = (mean(each[method] for each in results) for method in (OURS, SHARE_SCORE))
    target = target or share
    return Row(title, f"{ours:.3f}; share score {share:.3f}", f"{target:.2f}", ours >= target)


async def measure() -> AsyncIterator[Row]:
    for fraction, target in ((0.1, 1.4), (0.5, None)):
        results = []
        for name in _TEST_SCHOOLS:
            graph = load_graph(DATA_DIRECTORY / "facebook100" / f"{name}.mat")
            split = hold_out_edges(graph, fraction, np.random.default_rng(0))
            ratios, description = compare_methods(*split, _SCHOOL_USER_COUNT)
            results.append(ratios)
            yield Row(f"{name}, {fraction:.0%} hidden", description)
        yield _build_mean_row(f"Mean over the schools, {fraction:.0%} hidden", results, target)
    graph, results = load_graph(DATA_DIRECTORY / "large/facebook-neworleans-monthly.txt.gz"), []
    for tenths in (7, 8):
        past, future = split_by_time(graph, tenths)
        ratios, description = compare_methods(past, future, _NEW_ORLEANS_USER_COUNT)
        results.append(ratios)
        yield Row(f"New Orleans, {tenths}0% known", description)
    yield _build_mean_row("Mean over the two periods", results, 1.2)
    for days in (0, 100):
        options = {"include_central": False, "history_days": days}
        _, description = compare_methods(past, future, _NEW_ORLEANS_USER_COUNT, **options)
        yield Row(f"New Orleans, 80% known, on a peer that started {days} days ago", description)
