"""Read an edge list with `numpy.loadtxt`.

Input that is invalid, or that NumPy may parse differently, is left to the row-by-row reader.
"""

import warnings
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .delimited import normalise_cell
from .edge_layout import Layout
from .link_columns import NumericColumn, parse_number

_Ints = NDArray[np.int64]
_MAX_LINE_BYTES = 128
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class LinkTable(NamedTuple):
    labels: list[str]
    endpoints: _Ints
    """One row per link, with two indices into `labels`."""
    extra_columns: dict[int, NumericColumn]


def read_in_bulk(lines: list[str], layout: Layout, extra_columns: list[int]) -> LinkTable | None:
    """Return None if `lines` must be read row by row."""
    text = "".join(lines)
    if '"' in text or "#" in text or (not layout.is_numeric and "%" in text):
        return None
    if not text.isascii():
        if layout.is_numeric or layout.separator == " ":
            return None  # NumPy also accepts non-ASCII digits and whitespace.
        lines = [line.encode().decode("latin-1") for line in lines]  # Preserves the UTF-8 bytes.
    # Three bytes of a numeric label reveal a leading zero. Others are padded to 8-byte words.
    width = 3 if layout.is_numeric else -(-max(map(len, lines), default=0) // 8) * 8
    if not 0 < width <= _MAX_LINE_BYTES:
        return None
    table = _load_table(lines, layout, extra_columns, width, None)
    if table is None and extra_columns:  # The cause may be \N or a decimal comma.
        table = _load_table(lines, layout, extra_columns, width, lru_cache(1 << 16)(parse_number))
    if table is None:
        return None
    columns = {column: NumericColumn(table[str(column)].copy()) for column in extra_columns}
    cells = table["labels"].ravel()
    ids = table["ids"].ravel() if layout.is_numeric else None
    users = _index_names(cells, layout) if ids is None else _index_ids(ids, cells)
    if users is None or any(np.isinf(column.values).any() for column in columns.values()):
        return None
    return LinkTable(users[0], users[1].reshape(-1, 2), columns)


def _index_ids(ids: _Ints, cells: NDArray[np.bytes_]) -> tuple[list[str], _Ints] | None:
    prefixes = np.strings.lstrip(cells)
    # NumPy parses 007 and +7 as 7, but they are distinct labels.
    if not ((prefixes >= b"1") | (prefixes == b"0") & (ids == 0)).all():
        return None
    first_indices, endpoints = _factorise(ids)
    return list(map(str, ids[first_indices].tolist())), endpoints


def _index_names(cells: NDArray[np.bytes_], layout: Layout) -> tuple[list[str], _Ints] | None:
    # Sorting hashes is three times faster than looking up millions of names in a dict.
    words = cells.view(np.uint64).reshape(len(cells), -1)
    hashes = np.zeros(len(cells), np.uint64)
    for word in words.T:
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ word) * _HASH_MULTIPLIER
    first_indices, codes = _factorise((hashes >> np.uint64(1)).astype(np.int64))
    if not np.array_equal(words[first_indices][codes], words):  # A hash collision.
        return None
    users: dict[str, int] = {}
    labels = (normalise_cell(cell.decode()) for cell in cells[first_indices].tolist())
    user_indices = np.array([users.setdefault(label, len(users)) for label in labels])
    repeats_header = layout.header and set(layout.header.get_pair(layout.columns)) <= users.keys()
    return None if repeats_header or "" in users else (list(users), user_indices[codes])


def _load_table(
    lines: list[str], layout: Layout, extra_columns: list[int], width: int, converter: Any
) -> NDArray[np.void] | None:
    fields: list[Any] = [("labels", f"S{width}", 2), *((str(c), "f8") for c in extra_columns)]
    columns = [*layout.columns, *extra_columns]
    if layout.is_numeric:
        fields.append(("ids", "i8", 2))
        columns += layout.columns
    try:
        # Older NumPy releases only warn when they truncate 7.5 to 7.
        with warnings.catch_warnings(action="error"):
            return np.loadtxt(
                lines,
                dtype=np.dtype(fields),
                comments=None,
                delimiter=None if layout.separator == " " else layout.separator,
                converters=converter and dict.fromkeys(extra_columns, converter),
                usecols=columns,
                ndmin=1,
            )
    except ValueError, Warning:
        return None


def _factorise(ids: _Ints) -> tuple[_Ints, _Ints]:
    """Return each distinct id's first index, ascending, and each element's index into that."""
    # Small ids index a lookup table directly, which avoids the sort in np.unique.
    codes = ids if ids.max() < len(ids) else np.unique(ids, return_inverse=True)[1]
    first_indices = np.full(codes.max() + 1, len(ids))
    np.minimum.at(first_indices, codes, np.arange(len(ids)))
    order = np.argsort(first_indices)[: np.count_nonzero(first_indices < len(ids))]
    ranks = np.empty(len(first_indices), dtype=np.int64)
    ranks[order] = np.arange(len(order))
    return first_indices[order], ranks[codes]
