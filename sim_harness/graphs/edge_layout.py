"""Detect an edge list's separator, its header, and its source and target columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .delimited import INTEGER, MAX_TITLE_ROWS, SEPARATORS, Row, normalise_cell, sample_rows
from .graph import GraphError
from .link_columns import infer_role_from_name

_USER_COLUMN = re.compile(
    r"(?i)(source|target|from|to|src|dst|dest|destination|user|friend|node|vertex|person|name|id"
    r"|follower|followe[ed]|contact|sender|rater|ratee|trust[eo]r|trustee|receiver|recipient|ego"
    r"|alter|[\W_])+[12ab]?([\W_]*id)?"
)
_TARGET = re.compile(r"target|to|dst|dest|followe[ed]|receiver|recipient|alter|ratee|trustee")
CONNECTOR = re.compile(r"[-=<>:|\u2013\u2014\u2192\u2194]+")
_INDEX_COLUMN = re.compile(
    r"(?i)((edge|link|row|record)[\W_]*)?(id|index|idx|key|no\.?|nr|number)?|unnamed: 0|#"
)
INDEX_AMBIGUITY = (
    "may be a row index or the source user: set columns to '-,source,target' or 'source,target'"
)


class Layout(NamedTuple):
    separator: str
    columns: tuple[int, int]
    """The indices of the source and target columns."""
    is_numeric: bool
    """Whether labels are integers, in which case any other label is an error."""
    header: Row | None
    first_line_number: int


def detect_separator(lines: list[str]) -> str:
    # csv.Sniffer ranks by character frequency, so it splits "Ann Lee,Bo Li" at the spaces.
    return max(SEPARATORS, key=lambda separator: _score_as_links(sample_rows(lines, separator)))


def detect_layout(rows: list[Row], separator: str, explicit: tuple[int, int] | None) -> Layout:
    """`rows` are the file's first rows. `explicit` overrides the source and target columns."""
    offset = min(next(c for c, cell in enumerate(row.cells) if cell.strip()) for row in rows)
    columns = explicit or ((0, 2) if _has_connector_column(rows) else (offset, offset + 1))
    header = None
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if _are_integers(row.get_pair(columns)):
            break
        below = rows[index + 1 :]
        if not explicit and (header := _detect_indexed_header(row, below, offset)):
            columns, rows = find_user_columns(header.cells) or (offset + 1, offset + 2), below
            break
        named = find_user_columns(row.cells)
        if named and not _resembles_data(row.get_pair(named), [r.get_pair(named) for r in below]):
            above = {label for other in rows[:index] for label in other.get_pair(named) if label}
            if above.isdisjoint(label for other in below for label in other.get_pair(named)):
                header, columns, rows = row, explicit or named, below
            break
    is_numeric = _are_mostly_integers([row.get_pair(columns) for row in rows])
    if header:
        return Layout(separator, columns, is_numeric, header, header.line_number + 1)
    start = 0
    while start < len(rows) - 1 and _is_title(rows[start].get_pair(columns), is_numeric):
        start += 1
    if start and (is_numeric or _has_third_column_header(rows[start - 1 :])):
        header = rows[start - 1]
    elif not is_numeric and _has_third_column_header(rows[start:]):
        header, start = rows[start], start + 1
    return Layout(separator, columns, is_numeric, header, rows[start].line_number)


def find_commented_header(comments: list[str], separator: str) -> list[str]:
    """Return the column names from the last comment that has any, as in SNAP files."""
    for comment in reversed(comments):
        text = comment.lstrip("#% \t")
        names = text.split(separator) if separator in text.replace(" ", "") else text.split()
        if find_user_columns(names[:2]):
            return names
    return []


def _score_as_links(rows: list[Row]) -> tuple[bool, bool, int]:
    """Return a sort key that is higher the more `rows` resemble links."""
    non_empty = ([cell for cell in row.cells if cell] for row in rows)
    pairs = [tuple(map(normalise_cell, cells[:2])) for cells in non_empty if len(cells) > 1]
    is_split = 2 * len(pairs) >= len(rows) > 0
    in_both_columns = {source for source, _ in pairs} & {target for _, target in pairs}
    return is_split and _are_mostly_integers(pairs), is_split, len(in_both_columns)


def _are_integers(cells: Sequence[str]) -> bool:
    return all(map(INTEGER.fullmatch, cells))


def _are_mostly_integers(pairs: Sequence[Sequence[str]]) -> bool:
    """Only the second half of `pairs` is tested, to exclude titles and headers."""
    tail = pairs[len(pairs) // 2 :]
    return 2 * sum(map(_are_integers, tail)) >= len(tail) > 0


def find_user_columns(cells: list[str]) -> tuple[int, int] | None:
    """Return the source and target columns, if `cells` are recognised column names."""
    names = {c: cell.strip().lower() for c, cell in enumerate(cells) if len(cell) < 40}
    matches = [c for c, name in names.items() if _USER_COLUMN.fullmatch(name)]
    # In "id,source,source_name,target", "id" is a row index and "source_name" a description.
    preferred = [c for c in matches if names[c] != "id" and "name" not in names[c]]
    matches = preferred if len(preferred) > 1 else matches
    if len(matches) < 2:
        return None
    a, b = matches[:2]
    return (b, a) if _TARGET.match(names[a]) and not _TARGET.match(names[b]) else (a, b)


def get_column(rows: list[Row], column: int) -> list[str]:
    return [normalise_cell(row.get_cell(column)) for row in rows]


def have_common_label(rows: list[Row], column_a: int, column_b: int) -> bool:
    return bool(set(get_column(rows, column_a)).intersection(get_column(rows, column_b)) - {""})


def is_row_index(cells: list[str]) -> bool:
    return any(cells == [str(n + start) for n in range(len(cells))] for start in (0, 1))


def _has_connector_column(rows: list[Row]) -> bool:
    """Whether rows have the form "ann -> bo", or Cytoscape's "ann pp bo"."""
    tail = rows[len(rows) // 2 :]
    if any(len(row.cells) != 3 for row in tail):
        return False
    cells = set(get_column(tail, 1))
    is_word = not any(map(INTEGER.fullmatch, cells)) and have_common_label(rows, 0, 2)
    return all(map(CONNECTOR.fullmatch, cells)) or (is_word and not have_common_label(rows, 0, 1))


def _detect_indexed_header(top: Row, below: list[Row], column: int) -> Row | None:
    """Return `top` as the header if `column` is a row index, as pandas, R and databases write."""
    ids = get_column(below, column)
    if not below or len(set(ids)) < len(ids) or "" in ids:
        return None
    users_follow = have_common_label(below, column + 1, column + 2)
    if {len(row.cells) - 1 for row in below} == {len(top.cells)} and len(top.cells) > 1:
        # R's write.table omits the index column's name.
        is_r = users_follow and _are_integers(ids) and not any(map(INTEGER.fullmatch, top.cells))
        return Row(top.line_number, ["", *top.cells]) if is_r else None
    name, *others = (top.get_cell(column + offset).strip() for offset in range(3))
    if not _INDEX_COLUMN.fullmatch(name) or not all(others) or infer_role_from_name(others[1]):
        return None
    header = Row(top.line_number, ["" if c == column else cell for c, cell in enumerate(top.cells)])
    if name.lower() == "id":  # This name is as common for a user column as for a row index.
        have_same_prefix = len({other[:-1] for other in others}) == 1
        types_differ = _are_integers(ids) and not _are_integers(get_column(below, column + 1))
        named = find_user_columns([cell for cell in header.cells if "name" not in cell.lower()])
        if named or have_same_prefix or types_differ:
            return header
        if _USER_COLUMN.fullmatch(others[0]):
            return None
    elif users_follow or find_user_columns(header.cells) or is_row_index(ids):
        return header
    elif not name and (_are_integers(others) or not _are_integers(ids)):
        return None  # `top` is a link with an empty source.
    raise GraphError(f"column {name!r} on line {top.line_number} {INDEX_AMBIGUITY}")


def _is_title(pair: tuple[str, str], is_numeric: bool) -> bool:
    return not any(map(INTEGER.fullmatch, pair)) if is_numeric else not pair[1]


def _has_third_column_header(rows: list[Row]) -> bool:
    """Whether the third column has a word such as "weight" in `rows[0]` and numbers below."""
    top, *rest = [row.get_cell(2).strip() for row in rows]
    is_numeric = bool(rest) and all(re.fullmatch(r"[-+.,:/ 0-9]+", cell) for cell in rest)
    return is_numeric and len(top) > 3 and top.isalpha() and top.lower() not in ("none", "null")


def _resembles_data(pair: tuple[str, str], others: list[tuple[str, str]]) -> bool:
    """Whether a label in `pair`, ignoring its digits, occurs in a different pair of `others`."""
    patterns = {mask_digits(label) for other in others if other != pair for label in other}
    return not patterns.isdisjoint(map(mask_digits, pair))


def mask_digits(label: str) -> str:
    return re.sub("[0-9]+", "0", label)
