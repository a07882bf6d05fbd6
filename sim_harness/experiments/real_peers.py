"""Run real peers inside an experiment, deterministically for a given seed."""

import threading
from collections.abc import AsyncIterator, Callable

import trio
import trio.testing

from ..scheduling import seeded_scheduling
from .definition import Row

_SIMULATION_LOCK = threading.Lock()


def run_simulation(generate_rows: Callable[[], AsyncIterator[Row]], seed: int) -> list[Row]:
    """The clock is virtual, so machine load cannot cause timeouts."""

    async def collect_rows() -> list[Row]:
        return [row async for row in generate_rows()]

    with _SIMULATION_LOCK, seeded_scheduling(seed):
        return trio.run(collect_rows, clock=trio.testing.MockClock(autojump_threshold=0))
