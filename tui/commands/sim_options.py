"""The options of the `sim` commands, and the steps that they share."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .options import combine_options
from .output import print_stderr

if TYPE_CHECKING:
    from commonfinder.sim_harness import Graph
    from commonfinder.sim_harness.evaluation import Evaluation, Experiment

_SYNTHETIC_USERS, _SYNTHETIC_LINKS = 500, 6000


graph_options = combine_options(
    click.option(
        "--attributes",
        type=click.Path(path_type=Path),
        help="A table with a header and one row per user.",
    ),
    click.option(
        "--columns", metavar="LIST", help="Of an edge list, such as source,target,-,weight,time."
    ),
    click.option(
        "--directed/--undirected",
        default=None,
        help="Whether a weight applies in one direction only.  [default: as the file suggests]",
    ),
    click.option(
        "--sample", type=click.IntRange(min=1), metavar="N", help="Use N connected users only."
    ),
    click.option("--seed", type=click.IntRange(min=0), metavar="N", default=0, show_default=True),
)

run_options = combine_options(
    click.option(
        "--repeats", type=click.IntRange(min=1), metavar="N", default=3, show_default=True
    ),
    click.option(
        "--workers", type=click.IntRange(min=1), metavar="N", help="[default: one for each core]"
    ),
    click.option(
        "--whole", is_flag=True, help="Run costly experiments on all of a large graph too."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
    click.option(
        "--checkpoints",
        type=click.Path(file_okay=False, path_type=Path),
        help="The directory for finished repeats.  [default: in your cache directory]",
    ),
)


def load_selected_graph(options: Mapping[str, Any]) -> Graph:
    from commonfinder.sim_harness import generate_graph, load_graph, sample_connected

    load_options = {name: options[name] for name in ("attributes", "columns", "directed")}
    if options["graph"] is not None:
        graph = load_graph(options["graph"], **load_options)
    elif given_names := [name for name, value in load_options.items() if value is not None]:
        raise click.UsageError(f"--{given_names[0]} needs a GRAPH")
    else:
        graph = generate_graph(_SYNTHETIC_USERS, _SYNTHETIC_LINKS, options["seed"])
    if options["sample"] is None:
        return graph
    return sample_connected(graph, options["sample"], options["seed"])


def run_experiments(
    graph: Graph, experiments: Sequence[Experiment], options: Mapping[str, Any]
) -> Evaluation:
    from platformdirs import user_cache_path

    from commonfinder.sim_harness.evaluation import evaluate

    from ..progress import open_progress_bar

    settings = {
        name: options[name] for name in ("repeats", "seed", "whole", "workers", "scheduler")
    }
    directory = options["checkpoints"] or user_cache_path("commonfinder", appauthor=False) / "sim"
    try:
        with (
            open_progress_bar() if sys.stderr.isatty() else nullcontext(_print_progress) as progress
        ):
            return evaluate(
                graph, experiments, checkpoints=directory, progress=progress, **settings
            )
    except KeyboardInterrupt:
        print_stderr("Stopped. The same command resumes from the repeats that finished.")
        raise


def _print_progress(stage: str, done_count: int, total_count: int) -> None:
    print_stderr(f"[{done_count}/{total_count}] {stage}")
