"""Commands as whole processes, and the delay until a new friendship shows in suggestions."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median

import trio
from heavy_api import open_hub
from measure import Row, build_duration_row, format_duration, get_child_processor_time, measure_call
from terminal import ENVIRONMENT, PASSPHRASE

from commonfinder.plugin import Peer, open_peer
from commonfinder.store import Store

_COMMAND = Path(sys.executable).with_name("commonfinder")
_FRIEND_COUNT = 150
_NEW_FRIENDSHIP_COUNT = 7


def _measure_command(*arguments: str | Path, repeat_count: int = 5) -> float:
    """Return the median processor time of the process."""
    durations = []
    for _ in range(repeat_count):
        started = get_child_processor_time()
        subprocess.run([_COMMAND, *arguments], check=True, capture_output=True)
        durations.append(get_child_processor_time() - started)
    return median(durations)


def _measure_key_derivation(directory: Path) -> float:
    """Return how much longer an empty store takes to open with a passphrase than with a key."""
    with_passphrase = measure_call(
        lambda: Store.open(directory / "passphrase", passphrase=PASSPHRASE, initial=[]).close(), 5
    )
    with_key = measure_call(
        lambda: Store.open(directory / "key", key=bytes(32), initial=[]).close(), 5
    )
    return with_passphrase - with_key


def _measure_profile_commands(profile: Path) -> Iterator[Row]:
    derivation = _measure_key_derivation(profile.parent)
    yield Row("Deriving a key from a passphrase", format_duration(derivation))
    for name in ("status", "recommend"):
        duration = _measure_command(name, "--profile", profile) - derivation
        yield build_duration_row(f"`commonfinder {name}`, beyond key derivation", duration, 0.5)
    command = [_COMMAND, "serve", "--offline", "--json", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            assert server.stdout.readline()
            duration = _measure_command("status", "--profile", profile)
            yield build_duration_row("`commonfinder status`, beside a running peer", duration, 0.5)
        finally:
            server.terminate()


async def _measure_suggestion_delay(directory: Path) -> float:
    """Return the median elapsed time from Bob adding a friend until Alice has that friend's card.

    The peers use libp2p on loopback, and nobody calls `sync`.
    """
    async with AsyncExitStack() as exit_stack:

        async def open_user(name: str) -> Peer:
            peer_context = open_peer(directory / name, key=bytes(32), name=name)
            peer = await exit_stack.enter_async_context(peer_context)
            await peer.set_consent(discoverable=True, introducer=True)
            return peer

        alice, bob = await open_user("Alice"), await open_user("Bob")
        await alice.accept_invite(await bob.invite())
        delays = []
        for index in range(_NEW_FRIENDSHIP_COUNT):
            carol = await open_user(f"Carol {index}")
            await trio.sleep(1)
            events, started = alice.events(), time.perf_counter()
            await bob.add_friend(carol.peer_id)
            await carol.add_friend(bob.peer_id, bob.addresses)
            with trio.fail_after(60):
                while len(await alice.recommend(_NEW_FRIENDSHIP_COUNT)) <= index:
                    await anext(events)
            delays.append(time.perf_counter() - started)
    return median(delays)


async def measure() -> AsyncIterator[Row]:
    # Bytecode is cached, as it is from a user's second command on.
    os.environ.update(ENVIRONMENT, COMMONFINDER_PASSPHRASE=PASSPHRASE, PYTHONDONTWRITEBYTECODE="")
    with tempfile.TemporaryDirectory() as directory:
        yield build_duration_row("`commonfinder --help`", _measure_command("--help"), 0.3)
        async with open_hub(_FRIEND_COUNT, profile := Path(directory, "profile")) as hub:
            await hub.add_friends()
            await hub.timer.wait_until_idle()
        for row in _measure_profile_commands(profile):
            yield row
        delay = await _measure_suggestion_delay(Path(directory))
        yield build_duration_row("A new friendship shows in a friend's suggestions", delay, 1)
        duration = _measure_command("demo", repeat_count=1)
        yield build_duration_row("`commonfinder demo`", duration, 15)
