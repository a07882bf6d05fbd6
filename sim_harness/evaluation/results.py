"""Aggregate an experiment's repeats into a table of means and standard deviations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean, stdev
from typing import Any, NamedTuple

import numpy as np

from ..experiments.definition import Experiment
from ..graphs.graph import Graph

Cell = str | int | float | None


class RepeatResult(NamedTuple):
    """The rows of one run of an experiment, or the reason why there are none."""

    rows: list[dict[str, Any]]
    not_applicable: str | None = None
    failure: str | None = None
    sample_size: int | None = None


@dataclass(frozen=True)
class Result:
    experiment: Experiment
    measures: tuple[str, ...] = ()
    rows: tuple[dict[str, Cell], ...] = ()
    """Each row has the keys, each measure's mean and sample standard deviation (`NAME_sd`), and
    `repeats`. A mean is None without a finite value, and a deviation with fewer than two."""
    not_applicable: str | None = None
    failure: str | None = None
    sample_size: int | None = None
    """The user count of each repeat's connected sample, or None for the whole graph."""

    @property
    def columns(self) -> list[str]:
        measure_columns = [name + suffix for name in self.measures for suffix in ("", "_sd")]
        return [*self.experiment.keys, *measure_columns, "repeats"]

    @property
    def sample_warning(self) -> str:
        if self.sample_size is None:
            return ""
        return (
            f"Each repeat ran on a sample of {self.sample_size:,} connected users, which is more "
            "clustered than the graph. Results can differ widely; --whole uses the whole graph."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            **describe_experiment(self.experiment),
            "keys": list(self.experiment.keys),
            "measures": list(self.measures),
            "timed": list(self.experiment.timing_columns),
            "not_applicable": self.not_applicable,
            "failure": self.failure,
            "part_users": self.sample_size,
            "rows": list(self.rows),
        }


@dataclass(frozen=True)
class Evaluation:
    graph: dict[str, Any]
    """The result of `describe_graph`."""
    seed: int
    repeats: int
    version: str
    results: tuple[Result, ...]

    def get_graph_name(self, result: Result) -> str:
        prefix = f"{result.sample_size:,} users of " if result.sample_size else ""
        return f"{prefix}{self.graph['name']}"

    def __getitem__(self, name: str) -> Result:
        return {result.experiment.name: result for result in self.results}[name]

    def as_json(self) -> dict[str, Any]:
        return {
            "graph": self.graph,
            "seed": self.seed,
            "repeats": self.repeats,
            "version": self.version,
            "experiments": [result.as_json() for result in self.results],
        }


def describe_experiment(experiment: Experiment) -> dict[str, str]:
    fields = {field: getattr(experiment, field) for field in ("name", "group", "title")}
    return {**fields, "about": experiment.description}


def describe_graph(graph: Graph) -> dict[str, Any]:
    from scipy.sparse.csgraph import connected_components

    degrees = graph.degrees
    component_count, components = connected_components(graph.adjacency(), directed=False)
    return {
        "name": graph.name,
        "synthetic": graph.synthetic,
        "users": graph.user_count,
        "links": graph.link_count,
        "mean_friends": 2 * graph.link_count / max(1, graph.user_count),
        "most_friends": int(degrees.max(initial=0)),
        "users_without_friends": int(np.sum(degrees == 0)),
        "components": int(component_count),
        "largest_component": int(np.bincount(components, minlength=1).max()),
        "attributes": list(graph.attribute_table),
        "weights": graph.weights is not None,
        "times": graph.times is not None,
    }


def aggregate_repeats(experiment: Experiment, repeats: Sequence[RepeatResult]) -> Result:
    """Repeats that were not applicable, as some seeds are on a small graph, are omitted."""
    if failure := next((repeat.failure for repeat in repeats if repeat.failure), None):
        return Result(experiment, failure=failure)
    groups: dict[tuple[Cell, ...], list[dict[str, Any]]] = {}
    for repeat in repeats:
        for row in repeat.rows:
            groups.setdefault(tuple(row[key] for key in experiment.keys), []).append(row)
    if not groups:
        reason = repeats[0].not_applicable or "there is nothing to measure on this graph"
        return Result(experiment, not_applicable=reason)
    names = dict.fromkeys(name for rows in groups.values() for row in rows for name in row)
    measures = tuple(name for name in names if name not in experiment.keys)
    table = []
    for keys, rows in groups.items():
        aggregate: dict[str, Cell] = dict(zip(experiment.keys, keys, strict=True))
        for name in measures:
            values = [row[name] for row in rows if math.isfinite(row.get(name, math.nan))]
            aggregate[name] = mean(values) if values else None
            aggregate[f"{name}_sd"] = stdev(values) if len(values) > 1 else None
        table.append({**aggregate, "repeats": len(rows)})
    sample_size = next(repeat.sample_size for repeat in repeats if repeat.rows)
    return Result(experiment, measures, tuple(table), sample_size=sample_size)


def format_value(value: Cell) -> str:
    """Format to three significant digits, or as an integer if the magnitude is 100 or more."""
    if value is None:
        return "-"
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_rows(result: Result) -> list[list[tuple[str, str]]]:
    """Return each cell as (formatted value, formatted deviation or "")."""
    return [
        [(format_value(row[key]), "") for key in result.experiment.keys]
        + [
            (format_value(row[name]), _format_deviation(row[f"{name}_sd"]))
            for name in result.measures
        ]
        for row in result.rows
    ]


def _format_deviation(value: Cell) -> str:
    return "" if value is None else f"± {format_value(float(f'{value:.2g}'))}"
