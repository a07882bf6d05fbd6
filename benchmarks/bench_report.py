"""The whole report for Caltech36, as a user would ask for it, on two cores."""

import json
import shutil
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path
from tempfile import TemporaryDirectory

import trio
from measure import DATA_DIRECTORY, Row


async def measure() -> AsyncIterator[Row]:
    program = shutil.which("commonfinder", path=Path(sys.executable).parent) or "commonfinder"
    command = [
        program,
        "sim",
        "report",
        str(DATA_DIRECTORY / "facebook100/Caltech36.mat"),
        "--json",
    ]
    with TemporaryDirectory() as directory:
        command += ["--workers", "2", "--out", directory, "--checkpoints", directory]
        started = time.perf_counter()
        run = await trio.run_process(command, capture_stdout=True)
        took, report = time.perf_counter() - started, json.loads(run.stdout)
        size = Path(report["report"]).stat().st_size
    ran = sum(bool(each["rows"]) for each in report["experiments"])
    what = f"Caltech36: a report of {ran} experiments, {report['repeats']} repeats each"
    yield Row(what, f"{took:.0f} s", "300 s", took < 300)
    yield Row("Its page", f"{size / 1e6:.1f} MB")
