"""Reject files that parse as an edge list but would produce the wrong graph."""

import re
from contextlib import suppress

import numpy as np

from . import edge_layout
from .delimited import INTEGER, SAMPLE_ROW_COUNT, Row, read_rows
from .edge_layout import Layout, find_user_columns, get_column, have_common_label, mask_digits
from .graph import Graph, GraphError

_MIN_EVIDENCE_ROWS = 20  # Fewer rows could match a heuristic by chance.
_FORMAT_ERROR = "the file appears to be {}: write one link per line"


def reject_adjacency_matrix(rows: list[Row], lines: list[str], separator: str) -> None:
    """The matrix may have a header row and a label column."""
    width, row_count = len(rows[-1].cells), len(rows)
    if row_count == SAMPLE_ROW_COUNT <= width + 1:
        row_count = sum(1 for _ in read_rows(lines, separator))
    for first_row, first_column in ((0, 0), (1, 0), (1, 1), (0, 1)):
        if row_count - first_row == width - first_column > 2:
            with suppress(ValueError):
                cells = np.array([row.cells[first_column:] for row in rows[first_row:]], np.float64)
                if len(set(cells.diagonal())) == 1 and np.sum(cells == 0) >= len(cells):
                    raise GraphError(_FORMAT_ERROR.format("an adjacency matrix"))


def reject_multiline_adjacency_list(rows: list[Row]) -> None:
    """NetworkX writes a user and its degree, then one line per friend with an attribute dict."""
    if any(re.match(r"\{['}]", row.get_cell(1)) for row in rows):
        raise GraphError(_FORMAT_ERROR.format("a multiline adjacency list"))


def reject_ambiguous_layout(rows: list[Row], layout: Layout) -> None:
    """`rows` are the first links of a file that has no column names."""
    line_number, sources = rows[0].line_number, get_column(rows, layout.columns[0])
    next_column = max(layout.columns) + 1
    if layout.is_numeric:
        if not all(INTEGER.fullmatch(cell) for row in rows for cell in row.cells[next_column:]):
            return
        if len(set(sources)) == len(rows) and len({len(row.cells) for row in rows}) > 3:
            raise GraphError(_FORMAT_ERROR.format("an adjacency list"))
        # A sorted tree or path also has consecutive sources, but few weights or no repeated target.
        targets, extras = (set(get_column(rows, c)) for c in (next_column - 1, next_column))
        are_users = len(targets) < len(rows) and len(extras) > _MIN_EVIDENCE_ROWS
        if are_users and targets & extras and edge_layout.is_row_index(sources):
            raise GraphError(f"column 1, from line {line_number}, {edge_layout.INDEX_AMBIGUITY}")
    elif layout.separator == " ":
        has_connector = all(any(map(edge_layout.CONNECTOR.fullmatch, r.cells[1:-1])) for r in rows)
        has_pipe = all("|" in row.get_cell(1) for row in rows)
        is_shifted = have_common_label(rows, 0, next_column) and not have_common_label(rows, 0, 1)
        if has_pipe or (len(rows[0].cells) > 3 and (has_connector or is_shifted)):
            raise GraphError(
                f"line {line_number} appears to have names with spaces: separate the two users "
                "with a comma or a tab"
            )


def reject_ambiguous_header(
    graph: Graph, row_count: int, first_row: Row, layout: Layout, preamble: list[str]
) -> None:
    """`first_row` may be a header if its labels occur in no other link."""
    source, target = first_row.get_pair(layout.columns)
    if source == target or len(graph.friends(target)) > 1:
        return
    is_isolated = len(graph.friends(source)) == 1
    if layout.is_numeric:
        user_count = graph.user_count - 1 - is_isolated
        is_size = target == str(row_count - 1) and 0 <= (n := int(source)) - user_count <= n // 10
        # pandas names unnamed columns 0, 1, and so on.
        is_pandas = is_isolated and (source, target) == ("0", "1") and "2" not in graph.labels
        if not is_size and not (is_pandas and row_count > _MIN_EVIDENCE_ROWS):
            return
    elif not is_isolated or _resembles_other_labels(source, target, graph):
        return
    if any(find_user_columns(re.split(r"[\s,;]+", line.lstrip("#% \t"))[:2]) for line in preamble):
        return
    raise GraphError(
        f"line {first_row.line_number} may be a header or a link, as {target[:40]!r} is in no "
        f"other link: if it is a header, replace it with 'source{layout.separator}target'; if it "
        "is a link, add that line above it"
    )


def _resembles_other_labels(source: str, target: str, graph: Graph) -> bool:
    if len(source) > 15 and {len(source)} == set(map(len, graph.labels)):  # Peer ids or hashes.
        return True
    patterns = {mask_digits(source), mask_digits(target)}
    has_match = not patterns.isdisjoint(map(mask_digits, graph.labels[2:]))
    return has_match and not find_user_columns([source, target])
