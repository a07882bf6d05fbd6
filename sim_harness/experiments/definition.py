"""An experiment is a function from a graph and a seed to rows of measurements."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from ..graphs.graph import Graph

Row = Mapping[str, str | int | float]
"""A value for each of the experiment's `keys`, and a number for each measure."""

RunFunction = Callable[[Graph, int], Iterable[Row]]
Group = Literal["CommonFinder", "ARMOR", "Beyond the papers", "Privacy audit"]


class NotApplicableError(Exception):
    """The graph lacks data that the experiment requires. The message names that data."""


@dataclass(frozen=True)
class Plot:
    x: str
    y: str
    series: str | None = None
    kind: Literal["line", "bar"] = "line"
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True)
class Experiment:
    name: str
    group: Group
    title: str
    description: str
    """What is measured and how, taken from the function's docstring."""
    keys: tuple[str, ...]
    """Rows with equal values in these columns are averaged across repeats."""
    plots: tuple[Plot, ...]
    timing_columns: tuple[str, ...]
    """The columns that hold measured times. The graph and the seed determine all others."""
    run: RunFunction
    max_users: int | None = None
    """On a larger graph, each repeat runs on a connected sample of this size."""


def experiment(
    name: str,
    group: Group,
    title: str,
    *,
    keys: tuple[str, ...],
    plots: tuple[Plot, ...] = (),
    timing_columns: tuple[str, ...] = (),
    max_users: int | None = None,
) -> Callable[[RunFunction], Experiment]:
    def decorate(run: RunFunction) -> Experiment:
        description = " ".join((run.__doc__ or "").split())
        return Experiment(
            name, group, title, description, keys, plots, timing_columns, run, max_users
        )

    return decorate
