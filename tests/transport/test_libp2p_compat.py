"""Contract tests for `transport.p2p.compat`. A failure after a libp2p upgrade identifies a private
attribute that has changed, or a workaround that can be removed."""

import ast
import inspect
from pathlib import Path

import pytest
import trio
from libp2p.network.connection import swarm_connection
from libp2p.stream_muxer.yamux.yamux import DEFAULT_WINDOW_SIZE, Yamux, YamuxStream
from libp2p.transport.websocket.transport import WebsocketTransport
from multiaddr import Multiaddr
from support.waiting import wait_until
from transport_fixtures import EMPTY_FRAME, WS, open_network

from commonfinder.transport.p2p import limits
from commonfinder.transport.p2p.compat.flow_control import fix_receive_window
from commonfinder.transport.p2p.compat.websocket import isolate_transport

P2P_DIRECTORY = Path(__file__).parents[2] / "transport/p2p"
PRIVATE_METHODS = [
    (Yamux, "_finalize_stream_locked", ["stream", "fully_closed"]),
    (Yamux, "_measure_rtt_loop", []),
    (Yamux, "_read_data_body", ["length"]),
    (Yamux, "_stale_stream_sweeper", []),
    (Yamux, "_sweep_stale_streams", ["now"]),
    (Yamux, "_write_frame", ["data"]),
    (YamuxStream, "_auto_tune_and_send_window_update", ["bytes_read"]),
]


@pytest.fixture
async def network():
    async with open_network() as network:
        yield network


async def open_plain_streams(network):
    """Return the yamux streams at both ends of a connection between plain libp2p hosts."""
    client, server, inbound_streams = await network.start_client(), await network.start_host(), []

    async def accept_stream(stream):
        inbound_streams.append(stream)

    server.set_stream_handler("/test/1", accept_stream)
    address = Multiaddr(str(server.get_addrs()[0]).split("/p2p/")[0])
    await client.host.get_network().dial_addr(address, server.get_id())
    outbound_stream = await client.host.new_stream(server.get_id(), ["/test/1"])
    await wait_until(lambda: inbound_streams)
    return outbound_stream.muxed_stream, inbound_streams[0].muxed_stream


def find_private_accesses(source):
    """Return the private attributes that `source` uses on objects other than `self`."""
    return {
        node.attr
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr != "_replace"  # Public API of NamedTuple.
        and ast.unparse(node.value) != "self"
    }


def test_private_attributes_are_accessed_only_in_compat():
    assert find_private_accesses((P2P_DIRECTORY / "compat/muxer.py").read_text())
    for path in P2P_DIRECTORY.glob("*.py"):
        assert find_private_accesses(path.read_text()) == set(), path.name


@pytest.mark.parametrize(("owner", "name", "expected_parameters"), PRIVATE_METHODS)
def test_private_method_has_the_expected_signature(owner, name, expected_parameters):
    assert list(inspect.signature(getattr(owner, name)).parameters)[1:] == expected_parameters


async def test_libp2p_still_grows_the_window_on_the_first_read(network):
    """When this fails, reconsider `compat.flow_control`."""
    _, receiver = await open_plain_streams(network)
    assert receiver.target_recv_window > DEFAULT_WINDOW_SIZE
    assert isinstance(receiver.conn._nursery, trio.Nursery)


async def test_fixed_window_batches_updates_and_grants_only_bytes_read(network):
    sender, receiver = await open_plain_streams(network)
    increments = []

    async def record_update(increment):
        increments.append(increment)

    receiver.recv_window = DEFAULT_WINDOW_SIZE
    fix_receive_window(receiver, record_update)
    await sender.write(bytes(10_000))
    for _ in range(10):
        await receiver.read(1000)
    assert increments == [5000, 5000]


async def test_managed_host_never_grants_more_than_the_initial_window(network):
    peer, client = await network.start_peer(), await network.start_client()
    stream = await client.open_link(peer)
    await stream.write(EMPTY_FRAME)
    await trio.sleep(0.1)
    assert stream.muxed_stream.send_window <= DEFAULT_WINDOW_SIZE == limits.CIRCUIT_WINDOW_BYTES


async def test_libp2p_still_accepts_a_window_overrun(network):
    """When this fails, reconsider `BoundedYamux._read_data_body`."""
    sender, receiver = await open_plain_streams(network)
    byte_count = sender.send_window = 4 * DEFAULT_WINDOW_SIZE
    await sender.write(bytes(byte_count))
    await wait_until(lambda: len(receiver.conn.stream_buffers[receiver.stream_id]) == byte_count)


async def test_isolated_websocket_transport_replaces_only_the_copys_nursery(network, nursery):
    swarm = (await network.start_host(listen=WS)).get_network()
    transport = swarm.transport_manager.transport_for_dialing(Multiaddr(WS))
    assert isinstance(transport, WebsocketTransport)
    isolated_transport = isolate_transport(transport, nursery)
    assert transport._background_nursery is swarm.background_nursery
    assert isolated_transport._background_nursery is not swarm.background_nursery


def test_libp2p_still_logs_on_the_root_logger():
    """When this fails, remove the `swarm_connection` patch from `compat.logs`."""
    assert "logging.debug(" in inspect.getsource(swarm_connection)
