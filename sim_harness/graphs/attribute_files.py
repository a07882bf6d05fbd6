"""Parse an attribute table: a header, then one row per user."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from . import delimited
from .attributes import Attribute
from .delimited import COMMENT, INTEGER, SPREADSHEET_ERROR, Row, normalise_cell, sample_rows
from .graph import GraphError
from .link_columns import MISSING_MARKERS

_USER_COLUMN = re.compile(r"(?i)(?=.)(user|node|vertex|person|member|peer)?[\W_]?(id|name|label)?")
_ID_SUFFIX = re.compile(r"(\b|_|^[a-z])(id|ID)$|[a-z]I[dD]$")


def parse_attribute_table(text: str, labels: Sequence[str]) -> dict[str, Attribute]:
    """Return the attributes in the order of `labels`. Rows for other users are ignored."""
    lines = delimited.split_lines(text)
    separator = max(delimited.SEPARATORS, key=lambda each: _score_separator(lines, each))
    normalise = cache(normalise_cell)
    raw_rows = delimited.read_rows(lines, separator)
    rows = [Row(line_number, list(map(normalise, cells))) for line_number, cells in raw_rows]
    if not rows:
        raise GraphError("the file contains no rows")
    users = {normalise_cell(label): user for user, label in enumerate(labels)}
    header = _find_header(rows, lines, separator, users)
    rows = [r for r in rows if r.line_number > header.line_number and r.cells != header.cells]
    user_column = _find_user_column(header, rows, users)
    names = _get_attribute_names(header, user_column)

    is_unrecognised = header.cells[user_column] and not _is_id_column(header.cells[user_column])
    if is_unrecognised and any(r.get_cell(c) == name for r in rows for c, name in names.items()):
        raise _make_header_error(header.line_number)

    row_by_user: dict[int, Row] = {}
    for row in rows:
        if any(row.cells[len(header.cells) :]):
            raise GraphError(
                f"line {row.line_number} has more cells than the header on line "
                f"{header.line_number}: quote any value that contains the separator"
            )
        if (user := users.get(row.get_cell(user_column))) is None:
            continue
        previous = row_by_user.setdefault(user, row)
        if previous is not row and any(previous.get_cell(c) != row.get_cell(c) for c in names):
            raise GraphError(
                f"lines {previous.line_number} and {row.line_number} disagree about user "
                f"{labels[user]!r}: keep one row per user"
            )
    if not row_by_user:
        raise GraphError(
            f"column {header.cells[user_column]!r} names none of the graph's users; example "
            f"labels: {', '.join(map(repr, labels[:3]))}"
        )
    row_indices = np.full(len(labels), -1)
    row_indices[list(row_by_user)] = np.arange(len(row_by_user))
    table = {}
    for column, name in names.items():
        codes, values = _parse_attribute([row.get_cell(column) for row in row_by_user.values()])
        table[name] = Attribute(np.append(codes, np.int32(-1))[row_indices], values)
    return table


def _score_separator(lines: list[str], separator: str) -> tuple[bool, int, bool]:
    """Space and `|` rank last, because they also occur inside names, titles and values."""
    rows = sample_rows(lines, separator)
    split_count = sum(len(row.cells) > 1 for row in rows)
    return separator not in " |" and 2 * split_count > len(rows), split_count, separator != " "


def _find_header(rows: list[Row], lines: list[str], separator: str, users: dict[str, int]) -> Row:
    above: list[Row] = []
    for row in rows[: delimited.MAX_TITLE_ROWS]:
        non_empty = [cell for cell in row.cells if cell]
        if non_empty and (non_empty[0] in users or INTEGER.fullmatch(non_empty[0])):
            break
        if len(non_empty) > 1 and any(map(_USER_COLUMN.fullmatch, non_empty)):
            return row
        if len(row.cells) > 1:
            above.append(row)
    if above:
        # `above` may also contain titles, and rows for users who are not in the graph.
        is_numeric = all(map(INTEGER.fullmatch, users))
        return above[-1] if is_numeric else max(above, key=lambda row: sum(map(bool, row.cells)))
    for line_number in range(rows[0].line_number - 1, 0, -1):
        if COMMENT.match(lines[line_number - 1]):
            for row in sample_rows([lines[line_number - 1].lstrip("#% \t")], separator):
                if len(row.cells) > 1 and _USER_COLUMN.fullmatch(normalise_cell(row.cells[0])):
                    return Row(line_number, list(map(normalise_cell, row.cells)))
    raise _make_header_error(rows[0].line_number)


def _make_header_error(line_number: int) -> GraphError:
    return GraphError(
        f"line {line_number} is not a header: start the table with a line that names the user "
        "column and each attribute, such as 'id,major,year'"
    )


def _is_id_column(column_name: str) -> bool:
    return bool(_USER_COLUMN.fullmatch(column_name) or _ID_SUFFIX.search(column_name))


def _find_user_column(header: Row, rows: list[Row], users: dict[str, int]) -> int:
    """Return the column that matches most labels, among the first column and the id columns.

    pandas and R write an unnamed index column, which may contain labels or row numbers.
    """
    names = dict(enumerate(header.cells))
    first = next((c for c, name in names.items() if name), 0)
    id_columns = [c for c, name in names.items() if _is_id_column(name)]
    cells = {c: [row.get_cell(c) for row in rows] for c in sorted({0, first, *id_columns})}
    match_counts = {c: len(users.keys() & set(column)) for c, column in cells.items()}
    candidates = [c for c in cells if match_counts[c] >= 0.9 * max(match_counts.values())]
    if not any(match_counts.values()):
        return id_columns[0] if id_columns else first
    explicit = [c for c in candidates if names[c].lower() == "user"]
    if explicit or (not names[candidates[0]] and set(candidates) & set(id_columns)):
        candidates = explicit or [c for c in candidates if c in id_columns]
    if other := next((c for c in candidates if cells[c] != cells[candidates[0]]), None):
        raise GraphError(
            f"columns {candidates[0] + 1} and {other + 1} both match the graph's labels: rename "
            f"the user column to 'user' on line {header.line_number}"
        )
    return candidates[-1] if not names[candidates[0]] else candidates[0]


def _get_attribute_names(header: Row, user_column: int) -> dict[int, str]:
    names = {c: name for c, name in enumerate(header.cells) if name and c != user_column}
    if not names:
        raise GraphError(f"the header on line {header.line_number} names no attribute")
    for column, name in names.items():
        if name in header.cells[:column]:
            raise GraphError(f"the header on line {header.line_number} has {name!r} twice")
    return names


def _parse_attribute(cells: list[str]) -> Attribute:
    distinct = set(cells)
    missing = {cell for cell in distinct if cell == "\\N" or SPREADSHEET_ERROR.fullmatch(cell)}
    # In a text column, "NA" (Namibia) and "none" may be real values.
    markers = {cell for cell in distinct if cell.lower() in MISSING_MARKERS}
    if all(re.fullmatch(r"[-+.,0-9]+", cell) for cell in distinct - markers - missing):
        missing |= markers
    return Attribute.from_texts("" if cell in missing else cell for cell in cells)
