"""Parse an edge list: detect its layout, validate it, and read its links."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from . import delimited, edge_layout, format_validation, link_columns
from .bulk_reader import LinkTable, read_in_bulk
from .delimited import COMMENT, INTEGER, SAMPLE_ROW_COUNT, TRAILING_COMMENT, Row, read_rows
from .edge_layout import Layout, find_commented_header
from .graph import Graph, GraphError
from .link_columns import Role


def parse_edge_list(text: str, columns: Sequence[str] | None, directed: bool | None) -> Graph:
    lines = delimited.split_lines(text)
    separator = edge_layout.detect_separator(lines)
    sample = [Row(*row) for row in islice(read_rows(lines, separator), SAMPLE_ROW_COUNT)]
    if not sample:
        return Graph.from_links([])
    if not columns:
        format_validation.reject_adjacency_matrix(sample, lines, separator)
        format_validation.reject_multiline_adjacency_list(sample)
    width = max(len(row.cells) for row in sample)
    user_columns, roles = _parse_columns_option(columns, width) if columns else (None, None)
    layout = edge_layout.detect_layout(sample, separator, user_columns)
    link_rows = [row for row in sample if row.line_number >= layout.first_line_number]
    preamble = lines[: layout.first_line_number - 1]
    comments = [line.strip() for line in preamble if COMMENT.match(line)]
    names = layout.header.cells if layout.header else find_commented_header(comments, separator)
    if not columns and not layout.header and edge_layout.find_user_columns(names) == (1, 0):
        layout = layout._replace(columns=layout.columns[::-1])
    if roles is None:
        roles = link_columns.find_declared_roles(names, comments)
    if roles and (conflicts := roles.keys() & layout.columns):
        raise GraphError(f"expected a user column, found column {names[min(conflicts)]!r}")
    next_column = max(layout.columns) + 1
    candidates = (next_column, next_column + 1) if roles is None else roles
    extra_columns = [c for c in candidates if c < width and c not in layout.columns]
    table = read_in_bulk(lines[len(preamble) :], layout, extra_columns)
    labels, endpoints, values = table or _read_row_by_row(lines, layout, extra_columns)
    if link_rows and not names and roles is None:
        format_validation.reject_ambiguous_layout(link_rows, layout)
    weights, times = link_columns.select_weights_and_times(values, roles, strict=bool(columns))
    if directed is None:
        directed = link_columns.find_declared_direction(names, comments, link_rows)
    graph = Graph(labels, *endpoints.T, weights=weights, times=times, directed=directed)
    if not layout.header and not (columns and layout.is_numeric):
        format_validation.reject_ambiguous_header(
            graph, len(endpoints), link_rows[0], layout, preamble
        )
    return graph


def _parse_columns_option(
    columns: Sequence[str], width: int
) -> tuple[tuple[int, int], dict[int, Role]]:
    used = [name for name in columns if name not in ("", "-")]
    if len(set(used)) < len(used) or set(used) - {"weight", "time"} != {"source", "target"}:
        raise GraphError(
            f"columns {','.join(columns)!r} must name source and target, and may name weight and "
            "time, each once and in the file's order, with - for a column to skip"
        )
    if columns.index(used[-1]) >= width:
        raise GraphError(f"the file has {width} columns, too few for {','.join(columns)!r}")
    all_roles: tuple[Role, ...] = ("weight", "time")
    roles = {columns.index(role): role for role in all_roles if role in used}
    return (columns.index("source"), columns.index("target")), roles


def _read_row_by_row(lines: list[str], layout: Layout, extra_columns: list[int]) -> LinkTable:
    source_column, target_column = layout.columns
    header = layout.header.get_pair(layout.columns) if layout.header else None
    users: dict[str, int] = {}
    cell_cache: dict[str, int] = {}  # Normalising and validating every cell doubles the time.
    endpoints: list[int] = []
    line_numbers: list[int] = []
    extra_cells: dict[int, list[str]] = {column: [] for column in extra_columns}
    for line_number, cells in read_rows(lines, layout.separator):
        try:
            endpoints += cell_cache[cells[source_column]], cell_cache[cells[target_column]]
        except KeyError, IndexError:
            pair = Row(line_number, cells).get_pair(layout.columns)
            # Concatenated files repeat their header.
            if line_number < layout.first_line_number or pair == header:
                continue
            for column, label in zip(layout.columns, pair, strict=True):
                _validate_label(label, line_number, layout.is_numeric)
                cell_cache[cells[column]] = users.setdefault(label, len(users))
                endpoints.append(users[label])
        line_numbers.append(line_number)
        for column, column_cells in extra_cells.items():
            cell = cells[column] if column < len(cells) else ""
            column_cells.append(TRAILING_COMMENT.sub("", cell) if "#" in cell else cell)
    values = {
        column: link_columns.parse_column(cells, lambda row: f"line {line_numbers[row]}")
        for column, cells in extra_cells.items()
    }
    return LinkTable(list(users), np.array(endpoints, dtype=np.int64).reshape(-1, 2), values)


def _validate_label(label: str, line_number: int, is_numeric: bool) -> None:
    if not label or delimited.SPREADSHEET_ERROR.fullmatch(label):
        raise GraphError(
            f"line {line_number} does not name two users: complete it, using the same separator "
            "as the other lines, or start it with #"
        )
    if "\n" in label:
        raise GraphError(f"line {line_number} has a quote that is not closed on that line")
    if is_numeric and not INTEGER.fullmatch(label):
        raise GraphError(
            f"line {line_number} has {label[:40]!r} where other lines have an integer label: "
            "correct it, or start the line with # if it is not a link"
        )
