"""A real peer with 500 friends connected over libp2p: idle, under churn, and closing.

Its scripted friends share a child process, which runs this file. `MINUTES` is the churn's duration.
"""

import os
import random
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path

import psutil
import trio
from measure import Row, build_duration_row, get_peak_gigabytes
from scripted_friends import open_friends

from commonfinder.plugin import open_peer
from commonfinder.transport import libp2p_opener

_FRIEND_COUNT = 500
_IDLE_SECONDS = 65  # includes one keep-alive on every link
_CHURN_MINUTES = float(os.environ.get("MINUTES", 20))


async def _run_friends(hub_id: str, hub_address: str) -> None:
    """Print the friends' ids. One line of input connects them, and a second starts the churn."""
    async with AsyncExitStack() as exit_stack:
        friends = await open_friends(_FRIEND_COUNT, hub_id, libp2p_opener([]), exit_stack)
        print(*[friend.person.peer_id for friend in friends], flush=True)
        await trio.to_thread.run_sync(input)
        for friend in friends:
            friend.transport.keep(hub_id, [hub_address])
            await friend.transport.connect(hub_id)
        await trio.to_thread.run_sync(input)
        rng = random.Random(0)
        while True:  # each second, one friend goes offline and another gains a friend
            offline, changed = rng.sample(friends, 2)
            offline.transport.pause()
            changed.add_friend(rng.choice([*offline.friends_by_tag.values()]))
            await trio.sleep(1)
            offline.transport.serve(offline)


def _get_resource_usage(profile_path: Path) -> tuple[float, int, float]:
    """Return the resident megabytes, the open descriptors, and the profile's megabytes."""
    process = psutil.Process()
    return process.memory_info().rss / 1e6, process.num_fds(), profile_path.stat().st_size / 1e6


async def measure() -> AsyncIterator[Row]:
    prefix = f"{_FRIEND_COUNT} friends over libp2p"
    with tempfile.TemporaryDirectory() as directory:
        async with AsyncExitStack() as exit_stack:
            path = Path(directory, "profile")
            peer = await exit_stack.enter_async_context(open_peer(path, key=bytes(32), name="Hub"))
            await peer.set_consent(discoverable=True, introducer=True)
            command = [sys.executable, __file__, peer.peer_id, peer.addresses[0]]
            child = await trio.lowlevel.open_process(command, stdin=-1, stdout=-1)
            assert child.stdin
            assert child.stdout
            try:
                output = b""
                while not output.endswith(b"\n"):
                    output += (chunk := await child.stdout.receive_some())
                    assert chunk, "the child process exited"
                await peer.set_friends(dict.fromkeys(output.decode().split(), ()))
                await child.stdin.send_all(b"\n")
                while sum(each.online for each in peer.friends()) < _FRIEND_COUNT or not peer.idle:
                    await trio.sleep(1)
                started = time.process_time()
                await trio.sleep(_IDLE_SECONDS)
                load = (time.process_time() - started) / _IDLE_SECONDS
                yield Row(f"{prefix}: idle, share of a core", f"{load:.1%}", "2%", load < 0.02)

                await child.stdin.send_all(b"\n")
                await trio.sleep(_CHURN_MINUTES * 15)
                early_usage = _get_resource_usage(path)
                await trio.sleep(_CHURN_MINUTES * 45)
                late_usage, started = _get_resource_usage(path), time.perf_counter()
                await exit_stack.aclose()
                closing_duration = time.perf_counter() - started
            finally:
                child.kill()
    yield Row(
        f"{prefix}: MB, descriptors, file MB at {_CHURN_MINUTES / 4:g} and {_CHURN_MINUTES:g}"
        " minutes of churn",
        "{:.0f}, {}, {:.1f}; then {:.0f}, {}, {:.1f}".format(*early_usage, *late_usage),
        "within 3%",
        all(late <= 1.03 * early for early, late in zip(early_usage, late_usage, strict=True)),
    )
    megabytes = 1000 * get_peak_gigabytes()
    yield Row(f"{prefix}: peak memory", f"{megabytes:.0f} MB", "250 MB", megabytes < 250)
    yield build_duration_row(f"{prefix}: closing", closing_duration, 3)


if __name__ == "__main__":
    trio.run(_run_friends, *sys.argv[1:])
