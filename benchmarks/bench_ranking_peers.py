"""A tenth of a school's friendships are hidden, and real peers who get the rest predict them."""

from collections.abc import AsyncIterator

import numpy as np
from measure import DATA_DIRECTORY, Row

from commonfinder.sim_harness import load_graph, open_swarm
from commonfinder.sim_harness.experiments.holdout import hold_out_edges, select_test_users
from commonfinder.sim_harness.experiments.link_prediction import MUTUAL_COUNT, OURS, count_hits


async def measure() -> AsyncIterator[Row]:
    graph, rng = load_graph(DATA_DIRECTORY / "facebook100/Reed98.mat"), np.random.default_rng(0)
    visible, hidden = hold_out_edges(graph, 0.1, rng)
    users = select_test_users(visible, hidden, rng, graph.user_count)
    expected = count_hits(visible, hidden, users, rng, include_central=False)
    async with open_swarm(visible) as swarm:
        await swarm.settle()
        # Mutual count has many ties, which peers and the experiment break differently.
        for rank, method, tolerance in (("best", OURS, 0.01), ("mutual", MUTUAL_COUNT, 0.03)):
            hit_count, expected_count = 0, int(expected[method].sum())
            for label in (graph.labels[user] for user in users):
                suggested = {swarm.label(s.peer_id) for s in await swarm[label].recommend(10, rank)}
                hit_count += len(suggested.intersection(hidden.friends(label)))
            yield Row(
                f"Reed98, hidden links in the top ten of {len(users)} real peers, by {rank}",
                f"{hit_count:,}; the experiment {expected_count:,}",
                f"within {tolerance:.0%}",
                abs(hit_count - expected_count) <= tolerance * expected_count,
            )
