"""An immutable social graph."""

import copy
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from commonfinder.plugin import CommonFinderError

from .attributes import Attribute, AttributeTable

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats = NDArray[np.float64]

_TEXT_LABEL = r'"[^"]+"|[^-"][^-]*'
_TEXT_WORD = re.compile(r'(?:(?<![^-\s,])"[^"]*"|[^\s,])+')
_TEXT_LINK = re.compile(f"({_TEXT_LABEL})(?:-({_TEXT_LABEL}))?")


class GraphError(CommonFinderError):
    """A graph file or argument is invalid, or a label is unknown."""


class Graph:
    """Users and their friendships: undirected, with no duplicate links or self-loops.

    User `i` is `labels[i]`, and its friends are `indices[indptr[i]:indptr[i + 1]]`, ascending.
    """

    def __init__(
        self,
        labels: Iterable[str],
        sources: ArrayLike,
        targets: ArrayLike,
        *,
        weights: ArrayLike | None = None,
        times: ArrayLike | None = None,
        directed: bool | None = True,
        attributes: Mapping[str, Attribute] | None = None,
        name: str = "graph",
        synthetic: bool = False,
    ) -> None:
        """Link `sources[i]` to `targets[i]`. Both are indices into `labels`.

        `weights` and `times` have one value per link, or NaN. Unless `directed`, a weight also
        applies from target to source. None means directed if any link occurs in both directions.
        """
        self._labels = tuple(labels)
        self._index_by_label = {label: index for index, label in enumerate(self._labels)}
        size = len(self._labels)
        if len(self._index_by_label) != size:
            raise GraphError(f"labels has {size - len(self._index_by_label)} duplicates")
        endpoints = np.array([sources, targets], dtype=np.int64)
        if endpoints.size and not 0 <= endpoints.min() <= endpoints.max() < size:
            raise GraphError(f"sources and targets must be indices in range({size})")
        not_loop = endpoints[0] != endpoints[1]
        a, b = endpoints[:, not_loop]
        all_cells = np.concatenate([a * size + b, b * size + a])
        # np.unique hashes before it sorts, which is many times slower on millions of links.
        order = None if weights is None and times is None else np.argsort(all_cells)
        cells = np.sort(all_cells) if order is None else all_cells[order]
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        cells = cells[starts]
        self._indptr = _make_read_only(cells.searchsorted(np.arange(size + 1) * size), np.int32)
        self._indices = _make_read_only(cells % size, np.int32)

        self._weights: Floats | None = None
        self._times: Floats | None = None
        self._trust_range = (0.0, 1.0)
        if order is not None and len(order):
            sorted_times = None
            if times is not None:
                sorted_times = np.tile(_validate_link_values(times, not_loop), 2)[order]
                self._times = _make_read_only(np.fmin.reduceat(sorted_times, starts), np.float64)
            if weights is not None:
                weights = _validate_link_values(weights, not_loop)
                latest = _select_latest_weights(weights, sorted_times, order, starts, directed)
                self._weights = _make_read_only(latest, np.float64)
                if (latest < 0).any() or (latest > 1).any():
                    self._trust_range = (float(np.nanmin(latest)), float(np.nanmax(latest)))
        self._attribute_table = self._build_attribute_table(attributes or {})
        self._name = name
        self._synthetic = synthetic

    @classmethod
    def from_links(cls, pairs: Iterable[tuple[str, str]], users: Iterable[str] = ()) -> Graph:
        """`users` are indexed first and need no link. Other labels follow in order of first use."""
        indices = {label: index for index, label in enumerate(dict.fromkeys(users))}
        endpoints = [indices.setdefault(label, len(indices)) for a, b in pairs for label in (a, b)]
        return cls(indices, endpoints[::2], endpoints[1::2])

    @classmethod
    def from_text(cls, text: str) -> Graph:
        """Parse text such as "ann-bob bob-cy dee", where "dee" is a user with no friends.

        A label that contains a hyphen, a comma or whitespace goes in double quotes.
        """
        words = []
        for word in _TEXT_WORD.findall(text):
            if not (match := _TEXT_LINK.fullmatch(word)):
                raise GraphError(
                    f'{word!r} in text must be a label, or two labels joined by "-";'
                    " put a label that contains a hyphen in double quotes"
                )
            labels = filter(None, match.groups())
            words.append([label[1:-1] if label[0] == '"' else label for label in labels])
        links = [(word[0], word[1]) for word in words if len(word) == 2]
        return cls.from_links(links, [user for word in words for user in word])

    @property
    def name(self) -> str:
        return self._name

    @property
    def synthetic(self) -> bool:
        return self._synthetic

    @property
    def labels(self) -> Sequence[str]:
        return self._labels

    @property
    def indptr(self) -> NDArray[np.int32]:
        return self._indptr

    @property
    def indices(self) -> NDArray[np.int32]:
        return self._indices

    @property
    def degrees(self) -> NDArray[np.int32]:
        return np.diff(self._indptr)

    @property
    def sources(self) -> NDArray[np.int64]:
        """The source user of each entry in `indices`."""
        return np.repeat(np.arange(self.user_count, dtype=np.int64), self.degrees)

    @property
    def weights(self) -> Floats | None:
        """The latest weight of each entry in `indices`, or NaN."""
        return self._weights

    @property
    def times(self) -> Floats | None:
        """The earliest time, in either direction, of each entry in `indices`, or NaN."""
        return self._times

    @property
    def attribute_table(self) -> AttributeTable:
        return self._attribute_table

    @property
    def user_count(self) -> int:
        return len(self._labels)

    @property
    def link_count(self) -> int:
        return len(self._indices) // 2

    def index(self, label: str) -> int:
        try:
            return self._index_by_label[label]
        except KeyError:
            examples = ", ".join(map(repr, self._labels[:3]))
            hint = f"; example labels: {examples}" if examples else ""
            raise GraphError(f"the graph has no user {label!r}{hint}") from None

    def friends(self, label: str) -> list[str]:
        return [self._labels[i] for i in self._indices[self._get_row_slice(label)].tolist()]

    def attributes(self, label: str) -> dict[str, str]:
        """Return the user's attributes, omitting missing values."""
        return self._attribute_table.get_row(self.index(label))

    def trust(self, label: str) -> dict[str, float]:
        """Return the user's trust, in 0..1, in each friend whose link has a weight."""
        span = self._get_row_slice(label)
        if self._weights is None:
            return {}
        trusts = self._scale_to_trust(self._weights[span]).tolist()
        pairs = zip(self.friends(label), trusts, strict=True)
        return {friend: trust for friend, trust in pairs if not math.isnan(trust)}

    def trusts(self) -> Floats | None:
        """Return `weights` scaled to trust values in 0..1."""
        return None if self._weights is None else self._scale_to_trust(self._weights)

    def links(self) -> Iterator[tuple[str, str]]:
        """Yield each link once, with the lower-indexed user first."""
        sources = self.sources
        is_forward = sources < self._indices
        for a, b in zip(
            sources[is_forward].tolist(), self._indices[is_forward].tolist(), strict=True
        ):
            yield self._labels[a], self._labels[b]

    def subgraph(self, labels: Iterable[str]) -> Graph:
        """Return the subgraph induced by `labels`, with users in that order."""
        unique_labels = list(dict.fromkeys(labels))
        users = np.array([self.index(label) for label in unique_labels], dtype=np.int64)
        new_indices = np.full(self.user_count, -1)
        new_indices[users] = np.arange(len(unique_labels))
        a, b = new_indices[self.sources], new_indices[self._indices]
        is_internal = (a >= 0) & (b >= 0)
        subgraph = Graph(
            unique_labels,
            a[is_internal],
            b[is_internal],
            weights=None if self._weights is None else self._weights[is_internal],
            times=None if self._times is None else self._times[is_internal],
            attributes=self._attribute_table.take(users),
            name=self._name,
            synthetic=self._synthetic,
        )
        # The subgraph may lack the extreme weights, but must map each weight to the same trust.
        subgraph._trust_range = self._trust_range
        return subgraph

    def with_name(self, name: str) -> Graph:
        result = copy.copy(self)
        result._name = name
        return result

    def with_attributes(self, attributes: Mapping[str, Attribute]) -> Graph:
        """Return a copy with `attributes` added, replacing any of the same name."""
        result = copy.copy(self)
        result._attribute_table = self._build_attribute_table(
            {**self._attribute_table, **attributes}
        )
        return result

    def adjacency(self) -> csr_array[np.int32]:
        """Return a new symmetric adjacency matrix. Its square holds the mutual-friend counts."""
        from scipy.sparse import csr_array

        ones = np.ones(len(self._indices), dtype=np.int32)
        shape = (self.user_count, self.user_count)
        return csr_array((ones, self._indices, self._indptr), shape=shape, copy=True)

    def __repr__(self) -> str:
        return f"<Graph of {self.user_count} users and {self.link_count} links>"

    def _get_row_slice(self, label: str) -> slice:
        user = self.index(label)
        return slice(self._indptr[user], self._indptr[user + 1])

    def _scale_to_trust(self, weights: Floats) -> Floats:
        low, high = self._trust_range
        return (weights - low) / (high - low) if low < high else np.clip(weights, 0, 1)

    def _build_attribute_table(self, attributes: Mapping[str, Attribute]) -> AttributeTable:
        for name, attribute in attributes.items():
            if len(attribute.codes) != self.user_count:
                raise GraphError(
                    f"attribute {name!r} has {len(attribute.codes)} rows, not {self.user_count}"
                )
        return AttributeTable(attributes)


def _validate_link_values(values: ArrayLike, not_loop: NDArray[np.bool_]) -> Floats:
    array = np.asarray(values, dtype=np.float64)
    if array.shape != not_loop.shape or np.isinf(array).any():
        raise GraphError("weights and times need one finite number, or NaN, for each link")
    return array[not_loop]


def _select_latest_weights(
    weights: Floats,
    times: Floats | None,
    order: NDArray[np.intp],
    starts: NDArray[np.intp],
    directed: bool | None,
) -> Floats:
    """Return the latest weight of each matrix cell, by time and then by input row.

    `order` sorts the links, followed by their reverses, into one run per cell. The runs begin at
    `starts`. `times` is already sorted by `order`.
    """
    link_count = len(weights)
    is_reverse = order >= link_count
    if directed is None:
        has_reverse = np.logical_or.reduceat(is_reverse, starts)
        directed = bool((has_reverse & np.logical_or.reduceat(~is_reverse, starts)).any())
    rows = order - link_count * is_reverse
    is_eligible = ~np.isnan(weights)[rows]
    if directed:
        is_eligible &= ~is_reverse
    if times is not None and len(starts) < len(order):
        eligible_times = np.where(is_eligible & ~np.isnan(times), times, -np.inf)
        latest_times = np.maximum.reduceat(eligible_times, starts)
        is_eligible &= eligible_times == np.repeat(latest_times, np.diff(starts, append=len(order)))
    last_rows = np.maximum.reduceat(np.where(is_eligible, rows, -1), starts)
    return np.asarray(np.append(weights, np.nan)[last_rows])


def _make_read_only[Scalar: np.generic](
    values: ArrayLike, scalar_type: type[Scalar]
) -> NDArray[Scalar]:
    array = np.asarray(values, dtype=scalar_type)
    array.flags.writeable = False
    return array
