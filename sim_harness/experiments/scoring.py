"""User sampling, accuracy measures and method names that experiments share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from ..accuracy import Predictor, accuracy
from ..baselines.paper_mmmf import TABLE_3
from ..graphs.graph import Graph
from ..graphs.hops import find_candidates
from .definition import Experiment, NotApplicableError, Plot, RunFunction, experiment

OURS = "Ours"
PAPER = "Table 3"
PAPER_REFRESHED = "Table 3, all refreshed"
# Table 3 refreshes one neighbour per round, and may rank no better than random after 60 rounds.
# Parameter sweeps therefore use this variant.
TABLE_3_REFRESHED = replace(TABLE_3, refresh_all=True)

SWEEP_USERS = 500


def sample_scored_users(graph: Graph, seed: int, max_count: int = 200) -> list[int]:
    """Return a random sample of the users who have a non-friend two hops away."""
    users: list[int] = []
    for user in map(int, np.random.default_rng(seed).permutation(graph.user_count)):
        if len(users) == max_count:
            break
        if len(find_candidates(graph, user)[0]):
            users.append(user)
    if not users:
        raise NotApplicableError("no two non-friends have a friend in common")
    return users


def require_candidates(graph: Graph) -> None:
    sample_scored_users(graph, 0, 1)


def measure_accuracy(graph: Graph, predict: Predictor, users: list[int]) -> dict[str, float]:
    result = accuracy(graph, predict, users)
    return {"nmae": result.nmae, "top_10_ratio": result.top_ratio}


def define_sweep(
    name: str, title: str, key: str, kind: Literal["line", "bar"] = "line", *, log_x: bool = False
) -> Callable[[RunFunction], Experiment]:
    """Define an experiment that plots `measure_accuracy` against column `key`, by method."""
    plots = tuple(Plot(key, y, "method", kind, log_x) for y in ("nmae", "top_10_ratio"))
    keys = "method", key
    return experiment(name, "CommonFinder", title, keys=keys, plots=plots, max_users=SWEEP_USERS)
