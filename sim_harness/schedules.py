"""Availability schedules: the periods in which each user of a swarm is online."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from commonfinder.plugin import InvalidInputError
from commonfinder.plugin.arguments import require_number
from commonfinder.plugin.limits import DAY, HOUR

Period = tuple[float, float]
"""A start and an end, in seconds from the start of the schedule."""
Schedule = Mapping[str, Sequence[Period]]
"""Each user's periods, by label. They may overlap, and need not be sorted."""


def generate_schedule(
    labels: Iterable[str],
    *,
    days: int = 7,
    periods_per_day: int = 6,
    period_seconds: float = 120,
    active_hours: float = 16,
    disjoint: bool = False,
    seed: int = 0,
) -> dict[str, list[Period]]:
    """Give each user random periods within the first `active_hours` of each day.

    If `disjoint`, no two users are ever online together.
    """
    for name, count in (("days", days), ("periods_per_day", periods_per_day)):
        if not isinstance(count, int) or count < 0:
            raise InvalidInputError(f"{name} is {count!r}; it must be a non-negative integer")
    require_number("active_hours", active_hours, 0, 24)
    require_number("period_seconds", period_seconds, 1, active_hours * HOUR)
    schedule: dict[str, list[Period]] = {label: [] for label in labels}
    owners = [label for label in schedule for _ in range(periods_per_day)]
    slot_count = int(active_hours * HOUR // period_seconds)
    if disjoint and len(owners) > slot_count:
        raise InvalidInputError(
            f"a disjoint schedule needs {len(owners)} periods a day, but active_hours="
            f"{active_hours} holds {slot_count} of period_seconds={period_seconds}"
        )
    rng = random.Random(f"{seed}/schedule")
    for day in range(days):
        if disjoint:
            slots = rng.sample(range(slot_count), len(owners))
            periods = [(slot * period_seconds, (slot + 1) * period_seconds) for slot in slots]
        else:
            starts = [rng.uniform(0, active_hours * HOUR - period_seconds) for _ in owners]
            periods = [(start, start + period_seconds) for start in starts]
        for label, (start, end) in zip(owners, periods, strict=True):
            schedule[label].append((day * DAY + start, day * DAY + end))
    return {label: sorted(periods) for label, periods in schedule.items()}


def list_transitions(schedule: Schedule) -> list[tuple[float, bool, str]]:
    """Return each change as (time, is_online, label). At equal times, going offline is first."""
    return sorted(
        (time, is_online, label)
        for label, periods in schedule.items()
        for time, is_online in _merge_periods(label, periods)
    )


def _merge_periods(label: str, periods: Iterable[Period]) -> Iterator[tuple[float, bool]]:
    deltas = Counter[float]()
    for start, end in periods:
        if not 0 <= start < end:
            raise InvalidInputError(
                f"period ({start}, {end}) of user {label!r} must satisfy 0 <= start < end"
            )
        deltas.update({start: 1, end: -1})
    open_count = 0
    for time in sorted(deltas):
        was_online = open_count > 0
        open_count += deltas[time]
        if was_online != (open_count > 0):
            yield time, not was_online
