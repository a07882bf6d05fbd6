"""Quotas, expiry, storage failures and the memory network's idle detection, on a mock clock."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
import trio
import trio.testing
from mailbox_fixtures import Owner, start_mailbox
from transport_fixtures import open_network

from commonfinder.transport import (
    MAX_CAPABILITIES,
    MAX_ENVELOPE_BYTES,
    DeferredTransport,
    Deposit,
    DepositResult,
    MailboxLimits,
    MailboxRefusedError,
    TransportError,
    UnreachableError,
    open_mailbox_server,
    read_mailbox_status,
)
from commonfinder.transport.mailbox.limits import DAY_SECONDS, KIB, MIB, ROW_OVERHEAD_BYTES

STORED, UNKNOWN, OVER_QUOTA, UNAVAILABLE = DepositResult
LARGE = bytes(MAX_ENVELOPE_BYTES)


@pytest.fixture
async def network():
    async with open_network("memory") as network:
        yield network


async def test_flood_from_one_depositor_leaves_capacity_for_large_envelope(network):
    mailbox, owner = await start_mailbox(network), Owner(10_000)
    async with mailbox.connect() as connection:
        await owner.register(connection)
        await owner.deposit(connection, b"earlier", index=1)
        for _ in range(20):
            assert await owner.deposit(connection, *[LARGE] * 4) == STORED
        assert await owner.deposit(connection, LARGE, index=2) == STORED
        assert [e.data for e in await owner.drain(connection)] == [b"earlier", *[LARGE] * 5]


async def test_every_capability_keeps_its_share_when_others_flood(network):
    limits = MailboxLimits(owner_quota_bytes=2 * MIB)
    mailbox, owner = await start_mailbox(network, limits=limits), Owner(128)
    share = bytes(MIB // 128 - ROW_OVERHEAD_BYTES)
    async with mailbox.connect() as connection:
        await owner.register(connection)
        flood = [Deposit(token, (bytes(64 * KIB - ROW_OVERHEAD_BYTES),)) for token in owner.tokens]
        assert await connection.deposit(flood) == [STORED] * 16 + [OVER_QUOTA] * 112
        deposits = [Deposit(token, (share,)) for token in owner.tokens[16:]]
        assert await connection.deposit(deposits) == [STORED] * 112
        assert await owner.deposit(connection, share + b"x", index=127) == OVER_QUOTA
        assert len(await owner.drain(connection)) == 128
        assert await owner.deposit(connection, share + b"x", index=127) == STORED


async def test_strangers_that_fill_the_server_do_not_take_reserved_shares(network):
    limits = MailboxLimits(max_owners=8, max_stored_bytes=4 * MIB)
    mailbox, owner = await start_mailbox(network, limits=limits), Owner(8)
    async with mailbox.connect() as connection:
        await owner.register(connection)
        assert await owner.deposit(connection, LARGE) == STORED
        for stranger in [Owner(100) for _ in range(7)]:
            await stranger.register(connection)
            flood = [Deposit(token, (bytes(16 * KIB),)) for token in stranger.tokens]
            assert (await connection.deposit(flood))[-1] == UNAVAILABLE
        with pytest.raises(MailboxRefusedError, match="full"):
            await Owner().register(connection)
        with pytest.raises(MailboxRefusedError, match="full"):
            await connection.fetch(stranger.secret, added=Owner(1000, bytes(KIB)).capabilities)
        for index in range(1, 8):
            assert await owner.deposit(connection, bytes(15 * KIB), index=index) == STORED
        assert mailbox.server.get_status().stored_bytes <= limits.max_stored_bytes
        assert len(await owner.drain(connection)) == 8


async def test_owner_that_adds_capabilities_gradually_stays_within_its_share(network):
    limits = MailboxLimits(max_owners=8, max_stored_bytes=2 * MIB)
    mailbox, filler, owner = await start_mailbox(network, limits=limits), Owner(), Owner(50)
    async with mailbox.connect() as connection:
        await filler.register(connection)
        assert await filler.deposit(connection, bytes(MIB - KIB)) == STORED
        for index, capability in enumerate(owner.capabilities):
            with suppress(MailboxRefusedError):
                await connection.fetch(owner.secret, added=[capability])
            await owner.deposit(connection, bytes(50 * KIB // (index + 1)), index=index)
    assert MIB + 100 * KIB < mailbox.server.get_status().stored_bytes <= MIB + 128 * KIB


async def test_other_owner_cannot_take_over_capability_or_delete_envelope(network):
    mailbox, owner, other = await start_mailbox(network), Owner(), Owner()
    async with mailbox.connect() as connection:
        await owner.register(connection)
        await connection.fetch(other.secret, added=owner.capabilities)
        await owner.deposit(connection, b"x")
        (envelope,) = (await connection.fetch(owner.secret)).envelopes
        assert await other.peek(connection) == []
        removed = [envelope.capability_id]
        await connection.fetch(other.secret, removed=removed, delivered=[envelope.id])
        assert await owner.peek(connection) == [b"x"]


async def test_capability_limit_allows_rotation(network):
    mailbox, owner, extra = await start_mailbox(network), Owner(MAX_CAPABILITIES), Owner(2000)
    async with mailbox.connect() as connection:
        await owner.register(connection)
        with pytest.raises(MailboxRefusedError, match="at most 25000 capabilities"):
            await connection.fetch(owner.secret, added=extra.capabilities[:1])
        removed = [capability.id for capability in owner.capabilities[:2000]]
        await connection.fetch(owner.secret, added=extra.capabilities, removed=removed)
        expected = {*owner.capabilities[2000:], *extra.capabilities}
        assert set(await connection.list_capabilities(owner.secret)) == expected


async def test_envelopes_and_owners_expire(network):
    day = 0
    mailbox = await start_mailbox(network, now=lambda: day * DAY_SECONDS)
    active, inactive = Owner(), Owner()
    async with mailbox.connect() as connection:
        await active.register(connection)
        await inactive.register(connection)
        await active.deposit(connection, b"x")
        day = 29.9
        assert await active.peek(connection) == [b"x"]
        day = 30
        assert await active.peek(connection) == []
        assert mailbox.server.get_status().envelope_count == 0
        day = 89.9
        assert await inactive.deposit(connection, b"x") == STORED
        day = 90
        assert await inactive.deposit(connection, b"x") == UNKNOWN
        assert mailbox.server.get_status() == (1, 1, 0, len(b"label") + ROW_OVERHEAD_BYTES)


@pytest.mark.parametrize("restore_backup", [False, True])
async def test_ids_are_not_reused_after_data_loss(network, tmp_path, restore_backup):
    owner, path, envelope_ids = Owner(), tmp_path / "mailbox", set()
    mailbox = await start_mailbox(network, path)
    async with mailbox.connect() as connection:
        await owner.register(connection)
    await mailbox.stop()
    for index in range(3):
        copy_path = tmp_path / f"copy-{index}"
        if restore_backup:
            shutil.copy(path, copy_path)
        async with (await start_mailbox(network, copy_path)).connect() as connection:
            await owner.register(connection)
            await owner.deposit(connection, b"x")
            envelope_ids |= {envelope.id for envelope in await owner.drain(connection)}
    assert len(envelope_ids) == 3


async def test_low_disk_space_refuses_growth_but_allows_deletion(network, tmp_path):
    owner, path = Owner(), tmp_path / "mailbox"
    mailbox = await start_mailbox(network, path)
    async with mailbox.connect() as connection:
        await owner.register(connection)
        await owner.deposit(connection, b"x")
    await mailbox.stop()
    limits = MailboxLimits(min_free_disk_bytes=shutil.disk_usage(tmp_path).total)
    async with (await start_mailbox(network, path, limits=limits)).connect() as connection:
        assert await owner.deposit(connection, b"longer") == UNAVAILABLE
        for secret in (owner.secret, os.urandom(32)):
            with pytest.raises(MailboxRefusedError, match="full"):
                await connection.fetch(secret, added=Owner().capabilities)
        assert [envelope.data for envelope in await owner.drain(connection)] == [b"x"]


async def test_sqlite_full_error_fails_only_the_request_that_does_not_fit(network, tmp_path):
    mailbox, owner = await start_mailbox(network, tmp_path / "mailbox"), Owner(2)
    results = {}

    async def deposit(index, data):
        async with mailbox.connect() as connection:
            results[index] = await owner.deposit(connection, data, index=index)

    async with mailbox.connect() as connection:
        await owner.register(connection)
        await owner.deposit(connection, b"earlier")
        mailbox.server._database.execute("PRAGMA max_page_count = 1")  # Sets the current size.
        async with trio.open_nursery() as nursery:
            nursery.start_soon(deposit, 0, LARGE)
            nursery.start_soon(deposit, 1, b"small")
        assert results == {0: UNAVAILABLE, 1: STORED}
        assert await owner.peek(connection) == [b"earlier", b"small"]
        assert mailbox.server.get_status() == read_mailbox_status(tmp_path / "mailbox")


async def test_file_that_is_not_a_mailbox_is_rejected_and_unchanged(tmp_path):
    (tmp_path / "text").write_text("not a database" * 100)
    with closing(sqlite3.connect(tmp_path / "other")) as database:
        database.execute("CREATE TABLE notes (text)")
    for path in (tmp_path / "text", tmp_path / "other"):
        content = path.read_bytes()
        with pytest.raises(TransportError, match=r"not a (mailbox )?database"):
            async with open_mailbox_server(path):
                pass
        assert path.read_bytes() == content


async def test_network_is_not_quiet_until_request_and_notification_finish(autojump_clock, network):
    mailbox, owner, memory = await start_mailbox(network), Owner(), network._memory_network
    async with mailbox.connect() as connection, mailbox.connect() as depositor:
        await owner.register(connection)
        assert memory.quiet
        async with trio.open_nursery() as nursery:
            nursery.start_soon(owner.deposit, depositor, b"x")
            while mailbox.server.round_trip_count < 2:
                await trio.lowlevel.checkpoint()
            assert not memory.quiet
        await trio.testing.wait_all_tasks_blocked()
        assert not memory.quiet
        await connection.wait_for_envelopes()
        assert memory.quiet
    assert autojump_clock.current_time() == 0


async def test_removed_mailbox_can_be_added_again(network):
    mailbox, owner, memory = await start_mailbox(network), Owner(), network._memory_network
    async with mailbox.connect() as connection:
        await owner.register(connection)
        memory.remove_mailbox(mailbox.address)
        with pytest.raises(UnreachableError):
            await connection.wait_for_envelopes()
    assert memory.add_mailbox(mailbox.server, mailbox.address) == "/memory/mailbox/0"
    async with mailbox.connect() as connection:
        assert await owner.deposit(connection, b"x") == STORED


async def test_deferred_transport_is_unreachable_until_attached(network):
    mailbox = await start_mailbox(network)
    deferred = DeferredTransport(mailbox.peer.id, [])
    deferred.serve_mailbox(mailbox.server)
    with pytest.raises(TransportError, match="must end in /p2p/"):
        deferred.check_mailbox_address("/ip4/127.0.0.1/tcp/4001")
    with pytest.raises(UnreachableError):
        async with deferred.connect_mailbox(mailbox.address):
            pass
    deferred.attach(mailbox.peer.transport)
    async with deferred.connect_mailbox(f"/memory/0/p2p/{deferred.peer_id}") as connection:
        await Owner().register(connection)
    assert mailbox.server.get_status().owner_count == 1
