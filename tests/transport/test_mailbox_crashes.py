"""A mailbox process that is killed or cannot write. COMMONFINDER_KILLS sets the number of kills."""

import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest
import trio
from mailbox_fixtures import Owner
from transport_fixtures import open_network

from commonfinder.transport import Deposit, DepositResult, UnreachableError, read_mailbox_status

KILL_COUNT = int(os.environ.get("COMMONFINDER_KILLS", 12))
STORED = DepositResult.STORED


@pytest.fixture
def run_server(tmp_path):
    """A context manager that starts a server, yields its pid and address, and kills it."""
    command = [sys.executable, Path(__file__).with_name("mailbox_process.py"), tmp_path / "mailbox"]

    @contextmanager
    def run():
        print(file=parent.stdin, flush=True)
        pid, address = parent.stdout.readline().split()
        try:
            yield int(pid), address
        finally:
            os.kill(int(pid), signal.SIGKILL)

    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as parent:
        yield run


async def test_kills_lose_no_acknowledged_envelope(run_server, tmp_path):
    generator, versions = random.Random(0), count(1)
    owners = [Owner(40) for _ in range(3)]
    acknowledged = {owner: [0] * 40 for owner in owners}

    async def deposit_until_killed(transport, address, owner, task_status):
        with suppress(UnreachableError):
            async with transport.connect_mailbox(address) as connection:
                for round_index in count():
                    version, indexes = next(versions), generator.sample(range(40), 10)
                    parts = (version.to_bytes(8) * generator.choice([1, 100, 2000]),) * 2
                    deposits = [Deposit(owner.tokens[index], parts) for index in indexes]
                    assert await connection.deposit(deposits) == [STORED] * 10
                    for index in indexes:
                        acknowledged[owner][index] = version
                    if not round_index:
                        task_status.started()

    def check_database():
        with closing(sqlite3.connect(tmp_path / "mailbox")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            (envelope_count,) = database.execute("SELECT count(*) FROM envelopes").fetchone()
        assert read_mailbox_status(tmp_path / "mailbox").envelope_count == envelope_count

    async def check_envelopes(connection, owner):
        stored = {capability.id: [] for capability in owner.capabilities}
        for envelope in await owner.drain(connection):
            stored[envelope.capability_id].append(envelope.data)
        for parts, version in zip(stored.values(), acknowledged[owner], strict=True):
            assert parts == parts[:1] * 2
            assert int.from_bytes(parts[0][:8] if parts else b"") >= version
        acknowledged[owner] = [0] * 40

    for round_index in range(KILL_COUNT + 1):
        async with open_network() as network, trio.open_nursery() as nursery:
            transport = (await network.start_peer(listen=None)).transport
            with run_server() as (_, address):
                check_database()
                async with transport.connect_mailbox(address) as connection:
                    for owner in owners:
                        if round_index:
                            await check_envelopes(connection, owner)
                        else:
                            await owner.register(connection)
                for owner in owners if round_index < KILL_COUNT else []:
                    await nursery.start(deposit_until_killed, transport, address, owner)
                await trio.sleep(generator.uniform(0, 0.1))


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit is specific to Linux")
async def test_failed_writes_are_refused_and_server_recovers(run_server, tmp_path):
    owner, data = Owner(100), bytes(50_000)
    async with open_network() as network:
        transport = (await network.start_peer(listen=None)).transport
        with run_server() as (pid, address):
            async with transport.connect_mailbox(address) as connection:
                await owner.register(connection)
                initial_limit = resource.prlimit(pid, resource.RLIMIT_FSIZE)
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (400_000, initial_limit[1]))
                results = [await owner.deposit(connection, data, index=i) for i in range(40)]
                assert set(results) == {STORED, DepositResult.UNAVAILABLE}
                assert await owner.peek(connection) == [data] * results.count(STORED)
                resource.prlimit(pid, resource.RLIMIT_FSIZE, initial_limit)
                assert await owner.deposit(connection, data, index=99) == STORED
        with run_server() as (_, address):
            async with transport.connect_mailbox(address) as connection:
                assert len(await owner.drain(connection)) == results.count(STORED) + 1
