"""The largest swarms of real peers: MIT8 in memory, and 200 over libp2p."""

import time
from collections.abc import AsyncIterator

from measure import Row, get_peak_gigabytes, load_school

from commonfinder.sim_harness import generate_graph, open_swarm, top_ratio


async def measure() -> AsyncIterator[Row]:
    graph, started = generate_graph(200, 1000, seed=0), time.process_time()
    async with open_swarm(graph, "libp2p") as swarm:
        await swarm.settle()
        duration, is_exact = time.process_time() - started, await top_ratio(swarm) == 1
    name = f"200 peers with {graph.link_count:,} friendships settle over libp2p"
    yield Row(name, f"{duration:.0f} s, {get_peak_gigabytes():.1f} GB", "exact counts", is_exact)

    graph, started = load_school("MIT8"), time.process_time()
    async with open_swarm(graph) as swarm:
        await swarm.settle()
        duration, peak = time.process_time() - started, get_peak_gigabytes()
        is_met = duration <= 600 and peak <= 12 and await top_ratio(swarm) == 1
        name = "MIT8 (6,440 peers) opens and settles in memory"
        yield Row(name, f"{duration:.0f} s, {peak:.1f} GB", "600 s, 12 GB", is_met)
