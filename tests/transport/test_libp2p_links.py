"""Timeouts and limits of a link, on managed and app-owned hosts."""

import pytest
import trio
from support.waiting import wait_until
from transport_fixtures import (
    CODEC,
    EMPTY_FRAME,
    PROTOCOL,
    WS,
    SampleMessage,
    generate_ordered_seeds,
    open_network,
)

from commonfinder.transport import UnreachableError, all_quiet
from commonfinder.transport.p2p import limits


@pytest.fixture(params=["libp2p", "app"])
async def network(request):
    async with open_network(request.param) as network:
        yield network


@pytest.fixture
async def managed_network():
    async with open_network() as network:
        yield network


@pytest.fixture
def set_limits(monkeypatch):
    def apply(**values):
        for name, value in values.items():
            monkeypatch.setattr(limits, name, value)

    return apply


async def connect_through_proxy(network, peer_a, peer_b):
    proxy = await network.start_proxy(peer_b)
    await peer_a.transport.connect(peer_b.id, proxy.addresses)
    await wait_until(lambda: peer_b.is_linked(peer_a))
    return proxy


async def test_link_works_over_websocket(network):
    peer_a, peer_b = await network.start_pair(listen=WS)
    assert peer_b.addresses[0].endswith("/ws")
    await peer_a.send_and_wait(peer_b, SampleMessage(1, bytes(500_000)))


async def test_rejected_websocket_upgrade_does_not_stop_the_host(network, set_limits):
    async def reject_upgrade(stream):
        await stream.receive_some()
        await stream.send_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")

    peer_a, peer_b = await network.start_peer(listen=WS), await network.start_peer(listen=WS)
    set_limits(DIAL_TIMEOUT_SECONDS=0.3)
    with pytest.raises(UnreachableError):
        await peer_a.transport.connect(
            peer_b.id, [await network.start_server(reject_upgrade) + "/ws"]
        )
    set_limits(DIAL_TIMEOUT_SECONDS=10)
    await peer_a.connect(peer_b)


async def test_dial_to_unresponsive_address_times_out(network, set_limits):
    set_limits(DIAL_TIMEOUT_SECONDS=0.2)
    peer_a, peer_b = await network.start_peer(), await network.start_peer(kind="libp2p")
    with pytest.raises(UnreachableError):
        await peer_a.transport.connect(peer_b.id, [await network.start_unresponsive_server()])


async def test_dial_falls_back_to_a_working_address(network):
    peer_a, peer_b, wrong_peer = (
        await network.start_peer(),
        await network.start_peer(),
        await network.start_peer(kind="libp2p"),
    )
    bad_addresses = [await network.start_unresponsive_server(), *wrong_peer.addresses]
    await peer_a.transport.connect(peer_b.id, bad_addresses + peer_b.addresses)
    assert wrong_peer.events == []


async def test_peer_id_mismatch_fails_without_blocking_later_dials(network):
    peer_a, peer_b, wrong_peer = (
        await network.start_peer(),
        await network.start_peer(),
        await network.start_peer(kind="libp2p"),
    )
    with pytest.raises(UnreachableError):
        await peer_a.transport.connect(peer_b.id, wrong_peer.addresses)
    assert peer_a.events == wrong_peer.events == []
    await peer_a.connect(peer_b)


async def test_read_timeout_closes_unresponsive_link_but_not_idle_link(network, set_limits):
    set_limits(KEEPALIVE_SECONDS=0.05, READ_TIMEOUT_SECONDS=0.6)
    peer_a, peer_b = await network.start_peer(), await network.start_peer(kind="libp2p")
    proxy = await connect_through_proxy(network, peer_a, peer_b)
    await trio.sleep(0.9)
    assert peer_a.get_events(peer_b) == peer_b.get_events(peer_a) == ["up"]
    proxy.frozen = True
    await wait_until(lambda: not peer_a.is_linked(peer_b) and not peer_b.is_linked(peer_a))
    assert peer_a.transport.bytes_received == peer_a.transport.bytes_sent == 0


@pytest.mark.parametrize("seed_index", [0, 1])
async def test_restarted_peer_replaces_its_stale_link(network, seed_index):
    seeds = generate_ordered_seeds()
    peer_a, peer_b = (
        await network.start_peer(seeds[seed_index], kind="libp2p"),
        await network.start_peer(seeds[1 - seed_index]),
    )
    proxy = await connect_through_proxy(network, peer_a, peer_b)
    proxy.frozen = True
    peer_a.transport.pause()
    await peer_a.close()
    peer_a = await network.start_peer(seeds[seed_index], kind="libp2p")
    await peer_a.transport.connect(peer_b.id, peer_b.addresses)
    await peer_a.send_and_wait(peer_b, SampleMessage(1))
    assert peer_b.get_events(peer_a) == ["up", "down", "up"]


async def test_unresponsive_peer_does_not_block_closing(network, set_limits):
    set_limits(FLUSH_TIMEOUT_SECONDS=0.1, CANCEL_GRACE_SECONDS=0.1)
    peer_a, peer_b = await network.start_peer(), await network.start_peer(kind="libp2p")
    proxy = await connect_through_proxy(network, peer_a, peer_b)
    proxy.frozen = True
    peer_a.transport.send(peer_b.id, [SampleMessage(1, bytes(1_000_000))])
    await peer_a.close()
    assert peer_a.get_events(peer_b) == ["up", "down"]


async def test_write_timeout_closes_the_link(managed_network, set_limits):
    peer_a, peer_b = await managed_network.start_peer(), await managed_network.start_peer()
    proxy = await connect_through_proxy(managed_network, peer_a, peer_b)
    proxy.frozen = True
    set_limits(WRITE_TIMEOUT_SECONDS=0.1, FLUSH_TIMEOUT_SECONDS=0.1)
    peer_a.transport.send(peer_b.id, [SampleMessage(1, bytes(1_000_000))])
    with trio.fail_after(4):  # Shorter than yamux's own 5 s timeout.
        await wait_until(lambda: not peer_a.is_linked(peer_b))


async def test_overflowing_write_queue_drops_the_link(managed_network):
    peer_a, peer_b = await managed_network.start_pair()
    for _ in range(17):
        peer_a.transport.send(peer_b.id, [SampleMessage(1, bytes(1_000_000))])
    await wait_until(lambda: "down" in peer_a.get_events(peer_b))
    assert peer_b.messages == []


async def test_fragmented_frame_is_delivered_and_incomplete_frame_times_out(
    managed_network, set_limits
):
    peer, client = await managed_network.start_peer(), await managed_network.start_client()
    stream = await client.open_link(peer)
    frame = CODEC.frame(SampleMessage(1, b"abc"))
    for byte in frame:
        await stream.write(bytes([byte]))
    await wait_until(lambda: peer.messages == [SampleMessage(1, b"abc")])
    set_limits(FRAME_TIMEOUT_SECONDS=0.1)
    await stream.write(frame[:-1])
    await wait_until(lambda: not peer.is_linked(client))


async def test_oversized_message_from_unpinned_peer_closes_the_link(managed_network):
    peer_a, peer_b = await managed_network.start_peer(), await managed_network.start_peer()
    await peer_a.connect(peer_b)
    await peer_a.send_and_wait(peer_b, SampleMessage(1, bytes(127 * 1024)))
    peer_a.transport.send(peer_b.id, [SampleMessage(2, bytes(128 * 1024))])
    await wait_until(lambda: not peer_b.is_linked(peer_a))
    assert len(peer_b.messages) == 1


async def test_idle_timeout_applies_only_to_unpinned_links(managed_network, set_limits):
    set_limits(UNPINNED_IDLE_SECONDS=0.3, KEEPALIVE_SECONDS=0.05)
    hub, friend = await managed_network.start_pair()
    unpinned = await managed_network.start_peer()
    unpinned.transport.keep(hub.id, hub.addresses)
    await wait_until(lambda: "down" in hub.get_events(unpinned))
    assert hub.get_events(friend) == ["up"]


async def test_excess_unpinned_link_evicts_the_least_recently_used(managed_network, set_limits):
    set_limits(MAX_UNPINNED_LINKS=2)
    hub, friend = await managed_network.start_pair()
    active, idle, newest = (
        await managed_network.start_peer(),
        await managed_network.start_peer(),
        await managed_network.start_peer(),
    )
    await active.connect(hub)
    await idle.connect(hub)
    await active.send_and_wait(hub, SampleMessage(1))
    await newest.connect(hub)
    assert [hub.is_linked(peer) for peer in (friend, active, idle, newest)] == [
        True,
        True,
        False,
        True,
    ]


async def test_unpinned_flood_is_throttled_without_delaying_a_pinned_peer(managed_network):
    hub, friend = await managed_network.start_pair()
    unpinned = await managed_network.start_peer()
    await unpinned.connect(hub)
    unpinned.transport.send(hub.id, [SampleMessage(0)] * 5000)
    await wait_until(lambda: len(hub.messages) > 200)
    friend.transport.send(hub.id, [SampleMessage(1)] * 2000)
    await wait_until(lambda: hub.messages.count(SampleMessage(1)) == 2000)
    assert hub.messages.count(SampleMessage(0)) < 1000


async def test_flood_does_not_starve_other_tasks(managed_network):
    peer_a, peer_b = await managed_network.start_pair()
    peer_a.transport.send(peer_b.id, [SampleMessage(0)] * 1000)
    received_count = 0
    while received_count < 1000:
        await trio.lowlevel.checkpoint()
        assert len(peer_b.messages) - received_count < 10
        received_count = len(peer_b.messages)


async def test_stream_that_does_not_open_with_an_empty_frame_is_refused(managed_network):
    peer, client = await managed_network.start_peer(), await managed_network.start_client()
    connection = await client.dial(peer)
    stream = await client.host.new_stream(connection.muxed_conn.peer_id, [PROTOCOL])
    await stream.write(CODEC.frame(SampleMessage(1)) + EMPTY_FRAME)
    await wait_until(lambda: connection.is_closed)
    assert peer.events == []


@pytest.mark.parametrize("reset", ["serve", "new addresses", "connect"])
async def test_backoff_is_reset(managed_network, set_limits, reset):
    set_limits(MIN_BACKOFF_SECONDS=1000)
    peer_a, peer_b = (
        await managed_network.start_peer(),
        await managed_network.start_peer(serve=False),
    )
    peer_a.transport.keep(peer_b.id, peer_b.addresses)
    await trio.sleep(0.1)
    peer_b.transport.serve(peer_b)
    await trio.sleep(0.1)
    assert not peer_a.is_linked(peer_b)
    if reset == "serve":
        peer_a.transport.serve(peer_a)
    elif reset == "new addresses":
        peer_a.transport.keep(
            peer_b.id, [*peer_b.addresses, await managed_network.start_unresponsive_server()]
        )
    else:
        await peer_a.transport.connect(peer_b.id)
    await wait_until(lambda: peer_a.is_linked(peer_b))


async def test_all_quiet_is_true_exactly_when_all_frames_are_delivered(managed_network):
    peers = [await managed_network.start_peer() for _ in range(8)]
    transports = [peer.transport for peer in peers]

    async def wait_until_quiet():
        assert not all_quiet(transports)
        with trio.fail_after(20):
            while not all_quiet(transports):
                await trio.lowlevel.checkpoint()

    for peer_a in peers:
        for peer_b in peers:
            peer_a.transport.keep(peer_b.id, peer_b.addresses)
    await wait_until_quiet()
    assert [len(peer.events) for peer in peers] == [7] * 8
    for peer_b in peers:
        transports[0].send(peer_b.id, [SampleMessage(1)])
    await wait_until_quiet()
    assert [len(peer.messages) for peer in peers] == [0] + [1] * 7
    transports[0].pause()
    await wait_until_quiet()
    assert not any(peer.is_linked(peers[0]) for peer in peers)
    transports[0].serve(peers[0])
    await wait_until_quiet()
    assert all(peer.is_linked(peers[0]) for peer in peers[1:])


async def test_small_messages_replenish_the_receive_window(network):
    peer_a, peer_b = await network.start_pair()
    for index in range(100):
        await peer_a.send_and_wait(peer_b, SampleMessage(index, bytes(3000)))
    assert peer_b.get_events(peer_a).count("up") == 1
