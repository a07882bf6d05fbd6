"""Accuracy of the results of a swarm's peers, with the swarm's graph as ground truth."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np

from commonfinder.plugin import Rank

from .accuracy import Accuracy, Prediction, accuracy
from .graphs.hops import UserIndices, find_candidates
from .swarm import Swarm


def estimate_accuracy(swarm: Swarm, users: Iterable[str] | None = None) -> Accuracy:
    """Measure `Peer.estimate`, which uses only coordinates, over all two-hop non-friends."""
    graph = swarm.graph
    coordinates = np.array([swarm[label].coordinate for label in swarm])

    def predict(user: int, candidates: UserIndices) -> Prediction:
        return swarm[graph.labels[user]].estimate_many(coordinates[candidates])

    return accuracy(graph, predict, None if users is None else map(graph.index, users))


async def top_ratio(swarm: Swarm, rank: Rank = "mutual", k: int = 10) -> float:
    """Return the mean ratio of the true counts of `recommend`'s top `k` to those of the best."""
    graph, ratios = swarm.graph, []
    for user, label in enumerate(swarm):
        candidates, true_counts = find_candidates(graph, user)
        if len(candidates):
            suggestions = await swarm[label].recommend(k, rank)
            users = [graph.index(swarm.label(item.peer_id)) for item in suggestions]
            top_count = true_counts[np.isin(candidates, users)].sum()
            ratios.append(top_count / np.sort(true_counts)[-k:].sum())
    return fmean(ratios)
