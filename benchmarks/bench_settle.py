"""A school in memory: settling, bytes, and `recommend` for a user with about 300 friends.

The targets are for the default `SCHOOL`, Haverford76.
"""

import os
import time
from collections.abc import AsyncIterator
from statistics import mean, median

import networkx
from measure import (
    Row,
    build_duration_row,
    format_duration,
    get_peak_gigabytes,
    load_school,
    measure_awaitable,
    measure_call,
)

from commonfinder.sim_harness import Swarm, open_swarm

_SCHOOL = os.environ.get("SCHOOL", "Haverford76")
_PEER_ID_BYTES = 38
_FRIEND_COUNT = 300


def _measure_first_sync_bytes(swarm: Swarm) -> Row:
    """A plain friend list goes to each of its owner's friends."""
    received = mean(map(swarm.bytes_received, swarm))
    plain = mean(_PEER_ID_BYTES * len(swarm.graph.friends(user)) ** 2 for user in swarm)
    return Row(
        "Bytes that a user receives in a first sync, padding included",
        f"{received:,.0f}; plain lists {plain:,.0f}: {received / plain:.0%}",
        "100%",
        received <= plain,
    )


async def _measure_recommend(swarm: Swarm, user: str) -> Row:
    peer, friends = swarm[user], swarm.graph.friends(user)
    duration = median([await measure_awaitable(peer.recommend(10)) for _ in range(201)])
    graph = networkx.Graph(swarm.graph.links())

    def count_with_networkx() -> list[int]:
        candidates = {other for friend in friends for other in graph[friend]} - {user, *friends}
        counts = [len(networkx.common_neighbors(graph, user, other)) for other in candidates]
        return sorted(counts, reverse=True)[:10]

    assert [each.mutual for each in await peer.recommend(10, "mutual")] == count_with_networkx()
    networkx_duration = measure_call(count_with_networkx)
    return Row(
        f"`recommend(10)`, {len(friends)} friends",
        f"{format_duration(duration)}; networkx {format_duration(networkx_duration)}:"
        f" {networkx_duration / duration:.0f} times faster",
        "1 ms, 40 times",
        duration < 0.001 and networkx_duration >= 40 * duration,
    )


async def _measure_recommend_after_change(swarm: Swarm, user: str) -> Row:
    durations = []
    for suggestion in await swarm[user].recommend(3, "mutual"):
        await swarm[swarm.label(suggestion.via[0])].remove_friend(suggestion.peer_id)
        await swarm.settle()
        durations.append(await measure_awaitable(swarm[user].recommend(10)))
    return build_duration_row("The same, just after a digest changes", median(durations), 0.02)


async def _measure_new_friendship_bytes(swarm: Swarm, user: str) -> Row:
    friends = swarm.graph.friends(user)
    stranger = next(other for other in swarm if other != user and other not in friends)
    initial_counts = {friend: swarm.bytes_received(friend) for friend in friends}
    await swarm.befriend(user, stranger)
    await swarm.settle()
    byte_counts = [swarm.bytes_received(friend) - initial_counts[friend] for friend in friends]
    return Row(
        "One new friendship: bytes to each other friend, with a filter slice",
        f"median {median(byte_counts):,.0f}, maximum {max(byte_counts):,}",
        "median 1,000",
        median(byte_counts) <= 1000,
    )


async def measure() -> AsyncIterator[Row]:
    graph, started = load_school(_SCHOOL), time.process_time()
    async with open_swarm(graph) as swarm:
        await swarm.settle()
        duration, gigabytes = time.process_time() - started, get_peak_gigabytes()
        yield Row(
            f"{_SCHOOL} ({len(swarm):,} peers) opens and settles in memory",
            f"{duration:.0f} s, {gigabytes:.2f} GB",
            "30 s, 1.2 GB",
            duration <= 30 and gigabytes <= 1.2,
        )
        yield _measure_first_sync_bytes(swarm)
        user = min(swarm, key=lambda label: abs(len(graph.friends(label)) - _FRIEND_COUNT))
        yield await _measure_recommend(swarm, user)
        yield await _measure_new_friendship_bytes(swarm, user)
        yield await _measure_recommend_after_change(swarm, user)
