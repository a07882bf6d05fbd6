"""Selection of friends and single-user samples, vectorised over all users of a graph."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from commonfinder.plugin.algorithms import sampling

from ..graphs.graph import Graph

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Choice = Literal["random", "lowest", "highest", "hybrid"]
CHOICES: tuple[Choice, ...] = ("random", "lowest", "highest", "hybrid")
Ints = NDArray[np.int32]
Rows = NDArray[np.intp]

NO_USER = -1
# Two-hop paths per block. This bounds the working memory regardless of the maximum degree.
_MAX_BLOCK_PATHS = 1 << 20
# Added to a friend's count, so that one sparse product yields both counts and friendship.
_FRIEND_FLAG = 1 << 30
_COUNT_MASK = _FRIEND_FLAG - 1


@dataclass(frozen=True, kw_only=True)
class Sampling:
    friends: int = sampling.MAX_FRIEND_NEIGHBOURS
    samples: int = sampling.SAMPLE_COUNT
    """Below the default, the top samples and the uniform samples are reduced in proportion."""
    choice: Choice = "random"
    """How to select friends by mutual count (CommonFinder, section 9.6.4). Peers use "random"."""
    min_mutual_count: int = 0
    """Friends with fewer mutual friends than this are excluded."""

    def __post_init__(self) -> None:
        if self.friends < 0:
            raise ValueError(f"friends is {self.friends}; it must be at least 0")
        if not 0 <= self.samples <= sampling.SAMPLE_COUNT:
            raise ValueError(f"samples is {self.samples}; it must be 0 to {sampling.SAMPLE_COUNT}")
        if self.choice not in CHOICES:
            raise ValueError(f"choice is {self.choice!r}; it must be one of {', '.join(CHOICES)}")

    @property
    def sample_indices(self) -> Rows:
        """The indices to keep from the result of `sampling.choose_samples`."""
        top = self.samples * sampling.TOP_SAMPLE_COUNT // sampling.SAMPLE_COUNT
        return np.append(np.arange(top), sampling.TOP_SAMPLE_COUNT + np.arange(self.samples - top))


class Neighbourhoods(NamedTuple):
    """One row per user: `Sampling.friends` columns of friends, then the columns of samples."""

    users: Ints
    """User indices, padded with `NO_USER`."""
    counts: Ints
    candidate_counts: Ints
    """The number of two-hop non-friends of each user."""


def choose_neighbours(
    graph: Graph, config: Sampling, seed: int, workers: int = 1
) -> Neighbourhoods:
    from scipy.sparse import eye_array

    user_count, adjacency = graph.user_count, graph.adjacency()
    flagged = (adjacency + _FRIEND_FLAG * eye_array(user_count, dtype=np.int32)).tocsr()
    users = np.full((user_count, config.friends + config.samples), NO_USER, np.int32)
    result = Neighbourhoods(users, np.zeros_like(users), np.zeros(user_count, np.int32))
    keys = np.random.default_rng(seed).integers(2**64, size=user_count, dtype=np.uint64)

    def fill_block(rows: Rows) -> None:
        _fill_rows(result, rows, adjacency[rows] @ flagged, keys, config)

    path_counts = np.asarray(adjacency @ (graph.degrees.astype(np.int64) + 1))
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(fill_block, _split_blocks(path_counts)))
    return result


def rank_friends(choice: Choice, counts: Ints, tie_keys: NDArray[np.float64]) -> Rows:
    """Return indices along the last axis, preferred first. A negative count is padding."""
    if choice == "hybrid":
        low = rank_friends("lowest", counts, tie_keys).argsort()
        high = rank_friends("highest", counts, tie_keys).argsort()
        keys = np.minimum(2.0 * low, 2.0 * high + 1)
    else:
        keys = tie_keys + {"random": 0, "lowest": 1, "highest": -1}[choice] * counts
    return np.where(counts < 0, np.inf, keys).argsort()


def _split_blocks(path_counts: NDArray[np.integer]) -> Iterator[Rows]:
    """Yield blocks of users with similar `path_counts`, which minimises padding."""
    order = np.argsort(-path_counts, kind="stable")
    start = 0
    while start < len(order) and (path_count := int(path_counts[order[start]])):
        end = start + max(1, _MAX_BLOCK_PATHS // path_count)
        yield order[start:end]
        start = end


def _fill_rows(
    result: Neighbourhoods,
    rows: Rows,
    two_hop: csr_array[np.int32],
    keys: NDArray[np.uint64],
    config: Sampling,
) -> None:
    owners = np.repeat(np.arange(len(rows)), np.diff(two_hop.indptr))

    def build_table(mask: NDArray[np.bool_], width: int) -> tuple[Ints, Ints]:
        sizes = np.bincount(owners[mask], minlength=len(rows))
        filled = np.arange(max(width, int(sizes.max()))) < sizes[:, None]
        users, counts = np.full(filled.shape, NO_USER, np.int32), np.zeros(filled.shape, np.int32)
        users[filled], counts[filled] = two_hop.indices[mask], two_hop.data[mask] & _COUNT_MASK
        return users, counts

    def store_columns(columns: slice, users: Ints, counts: Ints, indices: Rows) -> None:
        result.users[rows, columns] = np.take_along_axis(users, indices, axis=1)
        result.counts[rows, columns] = np.take_along_axis(counts, indices, axis=1)

    is_eligible_friend = two_hop.data >= _FRIEND_FLAG + config.min_mutual_count
    users, counts = build_table(is_eligible_friend, config.friends)
    tie_keys = _hash_pairs(keys, rows, users)
    order = rank_friends(config.choice, np.where(users == NO_USER, -1, counts), tie_keys)
    store_columns(slice(config.friends), users, counts, order[:, : config.friends])

    is_non_friend = (two_hop.data < _FRIEND_FLAG) & (two_hop.indices != rows[owners])
    users, counts = build_table(is_non_friend, sampling.SAMPLE_COUNT)
    order = sampling.choose_samples(counts, _hash_pairs(keys, rows, users))
    store_columns(slice(config.friends, None), users, counts, order[:, config.sample_indices])
    result.candidate_counts[rows] = np.count_nonzero(counts, axis=1)


def _hash_pairs(keys: NDArray[np.uint64], rows: Rows, others: Ints) -> NDArray[np.float64]:
    """Hash each pair to [0, 1). As on a peer, the value is stable when the graph changes."""
    # Multiply-shift hashing, with an odd multiplier for each user.
    products = keys[others] * (keys[rows, None] >> np.uint64(1) | np.uint64(1))
    return np.asarray((products >> np.uint64(32)).astype(np.uint32) / 2.0**32)
