"""The ranking model's input, computed from a user's ego network by peers and by experiments."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .ranking import Rows, select_top
from .ranking_index import TagIndex

Floats = NDArray[np.float32]

CORROBORATED_POOL_SIZE, UNCORROBORATED_POOL_SIZE = 100, 30
"""How many candidates the model scores: with several mutual friends, and with only one."""
MAX_FEATURE_FRIENDS = 512
"""The pairwise features use only this many friends, because their cost is quadratic."""
RECENT_DAYS = 30
_BACKGROUND_SIZE = 400
_MAX_REGRESSION_FRIENDS = 144  # its cost is cubic
_RIDGE_PENALTIES = 10, 100
_DECAY_DAYS = np.array([30, 90, 240], np.float32)
_EPSILON = 1e-3


class EgoNetwork(NamedTuple):
    """What a peer knows of its friends. Each sequence is in the order of `tag_index.digests`."""

    tag_index: TagIndex
    weights: NDArray[np.float64]
    """From `compute_share_weight`."""
    friend_counts: NDArray[np.intp]
    mutual_bits: Sequence[bytes]
    """Each friend's mutual friends with the user, as a little-endian bit set."""
    bit_indices: Rows
    """Each friend's own bit in those sets."""
    friend_ages: Floats
    """Days since each friendship with the user began, or infinity if that was not observed."""
    link_ages: Floats | None
    """The same for each entry of `index`, or None if all are infinite."""

    @property
    def has_ages(self) -> bool:
        return self.link_ages is not None or bool(np.isfinite(self.friend_ages).any())


class Pool(NamedTuple):
    """The candidates that the model scores, and the friends who describe them."""

    rows: Rows
    share_scores: NDArray[np.float64]
    """Of every tag in the index."""
    friends: Rows
    """By descending relevance to these candidates."""
    membership: Floats
    """(candidates, friends): 1 where the friend lists the candidate."""
    background: Floats
    """The same for the next best candidates, who only show which friends' lists overlap."""
    link_ages: Floats
    """(candidates, friends): in days, and infinite if unknown or absent."""
    adjacency: Floats
    """(friends, friends): 1 where both report that they are friends."""


class Evidence(NamedTuple):
    """Counts over one candidate's mutual friends, from which a suggestion's reason is chosen."""

    mutual_count: int
    link_count: int
    """Friendships among them."""
    recent_link_count: int
    """Those who befriended the candidate in the last `RECENT_DAYS`."""
    new_friend_count: int
    """Those who befriended the user in the last `RECENT_DAYS`."""


def select_pool(
    ego: EgoNetwork, share_scores: NDArray[np.float64], is_candidate: NDArray[np.bool_]
) -> Pool:
    """Select by share score. One friend's fabricated tags cannot displace corroborated ones."""
    index = ego.tag_index
    priorities = share_scores.copy()
    if ego.link_ages is not None:  # a new link counts up to four times
        boosts = 3 * np.exp(ego.link_ages / -90) * ego.weights.repeat(index.sizes)
        priorities += np.bincount(index.rows, boosts, len(index.tags))
    is_corroborated = index.mutual_counts > 1
    groups = (is_corroborated, CORROBORATED_POOL_SIZE), (~is_corroborated, UNCORROBORATED_POOL_SIZE)
    rows = np.concatenate(
        [
            select_top(priorities, index.tags, np.flatnonzero(is_candidate & is_member), size)
            for is_member, size in groups
        ]
    )
    is_background = is_candidate & is_corroborated
    is_background[rows] = False
    background_rows = select_top(
        index.mutual_counts, index.tags, np.flatnonzero(is_background), _BACKGROUND_SIZE
    )
    listings = index.find_listings(index.tags[np.append(rows, background_rows)])
    is_in_pool = listings.queries < len(rows)
    relevance = np.bincount(listings.friends[is_in_pool], minlength=len(ego.weights)) * ego.weights
    friends = np.argsort(-relevance, kind="stable")[:MAX_FEATURE_FRIENDS]
    # The other friends share a last column, which is dropped.
    column_of = np.full(len(relevance), len(friends))
    column_of[friends] = np.arange(len(friends))
    matrix = np.zeros((len(rows) + len(background_rows), len(friends) + 1), np.float32)
    matrix[listings.queries, column_of[listings.friends]] = 1
    ages = np.full(matrix.shape, np.inf, np.float32)
    if ego.link_ages is not None:
        ages[listings.queries, column_of[listings.friends]] = ego.link_ages[listings.entries]
    membership, background = np.split(matrix[:, :-1].copy(), [len(rows)])
    link_ages = ages[: len(rows), :-1]
    adjacency = _build_adjacency(ego, friends)
    return Pool(rows, share_scores, friends, membership, background, link_ages, adjacency)


def compute_features(ego: EgoNetwork, pool: Pool) -> Floats:
    """Return a (candidates, features) matrix. `pool` must have a candidate."""
    columns = [
        *_compute_path_features(ego, pool),
        *_compute_structure_features(ego, pool),
        *_compute_regression_features(ego, pool),
        *_compute_age_features(ego, pool),
    ]
    features = np.vstack(columns, dtype=np.float32).T
    # Every row also describes the user: the best candidates' first features, and the network.
    importance = pool.share_scores[pool.rows].astype(np.float32) ** 2
    means = importance @ features[:, :4] / importance.sum()
    summary = np.append(means, _summarize_network(ego, pool))
    summaries = np.broadcast_to(summary, (len(features), len(summary)))
    return np.hstack((features, summaries), dtype=np.float32)


def collect_evidence(ego: EgoNetwork, pool: Pool) -> list[Evidence]:
    membership = pool.membership
    counts = [
        membership.sum(axis=1),
        (membership @ pool.adjacency * membership).sum(axis=1) / 2,
        (pool.link_ages < RECENT_DAYS).sum(axis=1),
        membership @ (ego.friend_ages[pool.friends] < RECENT_DAYS),
    ]
    return [*map(Evidence._make, np.array(counts, np.intp).T.tolist())]


def _build_adjacency(ego: EgoNetwork, friends: Rows) -> Floats:
    bit_indices = ego.bit_indices[friends]
    size = int(bit_indices.max(initial=0)) // 8 + 1
    packed = b"".join([ego.mutual_bits[each][:size].ljust(size, b"\0") for each in friends])
    matrix = np.frombuffer(packed, np.uint8).reshape(len(friends), size)
    reported = np.unpackbits(matrix, axis=1, bitorder="little")[:, bit_indices]
    return np.asarray(reported & reported.T, np.float32)


def _log(values: NDArray[np.number]) -> Floats:
    return np.asarray(np.log(values + _EPSILON, dtype=np.float32), np.float32)


def _normalize_rows(matrix: Floats) -> Floats:
    norms = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    return np.asarray(matrix / np.maximum(norms, 1e-6)[:, None], np.float32)


def _average_top(matrix: Floats) -> Floats:
    """Return the mean of the 1, 3 and 10 largest values of each row, as three rows."""
    sums = np.sort(matrix, axis=1)[:, :-11:-1].cumsum(axis=1)
    counts = np.minimum([1, 3, 10], sums.shape[1])
    return np.asarray((sums[:, counts - 1] / counts).T, np.float32)


def _compute_path_features(ego: EgoNetwork, pool: Pool) -> list[Floats]:
    """Count the mutual friends, under several weightings."""
    index, friends = ego.tag_index, pool.friends
    share, mutual = pool.share_scores[pool.rows], index.mutual_counts[pool.rows]
    weights, degrees = ego.weights[friends], np.maximum(ego.friend_counts[friends], 2)
    local_degrees = 1 + pool.adjacency.sum(axis=1)
    # How strongly the other friends know the people whom this friend lists.
    overlap = index.sum_by_friend(np.log(index.mutual_counts))[friends] / degrees
    weightings = np.array(
        [
            weights**2,
            weights**4,
            1 / degrees,
            degrees**-0.5,
            degrees / 100,
            1 / local_degrees,
            local_degrees**-0.5,
            overlap,
            overlap**3,
            weights / (overlap + 0.1),
        ],
        np.float32,
    )
    means = weightings @ pool.membership.T / np.maximum(pool.membership.sum(axis=1), 1)
    return [
        _log(share),
        _log(mutual),
        np.asarray(1 / mutual, np.float32),
        _log(share / mutual),
        _log(means),
        _average_top(pool.membership * weights.astype(np.float32)),
    ]


def _compute_structure_features(ego: EgoNetwork, pool: Pool) -> list[Floats]:
    """Describe the links among the mutual friends, and whom the candidate resembles."""
    membership, adjacency = pool.membership, pool.adjacency
    weights = ego.weights[pool.friends].astype(np.float32)
    degrees = np.maximum(ego.friend_counts[pool.friends], 1).astype(np.float32)
    local_degrees, mutual = adjacency.sum(axis=1), np.maximum(membership.sum(axis=1), 1)
    shared = membership @ adjacency  # the user's friends whom a candidate shares with each friend
    internal = shared * membership
    coverage = (internal + membership) / (local_degrees + 1)
    columns = [
        internal.sum(axis=1) / np.maximum(mutual * (mutual - 1), 1),
        internal.max(axis=1) / mutual,
        _log((membership / (1 + internal)).sum(axis=1)),
        _log(internal @ (1 / degrees) / mutual),
        coverage.sum(axis=1) / mutual,
        _log(coverage**2 @ weights),
        _average_top(coverage),
    ]
    # Friends are examples of whom the user befriends, and the other candidates of whom they do not.
    closed = adjacency + np.eye(len(adjacency), dtype=np.float32)
    for scale in (np.ones_like(weights), np.sqrt(weights / (local_degrees + 2))):
        candidates, friends = _normalize_rows(membership * scale), _normalize_rows(closed * scale)
        to_friends, to_candidates = candidates @ friends.T, candidates @ candidates.T
        np.fill_diagonal(to_candidates, 0)
        friend_kernel, candidate_kernel = (to_friends**2) ** 2, (to_candidates**2) ** 2
        columns += [
            _average_top(to_friends * membership),
            _average_top(to_friends * (1 - membership)),
            _average_top(to_candidates),
            _log(friend_kernel.sum(axis=1)),
            _log(candidate_kernel.sum(axis=1)),
            _log((friend_kernel**2).sum(axis=1)),
            _log((candidate_kernel**2).sum(axis=1)),
            _average_by(friend_kernel, membership),
            _average_by(friend_kernel, _log(weights)),
            _average_by(friend_kernel, _log(local_degrees + 1)),
            _average_by(friend_kernel, _log(degrees)),
            _average_by(candidate_kernel, _log(mutual)) - _log(mutual),
        ]
    return columns


def _compute_regression_features(ego: EgoNetwork, pool: Pool) -> list[Floats]:
    """Fit the user's friend list as a weighted sum of their friends' lists, by ridge regression.

    The share score is the special case in which no two lists overlap.
    """
    selected = slice(_MAX_REGRESSION_FRIENDS)
    membership, adjacency = pool.membership[:, selected], pool.adjacency[:, selected]
    degrees = np.maximum(ego.friend_counts[pool.friends[selected]], 1).astype(np.float32)
    people = np.vstack((membership, pool.background[:, selected], adjacency))
    overlaps = people.T @ people
    np.fill_diagonal(overlaps, np.maximum(degrees, overlaps.diagonal()))
    targets, mutual = adjacency.sum(axis=0) + 1, np.maximum(membership.sum(axis=1), 1)
    columns = []
    for penalty in _RIDGE_PENALTIES:
        inverse = np.linalg.inv(overlaps + penalty * np.eye(len(overlaps), dtype=np.float32))
        projected = membership @ inverse
        leverage = (projected * membership).sum(axis=1)
        # Leave-one-out, because the fit took each candidate as a negative example.
        prediction = projected @ targets / np.maximum(1 - leverage, 0.05)
        columns += [prediction, _log(np.maximum(prediction, 0) + 0.02), _log(leverage / mutual)]
    similarity = overlaps / np.sqrt(np.outer(overlaps.diagonal(), overlaps.diagonal()))
    spread = membership @ similarity
    weights = ego.weights[pool.friends[selected]].astype(np.float32)
    return [
        *columns,
        _log(spread @ weights / mutual),
        _log((spread * membership).sum(axis=1) / mutual),
        _log((membership / np.maximum(spread, 1)) @ weights),
    ]


def _average_by(kernel: Floats, values: Floats) -> Floats:
    """Return the mean of `values`, weighted by each row of `kernel`."""
    return np.asarray((kernel * values).sum(axis=1) / (kernel.sum(axis=1) + 1e-6), np.float32)


def _compute_age_features(ego: EgoNetwork, pool: Pool) -> list[Floats]:
    """Count the mutual friends, decayed by the age of either link of the two-hop path."""
    membership, friend_ages = pool.membership, ego.friend_ages[pool.friends]
    if not ego.has_ages:
        return [np.zeros((9 * len(_DECAY_DAYS), len(membership)), np.float32)]
    weights = ego.weights[pool.friends].astype(np.float32)
    mutual, share = np.maximum(membership.sum(axis=1), 1), membership @ weights + 1e-6
    columns = []
    for days in _DECAY_DAYS:
        own, other = np.exp(-friend_ages / days), np.exp(-pool.link_ages / days)
        activity = np.log1p(other.sum(axis=0))
        columns += [
            np.log1p(membership @ own),
            np.log1p(other.sum(axis=1)),
            np.log1p(other @ own),
            membership @ (own * weights) / share,
            other @ weights / share,
            other.max(axis=1),
            membership @ activity / mutual,
            (membership * own).max(axis=1),
            np.full(len(membership), np.log1p(own.sum())),
        ]
    return columns


def _summarize_network(ego: EgoNetwork, pool: Pool) -> Floats:
    sizes = [
        len(ego.weights),
        len(pool.rows),
        ego.weights.mean(),
        ego.friend_counts.mean(),
        np.median(ego.friend_counts),
        pool.adjacency.mean(),
        ego.tag_index.mutual_counts.mean(),
    ]
    return np.append(_log(np.array(sizes)), np.isfinite(ego.friend_ages).mean(dtype=np.float32))
