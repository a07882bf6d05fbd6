"""A mailbox over libp2p on loopback: identities, timeouts, invalid input and floods."""

import logging
import os
from contextlib import AsyncExitStack, suppress

import pytest
import trio
from libp2p.peer.id import ID
from mailbox_fixtures import Owner, start_mailbox
from multiaddr import Multiaddr
from support.waiting import wait_until
from transport_fixtures import TCP, WS, generate_seed, open_network

from commonfinder.transport import (
    Deposit,
    DepositResult,
    TransportError,
    UnreachableError,
    open_mailbox_server,
    open_relay,
)
from commonfinder.transport.mailbox import wire
from commonfinder.transport.mailbox.limits import MAX_FRAME_BYTES
from commonfinder.transport.p2p import limits
from commonfinder.transport.p2p.mailbox_frames import MAILBOX_PROTOCOL_ID, read_frame, write_frame
from commonfinder.transport.p2p.mailbox_service import MailboxService

STORED = DepositResult.STORED


@pytest.fixture
async def network():
    async with open_network() as network:
        yield network


async def open_raw_stream(network, address):
    host = await network.start_host()
    dial_address, peer_id = address.split("/p2p/")
    await host.get_network().dial_addr(Multiaddr(dial_address), ID.from_base58(peer_id))
    return await host.new_stream(ID.from_base58(peer_id), [MAILBOX_PROTOCOL_ID])


async def start_faulty_mailbox(network, response):
    """Return the address of a host that responds to each request with `response`, if not None."""

    async def handle_stream(stream):
        with suppress(Exception):
            while await read_frame(stream):
                if response is not None:
                    await write_frame(stream, response)

    host = await network.start_host()
    host.set_stream_handler(MAILBOX_PROTOCOL_ID, handle_stream)
    return str(host.get_addrs()[0])


@pytest.mark.parametrize("kind", ["libp2p", "app"])
async def test_identities_are_one_time_and_neither_stored_nor_logged(
    kind, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG, "commonfinder")
    peer_ids, serve_stream = [], MailboxService._serve_stream

    async def record_peer_id(self, stream):
        peer_ids.append(stream.peer_id)
        await serve_stream(self, stream)

    monkeypatch.setattr(MailboxService, "_serve_stream", record_peer_id)
    async with open_network(kind) as network:
        mailbox, owner = await start_mailbox(network, tmp_path / "mailbox"), Owner()
        async with mailbox.connect() as connection:
            await owner.register(connection)
        async with mailbox.connect() as connection:
            await owner.deposit(connection, b"envelope data")
    assert len({*peer_ids, mailbox.peer.id}) == 3
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    logged = "".join(r.getMessage() for r in caplog.records if r.name.startswith("commonfinder"))
    assert b"envelope data" in stored
    assert (tmp_path / "mailbox").stat().st_mode & 0o077 == 0
    for value in (owner.secret, owner.tokens[0], *(ID.from_base58(p).to_bytes() for p in peer_ids)):
        assert value not in stored
    for text in ("127.0.0.1", *peer_ids):
        assert text.encode() not in stored + logged.encode()


async def test_mailbox_is_reachable_over_websocket(network):
    async with (await start_mailbox(network, listen=WS)).connect() as connection:
        assert await Owner().peek(connection) == []


async def test_mailbox_of_peer_behind_relay_is_reachable(network):
    relay, _ = await network.enter_context(open_relay(generate_seed(), [TCP]))
    host = await network.start_peer(listen=None, relays=relay.addresses)
    host.transport.serve_mailbox((await network.enter_context(open_mailbox_server(None)))[0])
    await wait_until(lambda: relay.reservations)
    peer = await network.start_peer()
    async with peer.transport.connect_mailbox(f"{host.addresses[0]}/p2p/{host.id}") as connection:
        assert await Owner().peek(connection) == []
    await wait_until(lambda: not relay.circuits)


async def test_app_host_cannot_serve_mailbox(network):
    peer = await network.start_peer(kind="app")
    async with open_mailbox_server(None) as server:
        with pytest.raises(TransportError, match="host that the app owns"):
            peer.transport.serve_mailbox(server)


async def test_connections_release_their_descriptors_and_tasks(network):
    def count_tasks(task):
        nurseries = task.child_nurseries
        return 1 + sum(count_tasks(child) for n in nurseries for child in n.child_tasks)

    def get_usage():
        return len(os.listdir("/dev/fd")), count_tasks(trio.lowlevel.current_root_task())

    mailbox, owner = await start_mailbox(network), Owner()
    await trio.sleep(0.1)
    initial_usage = get_usage()
    for _ in range(20):
        async with mailbox.connect() as connection:
            await owner.register(connection)
    await wait_until(lambda: all(a <= b for a, b in zip(get_usage(), initial_usage, strict=True)))


async def test_dial_times_out_and_verifies_the_peer_id(network, monkeypatch):
    mailbox = await start_mailbox(network)
    monkeypatch.setattr(limits, "DIAL_TIMEOUT_SECONDS", 0.5)
    for address in (await network.start_unresponsive_server(), mailbox.address.split("/p2p/")[0]):
        with pytest.raises(UnreachableError, match="cannot connect"):
            async with mailbox.peer.transport.connect_mailbox(f"{address}/p2p/{mailbox.peer.id}"):
                pass


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (None, "did not respond within 0.5 s"),
        (b"\xc1", "malformed"),
        (wire.encode_message(wire.Ping()), "unexpected type"),
        (wire.encode_message(wire.DepositResponse([])), "0 results for 1 deposits"),
    ],
)
async def test_faulty_mailbox_is_unreachable(network, monkeypatch, response, message):
    monkeypatch.setattr(limits, "MAILBOX_REQUEST_TIMEOUT_SECONDS", 0.5)
    address, peer = await start_faulty_mailbox(network, response), await network.start_peer()
    async with peer.transport.connect_mailbox(address) as connection:
        with pytest.raises(UnreachableError, match=message):
            await Owner().deposit(connection, b"x")


async def test_cancelled_request_closes_the_connection(network):
    address, peer = await start_faulty_mailbox(network, None), await network.start_peer()
    async with peer.transport.connect_mailbox(address) as connection:
        with trio.move_on_after(0.1):
            await Owner().peek(connection)
        with pytest.raises(UnreachableError, match="cancelled"):
            await Owner().peek(connection)


async def test_keepalives_keep_waiting_connection_open(network, monkeypatch):
    monkeypatch.setattr(limits, "KEEPALIVE_SECONDS", 0.05)
    monkeypatch.setattr(limits, "READ_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(limits, "MAILBOX_REQUEST_TIMEOUT_SECONDS", 1)
    mailbox, owner = await start_mailbox(network), Owner()
    async with mailbox.connect() as connection:
        await owner.register(connection)
        with trio.move_on_after(1.5):
            await connection.wait_for_envelopes()
        assert await owner.deposit(connection, b"x") == STORED
    assert mailbox.server.round_trip_count == 2


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\x91" * 50_000,
        wire.NOTIFICATION_BODY,
        wire.encode_message([3, [Deposit(bytes(16), (b"",) * 256)] * 5]),
        wire.encode_message(wire.ListRequest(b"short", b"", b"")),
    ],
    ids=["empty", "nested", "response", "too many parts", "short secret"],
)
async def test_malformed_request_is_refused(network, body):
    stream = await open_raw_stream(network, (await start_mailbox(network)).address)
    await write_frame(stream, body)
    assert await read_frame(stream) == wire.MALFORMED_REFUSAL_BODY


async def test_oversized_request_is_refused_at_its_header(network):
    stream = await open_raw_stream(network, (await start_mailbox(network)).address)
    await stream.write((MAX_FRAME_BYTES + 1).to_bytes(4))
    assert await read_frame(stream) == wire.MALFORMED_REFUSAL_BODY


async def test_incomplete_requests_are_evicted_at_the_buffer_limit(network, monkeypatch):
    service_limits = limits.RELAY_MAILBOX._replace(max_buffered_bytes=100_000)
    monkeypatch.setattr(limits, "RELAY_MAILBOX", service_limits)
    mailbox, owner = await start_mailbox(network), Owner()
    async with mailbox.connect() as connection:
        await owner.register(connection)
        stream = await open_raw_stream(network, mailbox.address)
        await stream.write(MAX_FRAME_BYTES.to_bytes(4) + bytes(60_000))
        await trio.sleep(0.2)
        assert await owner.deposit(connection, bytes(60_000)) == STORED
        await wait_until(lambda: stream.muxed_conn.is_closed)


async def test_flood_from_strangers_displaces_no_link_or_envelope(network, monkeypatch):
    monkeypatch.setattr(limits, "PEER_MAILBOX", limits.PEER_MAILBOX._replace(max_connections=4))
    monkeypatch.setattr(limits, "MAX_UNPINNED_LINKS", 1)
    (host, friend), invitee = await network.start_pair(), await network.start_peer()
    await invitee.connect(host)
    host.transport.serve_mailbox((await network.enter_context(open_mailbox_server(None)))[0])
    address, owner = f"{host.addresses[0]}/p2p/{host.id}", Owner(2)
    async with friend.transport.connect_mailbox(address) as connection:
        await owner.register(connection)
        await owner.deposit(connection, b"before")
    flood = [Deposit(os.urandom(16), (bytes(100),)) for _ in range(1000)]
    async with AsyncExitStack() as stack:
        strangers = []
        for _ in range(12):
            connection_context = invitee.transport.connect_mailbox(address)
            strangers.append(await stack.enter_async_context(connection_context))
            assert set(await strangers[-1].deposit(flood)) == {DepositResult.UNKNOWN_CAPABILITY}
        for stranger in strangers[:8]:
            with pytest.raises(UnreachableError):
                await stranger.wait_for_envelopes()
        async with friend.transport.connect_mailbox(address) as connection:
            await owner.deposit(connection, b"during", index=1)
            assert await owner.peek(connection) == [b"before", b"during"]
    assert host.get_events(friend) == host.get_events(invitee) == ["up"]


async def test_connection_over_its_rate_is_delayed_and_others_are_not(network, monkeypatch):
    monkeypatch.setattr(limits, "RELAY_MAILBOX", limits.RELAY_MAILBOX._replace(bytes_per_second=4))
    monkeypatch.setattr(limits, "MAILBOX_REQUEST_COST_BYTES", limits.MAILBOX_BURST_BYTES // 5)
    mailbox, owner = await start_mailbox(network), Owner()
    async with mailbox.connect() as flooder, mailbox.connect() as connection:
        await owner.register(flooder)
        await owner.deposit(flooder, b"x")
        with trio.move_on_after(0.3):
            await owner.deposit(flooder, b"over the rate")
        assert await owner.peek(connection) == [b"x"]
