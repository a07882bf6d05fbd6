"""Restoring a corrupt backup must give the same records, or an error and no profile."""

import tempfile
from functools import cache
from pathlib import Path

import trio
from mutation import Choices
from seed_swarm import SETTINGS, open_seed_swarm, run_with_mock_clock

from commonfinder.plugin import ProfileError, restore_backup
from commonfinder.store import Change, Store
from commonfinder.store.pages import PAGE_SIZE

_KEY = bytes(32)


@cache
def _create_backup() -> tuple[bytes, list[Change]]:
    async def write_backup(path: Path) -> None:
        async with open_seed_swarm(SETTINGS[0]) as swarm:
            await swarm["me"].backup(path, key=_KEY)

    with tempfile.TemporaryDirectory() as directory:
        run_with_mock_clock(write_backup, path := Path(directory, "backup"))
        with Store.open(path, key=_KEY) as store:
            return path.read_bytes(), store.dump()


def _corrupt_file(file: bytes, choices: Choices) -> bytes:
    index = choices.pick_index(len(file) + 1)
    page, source_page = (
        choices.pick_index(len(file) // PAGE_SIZE + 1) * PAGE_SIZE for _ in range(2)
    )
    patch = choices.take_bytes(choices.pick_index(32))
    return choices.pick(
        [
            file,
            file[:index],
            file[:page],
            file + patch,
            file[:index] + patch + file[index + len(patch) :],
            file[:page] + bytes(PAGE_SIZE) + file[page + PAGE_SIZE :],
            file[:page] + file[source_page : source_page + PAGE_SIZE] + file[page + PAGE_SIZE :],
        ]
    )


def fuzz_backups(data: bytes) -> None:
    (file, records), choices = _create_backup(), Choices(data)
    with tempfile.TemporaryDirectory() as directory:
        backup, restored = Path(directory, "backup"), Path(directory, "restored")
        backup.write_bytes(_corrupt_file(_corrupt_file(file, choices), choices))
        if not choices.pick_index(4):
            Path(directory, "backup-journal").write_bytes(data)
        try:
            trio.run(lambda: restore_backup(backup, restored, key=_KEY))
        except ProfileError:
            assert not restored.exists()
        else:
            with Store.open(restored, key=_KEY) as store:
                assert store.dump() == records
