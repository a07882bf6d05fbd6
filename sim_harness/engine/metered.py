"""A model of metered mode, in which digests are truncated (CommonFinder, section 7)."""

import numpy as np

from commonfinder.plugin import Settings
from commonfinder.plugin.algorithms.coordinates import Coordinates, compute_scores
from commonfinder.plugin.algorithms.ranking import (
    CONFIRMED_COUNT,
    compute_share_weight,
    score_tags,
    select_top,
)

from ..accuracy import Prediction, Predictor
from ..graphs.graph import Graph
from ..graphs.hops import UserIndices, find_candidates, get_friends


def metered_predictor(graph: Graph, coordinates: Coordinates, seed: int = 0) -> Predictor:
    """Model `Settings.metered()`: the top candidates of the merged digests get exact counts.

    Every other candidate's count is the number of digests that contain it, and at least 1.
    """
    width = Settings.metered().digest_width
    # Peers break ties by tag, and tags are pseudorandom.
    user_tags = np.random.default_rng(seed).permutation(graph.user_count).astype(np.uint64)
    tag_users = user_tags.argsort()

    def predict(user: int, candidates: UserIndices) -> Prediction:
        non_friends, true_counts = find_candidates(graph, user)
        digests, weights = [], []
        for friend in get_friends(graph, user).tolist():
            adjacent = get_friends(graph, friend)
            offered = adjacent[np.isin(adjacent, non_friends, assume_unique=True)]
            weights.append(compute_share_weight(len(adjacent) - len(offered) - 1, len(adjacent)))
            tags = user_tags[offered]
            scores = compute_scores(coordinates[user], coordinates[offered])
            digests.append(tags[select_top(scores, tags, np.arange(len(tags)), width)])
        merged, _ = score_tags(digests, weights, [True] * len(digests))
        merged_users, rows = tag_users[merged.tags], np.arange(len(merged.tags))
        counts = merged.mutual.copy()
        for values in (merged.share, merged.mutual):
            confirmed = select_top(values, merged.tags, rows, CONFIRMED_COUNT)
            counts[confirmed] = true_counts[non_friends.searchsorted(merged_users[confirmed])]
        counts_by_user = dict(zip(merged_users.tolist(), counts.tolist(), strict=True))
        estimates = np.array([counts_by_user.get(other, 0) for other in candidates.tolist()])
        return np.maximum(estimates, 1), estimates

    return predict
