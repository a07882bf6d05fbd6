"""Shared by every benchmark: timers, the real graphs, and the rows of the result table."""

import os
import resource
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

import trio
import trio.testing

if TYPE_CHECKING:
    from commonfinder.sim_harness import Graph

DATA_DIRECTORY = Path(
    os.environ.get("COMMONFINDER_DATA", Path(__file__).parents[2] / "shared/data")
)
SCHOOLS = ("Reed98", "Caltech36", "Haverford76")


class Row(NamedTuple):
    name: str
    measured: str
    target: str = ""
    is_met: bool | None = None


def load_school(name: str) -> Graph:
    # Imported lazily, so that the harness does not count in the memory of other benchmarks.
    from commonfinder.sim_harness import load_graph

    return load_graph(DATA_DIRECTORY / "facebook100" / f"{name}.mat")


def measure_call(function: Callable[[], object], repeat_count: int = 21) -> float:
    """Return the median processor time of one call, in seconds."""
    durations = []
    for _ in range(repeat_count):
        started = time.process_time()
        function()
        durations.append(time.process_time() - started)
    return median(durations)


async def measure_awaitable(awaitable: Awaitable[object]) -> float:
    """Return the processor time in seconds."""
    started = time.process_time()
    await awaitable
    return time.process_time() - started


async def run_with_mock_clock[Result](function: Callable[[], Awaitable[Result]]) -> Result:
    """A clock belongs to an event loop, so `function` runs in its own thread."""
    clock = trio.testing.MockClock(autojump_threshold=0)
    return await trio.to_thread.run_sync(lambda: trio.run(function, clock=clock))


def get_child_processor_time() -> float:
    """Return the processor time of all child processes that have been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def get_peak_gigabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds * 1000:,.0f} ms"


def build_duration_row(name: str, seconds: float, target_seconds: float) -> Row:
    target = format_duration(target_seconds)
    return Row(name, format_duration(seconds), target, seconds <= target_seconds)
