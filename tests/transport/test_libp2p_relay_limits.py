"""Flow control on a relay, and the client's behaviour on relays with go-libp2p's default limits."""

import logging
from types import SimpleNamespace

import pytest
import trio
from libp2p.relay.circuit_v2.pb.circuit_pb2 import HopMessage, Limit, Status
from support.waiting import wait_until
from test_libp2p_relay import request_circuit, start_relay, start_reserved_peer
from transport_fixtures import SampleMessage, open_network

from commonfinder.transport import UnreachableError
from commonfinder.transport.p2p import limits, relay_protocol
from commonfinder.transport.p2p import relay as relay_module
from commonfinder.transport.p2p import splice as splice_module

GO_LIMIT = Limit(duration=120, data=128 * 1024)


@pytest.fixture
async def network():
    async with open_network() as network:
        yield network


def get_connections(peer):
    return peer.transport._adapter.host.get_network().get_connections()


def apply_go_limit(monkeypatch, relay):
    """Make `relay` announce `GO_LIMIT`, and end a circuit that exceeds its data limit."""
    send, splice = relay_protocol.send_message, relay_module.splice

    def is_limited(stream):
        return stream.net_stream.swarm_conn.swarm.get_peer_id().to_base58() == relay.peer_id

    async def send_with_limit(stream, message):
        if isinstance(message, HopMessage) and is_limited(stream) and message.status == Status.OK:
            message.limit.CopyFrom(GO_LIMIT)
        await send(stream, message)

    async def splice_with_limit(source, target, count_bytes):
        total_bytes = 0

        def count_and_enforce(byte_count):
            nonlocal total_bytes
            count_bytes(byte_count)
            total_bytes += byte_count
            if is_limited(source) and total_bytes > GO_LIMIT.data:
                scope.cancel()

        with trio.CancelScope() as scope:
            await splice(source, target, count_and_enforce)

    monkeypatch.setattr(relay_protocol, "send_message", send_with_limit)
    monkeypatch.setattr(relay_module, "splice", splice_with_limit)


def record_reservations(monkeypatch, refused_indices=()):
    """Return a list of the times of RESERVE requests. Refuse those at `refused_indices`."""
    request_times, reserve = [], relay_module.CircuitRelay._handle_reserve

    async def record(relay, stream):
        request_times.append(trio.current_time())
        if len(request_times) - 1 in refused_indices:
            await relay_module._send_final_status(stream, Status.RESERVATION_REFUSED)
        else:
            await reserve(relay, stream)

    monkeypatch.setattr(relay_module.CircuitRelay, "_handle_reserve", record)
    return request_times


async def test_bulk_transfer_through_slow_circuits_preserves_every_link(network, monkeypatch):
    # Scaled down: with the default allowance for a connection, it takes 11 circuits to exceed it.
    monkeypatch.setattr(limits, "MAX_UNREAD_BYTES", 128 * 1024)
    circuit_limits = SimpleNamespace(**vars(limits))
    monkeypatch.setattr(splice_module, "limits", circuit_limits)
    relay = await start_relay(network)
    hub = await start_reserved_peer(network, relay)
    clients = [await network.start_peer(listen=None) for _ in range(4)]
    for client in clients:
        hub.transport.keep(client.id, [])
        client.transport.keep(hub.id, [])
        await client.connect(hub)
    circuit_limits.PINNED = limits.PINNED._replace(burst_bytes=0, bytes_per_second=32 * 1024)
    messages = [SampleMessage(index, bytes(100_000)) for index in range(15)]
    for client in clients:
        hub.transport.send(client.id, messages)
    await trio.sleep(2)
    circuit_limits.PINNED = limits.PINNED
    await wait_until(lambda: all(c.messages == messages or not c.is_linked(hub) for c in clients))
    assert [hub.get_events(client) for client in clients] == [["up"]] * len(clients)
    assert all(client.messages == messages for client in clients)


async def test_full_circuit_window_does_not_close_the_connection(network, monkeypatch):
    async def read_once(source, target, count_bytes):
        await source.read(1)
        await trio.sleep_forever()

    monkeypatch.setattr(relay_module, "splice", read_once)
    relay, client = await start_relay(network), await network.start_client()
    target = await start_reserved_peer(network, relay)
    monkeypatch.setattr(limits, "MAX_UNREAD_BYTES", 1024)
    stream, _ = await request_circuit(client, relay, target.id)
    await stream.write(b"x")
    await trio.sleep(0.1)
    window_bytes = stream.net_stream.muxed_stream.send_window
    assert window_bytes <= limits.CIRCUIT_WINDOW_BYTES
    await stream.write(bytes(window_bytes))
    await trio.sleep(0.2)
    assert relay.circuits == 1


async def test_reservation_and_concurrent_dials_share_one_connection(network):
    relay = await start_relay(network)
    hub = await start_reserved_peer(network, relay)
    friends = [
        await start_reserved_peer(network, relay) for _ in range(limits.MAX_CONNECTION_STREAMS + 8)
    ]
    (connection,) = get_connections(hub)
    async with trio.open_nursery() as nursery:
        for friend in friends:
            nursery.start_soon(hub.connect, friend)
    assert [c for c in get_connections(hub) if c.muxed_conn.peer_id == relay.peer_id] == [
        connection
    ]
    assert relay.circuits == len(friends)


async def test_refused_circuit_does_not_affect_the_shared_connection(network, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CIRCUITS_PER_PEER", 16)
    relay, client = await start_relay(network), await network.start_peer(listen=None)
    *friends, excess = [await start_reserved_peer(network, relay) for _ in range(17)]
    async with trio.open_nursery() as nursery:
        for friend in friends:
            nursery.start_soon(client.connect, friend)
    with pytest.raises(UnreachableError):
        await client.connect(excess)
    assert len(get_connections(client)) == len(friends) + 1
    for friend in friends:
        await client.send_and_wait(friend, SampleMessage(1))
        assert client.get_events(friend) == ["up"]


async def test_reservation_is_renewed_near_expiry_only(network, monkeypatch):
    monkeypatch.setattr(limits, "KEEPALIVE_SECONDS", 0.05)
    monkeypatch.setattr(limits, "RESERVATION_TTL_SECONDS", 4.0)
    request_times = record_reservations(monkeypatch)
    relay = await start_relay(network)
    await start_reserved_peer(network, relay)
    await wait_until(lambda: len(request_times) == 2 or not relay.reservations)
    assert relay.reservations == 1
    assert request_times[1] - request_times[0] > 2


async def test_refused_renewal_preserves_the_reservation_and_is_retried(network, monkeypatch):
    monkeypatch.setattr(limits, "RESERVATION_TTL_SECONDS", 4.0)
    monkeypatch.setattr(limits, "RENEWAL_FRACTION", 0.25)
    request_times = record_reservations(monkeypatch, refused_indices={1, 2})
    relay = await start_relay(network)
    target = await start_reserved_peer(network, relay)
    (connection,) = get_connections(target)
    await wait_until(lambda: len(request_times) >= 4 or not relay.reservations)
    assert get_connections(target) == [connection]
    await (await network.start_peer()).connect(target)


async def test_link_is_redialled_after_the_data_limit(network, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "commonfinder")
    relay, client = await start_relay(network), await network.start_peer(listen=None)
    apply_go_limit(monkeypatch, relay)
    target = await start_reserved_peer(network, relay)
    client.transport.keep(target.id, target.addresses)
    await wait_until(lambda: client.is_linked(target))
    client.transport.send(target.id, [SampleMessage(0, bytes(50_000))] * 4)
    await wait_until(lambda: client.get_events(target) == ["up", "down", "up"])
    await client.send_and_wait(target, SampleMessage(1))
    assert "120 s and 131072 bytes" in caplog.text


async def test_relay_without_a_limit_is_preferred(network, monkeypatch):
    monkeypatch.setattr(limits, "DIAL_STAGGER_SECONDS", 10)
    monkeypatch.setattr(limits, "FALLBACK_DELAY_SECONDS", 10)
    limited, unlimited = await start_relay(network), await start_relay(network)
    apply_go_limit(monkeypatch, limited)
    target = await network.start_peer(listen=None, relays=limited.addresses + unlimited.addresses)
    await wait_until(lambda: limited.reservations and unlimited.reservations)
    client = await network.start_peer(listen=None)
    await client.connect(target)
    assert (limited.circuits, unlimited.circuits) == (1, 0)
    client.transport.drop(target.id)
    await wait_until(lambda: not limited.circuits and not target.is_linked(client))
    await client.connect(target)
    assert (limited.circuits, unlimited.circuits) == (0, 1)
