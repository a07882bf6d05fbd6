"""Runs the named benchmarks, or all of them, and prints one Markdown table.

A benchmark is a module `bench_NAME` whose `measure` yields rows. Each runs in its own process,
which isolates its peak memory. The exit status is 1 if a target is missed.
"""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import trio

NAMES = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)


async def run_benchmark(name: str) -> bool:
    """Return whether every target is met."""
    are_targets_met = True
    async for row in importlib.import_module(f"bench_{name}").measure():
        verdict = "" if row.is_met is None else "met" if row.is_met else "**missed**"
        print(f"| {row.name} | {row.measured} | {row.target} | {verdict} |", flush=True)
        are_targets_met &= row.is_met is None or bool(row.is_met)
    return are_targets_met


def main(names: list[str]) -> int:
    if names[:1] == ["--one"]:
        return 0 if trio.run(run_benchmark, names[1]) else 1
    if unknown := set(names) - set(NAMES):
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}: choose from {', '.join(NAMES)}")
    # As in the command. Idle BLAS threads spin, which would count as processor time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    print("| What | Measured | Target | |\n|---|---|---|---|", flush=True)
    runs = [subprocess.run([sys.executable, __file__, "--one", name]) for name in names or NAMES]
    return max(abs(run.returncode) for run in runs)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
