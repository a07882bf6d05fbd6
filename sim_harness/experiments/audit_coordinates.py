"""How accurately friendships can be inferred from coordinates."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from commonfinder.plugin.algorithms.coordinates import compute_scores

from ..engine import train
from ..graphs.graph import Floats, Graph
from .definition import Plot, Row, experiment
from .scoring import sample_scored_users

_MAX_USERS = 2000


def compute_auc(positives: Floats, negatives: Floats) -> float:
    """Return the probability that a random positive outscores a random negative. Ties count 0.5."""
    negatives = np.sort(negatives)
    rank_sums = negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")
    return float(rank_sums.mean() / (2 * len(negatives)))


@experiment(
    "audit-coordinates",
    "Privacy audit",
    "Friendships inferred from coordinates",
    keys=("evidence",),
    plots=tuple(Plot("evidence", y, kind="bar") for y in ("auc", "friends_guessed")),
    max_users=_MAX_USERS,
)
def audit_coordinates(graph: Graph, seed: int) -> Iterator[Row]:
    """An observer has every user's coordinate, trained by the array engine, and ranks all other
    users as possible friends of each of up to 200 users. AUC is the probability that a friend ranks
    above a non-friend (0.5 is random); the second AUC uses only non-friends two hops away. Friends
    guessed is the precision of the top k, where k is the user's number of friends. True mutual
    counts, numbers of friends and random scores are baselines. A trained classifier may do better.
    """
    users, rng = sample_scored_users(graph, seed), np.random.default_rng(seed)
    coordinates, adjacency = train(graph, seed=seed).coordinates, graph.adjacency()
    norms = np.maximum(1, np.linalg.norm(coordinates.astype(np.float64), axis=1))
    results: defaultdict[str, list[tuple[float, float, float]]] = defaultdict(list)
    for user in users:
        is_friend = adjacency[[user]].toarray()[0] > 0
        mutual, random_keys = adjacency @ is_friend.astype(np.int32), rng.random(graph.user_count)
        is_other = np.arange(graph.user_count) != user
        is_non_friend = is_other & ~is_friend
        products = compute_scores(coordinates[user], coordinates)
        evidence = {
            "Coordinates: product": products,
            "Coordinates: angle": products / norms,
            "True mutual count": mutual,
            "Number of friends": graph.degrees,
            "Chance": random_keys,
        }
        for name, scores in evidence.items():
            values = np.asarray(scores, np.float64)
            guesses = np.lexsort((random_keys, -values, ~is_other))[: is_friend.sum()]
            two_hop_auc = compute_auc(values[is_friend], values[is_non_friend & (mutual > 0)])
            overall_auc = compute_auc(values[is_friend], values[is_non_friend])
            results[name].append((overall_auc, two_hop_auc, float(is_friend[guesses].mean())))
    for name, measures in results.items():
        means = map(fmean, zip(*measures, strict=True))
        columns = "auc", "auc_two_hops_away", "friends_guessed"
        yield {"evidence": name, **dict(zip(columns, means, strict=True))}


EXPERIMENTS = [audit_coordinates]
