"""An inverted index of the tags in friends' digests, which is updated incrementally."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .ranking import Rows

_Tags = NDArray[np.uint64]


class Listings(NamedTuple):
    """Aligned arrays of indices."""

    entries: Rows
    queries: NDArray[np.int32]
    friends: Rows


class TagIndex:
    """Immutable. A *row* is an index into `tags`, a *friend* an index into `digests`, and an
    *entry* an index into the concatenated digests. `rows` has the row of each entry."""

    tags: _Tags

    def __init__(self, digests: Mapping[str, _Tags], previous: TagIndex | None = None) -> None:
        """A digest that is the same object as in `previous` is not sorted again."""
        self.digests = dict(digests)
        self.sizes = np.array([len(digest) for digest in digests.values()], np.intp)
        self._offsets: list[int] = [0, *self.sizes.cumsum().tolist()]
        old_tags, old_rows = np.zeros(0, np.uint64), np.zeros(0, np.int32)
        is_reused = np.zeros(len(digests), np.bool_)
        if previous is not None:
            reused = previous._find_unchanged(digests)
            is_reused[:] = [key in reused for key in digests]
            old_tags, old_rows = previous.tags, np.concatenate([old_rows, *reused.values()])
        is_retained = np.zeros(len(old_tags), np.bool_)
        is_retained[old_rows] = True
        retained = old_tags[is_retained]
        changed = [tags for tags, skip in zip(digests.values(), is_reused, strict=True) if not skip]
        self.tags, inverse = np.unique(np.concatenate([retained, *changed]), return_inverse=True)
        new_row_of = np.zeros(len(old_tags), np.int32)
        new_row_of[is_retained] = inverse[: len(retained)]
        is_reused_entry = is_reused.repeat(self.sizes)
        self.rows = np.empty(len(is_reused_entry), np.int32)
        self.rows[is_reused_entry] = new_row_of.take(old_rows)
        self.rows[~is_reused_entry] = inverse[len(retained) :]
        self.mutual_counts = np.bincount(self.rows, minlength=len(self.tags))

    def _get_rows(self, friend: int) -> NDArray[np.int32]:
        """Return the row of each tag in one friend's digest."""
        return self.rows[self._offsets[friend] : self._offsets[friend + 1]]

    def sum_by_tag(self, weights: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return, for each tag, the sum of the `weights` of the friends who list it."""
        sums = np.bincount(self.rows, weights.repeat(self.sizes), len(self.tags))
        return sums.astype(np.float64, copy=False)

    def sum_by_friend(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        """Return, for each friend, the sum of the `values` of the tags that they list."""
        sums, is_nonempty = np.zeros(len(self.sizes)), self.sizes > 0
        starts = np.array(self._offsets[:-1], np.intp)[is_nonempty]
        sums[is_nonempty] = np.add.reduceat(values.take(self.rows), starts)
        return sums

    def build_membership(self, queries: _Tags) -> NDArray[np.bool_]:
        """Return a (queries, friends) matrix of who lists each of the distinct `queries`."""
        matrix = np.zeros((len(queries), len(self.sizes)), np.bool_)
        listings = self.find_listings(queries)
        matrix[listings.queries, listings.friends] = True
        return matrix

    def find_listings(self, queries: _Tags) -> Listings:
        """Return every entry that holds one of the distinct `queries`."""
        query_of = np.full(len(self.tags), -1, np.int32)
        if len(self.tags):
            rows = self.tags.searchsorted(queries).clip(max=len(self.tags) - 1)
            is_listed = self.tags[rows] == queries
            query_of[rows[is_listed]] = np.flatnonzero(is_listed)
        entries = np.flatnonzero((query_of >= 0).take(self.rows))
        entry_counts = np.diff(entries.searchsorted(self._offsets))
        friends = np.arange(len(self.sizes)).repeat(entry_counts)
        return Listings(entries, query_of[self.rows[entries]], friends)

    def _find_unchanged(self, digests: Mapping[str, _Tags]) -> dict[str, NDArray[np.int32]]:
        friend_of = {key: friend for friend, key in enumerate(self.digests)}
        return {
            key: self._get_rows(friend_of[key])
            for key, digest in digests.items()
            if digest is self.digests.get(key)
        }
