"""Builds the ego network that a peer would hold, from a graph and without running peers."""

import numpy as np
from numpy.typing import NDArray

from commonfinder.plugin.algorithms.ranking import compute_share_weight
from commonfinder.plugin.algorithms.ranking_ages import BASELINE_DAYS, mask_initial_ages
from commonfinder.plugin.algorithms.ranking_features import EgoNetwork
from commonfinder.plugin.algorithms.ranking_index import TagIndex
from commonfinder.plugin.limits import DAY

from .graphs.graph import Graph
from .graphs.hops import UserIndices, get_friends

_USER_BITS = 32


def get_tagged_users(tags: NDArray[np.uint64]) -> UserIndices:
    """Return the user index behind each tag of `EgoNetworkBuilder`."""
    return np.asarray(tags & np.uint64(2**_USER_BITS - 1), np.int32)


class EgoNetworkBuilder:
    """Everyone is discoverable and an introducer, and no digest is truncated.

    If the graph has times (in seconds), the present is the latest of them. A user observes a link
    of a friend only if it begins after their own friendship and after they start their peer.
    """

    def __init__(self, graph: Graph, tag_ranks: NDArray[np.integer]) -> None:
        """`tag_ranks` is a permutation that orders the users' tags, by which peers break ties."""
        self._graph = graph
        keys = tag_ranks.astype(np.uint64) << np.uint64(_USER_BITS)
        self.user_tags = keys | np.arange(graph.user_count, dtype=np.uint64)
        order = np.lexsort((self.user_tags[graph.indices], graph.sources))
        self._listed_tags = self.user_tags[graph.indices[order]]
        self._ages = np.full(len(order), np.inf, np.float32)
        if graph.times is not None and np.isfinite(graph.times).any():
            times = np.where(np.isfinite(graph.times), graph.times, -np.inf)[order]
            self._ages[:] = times.max() // DAY - np.floor(times / DAY)

    def build_network(
        self, user: int, history_days: float = np.inf
    ) -> tuple[EgoNetwork, NDArray[np.bool_]]:
        """Return the network, and which of its tags are not friends.

        The user's peer started with their first friendship, or `history_days` ago if that is later.
        """
        graph, own = self._graph, self._get_entries(user)
        friends = get_tagged_users(self._listed_tags[own])
        own_ages = np.minimum(self._ages[own], history_days, dtype=np.float32)
        digests, observed_ages = {}, [np.zeros(0, np.float32)]
        for position, friend in enumerate(friends.tolist()):
            entries = self._get_entries(friend)
            is_listed = self._listed_tags[entries] != self.user_tags[user]
            digests[str(friend)] = self._listed_tags[entries][is_listed]
            ages = self._ages[entries][is_listed]
            observed_ages.append(np.where(ages < own_ages[position] - BASELINE_DAYS, ages, np.inf))
        index, link_ages = TagIndex(digests), np.concatenate(observed_ages)
        adjacency = index.build_membership(self._listed_tags[own])
        friend_counts = graph.degrees[friends].astype(np.intp)
        pairs = zip(adjacency.sum(axis=1).tolist(), friend_counts.tolist(), strict=True)
        network = EgoNetwork(
            index,
            np.array([compute_share_weight(*pair) for pair in pairs]),
            friend_counts,
            [row.tobytes() for row in np.packbits(adjacency, axis=1, bitorder="little")],
            np.arange(len(friends)),
            mask_initial_ages(own_ages),
            link_ages if np.isfinite(link_ages).any() else None,
        )
        return network, ~np.isin(get_tagged_users(index.tags), get_friends(graph, user))

    def _get_entries(self, user: int) -> slice:
        return slice(self._graph.indptr[user], self._graph.indptr[user + 1])
