from math import isnan

import pytest
from support.graphs import parse_graph

from commonfinder.sim_harness import generate_graph
from commonfinder.sim_harness.experiments import availability
from commonfinder.sim_harness.experiments.availability import DISJOINT_PERIODS

GRAPH = generate_graph(10, 18, seed=2)


async def test_score_counts_missing_and_outdated_suggestions(swarm_of):
    swarm = await swarm_of("a-b b-c c-d d-a")
    assert await availability.score_suggestions(swarm) == {
        "top_10_correct": 1,
        "wrong_exact_counts": 0,
    }
    # Each of the four suggestions now has one mutual friend, and is still shown with two.
    swarm.graph = parse_graph("a-b b-c c-d")
    assert await availability.score_suggestions(swarm) == {
        "top_10_correct": 0,
        "wrong_exact_counts": 4,
    }


@pytest.mark.parametrize(("mailbox", "expected"), [(True, 1), (False, 0)])
def test_users_who_never_meet_get_suggestions_only_through_a_mailbox(mailbox, expected):
    rows = availability.measure_suggestions(GRAPH, DISJOINT_PERIODS, 0, mailbox=mailbox)
    assert rows[0]["top_10_correct"] < 0.5
    assert rows[-1] == {"day": 7, "top_10_correct": expected, "wrong_exact_counts": 0}


def test_users_who_never_meet_become_friends_only_through_a_mailbox():
    with_mailbox, without_mailbox = (
        availability.measure_requests(GRAPH, DISJOINT_PERIODS, 0, mailbox=mailbox)[-1]
        for mailbox in (True, False)
    )
    assert with_mailbox["requests_arrived"] == with_mailbox["became_friends"] == 1
    assert 0 < with_mailbox["median_arrival_hours"] < with_mailbox["median_friend_hours"]
    assert without_mailbox["requests_arrived"] == without_mailbox["became_friends"] == 0
    assert isnan(without_mailbox["median_arrival_hours"])
