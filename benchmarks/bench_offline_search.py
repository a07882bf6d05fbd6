"""Searches for a friend's friend through a mailbox, by users who are online minutes a day.

`SEARCHES` users each search once, in a random period of day 1, for a value of the target alone.
"""

import os
import random
from collections.abc import AsyncIterator
from math import inf
from statistics import median

import trio
from measure import Row, load_school

from commonfinder.plugin import Peer, Settings
from commonfinder.plugin.limits import DAY, HOUR
from commonfinder.sim_harness import Graph, open_swarm, sample_connected
from commonfinder.sim_harness.experiments import availability
from commonfinder.sim_harness.experiments.definition import Row as Measurement
from commonfinder.sim_harness.experiments.real_peers import run_simulation
from commonfinder.sim_harness.graphs.hops import find_candidates

_SEED, _USER_COUNT = 0, 150
_SEARCH_COUNT = int(os.environ.get("SEARCHES", 120))
_TARGETS = {availability.SIX_PERIODS: (0.95, 2 * DAY), availability.TWO_PERIODS: (0.9, 5 * DAY)}


def _draw_pairs(graph: Graph) -> list[tuple[str, str]]:
    """Return searchers, each with a random friend's friend."""
    rng = random.Random(_SEED)
    return [
        (graph.labels[user], graph.labels[rng.choice(find_candidates(graph, user)[0].tolist())])
        for user in rng.sample(range(graph.user_count), _SEARCH_COUNT)
    ]


async def _time_search(peer: Peer, target_id: str, timeout: float) -> float:
    """Return the seconds until the target is named, or `inf`. The user then cancels the search."""
    events, start = peer.events(), trio.current_time()
    search_id = await peer.start_search({"id": target_id})
    with trio.move_on_after(timeout) as scope:
        while all(match.peer_id != target_id for match in peer.get_search(search_id).matches):
            await anext(events)
    await peer.cancel_search(search_id)
    return inf if scope.cancelled_caught else trio.current_time() - start


def _measure_delays(graph: Graph, scenario: availability.Scenario, timeout: float) -> list[float]:
    schedule, delays = scenario.generate_schedule(graph, _SEED), []
    rng = random.Random(_SEED)

    async def run_search(peer: Peer, target_id: str, start_delay: float) -> None:
        await trio.sleep(start_delay)
        delays.append(await _time_search(peer, target_id, timeout))

    async def generate_rows() -> AsyncIterator[Measurement]:
        settings = Settings(training_interval=None)
        async with open_swarm(graph, settings=settings, seed=_SEED, mailbox=True) as swarm:
            for label in swarm:
                await swarm[label].set_attributes({"id": swarm[label].peer_id})
            await swarm.settle()
            async with swarm.follow_schedule(schedule), trio.open_nursery() as nursery:
                for searcher, target in _draw_pairs(graph):
                    first_day = schedule[searcher][: scenario.periods_per_day]
                    start_delay = sum(rng.choice(first_day)) / 2
                    nursery.start_soon(
                        run_search, swarm[searcher], swarm[target].peer_id, start_delay
                    )
        yield {}

    run_simulation(generate_rows, _SEED)
    return delays


async def measure() -> AsyncIterator[Row]:
    graph = sample_connected(load_school("Caltech36"), _USER_COUNT, seed=_SEED)
    for scenario, (target_fraction, timeout) in _TARGETS.items():
        # The simulation has its own event loop and virtual clock, and so needs its own thread.
        delays = await trio.to_thread.run_sync(_measure_delays, graph, scenario, timeout)
        named_count = sum(delay < inf for delay in delays)
        yield Row(
            f"{graph.user_count} users of Caltech36 with a mailbox, {scenario.name} a day: a"
            f" friend's friend is named within {timeout / HOUR:.0f} h",
            f"{named_count} of {len(delays)}; median {median(delays) / HOUR:.1f} h",
            f"{target_fraction:.0%}",
            named_count >= target_fraction * len(delays),
        )
