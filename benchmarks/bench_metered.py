"""`Settings.metered()`: how close ten tags from each friend come to complete digests."""

import os
from collections.abc import AsyncIterator
from statistics import fmean

from measure import SCHOOLS, Row, load_school

from commonfinder.plugin import Settings, wire_codec
from commonfinder.plugin.wire.suggestions import DigestUpdate
from commonfinder.sim_harness import Graph, Swarm, open_swarm, top_ratio
from commonfinder.sim_harness.graphs.hops import find_candidates
from commonfinder.transport.codec import HEADER_BYTES


async def _measure_digest_size(friend_count: int) -> int:
    """Return the size of the largest truncated digest from a user with `friend_count` friends."""
    sizes = set()

    def record_size(sender_id: str, receiver_id: str, frame: bytes) -> None:
        message = wire_codec().decode(frame[HEADER_BYTES:])
        if isinstance(message, DigestUpdate) and message.is_truncated:
            sizes.add(len(frame) - HEADER_BYTES)

    star = Graph.from_links(("hub", str(leaf)) for leaf in range(friend_count))
    async with open_swarm(star, settings=Settings.metered(), message_tap=record_size) as swarm:
        await swarm.settle()
    return max(sizes)


async def _measure_exact_fraction(swarm: Swarm) -> float:
    """Return the fraction of top-10 counts that are both marked exact and true."""
    graph, results = swarm.graph, []
    for user, label in enumerate(swarm):
        candidates, counts = find_candidates(graph, user)
        true_counts = dict(zip(candidates.tolist(), counts.tolist(), strict=True))
        for suggestion in await swarm[label].recommend(10, "mutual"):
            expected = true_counts[graph.index(swarm.label(suggestion.peer_id))]
            results.append(suggestion.exact and suggestion.mutual == expected)
    return fmean(results)


async def measure() -> AsyncIterator[Row]:
    for name in os.environ.get("SCHOOLS", " ".join(SCHOOLS)).split():
        async with open_swarm(load_school(name), settings=Settings.metered()) as swarm:
            await swarm.settle()
            untrained_ratio = await top_ratio(swarm)
            first_sync_bytes = fmean(map(swarm.bytes_received, swarm))
            await swarm.train(30)
            ratio, exact_fraction = await top_ratio(swarm), await _measure_exact_fraction(swarm)
        yield Row(
            f"{name}, metered: top-10 ratio; counts exact",
            f"{ratio:.4f}; {exact_fraction:.0%}"
            f" (untrained {untrained_ratio:.3f}, after {first_sync_bytes:,.0f} bytes)",
            "0.99; 100%",
            ratio >= 0.99 and exact_fraction == 1,
        )
    small, large = await _measure_digest_size(100), await _measure_digest_size(3000)
    name = "A metered digest from 100 friends, and from 3,000"
    yield Row(name, f"{small} and {large} bytes", "equal", small == large)
