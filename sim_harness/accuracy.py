"""Accuracy metrics for predicted mutual friend counts (CommonFinder, sections 9.1.3 and 9.4.3)."""

from collections.abc import Callable, Iterable
from math import nan
from operator import index
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .graphs.graph import Graph
from .graphs.hops import UserIndices, find_candidates

Prediction = tuple[NDArray[Any], NDArray[Any]]
# Maps a user and its candidates to an estimated count and a ranking score per candidate.
Predictor = Callable[[int, UserIndices], Prediction]


class Accuracy(NamedTuple):
    """Both fields are NaN if no user has a two-hop non-friend."""

    nmae: float
    top_ratio: float


def create_dot_predictor(positions: NDArray[np.floating]) -> Predictor:
    """Return a predictor whose estimate is the rounded dot product of two `positions`."""

    def predict(user: int, candidates: UserIndices) -> Prediction:
        scores = positions[candidates] @ positions[user]
        return np.maximum(np.rint(scores), 1), scores

    return predict


def accuracy(
    graph: Graph, predict: Predictor, users: Iterable[int] | None = None, k: int = 10
) -> Accuracy:
    """Evaluate `predict` on all two-hop non-friends of `users` (user indices; by default all).

    NMAE is Eq. 20. `top_ratio` is the true count of the `k` highest-scored candidates divided by
    that of the best `k`, averaged over users. The paper's numerator is the predicted count, which
    rewards overestimation.
    """
    if k < 1:
        raise ValueError(f"k is {k}; it must be at least 1")
    total_error = total_count = 0.0
    ratios = []
    for user in range(graph.user_count) if users is None else map(index, users):
        candidates, true_counts = find_candidates(graph, user)
        if not len(candidates):
            continue
        estimates, scores = predict(user, candidates)
        total_error += np.abs(estimates - true_counts).sum()
        total_count += true_counts.sum()
        # Break ties at random: graph files often list high-degree users first.
        tie_keys = np.random.default_rng(user).random(len(candidates))
        top_k = np.lexsort((tie_keys, -scores.astype(np.float64)))[:k]
        ratios.append(true_counts[top_k].sum() / np.sort(true_counts)[-k:].sum())
    if not ratios:
        return Accuracy(nan, nan)
    return Accuracy(float(total_error / total_count), float(np.mean(ratios)))
