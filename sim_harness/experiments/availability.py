"""Suggestions and friend requests between users who are online for a few minutes a day."""

import random
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from math import inf, nan
from statistics import median
from typing import NamedTuple

import numpy as np
import trio

from commonfinder.plugin import Peer
from commonfinder.plugin.limits import DAY, HOUR
from commonfinder.transport import background

from ..graphs.graph import Graph
from ..graphs.hops import find_candidates
from ..schedules import Schedule, generate_schedule
from ..swarm import Swarm, open_swarm
from .definition import NotApplicableError, Plot, Row, experiment
from .holdout import filter_links
from .real_peers import run_simulation
from .scoring import require_candidates

_SAMPLE_USER_COUNT = 30
DAY_COUNT = 7
_DISJOINT_USER_LIMIT = 480  # two-minute periods in a 16-hour day


class Scenario(NamedTuple):
    name: str
    periods_per_day: int
    is_disjoint: bool = False

    def generate_schedule(self, graph: Graph, seed: int) -> Schedule:
        return generate_schedule(
            graph.labels,
            days=DAY_COUNT,
            periods_per_day=self.periods_per_day,
            disjoint=self.is_disjoint,
            seed=seed,
        )


SIX_PERIODS = Scenario("6 periods", 6)
TWO_PERIODS = Scenario("2 periods", 2)
DISJOINT_PERIODS = Scenario("1 disjoint period", 1, is_disjoint=True)


async def score_suggestions(swarm: Swarm) -> dict[str, float]:
    """`top_10_correct` is the fraction of all true top tens that is shown with the true count."""
    graph, correct_count, expected_count, wrong_exact_count = swarm.graph, 0, 0, 0
    for user, label in enumerate(swarm):
        candidates, counts = find_candidates(graph, user)
        count_by_user = dict(zip(candidates.tolist(), counts.tolist(), strict=True))
        top_counts = np.sort(counts)[-10:].tolist()
        expected_count += len(top_counts)
        for suggestion in await swarm[label].recommend(10, "mutual"):
            true_count = count_by_user.get(graph.index(swarm.label(suggestion.peer_id)))
            if suggestion.mutual == true_count:
                correct_count += suggestion.mutual >= top_counts[0]
            else:
                wrong_exact_count += suggestion.exact
    return {
        "top_10_correct": correct_count / expected_count,
        "wrong_exact_counts": wrong_exact_count,
    }


def measure_suggestions(graph: Graph, scenario: Scenario, seed: int, *, mailbox: bool) -> list[Row]:
    """Return a row for the end of each day. Friends have added each other, and have never met."""

    async def generate_rows() -> AsyncIterator[Row]:
        unlinked = filter_links(graph, np.zeros(len(graph.indices), np.bool_))
        async with open_swarm(unlinked, seed=seed, mailbox=mailbox) as swarm:
            for label in swarm:
                swarm[label].pause()
            await swarm.grow(graph)
            start = trio.current_time()
            async with swarm.follow_schedule(scenario.generate_schedule(graph, seed)):
                for day in range(1, DAY_COUNT + 1):
                    await trio.sleep_until(start + day * DAY - 1)
                    yield {"day": day, **await score_suggestions(swarm)}

    return run_simulation(generate_rows, seed)


@dataclass
class _RequestTimes:
    """On the swarm's clock. `inf` means that it has not happened."""

    sent_at: float
    arrived_at: float = inf
    completed_at: float = inf


async def _select_pairs(swarm: Swarm, seed: int) -> list[tuple[str, str]]:
    """Pair users with one of their ten suggestions. Nobody is in two pairs."""
    rng, pairs, unpaired = random.Random(seed), [], set(swarm)
    for sender in rng.sample(swarm.graph.labels, len(swarm)):
        suggested = [swarm.label(each.peer_id) for each in await swarm[sender].recommend(10)]
        recipients = sorted(unpaired.intersection(suggested))
        if sender in unpaired and recipients:
            pairs.append((sender, rng.choice(recipients)))
            unpaired.difference_update(pairs[-1])
    return pairs


async def _wait_until(peer: Peer, predicate: Callable[[], bool]) -> None:
    events = peer.events()
    while not predicate():
        await anext(events)


def _has_friend(peer: Peer, other: Peer) -> bool:
    return any(friend.peer_id == other.peer_id for friend in peer.friends())


async def _run_request(sender: Peer, recipient: Peer, times: _RequestTimes) -> None:
    await trio.sleep_until(times.sent_at)
    await sender.request_friend(recipient.peer_id)
    await _wait_until(recipient, lambda: bool(recipient.requests()))
    times.arrived_at = trio.current_time()
    await recipient.accept(sender.peer_id)
    await _wait_until(sender, lambda: _has_friend(sender, recipient))
    await _wait_until(recipient, lambda: _has_friend(recipient, sender))
    times.completed_at = trio.current_time()


def _summarize_delays(fraction_column: str, median_column: str, delays: list[float]) -> Row:
    """The median is NaN unless more than half of `delays` are finite."""
    median_hours = median(delays) / HOUR
    return {
        fraction_column: sum(delay < inf for delay in delays) / len(delays),
        median_column: median_hours if median_hours < inf else nan,
    }


def measure_requests(graph: Graph, scenario: Scenario, seed: int, *, mailbox: bool) -> list[Row]:
    """Return a row for the end of each day. Everyone starts with complete suggestions.

    Each request is sent in its sender's first period, and accepted as soon as it arrives.
    """

    async def generate_rows() -> AsyncIterator[Row]:
        schedule, requests = scenario.generate_schedule(graph, seed), []
        async with open_swarm(graph, seed=seed, mailbox=mailbox) as swarm:
            await swarm.settle()
            pairs, start = await _select_pairs(swarm, seed), trio.current_time()
            async with swarm.follow_schedule(schedule), background() as nursery:
                for sender, recipient in pairs:
                    requests.append(_RequestTimes(start + sum(schedule[sender][0]) / 2))
                    nursery.start_soon(_run_request, swarm[sender], swarm[recipient], requests[-1])
                for day in range(1, DAY_COUNT + 1):
                    if any(each.completed_at == inf for each in requests):
                        await trio.sleep_until(start + day * DAY - 1)
                    arrivals = [each.arrived_at - each.sent_at for each in requests]
                    completions = [each.completed_at - each.sent_at for each in requests]
                    yield {
                        "day": day,
                        **_summarize_delays("requests_arrived", "median_arrival_hours", arrivals),
                        **_summarize_delays("became_friends", "median_friend_hours", completions),
                    }

    return run_simulation(generate_rows, seed)


@experiment(
    "availability",
    "Beyond the papers",
    "Users who are online for minutes a day",
    keys=("scenario", "day"),
    plots=tuple(
        Plot("day", y, "scenario")
        for y in ("top_10_correct", "wrong_exact_counts", "requests_arrived", "became_friends")
    ),
    max_users=_SAMPLE_USER_COUNT,
)
def measure_availability(graph: Graph, seed: int) -> list[Row]:
    """Real peers with default settings are online in six or two random two-minute periods of a
    16-hour day, or in one disjoint period, so that no two are ever online together. Friends have
    added each other and have never met. Top-10 correct is the fraction of the true top ten that is
    shown with the true count. Friend requests are measured with six periods, in a second swarm
    that starts with complete suggestions: each is sent on day 1, and accepted as soon as it
    arrives. A median is empty until more than half of the requests have reached that stage.
    """
    require_candidates(graph)
    if graph.user_count > _DISJOINT_USER_LIMIT:
        raise NotApplicableError(
            f"the graph has {graph.user_count} users; a day has {_DISJOINT_USER_LIMIT} disjoint"
            " periods"
        )
    rows: list[Row] = []
    for mailbox in (True, False):
        for scenario in (SIX_PERIODS, TWO_PERIODS, DISJOINT_PERIODS):
            name = f"{scenario.name}, {'mailbox' if mailbox else 'no mailbox'}"
            daily_rows = measure_suggestions(graph, scenario, seed, mailbox=mailbox)
            if scenario is SIX_PERIODS:
                request_rows = measure_requests(graph, scenario, seed, mailbox=mailbox)
                daily_rows = [{**a, **b} for a, b in zip(daily_rows, request_rows, strict=True)]
            rows += [{"scenario": name, **row} for row in daily_rows]
    return rows


EXPERIMENTS = [measure_availability]
