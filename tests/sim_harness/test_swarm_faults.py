from itertools import pairwise
from pathlib import Path

import pytest
import trio
from support.graphs import build_clustered_graph
from support.messages import FrameRecorder
from support.oracle import Oracle, assert_top_ten_exact
from support.peers import get_suggested_labels

from commonfinder.plugin import InvalidInputError, NetworkError
from commonfinder.plugin.wire.suggestions import CardResponse
from commonfinder.sim_harness import Graph


async def test_block_removes_suggestion(swarm_of):
    swarm = await swarm_of("ann-bob bob-cy")
    await swarm["cy"].block(swarm["ann"].peer_id)
    await swarm.settle()
    assert await swarm["ann"].recommend() == []


async def test_latency_applies_in_each_direction(swarm_of):
    swarm = await swarm_of("a-b")
    swarm.faults.latency, started = 0.25, trio.current_time()
    await swarm["a"].set_consent(searchable=False)
    await trio.sleep_until(started + 0.499)
    assert swarm["a"].unacknowledged() == [swarm["b"].peer_id]
    await trio.sleep_until(started + 0.501)
    assert swarm["a"].unacknowledged() == []
    await swarm.settle()


async def test_partition_delays_updates_until_healed(swarm_of):
    swarm = await swarm_of("a-b b-c d")
    swarm.faults.partition(["a"])
    await swarm.befriend("b", "d")
    await trio.sleep(60)
    assert (
        set(await get_suggested_labels(swarm, "a")),
        set(await get_suggested_labels(swarm, "c")),
    ) == ({"c"}, {*"ad"})
    swarm.faults.heal()
    await swarm.settle()
    assert set(await get_suggested_labels(swarm, "a")) == {"c", "d"}


async def test_counts_are_exact_after_loss_duplication_and_churn(swarm_of):
    graph = build_clustered_graph(25, 3, seed=1)
    frames = FrameRecorder()
    swarm = await swarm_of(Graph.from_links([], graph.labels), tap=frames)
    swarm.faults.loss = swarm.faults.duplication = 0.2
    swarm.faults.jitter = 0.3
    events, online_counts = swarm["0"].events(), set()
    await swarm.grow(graph)
    async with swarm.churn(0.5, every=5):
        for _ in range(12):
            await trio.sleep(5)
            online_counts.add(sum(swarm[user].online for user in swarm))
    assert len(online_counts) > 1
    assert await anext(events)
    assert any(first == second for first, second in pairwise(frames))
    swarm.faults.heal()
    await trio.sleep(30)
    await assert_top_ten_exact(swarm, Oracle(graph))


@pytest.mark.parametrize("lie", ["unhelpful", "made-up tags", "random coordinates"])
async def test_lie_changes_received_messages_and_honest_friends_still_count(lie, swarm_of):
    swarm = await swarm_of("me f-c liar-x")
    swarm.faults.lie("liar", lie)
    for friend in ("f", "liar"):
        await swarm.befriend("me", friend)
    await trio.sleep(20)
    card_names = {
        card.name
        for each in swarm.received("me")
        if each.sender == "liar" and isinstance(each.message, CardResponse)
        for _, card, _ in each.message.cards
    }
    received_coordinate = await swarm["me"].coordinate_of(swarm["liar"].peer_id)
    assert (not card_names) != (received_coordinate != swarm["liar"].coordinate)
    assert (await get_suggested_labels(swarm, "me"))["c"] == {"f"}


async def test_invalid_calls_name_their_cause(swarm_of):
    swarm = await swarm_of("a-b", record=False)
    with pytest.raises(InvalidInputError, match="record=True"):
        swarm.received("a")
    with pytest.raises(InvalidInputError, match="unhelpful"):
        swarm.faults.lie("a", "unknown")


def test_manual_example_is_in_this_module():
    manual = (Path(__file__).parents[2] / "docs/harness.md").read_text()
    assert manual.split("## In tests")[1].split("```")[1][7:] in Path(__file__).read_text()


async def test_settle_raises_under_total_loss(swarm_of):
    swarm = await swarm_of("ann-bob, cy")
    swarm.faults.loss = 1
    await swarm.befriend("ann", "cy")
    with pytest.raises(NetworkError, match="does not settle"):
        await swarm.settle()


async def test_invalid_fault_name_or_value_is_rejected(swarm_of):
    swarm = await swarm_of("12-33 1-2 2-3")
    with pytest.raises(AttributeError, match="latency"):
        swarm.faults.latancy = 1
    with pytest.raises(InvalidInputError, match="loss"):
        swarm.faults.loss = 10
    swarm.faults.partition("12", "33")
    assert [swarm[label].friends()[0].online for label in ("12", "3")] == [False, True]
