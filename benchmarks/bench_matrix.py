"""The karate club through a real Synapse, and our mailbox beside Synapse's to-device delivery.

Both servers run on one core with SQLite, and get the same batches from 8 concurrent clients: one
envelope of 1 KiB for each of 150 recipients. Each recipient then fetches and deletes its envelopes.
"""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from unittest.mock import patch

import psutil
import trio
from bench_mailbox import pin_to_one_core, start_mailbox
from measure import Row

from commonfinder import matrix
from commonfinder.matrix.channel import send_batch
from commonfinder.matrix.homeserver import build_path, send_request
from commonfinder.matrix.sync_response import SYNC_FILTER, SyncBody
from commonfinder.plugin import Envelope
from commonfinder.sim_harness import karate_club
from commonfinder.transport import preload_libp2p

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.matrix import open_device, open_nio_client
from support.oracle import Oracle
from support.synapse import Synapse

_RECIPIENT_COUNT, _BATCH_COUNT, _ENVELOPE_BYTES, _CONCURRENCY = 150, 100, 1024, 8
_ENVELOPE_COUNT = _RECIPIENT_COUNT * _BATCH_COUNT
_TARGET_RATIO = 10

type Times = tuple[float, float]
"""Wall seconds, and the server's CPU seconds."""


async def _run_karate_club(synapse: Synapse, directory: Path) -> list[Row]:
    """The users synchronize in turns, until a whole round sends nothing."""
    graph, sizes = karate_club(), []
    edges = [f"{a}-{b}" for a in graph.labels for b in graph.friends(a) if a < b]
    users = {user.name: user for user in synapse.create_users(" ".join(edges))}

    async def record_batch(client: object, batch: list[Envelope]) -> None:
        await send_batch(client, batch)
        sizes.extend(len(envelope.data) for envelope in batch)

    async with AsyncExitStack() as exit_stack:
        exit_stack.enter_context(patch("commonfinder.matrix.channel.send_batch", record_batch))
        peers = {
            label: await exit_stack.enter_async_context(open_device(directory, user))
            for label, user in users.items()
        }
        round_count, previous_count = 0, -1
        while len(sizes) > previous_count:
            round_count, previous_count = round_count + 1, len(sizes)
            for peer in peers.values():
                await matrix.sync_once(peer)
        exact_count, oracle = 0, Oracle(graph)
        for label, peer in peers.items():
            expected = {
                users[other].user_id: (len(via), True)
                for other, via in oracle.get_candidates(label).items()
            }
            suggestions = await peer.recommend(len(peers))
            exact_count += expected == {s.account: (s.mutual, s.exact) for s in suggestions}
    what, user_count = "The karate club through Synapse", len(users)
    return [
        Row(f"{what}: users with exact suggestions", f"{exact_count}", "34", exact_count == 34),
        Row(f"{what}: syncs a user until nothing is due", f"{round_count - 1}"),
        Row(f"{what}: messages sent a user", f"{len(sizes) / user_count:.1f}"),
        Row(f"{what}: bytes sent a user, before base64", f"{sum(sizes) / user_count:,.0f}"),
    ]


async def _measure_synapse(synapse: Synapse) -> tuple[Times, Times]:
    users = [synapse.register_user("load") for _ in range(_RECIPIENT_COUNT)]
    pin_to_one_core(process := psutil.Process(synapse.process.pid))
    tokens, fetched_count = {}, 0

    async def run_clients(operation: Callable[[int], Awaitable[None]], count: int) -> Times:
        indices = iter(range(count))

        async def run_worker() -> None:
            for index in indices:
                await operation(index)

        start_time, start_cpu = time.perf_counter(), sum(process.cpu_times()[:2])
        await asyncio.gather(*(run_worker() for _ in range(_CONCURRENCY)))
        return time.perf_counter() - start_time, sum(process.cpu_times()[:2]) - start_cpu

    async def deposit_batch(index: int) -> None:
        data = os.urandom(_ENVELOPE_BYTES)
        async with open_nio_client(users[index]) as client:
            await send_batch(client, [Envelope(user.user_id, data) for user in users])

    async def fetch_and_delete(index: int) -> None:
        nonlocal fetched_count
        async with open_nio_client(users[index]) as client:
            while True:
                since = {"since": tokens[index]} if index in tokens else {}
                path = build_path("sync", filter=SYNC_FILTER, set_presence="offline", **since)
                body = await send_request(client, "GET", path, SyncBody)
                tokens[index] = body.next_batch
                fetched_count += len(body.to_device.events)
                if not body.to_device.events:
                    return

    await run_clients(fetch_and_delete, _RECIPIENT_COUNT)  # the initial syncs are not measured
    deposit_times = await run_clients(deposit_batch, _BATCH_COUNT)
    fetch_times = await run_clients(fetch_and_delete, _RECIPIENT_COUNT)
    assert fetched_count == _ENVELOPE_COUNT
    return deposit_times, fetch_times


async def _measure_mailbox() -> tuple[Times, Times]:
    await preload_libp2p()
    with start_mailbox(_RECIPIENT_COUNT) as load:
        deposit_times = await load.run_connections(load.deposit_batch, range(_BATCH_COUNT))
        fetch_times = await load.run_connections(load.fetch_and_delete, range(_RECIPIENT_COUNT))
    assert load.fetched_count == _ENVELOPE_COUNT
    return deposit_times, fetch_times


async def measure() -> AsyncIterator[Row]:
    with tempfile.TemporaryDirectory() as name, Synapse(Path(name)) as synapse:
        for row in await trio.to_thread.run_sync(
            asyncio.run, _run_karate_club(synapse, Path(name))
        ):
            yield row
        synapse_times = await trio.to_thread.run_sync(asyncio.run, _measure_synapse(synapse))
    mailbox_times = await _measure_mailbox()
    for what, phase_count in (("stored", 1), ("stored, fetched and deleted", 2)):
        for clock_index, clock in enumerate(("second", "server CPU second")):
            ours, theirs = (
                _ENVELOPE_COUNT / sum(phase[clock_index] for phase in times[:phase_count])
                for times in (mailbox_times, synapse_times)
            )
            yield Row(
                f"Envelopes {what} a {clock}: our mailbox, and Synapse",
                f"{ours:,.0f} and {theirs:,.0f}: {ours / theirs:.1f} times",
                f"{_TARGET_RATIO} times",
                ours >= _TARGET_RATIO * theirs,
            )
