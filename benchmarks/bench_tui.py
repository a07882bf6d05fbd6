"""Startup and key latency of the app with 1,500 friends, in a 140x40 pseudo-terminal."""

import random
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path

from measure import Row, format_duration
from terminal import PASSPHRASE, Terminal, launch_app

from commonfinder.plugin import open_peer
from commonfinder.sim_harness import Graph, open_swarm

FRIEND_COUNT, SUGGESTION_COUNT = 1500, 100


async def _create_profile(path: Path) -> None:
    friends, sample = [f"Friend {n}" for n in range(FRIEND_COUNT)], random.Random(0).sample
    links = [("Me", friend) for friend in friends]
    links += [
        (f"Stranger {n}", friend) for n in range(SUGGESTION_COUNT) for friend in sample(friends, 8)
    ]
    async with open_swarm(Graph.from_links(links)) as swarm:
        await swarm.settle()
        await swarm["Me"].backup(path, passphrase=PASSPHRASE)
    # A backup recomputes its counts on first open, so open it once before measuring.
    async with open_peer(path, passphrase=PASSPHRASE, online=False) as peer:
        await peer.finish_recovery()
        await peer.recommend()


def _measure_keys(terminal: Terminal) -> dict[str, float]:
    tabs = ("2", "friends"), ("3", "No requests"), ("4", "looking for"), ("5", "Introduce my")
    timings = {"changing tab": terminal.measure_latency(*tabs, ("1", "best first"))}
    timings["dismissing a suggestion"] = terminal.measure_latency(("d", "▌"))
    terminal.send_keys("2", "by name")
    moves = ("j", "▌"), ("G", "▌"), ("g", "▌")
    timings["moving in the list of friends"] = terminal.measure_latency(*moves)
    terminal.send_keys("/friend ", "match the filter")
    timings["filtering it"] = terminal.measure_latency(("1", "611 of"), ("\x7f", "1,500 of"))
    return timings


async def measure() -> AsyncIterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        await _create_profile((directory := Path(name)) / "profile")
        with launch_app(directory) as terminal:
            elapsed, rendered_at = terminal.unlock_profile("Stranger"), time.time()
            terminal.send_keys("", "Online")
            before_import = rendered_at < float((directory / "import_time").read_text())
            yield Row(
                f"App, {FRIEND_COUNT:,} friends: passphrase to suggestions, with key derivation",
                f"{elapsed:.2f} s, {'before' if before_import else 'after'} libp2p began to load",
                "1 s, before",
                elapsed < 1 and before_import,
            )
            terminal.drain_output(1)
            timings = _measure_keys(terminal)
            for operation, elapsed in timings.items():
                yield Row(
                    f"App, {FRIEND_COUNT:,} friends: a key, {operation}",
                    format_duration(elapsed),
                    "50 ms",
                    elapsed < 0.05,
                )
