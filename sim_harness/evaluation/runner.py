"""Run experiments repeatedly, and resume an interrupted run from its checkpoints."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from commonfinder.plugin import InvalidInputError

from ..experiments.definition import Experiment
from ..experiments.registry import EXPERIMENTS, find_experiment
from ..graphs.graph import Graph
from ..swarm import ProgressCallback
from . import pools
from .checkpoints import CheckpointStore, get_code_version
from .results import Evaluation, RepeatResult, aggregate_repeats, describe_graph


def evaluate(
    graph: Graph,
    experiments: str | Iterable[str | Experiment] = EXPERIMENTS,
    *,
    repeats: int = 3,
    seed: int = 0,
    whole: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoints: str | os.PathLike[str] | None = None,
    progress: ProgressCallback | None = None,
) -> Evaluation:
    """Run each of `experiments` (names or objects) `repeats` times.

    Expensive experiments use a connected sample of a large graph, unless `whole` is set. Repeats
    run in `workers` processes (default: one per core) or on the Dask cluster at `scheduler`; this
    affects only timings. Completed repeats are saved in the `checkpoints` directory until all have
    succeeded, so repeating an interrupted call runs only the rest.
    """
    items = [experiments] if isinstance(experiments, str) else experiments
    selected = [*dict.fromkeys(find_experiment(e) if isinstance(e, str) else e for e in items)]
    if whole:
        selected = [replace(each, max_users=None) for each in selected]
    if len(set(names := [each.name for each in selected])) < len(names):
        raise InvalidInputError(f"experiment names must be unique, got {names}")
    if repeats < 1 or seed < 0 or (workers is not None and workers < 1):
        raise InvalidInputError(
            f"repeats and workers must be >= 1 and seed >= 0, got {repeats=}, {workers=}, {seed=}"
        )
    if scheduler is not None and workers is not None:
        raise InvalidInputError("workers and scheduler are mutually exclusive")
    # Using seed + 1, seed + 2, ... would make runs with adjacent seeds share most repeats.
    seeds: list[int] = np.random.SeedSequence(seed).generate_state(repeats).tolist()
    tasks = [(each, repeat_seed) for repeat_seed in seeds for each in selected]
    store = None if checkpoints is None else CheckpointStore(Path(checkpoints), graph)
    completed: dict[pools.Task, RepeatResult] = {
        task: repeat for task in tasks if store and (repeat := store.load(*task))
    }
    report_progress = progress or (lambda *_: None)
    report_progress("Resuming" if completed else "Starting", len(completed), len(tasks))
    if pending := [task for task in tasks if task not in completed]:
        with closing(_run_tasks(graph, pending, workers, scheduler)) as completions:
            for task, repeat in completions:
                completed[task] = repeat
                if store and not repeat.failure:
                    store.save(*task, repeat)
                report_progress(task[0].name, len(completed), len(tasks))
    results = tuple(aggregate_repeats(e, [completed[e, s] for s in seeds]) for e in selected)
    if store and not any(result.failure for result in results):
        store.discard()
    return Evaluation(describe_graph(graph), seed, repeats, get_code_version(), results)


def _run_tasks(
    graph: Graph, tasks: list[pools.Task], workers: int | None, scheduler: str | None
) -> pools.CompletedTasks:
    from loky import cpu_count

    if scheduler is not None:
        return pools.run_on_cluster(graph, tasks, scheduler)
    workers = min(workers or cpu_count(), len(tasks))
    if workers == 1:
        return pools.run_inline(graph, tasks)
    return pools.run_in_processes(graph, tasks, workers)
