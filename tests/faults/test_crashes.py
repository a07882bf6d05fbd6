"""A profile holds all that was acknowledged, after a crash or a disk failure.

COMMONFINDER_KILLS sets the index of kills, which the four workers share.
"""

import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import crash_worker
import pytest
import trio
from crash_worker import KEY, generate_value, get_secret

from commonfinder.plugin import WrongPassphraseError, new_profile, open_peer
from commonfinder.store import Store

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it needs fork and SIGKILL")

KILLS_PER_WORKER = -(-int(os.environ.get("COMMONFINDER_KILLS", 12)) // 4)


def start_worker(function, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["commonfinder.plugin", "pytest"])
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(
        target=crash_worker.main, args=(writer, function, *arguments), daemon=True
    )
    process.start()
    writer.close()
    return process, reader


def read_remaining(reader):
    with reader, suppress(EOFError):
        while True:
            yield reader.recv()


def kill_during(function, path, last, *arguments):
    """Return the indices of the last acknowledged change, and of the last started one."""
    process, reader = start_worker(function, path, last, *arguments)
    try:
        # The first change is timed, so that the kill falls anywhere in the next few on any disk.
        reports, start_time = [reader.recv()], time.monotonic()
        reports.append(reader.recv())
        time.sleep(random.uniform(0, 3) * (time.monotonic() - start_time))
    finally:
        process.kill()
        process.join()
    assert process.exitcode == -signal.SIGKILL
    latest = dict([*reports, *read_remaining(reader)])
    return latest["done"], latest["began"]


def export_profile(path, **options):
    async def read():
        async with open_peer(path, **options, online=False) as me:
            return me.export()

    return trio.run(read)


@pytest.fixture
def path(tmp_path):
    notes = [("preference", f"note {n}", b"\xa11") for n in range(500)]
    Store.create(tmp_path / "me", key=KEY, records=[*new_profile("Me"), *notes])
    return tmp_path / "me"


def test_killed_while_writing(path):
    last = 0
    for _ in range(KILLS_PER_WORKER):
        done, began = kill_during(crash_worker.write_preferences, path, last)
        slots = {
            k: v for k, v in export_profile(path, key=KEY)["preferences"].items() if "slot" in k
        }
        last = max(int(value[:8]) for value in slots.values())
        assert done <= last <= began
        assert slots == {f"slot {n % 8}": generate_value(n) for n in range(1, last + 1)[-8:]}


def test_killed_while_syncing(path):
    last = 0
    for _ in range(KILLS_PER_WORKER):
        done, began = kill_during(crash_worker.receive_names, path, last, new_profile("0"))
        last = max(int(friend["name"]) for friend in export_profile(path, key=KEY)["friends"])
        assert done <= last <= began


def test_killed_while_changing_the_passphrase(path):
    last, before = 0, export_profile(path, key=KEY)
    for _ in range(KILLS_PER_WORKER):
        done, began = kill_during(crash_worker.change_secrets, path, last)
        exports = {}
        for index in {done - 1, done, began}:
            with suppress(WrongPassphraseError):
                exports[index] = export_profile(path, **get_secret(index))
        (last,) = exports
        assert last >= done
        assert exports[last] == before
        assert list(path.parent.iterdir()) == [path]


def test_killed_while_restoring(path):
    before = export_profile(path, key=KEY)
    for _ in range(KILLS_PER_WORKER):
        done, began = kill_during(crash_worker.restore_copies, path, 0)
        copies = list(path.parent.glob("me.*"))
        assert done <= len(copies) <= began
        for copy in copies:
            assert export_profile(copy, key=KEY) == before
            copy.unlink()
    assert export_profile(path, key=KEY) == before


@pytest.mark.parametrize(
    ("failure_mode", "free_bytes"),
    [
        (crash_worker.simulate_full_disk, 0),
        (crash_worker.simulate_full_disk, 70_000),
        (crash_worker.limit_file_size, 30_001),
        (crash_worker.make_read_only, 0),
    ],
)
def test_disk_failure_loses_no_acknowledged_write(failure_mode, free_bytes):
    # Not under `tmp_path`, whose parents the unprivileged user cannot access.
    with tempfile.TemporaryDirectory() as directory:
        process, reader = start_worker(
            crash_worker.write_until_failure, Path(directory), failure_mode, free_bytes
        )
        reports = dict(read_remaining(reader))
        process.join()
    assert reports == {
        "refused": True,
        "acknowledged": False,
        "holds all": True,
        "friends": ["0"],
        "recovered": True,
        "files": ["me"],
    }
