"""Links through a circuit relay: this package's relay and py-libp2p's."""

import os
import time

import pytest
import trio
from libp2p.exceptions import BaseLibp2pError
from libp2p.peer.envelope import unmarshal_envelope
from libp2p.peer.id import ID
from libp2p.relay.circuit_v2 import CircuitV2Protocol, CircuitV2Transport
from libp2p.relay.circuit_v2.config import RelayConfig
from libp2p.relay.circuit_v2.pb.circuit_pb2 import HopMessage, PeerId, Status, StopMessage, Voucher
from libp2p.relay.circuit_v2.utils import read_delimited_msg, write_delimited_msg
from libp2p.tools.anyio_service import background_trio_service
from multiaddr import Multiaddr
from support.waiting import wait_until
from transport_fixtures import (
    CODEC,
    EMPTY_FRAME,
    PROTOCOL,
    TCP,
    WS,
    SampleMessage,
    generate_seed,
    get_port,
    open_network,
)

from commonfinder.transport import (
    TransportError,
    UnreachableError,
    libp2p_opener,
    open_relay,
    peer_id_of_seed,
)
from commonfinder.transport.p2p import limits, relay_protocol
from commonfinder.transport.p2p.addresses import (
    get_advertised_addresses,
    get_circuit_addresses,
    parse_address,
)
from commonfinder.transport.p2p.stream import CancelSafeStream

UNKNOWN_PEER_ID = peer_id_of_seed(bytes(32))
UNUSED_ADDRESS = "/ip4/127.0.0.1/tcp/1"
"""Parsed but never dialled."""


@pytest.fixture
async def network():
    async with open_network() as network:
        yield network


async def start_relay(network, seed=None, listen=TCP):
    relay, close = await network.enter_context(open_relay(seed or generate_seed(), [listen]))
    relay.close = close
    return relay


async def start_reserved_peer(network, relay, listen=None):
    """Start a peer and wait for its reservation. Without `listen` it has no direct address."""
    previous_count = relay.reservations
    peer = await network.start_peer(listen=listen, relays=relay.addresses)
    await wait_until(lambda: relay.reservations > previous_count)
    return peer


async def send_hop_request(client, relay, **request):
    """Send a hop request from a plain libp2p host. Return the stream and the response."""
    address = Multiaddr(relay.addresses[0].split("/p2p/")[0])
    connection = await client.host.get_network().dial_addr(address, ID.from_base58(relay.peer_id))
    stream = CancelSafeStream(connection.muxed_conn)
    await stream.open(connection, relay_protocol.HOP)
    await write_delimited_msg(stream, HopMessage(**request))
    return stream, await read_delimited_msg(stream, HopMessage)


async def request_circuit(client, relay, peer_id):
    target = PeerId(id=ID.from_base58(peer_id).to_bytes())
    return await send_hop_request(client, relay, type=HopMessage.CONNECT, peer=target)


@pytest.mark.parametrize("listen", [TCP, WS])
async def test_circuit_delivers_messages_without_exposing_plaintext(network, listen, monkeypatch):
    relay, relayed_bytes, write = (
        await start_relay(network, listen=listen),
        bytearray(),
        CancelSafeStream.write,
    )

    async def record_write(stream, data):
        if stream.net_stream.swarm_conn.swarm.get_peer_id().to_base58() == relay.peer_id:
            relayed_bytes.extend(data)
        await write(stream, data)

    monkeypatch.setattr(CancelSafeStream, "write", record_write)
    target, client = (
        await start_reserved_peer(network, relay),
        await network.start_peer(listen=None),
    )
    assert target.addresses == [f"{relay.addresses[0]}/p2p-circuit"]
    target.transport.keep(client.id, [])
    await client.connect(target)
    await client.send_and_wait(target, SampleMessage(1, b"a secret " * 100_000))
    await target.send_and_wait(client, SampleMessage(2, b"a secret"))
    assert len(relayed_bytes) >= relay.bytes_relayed > 900_000
    assert b"a secret" not in relayed_bytes
    assert PROTOCOL.encode() not in relayed_bytes


async def test_closing_flushes_the_circuit_and_releases_resources(network):
    relay = await start_relay(network)
    target, client = (
        await start_reserved_peer(network, relay),
        await network.start_peer(listen=None),
    )
    await client.connect(target)
    target.transport.send(client.id, [SampleMessage(1)])
    await target.close()
    await wait_until(lambda: not client.is_linked(target))
    assert client.messages == [SampleMessage(1)]
    await wait_until(lambda: (relay.reservations, relay.circuits) == (0, 0))
    await wait_until(lambda: not client.transport._adapter.host.get_network().get_connections())


async def test_circuits_share_a_connection_and_leak_no_streams(network):
    relay = await start_relay(network)
    hub = await start_reserved_peer(network, relay)
    clients = [
        await network.start_peer(listen=None) for _ in range(limits.MAX_CONNECTION_STREAMS + 2)
    ]
    async with trio.open_nursery() as nursery:
        for client in clients:
            nursery.start_soon(client.connect, hub)
    remaining, *closing_clients = clients
    for index, client in enumerate(closing_clients):
        hub.transport.send(client.id, [SampleMessage(0, os.urandom(50_000))])
        client.transport.send(hub.id, [SampleMessage(0, os.urandom(50_000))])
        await trio.sleep(0.002)
        local, remote = (hub, client) if index % 2 else (client, hub)
        local.transport.drop(remote.id)
    await wait_until(lambda: relay.circuits == 1)
    await hub.send_and_wait(remaining, SampleMessage(1))
    assert hub.get_events(remaining) == ["up"]
    (reservation,) = relay._reservations.values()
    (hub_connection,) = hub.transport._adapter.host.get_network().connections[
        ID.from_base58(relay.peer_id)
    ]
    for muxer in (reservation.connection.muxed_conn, hub_connection.muxed_conn):
        await wait_until(
            lambda muxer=muxer: (
                len(muxer.streams) == len(muxer.stream_events) == muxer.circuit_count == 1
            )
        )


async def test_reservation_is_renewed_and_otherwise_expires(network, monkeypatch):
    monkeypatch.setattr(limits, "RESERVATION_TTL_SECONDS", 2.0)
    relay, client = await start_relay(network), await network.start_peer()
    target = await start_reserved_peer(network, relay)
    await client.connect(target)
    await send_hop_request(await network.start_client(), relay, type=HopMessage.RESERVE)
    await wait_until(lambda: relay.reservations == 1)
    await (await network.start_peer()).connect(target)
    await client.send_and_wait(target, SampleMessage(1))
    assert target.get_events(client) == ["up"]


async def test_link_reconnects_after_the_relay_restarts(network):
    seed = generate_seed()
    relay = await start_relay(network, seed)
    target, friend = (
        await start_reserved_peer(network, relay),
        await network.start_peer(listen=None),
    )
    friend.transport.keep(target.id, target.addresses)
    await wait_until(lambda: friend.is_linked(target))
    await relay.close()
    await wait_until(lambda: not friend.is_linked(target))
    await start_relay(network, seed, relay.addresses[0])
    await wait_until(lambda: friend.is_linked(target))
    await friend.send_and_wait(target, SampleMessage(1))


async def test_reservation_is_held_only_while_serving(network):
    relay, client = await start_relay(network), await network.start_peer()
    target = await start_reserved_peer(network, relay)
    target.transport.pause()
    await wait_until(lambda: not relay.reservations)
    with pytest.raises(UnreachableError):
        await client.connect(target)
    target.transport.serve(target)
    await wait_until(lambda: relay.reservations)
    await client.connect(target)


async def test_ping_timeout_closes_the_relay_connection_and_its_circuits(network, monkeypatch):
    monkeypatch.setattr(limits, "KEEPALIVE_SECONDS", 0.1)
    relay, client = await start_relay(network), await network.start_peer()
    proxy = await network.start_proxy(relay)
    target = await network.start_peer(
        listen=None, relays=[f"{proxy.addresses[0]}/p2p/{relay.peer_id}"]
    )
    await wait_until(lambda: relay.reservations)
    await client.connect(target)
    monkeypatch.setattr(limits, "DIAL_TIMEOUT_SECONDS", 0.5)
    await trio.sleep(0.5)  # A ping that is already in progress has the longer timeout.
    assert target.is_linked(client)
    proxy.frozen = True
    await wait_until(lambda: not target.is_linked(client))


async def test_direct_address_is_preferred_with_fallback_to_a_circuit(network, monkeypatch):
    relay, client = await start_relay(network), await network.start_peer()
    peer = await start_reserved_peer(network, relay, listen=TCP)
    direct, circuit = peer.addresses
    monkeypatch.setattr(limits, "FALLBACK_DELAY_SECONDS", 10)
    await client.transport.connect(peer.id, [circuit, direct])
    assert relay.bytes_relayed == 0
    monkeypatch.setattr(limits, "FALLBACK_DELAY_SECONDS", 0.05)
    await (await network.start_peer()).transport.connect(
        peer.id, [await network.start_unresponsive_server(), circuit]
    )
    assert relay.circuits == 1


async def test_circuit_from_an_unconfigured_relay_is_refused(network):
    peer = await start_reserved_peer(network, await start_relay(network), listen=TCP)
    connection = await (await network.start_client()).dial(peer)
    stream = CancelSafeStream(connection.muxed_conn)
    with pytest.raises(BaseLibp2pError):  # noqa: PT012
        await stream.open(connection, relay_protocol.STOP)
        await relay_protocol.exchange_messages(stream, StopMessage(type=StopMessage.CONNECT))


async def test_relay_returns_each_error_status_and_closes_an_idle_circuit(network, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RESERVATIONS", 1)
    relay, client = await start_relay(network), await network.start_client()
    target = await start_reserved_peer(network, relay)
    assert (await send_hop_request(client, relay, type=HopMessage.RESERVE))[1].status == 200
    assert (await send_hop_request(client, relay, type=HopMessage.STATUS))[1].status == 401
    assert (await request_circuit(client, relay, UNKNOWN_PEER_ID))[1].status == 204
    stream, response = await request_circuit(client, relay, target.id)
    assert (response.status, response.HasField("limit")) == (Status.OK, False)
    for limit_name in ("MAX_CIRCUITS", "MAX_CIRCUITS_PER_PEER"):
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit_name, 1)
            assert (await request_circuit(client, relay, target.id))[1].status == 201
    monkeypatch.setattr(limits, "READ_TIMEOUT_SECONDS", 0.1)
    await stream.write(b"\x13")
    await wait_until(lambda: not relay.circuits)


async def test_reservation_contains_relay_addresses_and_voucher(network):
    relay, client = await start_relay(network), await network.start_client()
    granted = (await send_hop_request(client, relay, type=HopMessage.RESERVE))[1].reservation
    assert granted.expire > time.time()
    assert [str(Multiaddr(packed)) for packed in granted.addrs] == relay.addresses
    envelope = unmarshal_envelope(granted.voucher)
    envelope.validate("libp2p-relay-rsvp")
    assert Voucher.FromString(envelope.raw_payload) == Voucher(
        relay=ID.from_base58(relay.peer_id).to_bytes(),
        peer=ID.from_base58(client.id).to_bytes(),
        expiration=granted.expire,
    )


async def test_relay_interoperates_with_libp2p_client(network):
    relay, client = await start_relay(network), await network.start_client()
    target = await start_reserved_peer(network, relay)
    libp2p_service = CircuitV2Transport(client.host, CircuitV2Protocol(client.host), RelayConfig())
    await libp2p_service.dial(Multiaddr(f"{target.addresses[0]}/p2p/{target.id}"))
    stream = await client.host.new_stream(ID.from_base58(target.id), [PROTOCOL])
    await stream.write(EMPTY_FRAME + CODEC.frame(SampleMessage(1)))
    await wait_until(lambda: target.messages == [SampleMessage(1)])


async def test_client_interoperates_with_libp2p_relay(network):
    host = await network.start_host()
    libp2p_service = CircuitV2Protocol(host, allow_hop=True)
    await network.enter_context(background_trio_service(libp2p_service))
    await libp2p_service.event_started.wait()
    target = await network.start_peer(listen=None, relays=[str(host.get_addrs()[0])])
    client = await network.start_peer()
    client.transport.keep(target.id, target.addresses)
    await wait_until(lambda: client.is_linked(target))
    await client.send_and_wait(target, SampleMessage(1))


async def test_app_host_does_not_dial_a_circuit(network):
    relay, app = await start_relay(network), await network.start_peer(kind="app")
    target = await start_reserved_peer(network, relay)
    with pytest.raises(TransportError, match="circuit addresses"):
        app.transport.check_address(target.addresses[0], target.id)
    assert (
        app.transport._adapter.get_routes(target.id, get_circuit_addresses(relay.addresses)) == []
    )


async def test_port_of_a_previous_circuit_address_is_not_reused(network):
    relay = await start_relay(network)
    await relay.close()
    with trio.socket.socket() as probe:
        await probe.bind(("127.0.0.1", 0))
        free_port = probe.getsockname()[1]
    previous = [f"{relay.addresses[0]}/p2p-circuit", f"/ip4/127.0.0.1/tcp/{free_port}"]
    assert get_port((await network.start_peer(previous=previous)).addresses[0]) == free_port


def test_address_limit_preserves_circuit_addresses():
    bound = [parse_address(f"/ip4/192.0.2.1/tcp/{port}", UNKNOWN_PEER_ID) for port in range(1, 20)]
    addresses = get_advertised_addresses(
        bound, get_circuit_addresses([f"{UNUSED_ADDRESS}/p2p/{UNKNOWN_PEER_ID}"])
    )
    assert (len(addresses), addresses[-1]) == (
        8,
        f"{UNUSED_ADDRESS}/p2p/{UNKNOWN_PEER_ID}/p2p-circuit",
    )


@pytest.mark.parametrize(
    ("relays", "expected_error"),
    [
        ([UNUSED_ADDRESS], "end in /p2p/"),
        (
            [f"{UNUSED_ADDRESS}/p2p/{UNKNOWN_PEER_ID}/p2p-circuit/p2p/{UNKNOWN_PEER_ID}"],
            "must be direct",
        ),
        ([f"{UNUSED_ADDRESS}/p2p/{UNKNOWN_PEER_ID[:-9]}"], "no valid peer id"),
        ([f"{TCP}/p2p/{UNKNOWN_PEER_ID}"], "not dialled"),
        ([f"{UNUSED_ADDRESS}{n}/p2p/{UNKNOWN_PEER_ID}" for n in range(5)], "at most 4"),
    ],
)
async def test_invalid_relay_address_error_states_the_cause(relays, expected_error):
    with pytest.raises(TransportError, match=expected_error) as caught:
        async with libp2p_opener([], relays)(generate_seed(), CODEC, []):
            pass
    assert UNKNOWN_PEER_ID[:-9] not in str(caught.value)
