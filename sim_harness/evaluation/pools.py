"""Run repeats in this process, in a local process pool, or on a Dask cluster."""

import signal
from collections.abc import Generator, Sequence
from concurrent.futures import as_completed
from importlib import import_module
from numbers import Integral, Real
from typing import Any

from threadpoolctl import threadpool_limits

from commonfinder.plugin import CommonFinderError

from ..experiments.definition import Experiment, NotApplicableError, Row
from ..graphs.graph import Graph
from ..graphs.sampling import limit_graph_size
from .checkpoints import get_code_version
from .results import RepeatResult

Task = tuple[Experiment, int]
CompletedTasks = Generator[tuple[Task, RepeatResult]]

_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 60


class ClusterError(CommonFinderError):
    """The workers are unreachable, have exited, or run a different code version."""


def _limit_blas_threads() -> threadpool_limits:
    """More threads would compete with other workers and change the order of summation."""
    import_module("scipy.linalg")  # It bundles its own BLAS, and only loaded libraries are limited.
    return threadpool_limits(1)


def _normalise_row(experiment: Experiment, row: Row) -> dict[str, Any]:
    """Convert values to built-in types, so that a row is equal after a checkpoint round trip."""
    normalised: dict[str, Any] = {key: row[key] for key in experiment.keys}
    for name, value in row.items():
        if isinstance(value, Real):
            normalised[name] = int(value) if isinstance(value, Integral) else float(value)
        elif name not in experiment.keys or not isinstance(value, str):
            raise TypeError(f"column {name!r} has value {value!r}; expected a number")
    return normalised


def _run_repeat(graph: Graph, experiment: Experiment, seed: int) -> RepeatResult:
    try:
        sample = limit_graph_size(graph, experiment.max_users, seed)
        rows = [_normalise_row(experiment, row) for row in experiment.run(sample, seed)]
        return RepeatResult(rows, sample_size=None if sample is graph else sample.user_count)
    except NotApplicableError as reason:
        return RepeatResult([], not_applicable=str(reason))
    except Exception as error:
        return RepeatResult([], failure=f"{error!r}, from run(graph, {seed})")


def _run_in_worker(graph: Graph, task: Task, version: str | None = None) -> RepeatResult:
    if version not in (None, get_code_version()):
        raise ClusterError(
            f"a worker runs {get_code_version()} and this machine {version}: "
            "install the same commonfinder, numpy and scipy on both"
        )
    _limit_blas_threads()  # Never restored: a Dask worker may be running other repeats.
    return _run_repeat(graph, *task)


def run_inline(graph: Graph, tasks: Sequence[Task]) -> CompletedTasks:
    with _limit_blas_threads():
        for task in tasks:
            yield task, _run_repeat(graph, *task)


def run_in_processes(graph: Graph, tasks: Sequence[Task], worker_count: int) -> CompletedTasks:
    # Unlike multiprocessing, loky pickles any function and does not re-import the main module.
    from loky import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        worker_count,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
        # A swarm uses more than 300 MB, which by default triggers loky's memory leak warning.
        env={
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
            "LOKY_MAX_MEMORY_LEAK_SIZE": "4e9",
        },
    )
    try:
        futures = {pool.submit(_run_in_worker, graph, task): task for task in tasks}
        for future in as_completed(futures):
            yield futures[future], future.result()
    except BrokenProcessPool as error:
        raise ClusterError("a worker exited; if out of memory, lower workers or sample") from error
    finally:
        pool.shutdown(kill_workers=True)


def run_on_cluster(graph: Graph, tasks: Sequence[Task], address: str) -> CompletedTasks:
    try:
        dask: Any = import_module("distributed")
    except ModuleNotFoundError:
        raise ClusterError("a scheduler needs Dask: install with the cluster extra") from None
    try:
        client = dask.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
            (remote_graph,) = client.scatter([graph], broadcast=True, hash=False)
            version = get_code_version()
            futures = {
                client.submit(_run_in_worker, remote_graph, task, version, pure=False): task
                for task in tasks
            }
            for future in dask.as_completed(futures, loop=client.loop):
                yield futures[future], future.result()
        except ClusterError:
            raise
        except Exception as error:
            raise ClusterError(f"the cluster at {address} failed: {error}") from error
