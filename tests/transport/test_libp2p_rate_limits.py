"""The costs charged to a link's rate limit in addition to the bytes read."""

import time

import pytest
from support.waiting import wait_until
from transport_fixtures import SampleMessage, open_network

from commonfinder.transport.p2p import limits, rate_limits


@pytest.fixture
def charges(monkeypatch):
    """A list of (bucket, cost) for each frame charged."""
    recorded, consume = [], rate_limits.TokenBucket.consume

    def record_charge(bucket, cost, *rate):
        if cost >= limits.FRAME_COST_BYTES:  # Excludes the dial rate limiter.
            recorded.append((bucket, cost))
        return consume(bucket, cost, *rate)

    monkeypatch.setattr(rate_limits.TokenBucket, "consume", record_charge)
    return recorded


async def test_cpu_time_is_charged_to_the_next_message(charges, monkeypatch):
    async with open_network() as network:
        peer_a, peer_b = await network.start_pair()
        monkeypatch.setattr(time, "thread_time", lambda: len(peer_b.messages) / 16)
        await peer_a.send_and_wait(peer_b, SampleMessage(1))
        await peer_a.send_and_wait(peer_b, SampleMessage(2))
        assert charges[0][1] < 2 * limits.FRAME_COST_BYTES
        assert charges[1][1] > limits.CPU_SECOND_COST_BYTES / 16


async def test_response_bytes_are_charged_to_the_next_message_up_to_the_rate(charges):
    async with open_network() as network:
        unpinned, peer = await network.start_peer(), await network.start_peer()
        unpinned.transport.keep(peer.id, peer.addresses)
        await wait_until(lambda: peer.is_linked(unpinned))
        await peer.send_and_wait(unpinned, SampleMessage(1, bytes(100_000)))
        await unpinned.send_and_wait(peer, SampleMessage(2))
        assert 0 < charges[-2][1] - limits.UNPINNED.bytes_per_second < 2 * limits.FRAME_COST_BYTES


async def test_reconnecting_does_not_refill_a_pinned_peers_bucket(charges):
    async with open_network() as network:
        peer_a, peer_b = await network.start_pair()
        await peer_a.send_and_wait(peer_b, SampleMessage(1))
        peer_a.transport.drop(peer_b.id)
        await wait_until(
            lambda: peer_b.get_events(peer_a) == ["up", "down", "up"] and peer_a.is_linked(peer_b)
        )
        await peer_a.send_and_wait(peer_b, SampleMessage(2))
        assert charges[0][0] is charges[1][0]


async def test_unpinned_peers_are_also_charged_to_a_shared_bucket(charges):
    async with open_network() as network:
        peer = await network.start_peer()
        for index in range(2):
            unpinned = await network.start_peer()
            await unpinned.transport.connect(peer.id, peer.addresses)
            await unpinned.send_and_wait(peer, SampleMessage(index))
        first_bucket, first_shared, second_bucket, second_shared = (bucket for bucket, _ in charges)
        assert first_bucket is not second_bucket
        assert first_shared is second_shared
