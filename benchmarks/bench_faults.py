"""Training under faults on Caltech36, and its traffic after it has converged.

`USERS` restricts it to a connected sample of that many users.
"""

import os
import random
from collections.abc import AsyncIterator
from functools import partial
from statistics import fmean

import trio
from bench_estimates import format_accuracy
from measure import Row, load_school, run_with_mock_clock

from commonfinder.plugin.limits import DAY
from commonfinder.plugin.wire.training import CoordinateUpdate
from commonfinder.sim_harness import (
    Accuracy,
    Graph,
    Swarm,
    estimate_accuracy,
    open_swarm,
    sample_connected,
)
from commonfinder.sim_harness.lies import LIES


def _build_row(name: str, result: Accuracy, baseline: Accuracy, max_decrease: float) -> Row:
    decrease = baseline.top_ratio - result.top_ratio
    measured = f"{format_accuracy(result)}: the ratio falls by {decrease:.3f}"
    return Row(name, measured, f"{max_decrease}", decrease <= max_decrease)


async def _measure_baseline(graph: Graph) -> tuple[Accuracy, float]:
    """Return the accuracy without faults, and the mean bytes received on the second day after."""
    async with open_swarm(graph) as swarm:
        await swarm.train(30)
        baseline = estimate_accuracy(swarm)
        await trio.sleep(DAY)
        initial_bytes = fmean(map(swarm.bytes_received, swarm))
        await trio.sleep(DAY)
        return baseline, fmean(map(swarm.bytes_received, swarm)) - initial_bytes


def _randomize_coordinates(swarm: Swarm, label: str, rng: random.Random) -> None:
    """Patch the source, so that each round publishes a new value and the user is ranked by it."""
    exchange = swarm[label]._components.coordinates
    publish = exchange.publish

    def publish_random(coordinate: bytes) -> None:
        (message,) = LIES["random coordinates"](CoordinateUpdate(coordinate), rng)
        assert isinstance(message, CoordinateUpdate)
        publish(message.coordinate)

    exchange.publish = publish_random  # type: ignore[method-assign]


async def measure() -> AsyncIterator[Row]:
    graph, rng = load_school("Caltech36"), random.Random(0)
    if user_count := os.environ.get("USERS"):
        graph = sample_connected(graph, int(user_count))
    users = list(graph.labels)
    baseline, daily_bytes = await run_with_mock_clock(partial(_measure_baseline, graph))
    yield Row(f"{graph.name}, no faults", format_accuracy(baseline))
    name = "Bytes received in an idle day, once trained"
    yield Row(name, f"{daily_bytes:,.0f}", "20,000", daily_bytes < 20_000)

    async with open_swarm(graph) as swarm:
        await swarm.train(30, online=0.5)
        result = estimate_accuracy(swarm)
        yield _build_row("Half the peers offline in each round", result, baseline, 0.05)

    async with open_swarm(graph) as swarm:
        dishonest_users, noise_rng = set(rng.sample(users, len(users) // 5)), random.Random(0)
        for user in sorted(dishonest_users):
            _randomize_coordinates(swarm, user, noise_rng)
        await swarm.train(30)
        result = estimate_accuracy(swarm, [user for user in users if user not in dishonest_users])
        name = "A fifth send random coordinates, and stay candidates"
        yield _build_row(name, result, baseline, 0.05)

    early_users = set(rng.sample(users, len(users) // 2))
    early_links = (link for link in graph.links() if early_users.issuperset(link))
    async with open_swarm(Graph.from_links(early_links, users)) as swarm:
        await swarm.train(30)
        await swarm.grow(graph)
        await swarm.train(20)
        yield _build_row("Half join late, 20 rounds on", estimate_accuracy(swarm), baseline, 0.02)
