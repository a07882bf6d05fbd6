"""The array engine on New Orleans, and how its cost grows with a generated graph."""

import os
import time
import tracemalloc
from collections.abc import AsyncIterator

from measure import DATA_DIRECTORY, Row

from commonfinder.sim_harness import generate_graph, load_graph
from commonfinder.sim_harness.accuracy import accuracy
from commonfinder.sim_harness.engine import metered_predictor, train
from commonfinder.sim_harness.experiments.scoring import sample_scored_users

_SCORED = 2000
_SMALL, _FACTOR = 10_000, 4


def _cost(users: int) -> tuple[float, float]:
    """Processor seconds and peak bytes, at YouTube's number of links a user."""
    graph = generate_graph(users, users * 490 // 116)
    started = time.process_time()
    train(graph)
    took = time.process_time() - started
    # Tracing slows everything, and later rounds need no more memory than the first.
    tracemalloc.start()
    train(graph, rounds=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return took, peak


async def measure() -> AsyncIterator[Row]:
    graph = load_graph(DATA_DIRECTORY / "large/facebook-neworleans-monthly.txt.gz")
    started, processor = time.perf_counter(), time.process_time()
    engine, users = (
        train(graph, workers=os.cpu_count() or 1),
        sample_scored_users(graph, 0, _SCORED),
    )
    alone = accuracy(graph, engine.predictor(), users)
    metered = accuracy(graph, metered_predictor(graph, engine.coordinates), users).top_ratio
    took, processor = time.perf_counter() - started, time.process_time() - processor
    yield Row(
        f"New Orleans, array engine: 30 rounds, and scoring {_SCORED:,} users",
        f"{took:.0f} s ({processor:.0f} s of processor time)",
        "120 s",
        took <= 120,
    )
    yield Row(
        "New Orleans: NMAE / top-10 ratio from coordinates alone",
        f"{alone.nmae:.3f} / {alone.top_ratio:.3f}",
        "0.35 / 0.82",
        alone.nmae <= 0.35 and alone.top_ratio >= 0.82,
    )
    yield Row("New Orleans, metered: top-10 ratio", f"{metered:.3f}", "0.98", metered >= 0.98)

    (small_time, small_peak), (time_, peak) = _cost(_SMALL), _cost(_FACTOR * _SMALL)
    slower, larger = time_ / small_time, peak / small_peak
    yield Row(
        f"Array engine, from {_SMALL:,} users to {_FACTOR * _SMALL:,}: time; memory",
        f"{slower:.1f} times; {larger:.1f} times",
        f"{1.2 * _FACTOR:.1f} times",
        max(slower, larger) <= 1.2 * _FACTOR,
    )
