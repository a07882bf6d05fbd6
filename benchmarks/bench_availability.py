"""Suggestions and friend requests through a mailbox, for users who are online minutes a day."""

from collections.abc import AsyncIterator
from functools import partial

import trio
from measure import Row, load_school

from commonfinder.sim_harness import sample_connected
from commonfinder.sim_harness.experiments import availability

_SEED, _USER_COUNT = 0, 150
_TOP_TEN_TARGETS = {
    availability.SIX_PERIODS: {2: 0.95, 3: 0.995},
    availability.TWO_PERIODS: {4: 0.95},
    availability.DISJOINT_PERIODS: {7: 0.99},
}
_REQUEST_TARGETS = (
    ("a friend request arrives", "median_arrival_hours", 6),
    ("both are friends", "median_friend_hours", 18),
)


async def measure() -> AsyncIterator[Row]:
    graph = sample_connected(load_school("Caltech36"), _USER_COUNT, seed=_SEED)
    prefix = f"{graph.user_count} users of Caltech36 with a mailbox"
    # Each simulation has its own event loop and virtual clock, and so needs its own thread.
    for scenario, targets in _TOP_TEN_TARGETS.items():
        rows = await trio.to_thread.run_sync(
            partial(availability.measure_suggestions, graph, scenario, _SEED, mailbox=True)
        )
        name = f"{prefix}, {scenario.name} a day"
        fractions = [float(row["top_10_correct"]) for row in rows]
        yield Row(
            f"{name}: true top ten shown with the true count, days 1 to {len(rows)}",
            ", ".join(f"{fraction:.1%}" for fraction in fractions),
            ", ".join(f"{target:.1%} on day {day}" for day, target in targets.items()),
            all(fractions[day - 1] >= target for day, target in targets.items()),
        )
        wrong_counts = [row["wrong_exact_counts"] for row in rows]
        yield Row(
            f"{name}: counts marked exact that are wrong, days 1 to {len(rows)}",
            ", ".join(map(str, wrong_counts)),
            f"0 on day {len(rows)}",
            wrong_counts[-1] == 0,
        )
    scenario = availability.SIX_PERIODS
    rows = await trio.to_thread.run_sync(
        partial(availability.measure_requests, graph, scenario, _SEED, mailbox=True)
    )
    for stage, column, target_hours in _REQUEST_TARGETS:
        hours = float(rows[-1][column])
        name = f"{prefix}, {scenario.name} a day: {stage}, median"
        yield Row(name, f"{hours:.1f} h", f"{target_hours} h", hours <= target_hours)
