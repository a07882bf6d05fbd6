"""The users one and two hops from a user, as indices into `Graph.labels`."""

import numpy as np
from numpy.typing import NDArray

from .graph import Graph

UserIndices = NDArray[np.int32]


def get_friends(graph: Graph, user: int) -> UserIndices:
    return graph.indices[graph.indptr[user] : graph.indptr[user + 1]]


def find_candidates(graph: Graph, user: int) -> tuple[UserIndices, NDArray[np.int32]]:
    """Return the non-friends two hops from `user`, ascending, and their mutual-friend counts."""
    friends = get_friends(graph, user)
    friend_lists = [get_friends(graph, friend) for friend in friends.tolist()]
    reached, counts = np.unique(np.concatenate([friends, *friend_lists]), return_counts=True)
    is_candidate = reached != user
    is_candidate[np.searchsorted(reached, friends)] = False
    return reached[is_candidate], counts[is_candidate].astype(np.int32)
