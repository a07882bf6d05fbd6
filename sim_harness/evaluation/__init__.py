"""Run experiments on a graph and report their results."""

from ..experiments.definition import Experiment, NotApplicableError, Plot, experiment
from ..experiments.registry import EXPERIMENTS, find_experiment
from .pools import ClusterError
from .report import write_report
from .results import Evaluation, Result, describe_graph
from .runner import evaluate

__all__ = [
    "EXPERIMENTS",
    "ClusterError",
    "Evaluation",
    "Experiment",
    "NotApplicableError",
    "Plot",
    "Result",
    "describe_graph",
    "evaluate",
    "experiment",
    "find_experiment",
    "write_report",
]
