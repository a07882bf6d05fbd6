from itertools import pairwise

import pytest
import trio
from support.graphs import parse_graph
from support.peers import get_friend_names, get_suggested_labels

from commonfinder.plugin import InvalidInputError
from commonfinder.plugin.limits import DAY, HOUR
from commonfinder.sim_harness import GraphError, generate_schedule


def get_online_labels(swarm):
    return "".join(label for label in swarm if swarm[label].online)


def test_generated_periods_lie_within_the_active_hours_of_each_day():
    schedule = generate_schedule("abc", days=2, periods_per_day=3, active_hours=1, seed=4)
    for periods in schedule.values():
        assert [start // DAY for start, _ in periods] == [0, 0, 0, 1, 1, 1]
        assert [end - start for start, end in periods] == pytest.approx([120] * 6)
        assert all(end % DAY <= HOUR for _, end in periods)
    assert generate_schedule("abc", seed=1) == generate_schedule("abc", seed=1)
    assert generate_schedule("abc", seed=1) != generate_schedule("abc", seed=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"days": 1.5}, "days is 1.5"),
        ({"periods_per_day": -1}, "periods_per_day is -1"),
        ({"active_hours": 25}, "active_hours"),
        ({"period_seconds": DAY}, "period_seconds"),
        ({"disjoint": True, "periods_per_day": 161}, "needs 483 periods"),
    ],
)
def test_invalid_schedule_option_is_named(options, message):
    with pytest.raises(InvalidInputError, match=message):
        generate_schedule("abc", **options)


async def test_users_of_a_full_disjoint_schedule_never_exchange_a_message(swarm_of):
    schedule = generate_schedule("abc", days=1, periods_per_day=10, active_hours=1, disjoint=True)
    periods = sorted(period for periods in schedule.values() for period in periods)
    assert all(first[1] == second[0] for first, second in pairwise(periods))
    swarm = await swarm_of("a b c")
    async with swarm.follow_schedule(schedule):
        await swarm.grow(parse_graph("a-b b-c c-a"))
        await trio.sleep(DAY)
        assert [swarm.bytes_received(label) for label in swarm] == [0, 0, 0]
    await swarm.settle()
    assert get_friend_names(swarm["a"]) == ["b", "c"]


async def test_schedule_merges_overlapping_periods_and_restores_earlier_states(swarm_of):
    swarm, samples = await swarm_of("a-b b-c d"), []
    swarm["b"].pause()
    await trio.sleep(1000)
    async with swarm.follow_schedule({"a": [(10, 30), (0, 20)], "b": [(20, 60)], "c": []}):
        for delay in (5, 10, 10, 10):
            await trio.sleep(delay)
            samples.append(get_online_labels(swarm))
    assert samples == ["ad", "ad", "abd", "bd"]
    assert get_online_labels(swarm) == "acd"


@pytest.mark.parametrize(
    ("schedule", "error_type"), [({"a": [(5, 5)]}, InvalidInputError), ({"x": []}, GraphError)]
)
async def test_invalid_schedule_changes_nothing(swarm_of, schedule, error_type):
    swarm = await swarm_of("a-b")
    with pytest.raises(error_type):
        async with swarm.follow_schedule({"b": [], **schedule}):
            pass
    assert get_online_labels(swarm) == "ab"


async def test_pause_and_resume_are_interchangeable_with_set_online(swarm_of):
    swarm = await swarm_of("a b c")
    swarm["a"].pause()
    await swarm.grow(parse_graph("a-b b-c"))
    await swarm.restart("a")
    await swarm.train(1)
    assert (get_online_labels(swarm), get_friend_names(swarm["b"])) == ("bc", ["c"])

    await swarm.set_online("a", True)
    await swarm.settle()
    assert await get_suggested_labels(swarm, "a") == {"c": {"b"}}

    await swarm.set_online("c", False)
    swarm["c"].resume()
    await swarm.restart("c")
    assert get_online_labels(swarm) == "abc"
    await swarm.set_online("c", False)
    assert get_online_labels(swarm) == "ab"
