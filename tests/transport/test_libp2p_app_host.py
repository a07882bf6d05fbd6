"""The transport on a host that the app owns."""

import pytest
import trio
from libp2p import new_host
from libp2p.crypto.ed25519 import create_new_key_pair
from libp2p.host.exceptions import StreamFailure
from libp2p.network.config import ConnectionConfig
from libp2p.network.stream.exceptions import StreamError
from libp2p.peer.id import ID
from multiaddr import Multiaddr
from secp256k1_keys import create_secp256k1_key_pair
from support.waiting import wait_until
from transport_fixtures import (
    CODEC,
    EMPTY_FRAME,
    PROTOCOL,
    UNSUPPORTED_HOST_OPTIONS,
    RawClient,
    SampleMessage,
    generate_seed,
    open_network,
)

from commonfinder.transport import TransportError, UnreachableError, host_opener, seed_of_host


@pytest.fixture
async def network():
    async with open_network("app") as network:
        yield network


async def start_peer_with_host(network, **options):
    host = await network.start_host(**options)
    return await network.start_peer(seed_of_host(host), host=host)


async def open_echo(peer_a, peer_b):
    """Open an app-level echo stream. Return a function that asserts that it still works."""

    async def echo(stream):
        try:
            while True:
                await stream.write(await stream.read(4))
        except Exception:
            await stream.reset()

    peer_b.host.set_stream_handler("/echo/1", echo)
    await RawClient(peer_a.host).dial(peer_b)
    stream = await peer_a.host.new_stream(peer_b.host.get_id(), ["/echo/1"])

    async def check_echo():
        await stream.write(b"ping")
        assert await stream.read(4) == b"ping"

    return check_echo


def test_non_ed25519_key_error_names_the_key_type():
    with pytest.raises(TransportError, match="Secp256k1"):
        seed_of_host(new_host(key_pair=create_secp256k1_key_pair()))


async def test_open_rejects_wrong_seed_stopped_host_and_second_transport(network):
    seed = generate_seed()
    peer = await network.start_peer(seed)
    assert seed_of_host(peer.host) == seed
    for host, profile_seed, expected_error in (
        (peer.host, generate_seed(), "not the host's"),
        (new_host(key_pair=create_new_key_pair(seed)), seed, "not running"),
        (peer.host, seed, "already open"),
    ):
        with pytest.raises(TransportError, match=expected_error):
            async with host_opener(host)(profile_seed, CODEC, []):
                pass
    await (await network.start_peer(kind="libp2p")).connect(peer)


async def test_host_without_noise_or_yamux_is_refused():
    for options, expected_error in zip(
        UNSUPPORTED_HOST_OPTIONS.values(), ("Noise", "yamux"), strict=True
    ):
        seed = generate_seed()
        host = new_host(**options(create_new_key_pair(seed)))
        with pytest.raises(TransportError, match=f"does not offer {expected_error}"):
            async with host_opener(host)(seed, CODEC, []):
                pass


async def test_existing_connection_is_reused_and_preserved(network):
    peer_a, peer_b = await network.start_peer(), await network.start_peer()
    check_echo = await open_echo(peer_a, peer_b)
    (connection,) = peer_a.host.get_network().get_connections()
    protocols = set(peer_a.host.get_mux().get_protocols())
    await peer_a.transport.connect(peer_b.id)
    await peer_a.send_and_wait(peer_b, SampleMessage(1))
    await peer_a.close()
    await wait_until(lambda: not peer_b.is_linked(peer_a))
    await check_echo()
    assert peer_a.host.get_network().get_connections() == [connection]
    assert set(peer_a.host.get_mux().get_protocols()) == protocols - {
        PROTOCOL,
        "/commonfinder/1.0.0",
    }
    assert PROTOCOL not in [stream.get_protocol() for stream in connection.get_streams()]


async def test_cancelled_read_write_or_open_does_not_break_the_connection(network):
    peer_a, peer_b = await network.start_peer(), await network.start_peer()
    check_echo = await open_echo(peer_a, peer_b)
    for step_count in range(60):
        await peer_a.transport.connect(peer_b.id)
        await wait_until(lambda: peer_b.is_linked(peer_a))
        peer_a.transport.send(peer_b.id, [SampleMessage(step_count)])
        peer_b.transport.send(peer_a.id, [SampleMessage(step_count)])
        for _ in range(step_count):
            await trio.lowlevel.checkpoint()
        peer_a.transport.drop(peer_b.id)
        await wait_until(lambda: not peer_b.is_linked(peer_a))
        if step_count < 20:
            peer_a.transport.keep(peer_b.id, [])
            for _ in range(step_count):
                await trio.lowlevel.checkpoint()
            peer_a.transport.release(peer_b.id)
            peer_a.transport.serve(peer_a)
        await check_echo()


async def test_closed_streams_release_backlog_slots(network):
    peer_a, peer_b = await network.start_peer(), await network.start_peer()
    await peer_a.connect(peer_b)
    (connection,) = peer_a.host.get_network().get_connections()
    for local, remote in [(peer_a, peer_b), (peer_b, peer_a)] * 3:
        await peer_a.connect(peer_b)
        local.transport.drop(remote.id)
        await wait_until(lambda: not peer_a.is_linked(peer_b) and not peer_b.is_linked(peer_a))
    await wait_until(lambda: connection.muxed_conn.stream_backlog_semaphore.value == 256)


async def test_peerstore_addresses_are_dialled_and_survive_an_id_mismatch(network):
    peer_a = await network.start_peer()
    peer_b, wrong_peer = (
        await network.start_peer(kind="libp2p"),
        await network.start_peer(kind="libp2p"),
    )
    peer_store, peer = peer_a.host.get_peerstore(), ID.from_base58(peer_b.id)
    stored = [Multiaddr(address) for address in wrong_peer.addresses + peer_b.addresses]
    peer_store.add_addrs(peer, stored, 60)
    await peer_a.transport.connect(peer_b.id)
    assert peer_store.addrs(peer) == stored


@pytest.mark.parametrize("unsupported_protocol", UNSUPPORTED_HOST_OPTIONS)
async def test_plaintext_or_mplex_connection_is_refused_both_ways(network, unsupported_protocol):
    peer, client = (
        await network.start_peer(),
        await network.start_client(
            **UNSUPPORTED_HOST_OPTIONS[unsupported_protocol](create_new_key_pair())
        ),
    )
    opened_streams = []

    async def accept_stream(stream):
        opened_streams.append(stream)
        await stream.write(EMPTY_FRAME)

    client.host.set_stream_handler(PROTOCOL, accept_stream)
    await client.dial(peer)
    with pytest.raises((StreamError, StreamFailure)):
        await client.open_link(peer)
    with pytest.raises(UnreachableError):
        await peer.transport.connect(client.id, [str(client.host.get_addrs()[0])])
    assert peer.events == opened_streams == []


async def test_connection_gate_is_enforced(network):
    config = ConnectionConfig(min_connections=0, low_watermark=0, deny_list=["127.0.0.0/8"])
    peer_a, peer_b = (
        await start_peer_with_host(network, connection_config=config),
        await network.start_peer(kind="libp2p"),
    )
    with pytest.raises(UnreachableError):
        await peer_a.transport.connect(peer_b.id, peer_b.addresses)


async def test_private_network_key_is_used(network):
    peer_a, peer_b = (
        await start_peer_with_host(network, psk="ab" * 32),
        await start_peer_with_host(network, psk="ab" * 32),
    )
    await peer_a.connect(peer_b)


async def test_unsupported_address_error_names_the_transport(network):
    peer_a = await network.start_peer()
    with pytest.raises(TransportError, match="no WebSocket transport"):
        peer_a.transport.check_address(peer_a.addresses[0] + "/ws", peer_a.id)
