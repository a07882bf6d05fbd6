"""The redial schedule of a peer that cannot be dialled, on a mock clock."""

import random
from types import SimpleNamespace

import pytest
import trio

from commonfinder.transport.p2p import limits
from commonfinder.transport.p2p.dialer import Dialer

HOUR_SECONDS = 3600


class SimulatedAdapter:
    """Links a peer that is online when a dial starts. Other dials fail after `failure_seconds`."""

    online = True

    def __init__(self, failure_seconds):
        self.failure_seconds, self.dial_count = failure_seconds, 0
        self.online_times, self.links = {}, {}

    def get_routes(self, peer_id, addresses):
        return [peer_id]

    async def race_routes(self, routes, handshake):
        self.dial_count += 1
        now = trio.current_time()
        if 0 <= now - self.online_times.get(routes[0], -HOUR_SECONDS) < 120:
            self.links[routes[0]] = SimpleNamespace(down=trio.Event(), start_time=now)
        else:
            await trio.sleep(self.failure_seconds)


def pin_peers(nursery, adapter, peer_count):
    dialer = Dialer(nursery, adapter, adapter.links, None)
    for index in range(peer_count):
        dialer.pin_peer(str(index), ())


@pytest.mark.parametrize("failure_seconds", [0, limits.DIAL_TIMEOUT_SECONDS])
@pytest.mark.parametrize("peer_count", [12, 500])
async def test_every_friend_online_for_two_minutes_is_linked(
    autojump_clock, nursery, peer_count, failure_seconds
):
    adapter, generator = SimulatedAdapter(failure_seconds), random.Random(0)
    adapter.online_times = {str(i): generator.uniform(900, 1200) for i in range(peer_count)}
    pin_peers(nursery, adapter, peer_count)
    await trio.sleep(1320)
    assert len(adapter.links) == peer_count


@pytest.mark.parametrize(("peer_count", "max_rate"), [(12, 0.6), (150, 7), (500, 7)])
async def test_idle_dial_rate_is_bounded(autojump_clock, nursery, peer_count, max_rate):
    adapter = SimulatedAdapter(0)
    pin_peers(nursery, adapter, peer_count)
    await trio.sleep(300)
    adapter.dial_count = 0
    await trio.sleep(900)
    assert 0 < adapter.dial_count / 900 < max_rate
