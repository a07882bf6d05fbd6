"""The managed host, and the libp2p defaults that it disables."""

import gc
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import trio
from libp2p.crypto.ed25519 import create_new_key_pair
from libp2p.exceptions import BaseLibp2pError
from libp2p.host.exceptions import StreamFailure
from libp2p.network.exceptions import SwarmException
from libp2p.peer.id import ID
from multiaddr import Multiaddr
from support.waiting import wait_until
from transport_fixtures import (
    CODEC,
    TCP,
    UNSUPPORTED_HOST_OPTIONS,
    WS,
    SampleMessage,
    generate_seed,
    get_port,
    open_network,
)

from commonfinder.transport import TransportError, libp2p_opener
from commonfinder.transport.p2p import limits


@pytest.fixture
async def network():
    async with open_network() as network:
        yield network


def count_tasks(task=None):
    task = task or trio.lowlevel.current_root_task()
    children = (child for nursery in task.child_nurseries for child in nursery.child_tasks)
    return 1 + sum(map(count_tasks, children))


def count_descriptors():
    return len(os.listdir("/dev/fd"))


@pytest.fixture
def gc_disabled():
    """Disable garbage collection, which would close a leaked socket before it is counted."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


async def wait_for_remote_close(stream):
    with trio.fail_after(5), suppress(trio.BrokenResourceError):
        async for _ in stream:
            pass


@pytest.mark.parametrize(
    ("listen", "expected_error"),
    [("4001", "not a TCP"), (TCP + "/wss", "only on"), ("/dns/localhost/tcp/0", "only on")],
)
async def test_invalid_listen_address_error_states_the_cause(listen, expected_error):
    with pytest.raises(TransportError, match=expected_error):
        async with libp2p_opener([TCP, listen])(generate_seed(), CODEC, []):
            pass


@pytest.mark.parametrize("kind", ["libp2p", "app"])
async def test_two_hosts_do_not_share_a_port(network, kind):
    first = await network.start_peer(kind=kind)
    with pytest.raises(TransportError, match=r"cannot listen on .* in use"):
        async with libp2p_opener(first.addresses)(generate_seed(), CODEC, []):
            pass
    second = await network.start_peer(previous=first.addresses)
    assert second.addresses != first.addresses


async def test_each_listener_reuses_its_previous_port(network):
    opener, seed = libp2p_opener([TCP, WS]), generate_seed()
    async with opener(seed, CODEC, []) as first:
        assert len(first.addresses) == 2
    async with opener(seed, CODEC, ["invalid", *reversed(first.addresses)]) as second:
        assert second.addresses == first.addresses


async def test_host_that_does_not_listen_can_dial(network):
    peer_a, peer_b = await network.start_peer(listen=None), await network.start_peer(listen=WS)
    assert peer_a.addresses == []
    await peer_a.connect(peer_b)


@pytest.mark.parametrize("unsupported_protocol", UNSUPPORTED_HOST_OPTIONS)
async def test_downgrade_is_refused(network, unsupported_protocol):
    peer, client = (
        await network.start_peer(),
        await network.start_client(
            **UNSUPPORTED_HOST_OPTIONS[unsupported_protocol](create_new_key_pair())
        ),
    )
    client.host.get_network().retry_config.max_retries = 0
    with pytest.raises(SwarmException, match="failed to upgrade"):
        await client.dial(peer)


async def test_identify_is_neither_answered_nor_started(network):
    peer, client = await network.start_peer(), await network.start_client()
    identify_streams = []

    async def record_stream(stream):
        identify_streams.append(stream)

    identify = ["/ipfs/id/1.0.0", "/ipfs/id/push/1.0.0"]
    for protocol in identify:
        client.host.set_stream_handler(protocol, record_stream)
    await client.open_link(peer)
    with pytest.raises(StreamFailure):
        await client.host.new_stream(ID.from_base58(peer.id), identify)
    await trio.sleep(0.1)
    assert identify_streams == []


async def test_auto_connector_is_disabled(network):
    peer_a, peer_b = await network.start_peer(), await network.start_peer()
    swarm = peer_a.transport._adapter.host.get_network()
    dialled_ids = []

    async def dial_peer(peer_id):
        dialled_ids.append(peer_id)

    async def get_candidates():
        return [ID.from_base58(peer_b.id)]

    swarm.dial_peer = dial_peer
    swarm.auto_connector._get_candidate_peers = get_candidates
    await swarm.auto_connector.maybe_connect()
    assert dialled_ids == []


async def test_non_utf8_protocol_name_does_not_stop_the_host(network):
    peer, client = await network.start_peer(), await network.start_client()
    link = await client.open_link(peer)
    stream = await link.swarm_conn.new_stream()
    await stream.write(b"\x02\xff\n")
    with pytest.raises(BaseLibp2pError):  # noqa: PT012
        while True:
            await stream.read(100)
    await link.write(CODEC.frame(SampleMessage(1)))
    await wait_until(lambda: peer.messages)


async def test_window_overrun_closes_the_connection(network):
    peer, client = await network.start_peer(), await network.start_client()
    stream = await client.open_link(peer)
    stream.muxed_stream.send_window = 1 << 30
    with suppress(BaseLibp2pError):
        await stream.write(CODEC.frame(SampleMessage(1, bytes(1000))) * 4000)
    await wait_until(lambda: not peer.is_linked(client))


async def test_exceeding_the_stream_limit_closes_the_connection(network):
    peer, client = await network.start_peer(), await network.start_client()
    connection = (await client.open_link(peer)).swarm_conn
    with suppress(BaseLibp2pError):
        for _ in range(20):
            await connection.new_stream()
    await wait_until(lambda: not peer.is_linked(client))


async def test_oversized_protocol_name_closes_the_connection(network):
    peer, client = await network.start_peer(), await network.start_client()
    swarm, address = client.host.get_network(), Multiaddr(peer.addresses[0])
    raw = await swarm.transport_manager.transport_for_dialing(address).dial(address)
    secure = await swarm.upgrader.upgrade_security(raw, True, ID.from_base58(peer.id))
    await secure.write(b"\xff\xff\xff\x7f")
    await wait_for_remote_close(raw.stream.stream)
    await raw.close()


async def test_inbound_connection_without_a_stream_times_out(network, monkeypatch):
    peer, client = await network.start_peer(), await network.start_client()
    monkeypatch.setattr(limits, "DIAL_TIMEOUT_SECONDS", 0.5)
    connection = await client.dial(peer)
    await wait_until(lambda: connection.is_closed)


async def test_stalled_handshakes_do_not_block_a_new_connection(network, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HANDSHAKES", 3)
    peer, friend = await network.start_peer(), await network.start_peer()
    port = get_port(peer.addresses[0])
    silent_streams = [await trio.open_tcp_stream("127.0.0.1", port) for _ in range(3)]
    for stream in silent_streams:
        await stream.receive_some()
    await friend.connect(peer)
    async with trio.open_nursery() as nursery:

        async def cancel_on_close(stream):
            await wait_for_remote_close(stream)
            nursery.cancel_scope.cancel()

        for stream in silent_streams:
            nursery.start_soon(cancel_on_close, stream)
    for stream in silent_streams:
        await stream.aclose()


async def test_link_count_can_exceed_libp2p_default_connection_limit(network):
    hub = await network.start_peer()
    clients = [await network.start_peer(listen=None) for _ in range(305)]
    for client in clients:
        hub.transport.keep(client.id, [])
        await client.transport.connect(hub.id, hub.addresses)
    await wait_until(lambda: len(hub.events) >= len(clients))
    assert all(hub.is_linked(client) for client in clients)
    await hub.close()


@pytest.mark.parametrize("listen", [TCP, WS])
async def test_closed_links_and_hosts_leak_no_socket_or_task(network, listen, gc_disabled):
    def get_resource_counts():
        return count_tasks(), count_descriptors()

    await trio.testing.wait_all_tasks_blocked()
    initial_counts = get_resource_counts()
    peer_a, peer_b = (
        await network.start_peer(listen=listen),
        await network.start_peer(listen=listen),
    )
    await trio.testing.wait_all_tasks_blocked()
    unlinked_counts = get_resource_counts()
    for local, remote in [(peer_a, peer_b), (peer_b, peer_a)] * 6:
        await peer_a.connect(peer_b)
        local.transport.drop(remote.id)
        await wait_until(lambda: not peer_a.is_linked(peer_b) and not peer_b.is_linked(peer_a))
    await wait_until(lambda: get_resource_counts() == unlinked_counts)
    await peer_a.connect(peer_b)
    await peer_a.close()
    await peer_b.close()
    await trio.testing.wait_all_tasks_blocked()
    assert get_resource_counts() == initial_counts


LOGGING_SCRIPT = """
import contextlib, io, logging, sys, trio
from commonfinder.transport import UnreachableError
from transport_fixtures import TCP, WS, UnknownMessage, open_network

async def main():
    ids = []
    for listen in (TCP, WS):
        async with open_network() as network:
            first, second = await network.start_pair(listen=listen)
            third = await network.start_peer(listen=listen, kind="app")
            ids += first.id, second.id, third.id
            await third.connect(first)
            third.transport.send(first.id, [UnknownMessage()])
            await second.close()
            for client, addresses in ((first, third.addresses), (third, second.addresses)):
                with contextlib.suppress(UnreachableError):
                    await client.transport.connect(second.id, addresses)
    return ids

trio.run(main)
assert not logging.root.handlers
log = io.StringIO()
logging.basicConfig(stream=log, level=logging.DEBUG)
ids = trio.run(main)
assert "dropped a link" in log.getvalue()
print(*(line for line in log.getvalue().splitlines() if any(id in line for id in ids)), end="")
"""


def test_libp2p_prints_nothing_and_logs_no_peer_id():
    # Use a subprocess, because pytest's log handlers would hide output to stderr.
    run = subprocess.run(
        [sys.executable, "-c", LOGGING_SCRIPT],
        cwd=Path(__file__).parent,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},  # for `support`
        capture_output=True,
        text=True,
    )
    assert (run.stderr, run.stdout, run.returncode) == ("", "", 0)
