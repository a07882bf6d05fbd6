"""The `sim` commands, which run the experiments on a graph."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from commonfinder.extras import require_extra

from ..formatting import format_count
from .errors import CommandError
from .options import Decorator, json_option
from .output import format_yes_no, print_json, print_result, print_stderr, print_stdout, print_table
from .sim_options import graph_options, load_selected_graph, run_experiments, run_options

if TYPE_CHECKING:
    from commonfinder.sim_harness.evaluation import Evaluation


def _graph_argument(required: bool) -> Decorator:
    return click.argument("graph", required=required, type=click.Path(path_type=Path))


@click.group("sim")
def sim_group() -> None:
    """Rerun both papers' experiments on a graph.

    A GRAPH is an edge list, or a .mat, .mtx, .gml or .graphml file, gzipped or not.
    """
    require_extra("sim", "`commonfinder sim`", CommandError)


@sim_group.command("info")
@_graph_argument(required=True)
@graph_options
@json_option
def show_graph_info(as_json: bool, **options: Any) -> None:
    """Show a summary of a graph file."""
    from commonfinder.sim_harness.evaluation import describe_graph

    summary = describe_graph(load_selected_graph(options))
    if as_json:
        print_json(summary)
    else:
        print_table(
            None,
            [(key.replace("_", " ").capitalize(), _format_value(summary[key])) for key in summary],
        )


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return format_yes_no(value)
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return f"{round(value, 1):,}" if isinstance(value, int | float) else str(value)


@sim_group.command("list")
@json_option
def list_experiments(as_json: bool) -> None:
    """List the experiments."""
    from commonfinder.sim_harness.evaluation import EXPERIMENTS
    from commonfinder.sim_harness.evaluation.results import describe_experiment

    if as_json:
        print_json([describe_experiment(experiment) for experiment in EXPERIMENTS])
    else:
        print_table(
            ("Name", "From", "Measures"),
            [(entry.name, entry.group, entry.title) for entry in EXPERIMENTS],
        )


@sim_group.command("run")
@click.argument("name")
@_graph_argument(required=False)
@graph_options
@run_options
@json_option
def run_experiment(name: str, as_json: bool, **options: Any) -> None:
    """Run one experiment and print its table.

    `commonfinder sim list` gives the names. Without a GRAPH, a synthetic one is generated.
    """
    from commonfinder.sim_harness.evaluation import find_experiment
    from commonfinder.sim_harness.evaluation.plots import format_heading
    from commonfinder.sim_harness.evaluation.results import format_rows

    experiment = find_experiment(name)
    evaluation = run_experiments(load_selected_graph(options), [experiment], options)
    _require_no_failure(evaluation)
    result, graph = evaluation[name], evaluation.graph["name"]
    if result.not_applicable:
        raise CommandError(f"{name} does not apply to {graph}: {result.not_applicable}")
    if as_json:
        metadata = {
            key: value for key, value in evaluation.as_json().items() if key != "experiments"
        }
        print_json({**metadata, **result.as_json()})
        return
    graph_name = evaluation.get_graph_name(result)
    print_stdout(f"{experiment.title}: {graph_name}, {format_count(evaluation.repeats, 'repeat')}")
    headings = [format_heading(column) for column in (*experiment.keys, *result.measures)]
    print_table(headings, [[" ".join(cell).strip() for cell in row] for row in format_rows(result)])
    print_stderr(f"{experiment.description} {result.sample_warning}".strip())


@sim_group.command("report")
@_graph_argument(required=False)
@click.option(
    "-o",
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="commonfinder-report",
    show_default=True,
    help="The directory to write to.",
)
@click.option("--only", multiple=True, metavar="NAME", help="Just this experiment. Repeatable.")
@graph_options
@run_options
@json_option
def write_full_report(
    output_directory: Path, only: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Run every experiment and write a report.

    It writes one HTML page with plots, and the tables as CSV and JSON. Without a GRAPH, a synthetic
    one is generated. If it is interrupted, the same command resumes.
    """
    from commonfinder.sim_harness.evaluation import EXPERIMENTS, find_experiment, write_report

    experiments = [find_experiment(name) for name in only] or EXPERIMENTS
    graph = load_selected_graph(options)
    output_directory.mkdir(parents=True, exist_ok=True)  # Fail before the experiments run.
    evaluation = run_experiments(graph, experiments, options)
    report_path = write_report(evaluation, output_directory)
    for result in evaluation.results:
        if result.not_applicable:
            print_stderr(f"{result.experiment.name} does not apply: {result.not_applicable}.")
    print_result(
        as_json, {"report": str(report_path), **evaluation.as_json()}, f"Wrote {report_path}"
    )
    _require_no_failure(evaluation)


@sim_group.command("train-ranking")
@click.argument("graphs", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o", "--out", "output_path", required=True, type=click.Path(dir_okay=False, path_type=Path)
)
@click.option(
    "--users",
    "user_count",
    type=click.IntRange(min=1),
    metavar="N",
    default=1200,
    show_default=True,
    help="How many users to sample from each split of a graph.",
)
@click.option("--seed", type=click.IntRange(min=0), metavar="N", default=0, show_default=True)
@json_option
def train_ranking(
    graphs: tuple[Path, ...],
    output_path: Path,
    user_count: int,
    seed: int,
    as_json: bool,
) -> None:
    """Train the model that ranks suggestions, and write it as JSON.

    It learns to predict the future links of those GRAPHS that have times (in seconds), and hidden
    links of the others.
    """
    from commonfinder.sim_harness import load_graph
    from commonfinder.sim_harness.ranking_training import train_ranking_model

    loaded = [load_graph(path) for path in graphs]
    output_path.parent.mkdir(parents=True, exist_ok=True)  # Fail before the training runs.
    output_path.write_bytes(train_ranking_model(loaded, user_count, seed))
    print_result(as_json, {"model": str(output_path)}, f"Wrote {output_path}")


def _require_no_failure(evaluation: Evaluation) -> None:
    failures = [
        f"{result.experiment.name} failed: {result.failure}"
        for result in evaluation.results
        if result.failure
    ]
    if failures:
        raise CommandError("; ".join(failures))
