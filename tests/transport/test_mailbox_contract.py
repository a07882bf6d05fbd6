"""The behaviour of `MailboxConnection` that is common to all transports."""

import os

import pytest
import trio
from mailbox_fixtures import Owner, start_mailbox
from transport_fixtures import open_network

from commonfinder.transport import (
    MAX_ENVELOPE_BYTES,
    Capability,
    Deposit,
    DepositResult,
    MailboxRefusedError,
    UnreachableError,
    compute_capability_checksum,
    open_mailbox_server,
)

STORED, UNKNOWN, OVER_QUOTA, UNAVAILABLE = DepositResult


@pytest.fixture(params=["memory", "libp2p", "app"])
async def network(request):
    async with open_network(request.param) as network:
        yield network


async def test_envelope_is_returned_until_delivered(network):
    mailbox, owner = await start_mailbox(network), Owner()
    async with mailbox.connect() as connection:
        await owner.register(connection)
    async with mailbox.connect() as connection:
        deposits = [Deposit(os.urandom(16), (b"x",)), Deposit(owner.tokens[0], (b"a", b"b"))]
        assert await connection.deposit(deposits) == [UNKNOWN, STORED]
    async with mailbox.connect() as connection:
        first, second = (await connection.fetch(owner.secret)).envelopes
        assert (first.capability_id, first.data) == (owner.capabilities[0].id, b"a")
        assert (await connection.fetch(owner.secret, delivered=[first.id])).envelopes == [second]
    assert mailbox.server.round_trip_count == 4
    assert mailbox.server.get_status()[:3] == (1, 1, 1)


async def test_deleting_replaced_envelope_preserves_replacement(network):
    mailbox, owner = await start_mailbox(network), Owner(2)
    async with mailbox.connect() as connection:
        await owner.register(connection)
        await owner.deposit(connection, b"old", b"old")
        old_ids = [envelope.id for envelope in (await connection.fetch(owner.secret)).envelopes]
        await owner.deposit(connection, b"other", index=1)
        await owner.deposit(connection, b"new")
        await connection.fetch(owner.secret, delivered=old_ids)
        assert await owner.peek(connection) == [b"other", b"new"]
        assert await owner.deposit(connection) == STORED
        assert await owner.peek(connection) == [b"other"]


async def test_checksum_follows_upserts_and_removals(network):
    mailbox, owner = await start_mailbox(network), Owner(3)
    first, second, third = owner.capabilities
    relabelled = Capability(first.id, b"new")
    async with mailbox.connect() as connection:
        before = (await owner.register(connection)).capability_checksum
        await owner.deposit(connection, b"kept")
        await owner.deposit(connection, b"revoked", index=1)
        result = await connection.fetch(
            owner.secret, added=[relabelled, second], removed=[second.id]
        )
        assert before == compute_capability_checksum([third, first, second])
        assert result.capability_checksum == compute_capability_checksum([third, relabelled])
        assert result.capability_checksum != compute_capability_checksum([third, first])
        assert set(await connection.list_capabilities(owner.secret)) == {relabelled, third}
        assert [envelope.data for envelope in result.envelopes] == [b"kept"]
        assert await owner.deposit(connection, b"x", index=1) == UNKNOWN


async def test_large_batches_are_paged(network):
    mailbox, owner = await start_mailbox(network), Owner(2500, bytes(1024))
    parts = [os.urandom(MAX_ENVELOPE_BYTES) for _ in range(4)]
    deposits = [Deposit(token, (token,)) for token in owner.tokens[1:]]
    async with mailbox.connect() as connection:
        result = await owner.register(connection)
        assert result.capability_checksum == compute_capability_checksum(owner.capabilities)
        assert set(await connection.list_capabilities(owner.secret)) == set(owner.capabilities)
        deposits.append(Deposit(owner.tokens[0], tuple(parts)))
        assert await connection.deposit(deposits) == [STORED] * 2500
        assert (await connection.fetch(owner.secret)).has_more
        assert [e.data for e in await owner.drain(connection)] == owner.tokens[1:] + parts


async def test_invalid_deposit_does_not_fail_its_batch(network):
    mailbox, owner = await start_mailbox(network), Owner()
    token = owner.tokens[0]
    async with mailbox.connect() as connection:
        await owner.register(connection)
        results = await connection.deposit(
            [
                Deposit(b"short", (b"x",)),
                Deposit(token, (b"valid",)),
                Deposit(token, (bytes(MAX_ENVELOPE_BYTES + 1),)),
                Deposit(token, (bytes(MAX_ENVELOPE_BYTES),) * 5),
            ]
        )
        assert results == [UNKNOWN, STORED, OVER_QUOTA, OVER_QUOTA]
        assert await owner.peek(connection) == [b"valid"]


async def test_wait_returns_only_for_own_deposit_since_last_fetch(network):
    mailbox, owner, other = await start_mailbox(network), Owner(), Owner()

    async def is_notified():
        with trio.move_on_after(0.1) as scope:
            await connection.wait_for_envelopes()
        return not scope.cancelled_caught

    async with mailbox.connect() as connection, mailbox.connect() as depositor:
        await other.register(connection)
        await owner.register(connection)
        await other.deposit(depositor, b"x")
        assert not await is_notified()
        for data in (b"first", b"second"):
            await owner.deposit(depositor, data)
            await connection.wait_for_envelopes()
            assert await owner.peek(connection) == [data]
            assert not await is_notified()


async def test_admission_is_checked_at_every_owner_request(network):
    admitted, owner = {b"token"}, Owner()
    mailbox = await start_mailbox(network, is_admitted=admitted.__contains__)
    async with mailbox.connect() as connection:
        with pytest.raises(MailboxRefusedError, match="admission"):
            await owner.register(connection)
        assert mailbox.server.get_status().owner_count == 0
        await owner.register(connection, b"token")
        assert await connection.list_capabilities(owner.secret) == owner.capabilities
        admitted.clear()
        with pytest.raises(MailboxRefusedError, match="admission"):
            await connection.list_capabilities(owner.secret)
        with pytest.raises(MailboxRefusedError, match="admission"):
            await connection.fetch(owner.secret, b"token")


@pytest.mark.parametrize("cause", ["pause", "server stops"])
async def test_connection_fails_when_either_side_goes_offline(network, cause):
    mailbox, owner = await start_mailbox(network), Owner()
    async with mailbox.connect() as connection:
        await owner.register(connection)
        if cause == "pause":
            mailbox.peer.transport.pause()
        else:
            await mailbox.stop()
        with pytest.raises(UnreachableError):
            await connection.wait_for_envelopes()
        with pytest.raises(UnreachableError):
            await connection.fetch(owner.secret)
    with pytest.raises(UnreachableError):
        async with mailbox.connect() as connection:
            await connection.fetch(owner.secret)


async def test_byte_counters_are_equal_on_all_transports(network):
    mailbox, owner = await start_mailbox(network), Owner()
    async with mailbox.connect() as connection:
        await connection.fetch(owner.secret)
    transport = mailbox.peer.transport
    assert (transport.bytes_sent, transport.bytes_received) == (46, 18)


async def test_peer_serves_mailbox_while_online(network):
    host = await network.start_peer(kind="memory" if network.kind == "memory" else "libp2p")
    peer, owner = await network.start_peer(), Owner()
    address = f"{host.addresses[0]}/p2p/{host.id}"
    peer.transport.check_mailbox_address(address)
    server, _ = await network.enter_context(open_mailbox_server(None))
    host.transport.serve_mailbox(server)
    async with peer.transport.connect_mailbox(address) as connection:
        await owner.register(connection)
        assert await owner.deposit(connection, b"x") == STORED
        assert await owner.peek(connection) == [b"x"]
        host.transport.pause()
        with pytest.raises(UnreachableError):
            await connection.wait_for_envelopes()
    assert host.events == []


async def test_exception_in_block_is_not_wrapped(network):
    mailbox = await start_mailbox(network)
    with pytest.raises(ValueError, match="owner_secret has 5 bytes; expected 32"):
        async with mailbox.connect() as connection:
            await connection.fetch(b"short")


async def test_peer_without_mailbox_is_reported():
    async with open_network() as network:
        peer, other = await network.start_peer(), await network.start_peer()
        with pytest.raises(MailboxRefusedError, match="not a mailbox"):
            async with peer.transport.connect_mailbox(f"{other.addresses[0]}/p2p/{other.id}"):
                pass
