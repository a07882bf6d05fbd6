"""Adding, removing and blocking friends, and the propagation of names and cards."""

import itertools

import pytest
import trio
from support.graphs import parse_graph
from support.messages import FrameRecorder, ignore_messages, inject_messages
from support.peers import get_friend_names, get_suggested_labels

from commonfinder.plugin import (
    FriendAdded,
    FriendChanged,
    FriendRemoved,
    InvalidInputError,
    SuggestionsChanged,
    UnknownError,
)
from commonfinder.plugin.wire.suggestions import CardRequest
from commonfinder.sim_harness import open_swarm


async def drain_events(events):
    received = []
    with trio.move_on_after(1):
        async for event in events:
            received.append(event)
    return received


async def test_one_sided_add_creates_no_friendship_and_discloses_nothing():
    async with open_swarm(parse_graph("a-c b-d")) as swarm:
        a, b = swarm["a"], swarm["b"]
        await a.add_friend(b.peer_id, b.addresses)
        await swarm.settle()
        assert (get_friend_names(a), get_friend_names(b), a.pending()) == (
            ["c"],
            ["d"],
            [b.peer_id],
        )
        assert await a.recommend() == await b.recommend() == []
        await b.add_friend(a.peer_id)
        await swarm.settle()
        assert (get_friend_names(a), get_friend_names(b), a.pending()) == (
            ["b", "c"],
            ["a", "d"],
            [],
        )
        assert await get_suggested_labels(swarm, "a") == {"d": {"b"}}


async def test_pending_contact_is_not_suggested():
    async with open_swarm(parse_graph("a-b b-c")) as swarm:
        await swarm.settle()
        await swarm["a"].add_friend(swarm["c"].peer_id)
        assert await swarm["a"].recommend() == []


async def test_removal_reaches_offline_friend():
    async with open_swarm(parse_graph("a-b b-c a-c")) as swarm:
        await swarm.settle()
        await swarm.set_online("b", False)
        await swarm["a"].remove_friend(swarm["b"].peer_id)
        await swarm.restart("a")
        await swarm.settle()
        assert swarm["a"].unacknowledged() == [swarm["b"].peer_id]
        await swarm.set_online("b", True)
        await swarm.settle()
        assert (get_friend_names(swarm["b"]), swarm["a"].unacknowledged()) == (["c"], [])
        assert await get_suggested_labels(swarm, "a") == {}
        await swarm["a"].undismiss(swarm["b"].peer_id)
        await swarm.settle()  # a dismissed person's card is not fetched
        assert await get_suggested_labels(swarm, "a") == {"b": {"c"}}


@pytest.mark.parametrize("checkpoint_count", [0, 1, 3])
async def test_concurrent_adds_and_removals_converge(checkpoint_count):
    operations = list(itertools.product(("ab", "ba"), ("add_friend", "remove_friend")))
    async with open_swarm(parse_graph("a-b")) as swarm:
        for sequence in itertools.product(operations, repeat=4):
            await swarm.befriend("a", "b")
            await swarm.settle()
            assert (get_friend_names(swarm["a"]), get_friend_names(swarm["b"])) == (["b"], ["a"])
            last_methods = {}
            for (label, target), method in sequence:
                await getattr(swarm[label], method)(swarm[target].peer_id)
                last_methods[label] = method
                for _ in range(checkpoint_count):
                    await trio.lowlevel.checkpoint()
            await swarm.settle()
            assert len(get_friend_names(swarm["a"])) == len(get_friend_names(swarm["b"])), sequence
            assert "remove_friend" not in last_methods.values() or not get_friend_names(
                swarm["a"]
            ), sequence
            assert swarm["a"].unacknowledged() == swarm["b"].unacknowledged() == []


async def test_set_friends_adds_and_removes_in_one_call():
    async with open_swarm(parse_graph("a-b a-c d")) as swarm:
        await swarm.settle()
        await swarm["d"].add_friend(swarm["a"].peer_id)
        await swarm["a"].set_friends(
            {swarm[label].peer_id: swarm[label].addresses for label in "cd"}
        )
        await swarm.settle()
        assert (get_friend_names(swarm["a"]), get_friend_names(swarm["b"])) == (["c", "d"], [])


async def test_block_prevents_adding_in_both_directions():
    async with open_swarm(parse_graph("a-b")) as swarm:
        a, b = swarm["a"], swarm["b"]
        await swarm.settle()
        await a.block(b.peer_id)
        await swarm.settle()
        await b.add_friend(a.peer_id, a.addresses)
        with pytest.raises(InvalidInputError, match="unblock"):
            await a.add_friend(b.peer_id)
        await swarm.settle()
        assert (get_friend_names(a), get_friend_names(b), a.blocked()) == ([], [], [b.peer_id])


async def test_change_is_unacknowledged_until_every_friend_stores_it():
    async with open_swarm(parse_graph("a-b a-c")) as swarm:
        await swarm.settle()
        await swarm.set_online("c", False)
        await swarm["a"].set_consent(discoverable=False)
        await swarm.settle()
        await swarm.restart("a")
        assert swarm["a"].unacknowledged() == [swarm["c"].peer_id]
        await swarm.set_online("c", True)
        await swarm.settle()
        assert swarm["a"].unacknowledged() == []


async def test_new_name_reaches_friends_and_suggestions():
    async with open_swarm(parse_graph("a-b b-c")) as swarm:
        await swarm.settle()
        await swarm.set_online("a", False)
        await swarm["c"].set_name("  Zoe\u0308 ")
        await swarm.settle()
        await swarm.restart("b")
        await swarm.set_online("a", True)
        await swarm.settle()
        assert get_friend_names(swarm["b"]) == ["a", "Zo\u00eb"]
        assert [suggestion.name for suggestion in await swarm["a"].recommend()] == ["Zo\u00eb"]


async def test_new_name_arrives_after_card_provider_stops_listing_owner():
    for provider in "bd":
        async with open_swarm(parse_graph("a-b b-c a-d d-c")) as swarm:
            await swarm.settle()
            await swarm["c"].remove_friend(swarm[provider].peer_id)
            await swarm.settle()
            await swarm["c"].set_name("new")
            await swarm.settle()
            assert [suggestion.name for suggestion in await swarm["a"].recommend()] == ["new"]


async def test_late_card_response_is_accepted(autojump_clock):
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("a-b b-c"), message_tap=recorder) as swarm:
        restore_handlers = ignore_messages(swarm["b"], CardRequest)
        await trio.sleep(60)
        assert await get_suggested_labels(swarm, "a") == {}
        restore_handlers()
        inject_messages(swarm["a"], swarm["b"], *recorder.get_messages(CardRequest, swarm["a"]))
        await swarm.settle()
        assert await get_suggested_labels(swarm, "a") == {"c": {"b"}}


async def test_cards_of_online_peers_renew_and_others_expire(autojump_clock):
    async with open_swarm(parse_graph("a-b b-c b-d e-f f-g")) as swarm:
        await swarm.settle()
        for offline_label in "df":
            await swarm.set_online(offline_label, False)
        for _ in range(7):
            await trio.sleep(10 * 24 * 3600)
            assert "c" in await get_suggested_labels(swarm, "a")
        assert set(await get_suggested_labels(swarm, "a")) == {"c"}
        assert await get_suggested_labels(swarm, "e") == {}
        for offline_label in "df":
            await swarm.set_online(offline_label, True)
        await swarm.settle()
        assert set(await get_suggested_labels(swarm, "a")) == {"c", "d"}
        assert set(await get_suggested_labels(swarm, "e")) == {"g"}


async def test_mutual_friends_raises_when_unknown():
    async with open_swarm(parse_graph("a-b c d e")) as swarm:
        a = swarm["a"]
        await swarm["c"].set_consent(discoverable=False)
        await swarm["d"].block(a.peer_id)
        await swarm.settle()
        refusals = set()
        for label in "cd":
            with pytest.raises(UnknownError) as refusal:
                await a.mutual_friends(swarm[label].peer_id, swarm[label].addresses)
            refusals.add(str(refusal.value))
        assert len(refusals) == 1
        with pytest.raises(UnknownError, match="address"):
            await a.mutual_friends(swarm["e"].peer_id)
        assert await a.mutual_friends(swarm["e"].peer_id, swarm["e"].addresses) == []


async def test_events_report_friend_and_suggestion_changes(autojump_clock):
    async with open_swarm(parse_graph("a b-c")) as swarm:
        await swarm.settle()
        b = swarm["b"].peer_id
        events = swarm["a"].events()
        await swarm.befriend("a", "b")
        assert set(await drain_events(events)) == {
            FriendAdded(b),
            FriendChanged(b),
            SuggestionsChanged(),
        }
        await swarm.set_online("b", False)
        assert await drain_events(events) == [FriendChanged(b)]
        await swarm.set_online("b", True)
        assert await drain_events(events) == [FriendChanged(b)]
        await swarm["b"].remove_friend(swarm["a"].peer_id)
        assert {FriendRemoved(b), SuggestionsChanged()} <= set(await drain_events(events))
    assert [event async for event in events] == []


@pytest.mark.parametrize("latency", [0, 0.2])
async def test_simultaneous_add_after_removal_creates_friendship(swarm_of, latency):
    swarm = await swarm_of("a-b")
    swarm.faults.latency = latency
    for _ in range(8):
        await swarm["a"].remove_friend(swarm["b"].peer_id)
        await swarm.befriend("a", "b")
        await swarm.settle()
        assert [len(swarm[label].friends()) for label in "ab"] == [1, 1]


async def test_repeated_add_does_not_undo_later_removal(swarm_of, nursery):
    swarm = await swarm_of("a-b")
    swarm.faults.latency, a, b = 0.05, swarm["a"], swarm["b"].peer_id
    nursery.start_soon(a.add_friend, b)
    await trio.sleep(0.001)
    await a.remove_friend(b)
    await trio.sleep(2)
    assert (a.friends(), a.pending(), a.dismissed()) == ([], [], [b])
