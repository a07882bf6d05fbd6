"""The `Transport` contract, tested on every implementation."""

import pytest
import trio
from support.waiting import wait_until
from transport_fixtures import (
    CODEC,
    SampleMessage,
    UnknownMessage,
    generate_ordered_seeds,
    generate_seed,
    open_network,
)

from commonfinder.transport import TransportError, UnreachableError, peer_id_of_seed


@pytest.fixture(params=["memory", "libp2p", "app"])
async def network(request):
    async with open_network(request.param) as network:
        yield network


async def test_messages_are_delivered_intact_in_order_and_counted(network):
    peer_a, peer_b = await network.start_pair()
    messages = [SampleMessage(index, bytes(index % 7 * 100)) for index in range(300)]
    messages.insert(100, SampleMessage(-1, bytes(1_000_000)))
    for sender, receiver in ((peer_a, peer_b), (peer_b, peer_a)):
        sender.transport.send(receiver.id, messages[:200])
        sender.transport.send(receiver.id, messages[200:])
    await wait_until(lambda: len(peer_a.messages) == len(peer_b.messages) == len(messages))
    assert peer_a.messages == peer_b.messages == messages
    total_bytes = sum(len(CODEC.frame(message)) for message in messages)
    assert peer_a.transport.bytes_sent == peer_b.transport.bytes_received == total_bytes


async def test_connect_returns_after_link_up_and_reuses_the_link(network):
    seed = generate_seed()
    peer_a, peer_b = await network.start_peer(seed), await network.start_peer()
    assert peer_a.id == peer_id_of_seed(seed)
    for _ in range(2):
        await peer_a.transport.connect(peer_b.id, peer_b.addresses)
        assert peer_a.get_events(peer_b) == ["up"]
    await peer_a.send_and_wait(peer_b, SampleMessage(1))


async def test_connect_fails_without_an_address_or_a_listener(network):
    peer_a, online, offline = (
        await network.start_peer(),
        await network.start_peer(),
        await network.start_peer(serve=False),
    )
    for client, peer_id, addresses in (
        (peer_a, online.id, []),
        (peer_a, offline.id, offline.addresses),
        (peer_a, peer_a.id, peer_a.addresses),
        (peer_a, "nobody", online.addresses),
        (offline, online.id, online.addresses),
    ):
        with pytest.raises(UnreachableError):
            await client.transport.connect(peer_id, addresses)
    assert peer_a.events == online.events == []


async def test_simultaneous_dials_produce_one_link(network):
    peer_a, peer_b = await network.start_peer(), await network.start_peer()
    for iteration in range(8):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(peer_a.transport.connect, peer_b.id, peer_b.addresses)
            await trio.sleep(iteration * 0.002)
            nursery.start_soon(peer_b.transport.connect, peer_a.id, peer_a.addresses)
        await peer_a.send_and_wait(peer_b, SampleMessage(iteration))
        await peer_b.send_and_wait(peer_a, SampleMessage(iteration))
        assert (
            peer_a.get_events(peer_b)
            == peer_b.get_events(peer_a)
            == ["up", "down"] * iteration + ["up"]
        )
        peer_a.transport.drop(peer_b.id)
        await wait_until(lambda: not peer_b.is_linked(peer_a))


async def test_dropped_link_reconnects_and_discards_queued_messages(network):
    peer_a, peer_b = await network.start_pair()
    peer_a.transport.send(peer_b.id, [SampleMessage(1)])
    peer_a.transport.drop(peer_b.id)
    assert not peer_a.is_linked(peer_b)
    peer_a.transport.send(peer_b.id, [SampleMessage(2)])
    await wait_until(
        lambda: peer_a.get_events(peer_b) == peer_b.get_events(peer_a) == ["up", "down", "up"]
    )
    await peer_a.send_and_wait(peer_b, SampleMessage(3))
    assert peer_b.messages == [SampleMessage(3)]


async def test_pause_refuses_links_until_serve(network):
    peer_a, peer_b = await network.start_pair()
    peer_a.transport.pause()
    assert not peer_a.is_linked(peer_b)
    await wait_until(lambda: not peer_b.is_linked(peer_a))
    with pytest.raises(UnreachableError):
        await peer_b.transport.connect(peer_a.id, peer_a.addresses)
    peer_a.transport.serve(peer_a)
    await wait_until(lambda: peer_a.is_linked(peer_b))
    await peer_a.send_and_wait(peer_b, SampleMessage(1))


async def test_released_peer_stays_linked_but_is_not_redialled(network):
    peer_a, peer_b = await network.start_peer(), await network.start_peer()
    peer_a.transport.keep(peer_b.id, ["nonsense", *peer_b.addresses])
    await wait_until(lambda: peer_a.is_linked(peer_b))
    peer_a.transport.release(peer_b.id)
    await peer_a.send_and_wait(peer_b, SampleMessage(1))
    peer_a.transport.drop(peer_b.id)
    peer_a.transport.serve(peer_a)
    await trio.sleep(0.2)
    assert peer_a.get_events(peer_b) == ["up", "down"]


@pytest.mark.parametrize("seed_index", [0, 1])
async def test_restarted_peer_is_redialled(network, seed_index):
    seeds = generate_ordered_seeds()
    peer_a, peer_b = (
        await network.start_peer(seeds[seed_index]),
        await network.start_peer(seeds[1 - seed_index]),
    )
    peer_a.transport.keep(peer_b.id, peer_b.addresses)
    await wait_until(lambda: peer_a.is_linked(peer_b) and peer_b.is_linked(peer_a))
    await peer_b.close()
    await wait_until(lambda: not peer_a.is_linked(peer_b))
    peer_b = await network.start_peer(
        seeds[1 - seed_index], previous=peer_b.addresses, host=peer_b.host
    )
    await wait_until(lambda: peer_a.is_linked(peer_b))
    await peer_a.send_and_wait(peer_b, SampleMessage(1))


async def test_malformed_message_drops_the_link(network):
    peer_a, peer_b = await network.start_peer(), await network.start_peer()
    for faulty in (UnknownMessage(), SampleMessage(1, bytes(1 << 20))):
        peer_b.transport.keep(peer_a.id, [])
        await peer_a.connect(peer_b)
        peer_a.transport.send(peer_b.id, [faulty, SampleMessage(2)])
        await wait_until(lambda: not peer_a.is_linked(peer_b) and not peer_b.is_linked(peer_a))
        peer_b.transport.release(peer_a.id)
    assert peer_b.messages == []


@pytest.mark.parametrize("callback_name", ["received", "link_up"])
async def test_listener_exception_closes_only_the_affected_link(network, callback_name):
    hub, healthy, faulty = (
        await network.start_peer(),
        await network.start_peer(),
        await network.start_peer(),
    )
    await healthy.connect(hub)
    original_callback = getattr(hub, callback_name)

    def raise_for_faulty_peer(peer_id, *message):
        original_callback(peer_id, *message)
        if peer_id == faulty.id:
            raise RuntimeError

    setattr(hub, callback_name, raise_for_faulty_peer)
    try:
        await hub.transport.connect(faulty.id, faulty.addresses)
    except UnreachableError:
        pass
    else:
        await wait_until(lambda: faulty.is_linked(hub))
        faulty.transport.send(hub.id, [SampleMessage(1)])
    await wait_until(lambda: hub.get_events(faulty) == ["up", "down"] and not faulty.is_linked(hub))
    await healthy.send_and_wait(hub, SampleMessage(2))
    assert faulty.get_events(hub) in ([], ["up", "down"])


@pytest.mark.parametrize("exit_mode", ["return", "error", "cancellation"])
async def test_closing_flushes_on_every_exit_path(network, exit_mode):
    seed, peer_b = generate_seed(), await network.start_peer()
    opener, _ = await network.create_opener(seed)
    messages = [SampleMessage(index, bytes(5000)) for index in range(20)]
    caught_error = None
    try:
        with trio.CancelScope() as scope:
            async with opener(seed, CODEC, []) as transport:
                transport.serve(await network.start_peer(serve=False, kind="memory"))
                await transport.connect(peer_b.id, peer_b.addresses)
                transport.send(peer_b.id, messages)
                if exit_mode == "error":
                    raise KeyError
                if exit_mode == "cancellation":
                    scope.cancel()
                    await trio.sleep_forever()
    except KeyError as error:
        caught_error = error
    await wait_until(lambda: [event for event, _ in peer_b.events] == ["up", "down"])
    assert peer_b.messages == messages
    assert (caught_error is not None) == (exit_mode == "error")


async def test_check_address_accepts_only_dialable_addresses(network):
    peer_a = await network.start_peer()
    peer_a.transport.check_address(peer_a.addresses[0], peer_a.id)
    with pytest.raises(TransportError):
        peer_a.transport.check_address("example.org:80", peer_a.id)
