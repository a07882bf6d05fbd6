"""Every public call, command and key on a real profile with many friends.

`SIZES` lists the friend counts. `PARTS` lists what is measured besides the API.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path

import heavy_api
import heavy_processes
from measure import Row

SIZES = [int(size) for size in os.environ.get("SIZES", "15 150 1500 5000").split()]
PARTS = os.environ.get("PARTS", "standalone served app").split()
TARGETS = {
    heavy_api.OPENING: {5000: 0.4},
    heavy_api.FIRST_RECOMMEND: {5000: 0.005},
    heavy_api.FIRST_SYNC: {5000: 5},
    heavy_api.FIRST_SYNC_STALL: {5000: 0.1},
    heavy_api.NEW_FRIEND: {1500: 0.05},
    heavy_api.NEW_KEY: {1500: 0.05},
    "`recommend`": {5000: 0.002},
    "`commonfinder recommend`": {1500: 0.4, 5000: 0.4},
}
"""In seconds, by friend count."""
_FAST_CALL_SECONDS = 0.005


def _format_milliseconds(durations: list[float]) -> str:
    return " / ".join(f"{1000 * each:,.{1 if each < 0.01 else 0}f}" for each in durations)


async def _measure_size(friend_count: int, directory: Path) -> dict[str, float]:
    durations = await heavy_api.measure_calls(friend_count, directory)
    if "standalone" in PARTS:
        for name, duration in heavy_processes.measure_standalone_commands(directory).items():
            durations[f"`commonfinder {name}`"] = duration
    if "served" in PARTS:
        for name, duration in heavy_processes.measure_served_commands(directory).items():
            durations[f"`commonfinder {name}`, beside a peer"] = duration
    if "app" in PARTS:
        for name, duration in heavy_processes.measure_app(directory):
            durations[f"App: {name}"] = duration
    return durations


def _build_row(name: str, durations: list[float]) -> Row:
    targets = {size: limit for size, limit in TARGETS.get(name, {}).items() if size in SIZES}
    return Row(
        name,
        _format_milliseconds(durations),
        "; ".join(f"{1000 * limit:,.0f} at {size:,}" for size, limit in targets.items()),
        all(durations[SIZES.index(size)] <= targets[size] for size in targets) if targets else None,
    )


async def measure() -> AsyncIterator[Row]:
    table: defaultdict[str, list[float]] = defaultdict(list)
    for size in SIZES:
        with tempfile.TemporaryDirectory() as directory:
            for name, duration in (await _measure_size(size, Path(directory))).items():
                table[name].append(duration)
    yield Row("Milliseconds, with this many friends", " / ".join(f"{size:,}" for size in SIZES))
    fast_calls = {
        name: durations
        for name, durations in table.items()
        if max(durations) < _FAST_CALL_SECONDS and name not in TARGETS
    }
    for name, durations in table.items():
        if name not in fast_calls:
            yield _build_row(name, durations)
    slowest = [*map(max, zip(*fast_calls.values(), strict=True))]
    yield _build_row(f"The slowest of the other {len(fast_calls)} calls", slowest)
