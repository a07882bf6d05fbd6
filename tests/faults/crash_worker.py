"""The worker processes that the crash tests kill, or run on a failing disk.

Each reports on a pipe, in single writes, the operations that it starts and that are acknowledged.
"""

import itertools
import logging
import os
import random
import resource
import subprocess
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from commonfinder.plugin import ProfileError, new_profile, open_peer, restore_backup, run_peer
from commonfinder.store import Store
from commonfinder.transport import open_memory_network

KEY = bytes(32)
NOBODY_UID = 65534
DISK_BYTES = 256 * 1024
FRIEND_RECORDS = new_profile("0")


def get_secret(index):
    """Mostly keys: a passphrase spends nearly all of its time in Argon2, before any write."""
    return (
        {"passphrase": f"passphrase {index}"} if index % 16 == 15 else {"key": index.to_bytes(32)}
    )


def generate_value(index):
    """The size varies, so that the file grows and a transaction spans pages."""
    return f"{index:08}" * random.Random(index).randrange(1, 2000)


@asynccontextmanager
async def open_friend_pair(path, friend_records):
    with Store.open(path, key=KEY) as own_store, Store.in_memory(friend_records) as friend_store:
        async with (
            open_memory_network() as network,
            run_peer(own_store, network.open) as me,
            run_peer(friend_store, network.open) as friend,
        ):
            await me.add_friend(friend.peer_id, friend.addresses)
            await friend.add_friend(me.peer_id)
            await friend.sync()
            yield me, friend


async def write_preferences(report, path, start):
    async with open_peer(path, key=KEY, online=False) as me:
        for index in itertools.count(start + 1):
            report(("began", index))
            await me.set_preference(f"slot {index % 8}", generate_value(index))
            report(("done", index))


async def receive_names(report, path, start, friend_records):
    """An operation is done when the friend's new name has been acknowledged."""
    async with open_friend_pair(path, friend_records) as (_, friend):
        for index in itertools.count(start + 1):
            report(("began", index))
            await friend.set_name(str(index))
            while friend.unacknowledged():
                await trio.lowlevel.checkpoint()
            report(("done", index))


async def change_secrets(report, path, start):
    async with open_peer(path, **get_secret(start), online=False) as me:
        for index in itertools.count(start + 1):
            report(("began", index))
            await me.change_passphrase(**get_secret(index))
            report(("done", index))


async def restore_copies(report, path, start):
    for index in itertools.count(start + 1):
        report(("began", index))
        await restore_backup(path, f"{path}.{index}", key=KEY)
        report(("done", index))


def _mount_small_disk(directory):
    mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", directory]
    with suppress(OSError):
        return subprocess.run(mount, capture_output=True).returncode == 0
    return False


@asynccontextmanager
async def simulate_full_disk(directory):
    """Yield a function that fills the disk, and one that frees it."""
    if _mount_small_disk(directory):

        def fill_disk(free_bytes):
            with suppress(OSError), open(directory / "filler", "wb", buffering=0) as filler:
                filler.truncate(max(0, filler.write(bytes(DISK_BYTES)) - free_bytes))

        try:
            yield fill_disk, (directory / "filler").unlink
        finally:
            subprocess.run(["umount", "--lazy", directory], check=True)
    else:
        async with limit_file_size(directory) as pair:
            yield pair


@asynccontextmanager
async def limit_file_size(directory):
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)

    def set_limit(size):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))

    yield (
        lambda free_bytes: set_limit((directory / "me").stat().st_size + free_bytes),
        lambda: set_limit(soft),
    )


@asynccontextmanager
async def make_read_only(directory):
    # File permissions do not apply to root.
    if os.geteuid() == 0:
        # The unprivileged user may be unable to read the modules that are imported on first use.
        with tempfile.TemporaryDirectory() as warm_up_directory:
            Store.create(path := Path(warm_up_directory, "me"), key=KEY, records=new_profile("Me"))
            async with open_friend_pair(path, FRIEND_RECORDS) as (me, _):
                await me.sync()
        os.chown(directory, NOBODY_UID, NOBODY_UID)
        os.seteuid(NOBODY_UID)
    yield lambda free_bytes: directory.chmod(0o500), lambda: directory.chmod(0o700)


async def write_until_failure(report, directory, failure_mode, free_bytes):
    logging.disable(logging.ERROR)
    path, stored = directory / "me", {}
    async with failure_mode(directory) as (start_failure, end_failure):
        Store.create(path, key=KEY, records=new_profile("Me"))
        async with open_friend_pair(path, FRIEND_RECORDS) as (me, friend):
            await me.set_preference("early", stored.setdefault("early", generate_value(0)))
            start_failure(free_bytes)
            with suppress(ProfileError):
                for index in range(1, 100):
                    await me.set_preference(str(index), generate_value(index))
                    stored[str(index)] = generate_value(index)
            report(("refused", index < 99))
            await friend.set_name("Renamed")
            await friend.sync()
            report(("acknowledged", not friend.unacknowledged()))
            with suppress(ProfileError):
                await me.change_passphrase(key=KEY)
        async with open_peer(path, key=KEY, online=False) as me:
            report(("holds all", stored.items() <= me.preferences.items()))
            report(("friends", [each.name for each in me.friends()]))
            end_failure()
            await me.set_preference("late", 1)
        async with open_peer(path, key=KEY, online=False) as me:
            report(("recovered", (stored | {"late": 1}).items() <= me.preferences.items()))
        report(("files", [each.name for each in directory.iterdir()]))


def main(pipe, function, *arguments):
    trio.run(function, pipe.send, *arguments)
