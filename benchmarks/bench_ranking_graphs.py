"""`rank="best"` against the share score on other kinds of graph, and for users with few friends."""

from collections.abc import AsyncIterator

import numpy as np
from measure import DATA_DIRECTORY, Row

from commonfinder.sim_harness import Graph, load_graph
from commonfinder.sim_harness.experiments.holdout import (
    hold_out_edges,
    select_test_users,
    split_by_time,
)
from commonfinder.sim_harness.experiments.link_prediction import OURS, SHARE_SCORE, count_hits

_GRAPH_PATHS = (
    "formats/facebook_combined.txt",
    "formats/copenhagen_fb_friends.csv",
    "formats/lastfm_asia_edges.csv",
    "large/youtube.mat",
    "large/flickr-7575.txt.gz",
    "trust/out.advogato",
    "formats/dolphins.gml",
    "formats/quakers-network.graphml",
)
_USER_COUNT = 600


def _compare_with_share_score(title: str, visible: Graph, hidden: Graph, max_degree: float) -> Row:
    rng = np.random.default_rng(1)
    users = select_test_users(visible, hidden, rng, visible.user_count)
    users = [user for user in users if visible.degrees[user] <= max_degree]
    users = users[: _USER_COUNT if max_degree == np.inf else 5 * _USER_COUNT]
    hits = count_hits(visible, hidden, users, rng, include_central=False)
    ours, share = hits[OURS].sum(), hits[SHARE_SCORE].sum()
    error = np.std(hits[OURS] - hits[SHARE_SCORE]) * len(users) ** 0.5
    measured = f"{ours} hits; share score {share}; standard error of the difference {error:.0f}"
    return Row(title, measured, "no fewer", bool(ours >= share))


async def measure() -> AsyncIterator[Row]:
    for path in _GRAPH_PATHS:
        graph = load_graph(DATA_DIRECTORY / path)
        for fraction in (0.1, 0.5):
            split = hold_out_edges(graph, fraction, np.random.default_rng(0))
            yield _compare_with_share_score(f"{graph.name}, {fraction:.0%} hidden", *split, np.inf)
    split = split_by_time(
        load_graph(DATA_DIRECTORY / "large/facebook-neworleans-monthly.txt.gz"), 8
    )
    yield _compare_with_share_score("New Orleans, 80% known, under five friends", *split, 4)
