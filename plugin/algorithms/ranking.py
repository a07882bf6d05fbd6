"""Scoring and ranking of the tags in friends' digests."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Rank = Literal["best", "mutual", "estimate"]
RANKS: tuple[Rank, ...] = ("best", "mutual", "estimate")
CONFIRMED_COUNT = 60
"""How many of the best tags in truncated digests are confirmed, under each ranking."""
Rows = NDArray[np.intp]
_Tags = NDArray[np.uint64]

# Weights are integer multiples of this, so sums are exact in any order and ties are preserved.
_WEIGHT_STEP = 2.0**-24


def compute_share_weight(mutual_count: int, friend_count: int) -> float:
    """Return the fraction of a friend's friends that are the local user or mutual, at most 1."""
    share = min(1.0, (1 + mutual_count) / max(1, friend_count))
    return round(share / _WEIGHT_STEP) * _WEIGHT_STEP


class Scores(NamedTuple):
    """Aligned arrays, with one row per candidate."""

    tags: _Tags
    mutual: NDArray[np.intp]
    share: NDArray[np.float64]


def select_top(values: NDArray[np.number], tags: _Tags, rows: Rows, limit: int) -> Rows:
    """Return the `limit` `rows` with the highest `values`. The pseudorandom `tags` break ties."""
    if 0 < limit < len(rows):
        rows = rows[values[rows] >= np.partition(values[rows], -limit)[-limit]]
    return rows[np.lexsort((tags[rows], -values[rows]))[:limit]]


def score_tags(
    digests: Sequence[_Tags], weights: Sequence[float], flags: Sequence[bool]
) -> tuple[Scores, NDArray[np.bool_]]:
    """Score every tag in `digests`, and mark those in a digest whose entry in `flags` is true."""
    sizes = np.array([len(digest) for digest in digests], np.intp)
    all_tags = np.concatenate([np.zeros(0, np.uint64), *digests])
    tags, rows, mutual = np.unique(all_tags, return_inverse=True, return_counts=True)
    share = np.bincount(rows, np.repeat(weights, sizes), len(tags)).astype(np.float64, copy=False)
    is_flagged = np.zeros(len(tags), np.bool_)
    is_flagged[rows[np.repeat(np.array(flags, np.bool_), sizes)]] = True
    return Scores(tags, mutual, share), is_flagged


def assign_columns(
    matrix: NDArray[np.bool_], row_limit: int, *, allow_overflow: bool = False
) -> list[tuple[int, Rows]]:
    """Greedy set cover: assign each column to a row that contains it, `row_limit` per row.
    With `allow_overflow`, the remaining columns are assigned to rows that are already full."""
    remaining, assignments = matrix.copy(), {}
    while (coverage := remaining.sum(axis=1)).any():
        row = int(coverage.argmax())
        assignments[row] = remaining[row].nonzero()[0][:row_limit]
        remaining[row] = remaining[:, assignments[row]] = False
    if allow_overflow and assignments:
        unassigned = np.asarray(matrix.any(axis=0))
        unassigned[np.concatenate([*assignments.values()])] = False
        for row, columns in assign_columns(matrix & unassigned, matrix.shape[1]):
            assignments[row] = np.concatenate((assignments[row], columns))
    return list(assignments.items())
