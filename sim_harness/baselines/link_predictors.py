"""Link predictors that a central server can run, because they need the whole graph."""

from collections.abc import Iterator, Sequence
from itertools import batched
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from ..graphs.graph import Graph
from .svd_baseline import decompose_adjacency

_RESTART_PROBABILITY = 0.15
_ITERATION_COUNT = 20
_USERS_PER_BATCH = 32
_MAX_RANK = 128


def compute_pagerank_rows(graph: Graph, users: Sequence[int]) -> Iterator[NDArray[np.floating]]:
    """Yield, for each of `users`, everyone's PageRank personalised to that user."""
    adjacency = graph.adjacency().astype(np.float32)
    step = ((1 - _RESTART_PROBABILITY) / np.maximum(graph.degrees, 1)).astype(np.float32)[:, None]
    for batch in batched(users, _USERS_PER_BATCH, strict=False):
        ranks = np.zeros((graph.user_count, len(batch)), np.float32)
        for _ in range(_ITERATION_COUNT):
            ranks = adjacency @ (ranks * step)
            ranks[batch, range(len(batch))] += _RESTART_PROBABILITY
        yield from ranks.T


def compute_low_rank_rows(graph: Graph, users: Sequence[int]) -> Iterator[NDArray[np.floating]]:
    """Yield each of `users`' rows in the truncated SVD of the adjacency matrix.

    Its rank is the square root of the user count, up to 128.
    """
    values, vectors = decompose_adjacency(graph, min(_MAX_RANK, isqrt(graph.user_count)))
    for user in users:
        yield vectors @ (values * vectors[user])
