"""The array engine on a generated graph as large as the CommonFinder paper's YouTube."""

import os
import time
from collections.abc import AsyncIterator

from measure import Row, get_peak_gigabytes

from commonfinder.sim_harness import generate_graph
from commonfinder.sim_harness.accuracy import accuracy
from commonfinder.sim_harness.engine import metered_predictor, train
from commonfinder.sim_harness.experiments.scoring import sample_scored_users

_USERS, _LINKS = 1_160_000, 4_900_000
_SCORED = 2000


async def measure() -> AsyncIterator[Row]:
    size = int(os.environ.get("USERS", _USERS))
    graph = generate_graph(size, size * _LINKS // _USERS)
    started, processor = time.perf_counter(), time.process_time()
    engine, users = (
        train(graph, workers=os.cpu_count() or 1),
        sample_scored_users(graph, 0, _SCORED),
    )
    alone = accuracy(graph, engine.predictor(), users)
    metered = accuracy(graph, metered_predictor(graph, engine.coordinates), users).top_ratio
    took, processor = time.perf_counter() - started, time.process_time() - processor
    peak = get_peak_gigabytes()
    what = f"{size:,} generated users"
    yield Row(
        f"{what}, array engine: 30 rounds, and scoring {_SCORED:,} users",
        f"{took:,.0f} s ({processor:,.0f} s of processor time)",
        "1,200 s",
        took <= 1200,
    )
    yield Row(f"{what}: peak memory", f"{peak:.2f} GB", "12 GB", peak <= 12)
    yield Row(
        f"{what}: NMAE / top-10 ratio; metered ratio",
        f"{alone.nmae:.3f} / {alone.top_ratio:.3f}; {metered:.3f}",
    )
