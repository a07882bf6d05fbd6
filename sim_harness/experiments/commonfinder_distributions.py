"""Distributions of friend counts and mutual-friend counts (CommonFinder, section 4)."""

from collections.abc import Iterator

import numpy as np

from ..graphs.graph import Graph
from ..graphs.hops import UserIndices
from .definition import NotApplicableError, Plot, Row, experiment
from .scoring import sample_scored_users

_TRIPLES_PER_USER = 50
_RATIOS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)


def _get_powers_of_two(graph: Graph) -> list[int]:
    return [2**power for power in range(int(graph.degrees.max()).bit_length())]


@experiment(
    "degrees",
    "CommonFinder",
    "Numbers of friends",
    keys=("friends",),
    plots=(Plot("friends", "share_with_at_least", log_x=True, log_y=True),),
)
def measure_degrees(graph: Graph, seed: int) -> Iterator[Row]:
    """The fraction of users with at least a given number of friends (the paper's Fig. 1a)."""
    if not graph.link_count:
        raise NotApplicableError("the graph has no links")
    for minimum in _get_powers_of_two(graph):
        fraction = np.mean(graph.degrees >= minimum)
        yield {"friends": minimum, "share_with_at_least": float(fraction)}


@experiment(
    "mutual-counts",
    "CommonFinder",
    "Numbers of mutual friends",
    keys=("pairs", "mutual"),
    plots=(Plot("mutual", "share_with_at_least", "pairs", log_x=True),),
)
def measure_mutual_counts(graph: Graph, seed: int) -> Iterator[Row]:
    """The fraction of pairs with at least a given number of mutual friends (Fig. 1b), for up to
    1,000 users. The paper trains on friends and predicts for two-hop non-friends, so both are
    shown.
    """
    users, adjacency = np.array(sample_scored_users(graph, seed, 1000), np.int32), graph.adjacency()
    owners, others, counts = _count_mutual_friends(graph, users)
    are_friends = adjacency[owners, others] > 0
    sizes = {"friends": adjacency[users].nnz, "two hops apart": int(np.sum(~are_friends))}
    for (pairs, size), mask in zip(sizes.items(), (are_friends, ~are_friends), strict=True):
        for minimum in _get_powers_of_two(graph):
            fraction = float(np.sum(counts[mask] >= minimum) / size)
            yield {"pairs": pairs, "mutual": minimum, "share_with_at_least": fraction}


@experiment(
    "triangle-violations",
    "CommonFinder",
    "Violations of the triangle inequality",
    keys=("ratio",),
    plots=(Plot("ratio", "share_above", log_x=True),),
)
def measure_triangle_violations(graph: Graph, seed: int) -> Iterator[Row]:
    """The fraction of triples in which Y(i, q) / (Y(i, j) + Y(j, q)) exceeds a ratio, where Y
    counts mutual friends (Fig. 1c). Above 1, the counts cannot be distances. The paper does not
    specify its sampling: here j is one of up to 200 users, and i and q each share a friend with j.
    """
    rng, adjacency = np.random.default_rng(seed), graph.adjacency()
    users = np.array(sorted(sample_scored_users(graph, seed)), np.int32)
    owners, others, counts = _count_mutual_friends(graph, users)
    starts, stops = owners.searchsorted(users), owners.searchsorted(users, "right")
    i, q = rng.integers(starts, stops, (2, _TRIPLES_PER_USER, len(users))).reshape(2, -1)
    i, q = i[i != q], q[i != q]
    if not len(i):
        raise NotApplicableError("no user shares a friend with two other users")
    mutual_friends = adjacency[others[i]].multiply(adjacency[others[q]])
    direct_counts: UserIndices = np.asarray(mutual_friends.sum(axis=1))
    for ratio in _RATIOS:
        fraction = np.mean(direct_counts > ratio * (counts[i] + counts[q]))
        yield {"ratio": ratio, "share_above": float(fraction)}


def _count_mutual_friends(graph: Graph, users: UserIndices) -> tuple[UserIndices, ...]:
    """Return arrays (user, other, count) of the pairs with a mutual friend, in `users` order."""
    adjacency = graph.adjacency()
    counts = adjacency[users] @ adjacency
    owners = np.repeat(users, np.diff(counts.indptr))
    is_other = owners != counts.indices
    return owners[is_other], counts.indices[is_other], counts.data[is_other]


EXPERIMENTS = [measure_degrees, measure_mutual_counts, measure_triangle_violations]
