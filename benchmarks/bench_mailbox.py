"""A `commonfinder relay` process on one core, as the mailbox of 10,000 users with 150 friends each.

Each batch and each fetch uses a new libp2p connection, as a peer's does.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from hashlib import blake2b
from pathlib import Path

import psutil
import trio
from measure import Row

from commonfinder.transport import (
    Capability,
    Deposit,
    DepositResult,
    MailboxConnection,
    MailboxLimits,
    compute_capability_id,
    preload_libp2p,
    read_mailbox_status,
)
from commonfinder.transport.mailbox.database import open_database
from commonfinder.transport.mailbox.storage import MailboxStorage
from commonfinder.transport.mailbox.wire import FetchRequest
from commonfinder.transport.p2p.addresses import parse_mailbox_address

_OWNER_COUNT = 10_000
_FRIEND_COUNT = 150
_LABEL = bytes(64)
_ENVELOPE_BYTES = 1024
_BATCH_COUNT = 600
_FETCH_COUNT = 300
_CONCURRENCY = 8
_IDLE_CONNECTION_COUNT = 500


def _derive_secret(owner_index: int) -> bytes:
    return owner_index.to_bytes(32)


def _derive_token(owner_index: int, friend_index: int) -> bytes:
    return blake2b(b"%d %d" % (owner_index, friend_index), digest_size=16).digest()


def _register_owners(path: Path, owner_count: int) -> None:
    with closing(open_database(path)) as database:
        storage = MailboxStorage(database, path, MailboxLimits(), time.time)
        database.executescript("PRAGMA cache_size = -524288; BEGIN")
        for owner_index in range(owner_count):
            tokens = (_derive_token(owner_index, index) for index in range(_FRIEND_COUNT))
            added = tuple(Capability(compute_capability_id(token), _LABEL) for token in tokens)
            secret = _derive_secret(owner_index)
            storage.apply_request(FetchRequest(secret, b"", added, (), (), False))
        database.execute("COMMIT")


class LoadGenerator:
    def __init__(self, address: str, process: psutil.Process, owner_count: int) -> None:
        self.process, self._owner_count = process, owner_count
        self.bytes_sent = self.bytes_received = self.fetched_count = 0
        self._address = parse_mailbox_address(address)
        self._random = random.Random(0)

    async def run_connections(
        self,
        operation: Callable[[MailboxConnection, int], Awaitable[None]],
        indexes: Iterable[int],
    ) -> tuple[float, float]:
        """Run `operation` on a new connection per index. Return wall and server CPU seconds."""
        from commonfinder.transport.p2p.mailbox_client import StreamMailboxClient

        remaining = iter(indexes)

        async def run_worker() -> None:
            for index in remaining:
                client = StreamMailboxClient(self)
                async with client.connect(*self._address):
                    await operation(client, index)

        start_time, start_cpu = time.perf_counter(), sum(self.process.cpu_times()[:2])
        async with trio.open_nursery() as nursery:
            for _ in range(_CONCURRENCY):
                nursery.start_soon(run_worker)
        return time.perf_counter() - start_time, sum(self.process.cpu_times()[:2]) - start_cpu

    async def hold_connection(self, index: int, task_status: trio.TaskStatus[None]) -> None:
        from commonfinder.transport.p2p.mailbox_client import StreamMailboxClient

        client = StreamMailboxClient(self)
        async with client.connect(*self._address):
            await client.fetch(_derive_secret(index))
            task_status.started()
            await trio.sleep_forever()

    async def deposit_batch(self, connection: MailboxConnection, batch_index: int) -> None:
        parts = (self._random.randbytes(_ENVELOPE_BYTES),)
        deposits = [
            Deposit(_derive_token(owner_index, batch_index % _FRIEND_COUNT), parts)
            for owner_index in self._random.sample(range(self._owner_count), _FRIEND_COUNT)
        ]
        assert await connection.deposit(deposits) == [DepositResult.STORED] * _FRIEND_COUNT

    async def fetch_and_delete(self, connection: MailboxConnection, owner_index: int) -> None:
        secret = _derive_secret(owner_index)
        delivered = [envelope.id for envelope in (await connection.fetch(secret)).envelopes]
        assert not (await connection.fetch(secret, delivered=delivered)).envelopes
        self.fetched_count += len(delivered)


def pin_to_one_core(process: psutil.Process) -> None:
    if sys.platform == "linux":
        for thread in process.threads():
            os.sched_setaffinity(thread.id, [max(os.sched_getaffinity(0))])


@contextmanager
def start_mailbox(owner_count: int) -> Iterator[LoadGenerator]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "key.mailbox")
        _register_owners(path, owner_count)
        assert read_mailbox_status(path).capability_count == owner_count * _FRIEND_COUNT
        command = [str(Path(sys.executable).with_name("commonfinder")), "relay", "--json"]
        command += ["--listen", "/ip4/127.0.0.1/tcp/0", "--identity", str(path.with_suffix(""))]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as relay:
            try:
                assert relay.stdout
                address = json.loads(relay.stdout.readline())["addresses"][0]
                pin_to_one_core(process := psutil.Process(relay.pid))
                yield LoadGenerator(address, process, owner_count)
            finally:
                relay.terminate()


async def measure() -> AsyncIterator[Row]:
    await preload_libp2p()
    with start_mailbox(_OWNER_COUNT) as load:
        deposit_times = await load.run_connections(load.deposit_batch, range(_BATCH_COUNT))
        fetch_times = await load.run_connections(load.fetch_and_delete, range(_FETCH_COUNT))
        async with trio.open_nursery() as nursery:
            for index in range(_IDLE_CONNECTION_COUNT):
                await nursery.start(load.hold_connection, index)
            megabytes = load.process.memory_info().rss / 1e6
            nursery.cancel_scope.cancel()
    what = f"A mailbox with {_OWNER_COUNT:,} users"
    for clock, seconds in zip(("second", "CPU second"), deposit_times, strict=True):
        rate = _BATCH_COUNT * _FRIEND_COUNT / seconds
        yield Row(f"{what}: durable envelopes a {clock}", f"{rate:,.0f}", "3,000", rate >= 3000)
    yield Row(
        f"{what}: connections a CPU second that fetch and delete"
        f" {load.fetched_count / _FETCH_COUNT:.0f} envelopes",
        f"{_FETCH_COUNT / fetch_times[1]:,.0f}",
    )
    yield Row(
        f"{what}: memory afterwards, with {_IDLE_CONNECTION_COUNT} open connections",
        f"{megabytes:.0f} MB",
        "300 MB",
        megabytes < 300,
    )
