"""Write an evaluation as a self-contained HTML page, with its tables as CSV and JSON."""

import base64
import csv
import json
import os
from importlib import resources
from pathlib import Path
from urllib.parse import quote

from ..experiments.definition import Experiment
from ..experiments.registry import EXPERIMENTS
from .plots import format_heading, render_plot
from .results import Cell, Evaluation, Result, format_rows


def write_report(evaluation: Evaluation, output_directory: str | os.PathLike[str]) -> Path:
    """Write `report.html`, `results.json` and `tables/NAME.csv`. Return the HTML file's path."""
    tables_directory = Path(output_directory, "tables")
    tables_directory.mkdir(parents=True, exist_ok=True)
    data = json.dumps(evaluation.as_json(), indent=2, allow_nan=False)
    Path(output_directory, "results.json").write_text(data + "\n", encoding="utf-8")
    for experiment in (*EXPERIMENTS, *(result.experiment for result in evaluation.results)):
        _get_table_path(tables_directory, experiment).unlink(missing_ok=True)  # It may be stale.
    for result in evaluation.results:
        if result.rows:
            _write_table(_get_table_path(tables_directory, result.experiment), evaluation, result)
    page_path = Path(output_directory, "report.html")
    # The graph's file name may contain undecodable bytes.
    page_path.write_text(_render_page(evaluation), encoding="utf-8", errors="replace")
    return page_path


def _get_table_path(tables_directory: Path, experiment: Experiment) -> Path:
    return tables_directory / f"{quote(experiment.name, safe='')}.csv"


def _escape_formula(cell: Cell) -> Cell:
    """Spreadsheets evaluate a cell that starts with a formula character, even if it is quoted."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell


def _write_table(path: Path, evaluation: Evaluation, result: Result) -> None:
    graph_name = evaluation.get_graph_name(result)
    rows = [[*map(row.get, result.columns), graph_name] for row in result.rows]
    # Excel needs the byte-order mark to detect UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(_escape_formula, [*result.columns, "graph"]))
        writer.writerows(map(_escape_formula, row) for row in rows)


def _render_page(evaluation: Evaluation) -> str:
    import jinja2

    groups: dict[str, list[Result]] = {}
    for result in evaluation.results:
        groups.setdefault(result.experiment.group, []).append(result)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(source).render(
        evaluation=evaluation,
        graph=evaluation.graph,
        groups=groups,
        format_heading=format_heading,
        format_rows=format_rows,
        # Inside <img>, an SVG cannot run scripts and its ids cannot collide with another SVG's.
        encode_plot=lambda result, plot: base64.b64encode(render_plot(result, plot)).decode(),
    )
