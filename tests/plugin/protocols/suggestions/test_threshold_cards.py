"""`min_mutual_friends`, and people who must not occupy a slot in the requester's list."""

import pytest
import trio
from msgspec.structs import replace
from support.graphs import format_star, parse_graph
from support.messages import FrameRecorder, rewrite_messages
from support.peers import get_suggested_labels

from commonfinder.plugin import InvalidInputError, Settings
from commonfinder.plugin.crypto import tags
from commonfinder.plugin.wire.suggestions import CardRequest, CardResponse
from commonfinder.plugin.wire.threshold_cards import SealedCard, open_card
from commonfinder.sim_harness import open_swarm
from commonfinder.transport import public_key_of

DAY = 86_400
SETTINGS = Settings(training_interval=None)


def build_graph(mutual_count, extra=""):
    return parse_graph(" ".join(f"me-f{n} f{n}-owner" for n in range(mutual_count)) + " " + extra)


async def set_threshold_before_meeting(swarm, threshold):
    swarm["me"].pause()
    await swarm["owner"].set_consent(min_mutual_friends=threshold)
    await swarm.settle()
    swarm["me"].resume()
    await swarm.settle()


def has_received_identity(recorder, receiver, owner):
    received = b"".join(frame for _, to, frame in recorder if to == receiver.peer_id)
    return public_key_of(owner.peer_id) in received or b"owner" in received


@pytest.mark.parametrize("threshold", [2, 3, 5])
async def test_card_opens_with_exactly_the_threshold(threshold):
    recorder, graph = FrameRecorder(), build_graph(threshold - 1, "owner-last")
    async with open_swarm(graph, message_tap=recorder) as swarm:
        me, owner = swarm["me"], swarm["owner"]
        await set_threshold_before_meeting(swarm, threshold)
        (tag,) = me._components.digests.counted_tags[swarm["f0"].peer_id]
        for friend in me.friends():
            me._components.cards._send_request(friend.peer_id, tags.unpack(tag.tobytes()))
        await me.sync()
        await swarm.settle()
        responses = recorder.get_messages(CardResponse, receiver=me)
        shares = list({each.share: each for m in responses for each in m.sealed_cards}.values())
        assert len(shares) == threshold - 1
        understated = [replace(each, threshold=threshold - 1) for each in shares]
        assert open_card(understated[0], understated[1:]) is None
        assert not has_received_identity(recorder, me, owner)
        assert await me.recommend() == []

        await swarm.befriend("me", "last")
        await swarm.settle()
        assert [(s.name, s.mutual) for s in await me.recommend()] == [("owner", threshold)]
        await me.remove_friend(swarm["f0"].peer_id)
        await swarm.settle()
        assert "owner" not in await get_suggested_labels(swarm, "me")


@pytest.mark.parametrize("mutual_count", [1, 2])
async def test_threshold_changes_reach_requester_without_request_loop(autojump_clock, mutual_count):
    recorder = FrameRecorder()
    async with open_swarm(
        build_graph(mutual_count), settings=SETTINGS, message_tap=recorder
    ) as swarm:
        for threshold in (1, 3, 1, 2, 5, 2, 1):
            await swarm["owner"].set_consent(min_mutual_friends=threshold)
            await swarm.settle()
            is_suggested = "owner" in await get_suggested_labels(swarm, "me")
            assert is_suggested == (threshold <= mutual_count), threshold
            recorder.clear()
            await trio.sleep(DAY / 4)
            assert not recorder.get_messages(CardRequest)


async def test_threshold_raised_after_provider_left_applies(autojump_clock):
    recorder = FrameRecorder()
    async with open_swarm(build_graph(2), settings=SETTINGS, message_tap=recorder) as swarm:
        await swarm.settle()
        (cached,) = swarm["me"]._profile.cards.values()
        swarm["me"].pause()
        await swarm["owner"].remove_friend(cached.provider_id)
        await swarm["owner"].set_consent(min_mutual_friends=2)
        await swarm.settle()
        swarm["me"].resume()
        await swarm.settle()
        assert await swarm["me"].recommend() == []
        recorder.clear()
        await trio.sleep(DAY)
        assert not recorder.get_messages(CardRequest, swarm["me"])


LIES = {
    "invalid share": lambda sealed: replace(sealed, share=bytes(range(32))),
    "invalid ciphertext": lambda sealed: replace(sealed, ciphertext=b"x" * 528),
    "lower threshold": lambda sealed: replace(sealed, threshold=2),
    "higher threshold": lambda sealed: replace(sealed, threshold=5),
}


@pytest.mark.parametrize("lie", LIES)
@pytest.mark.parametrize("threshold", [3, 5])
async def test_one_dishonest_friend_neither_hides_card_nor_causes_loop(
    autojump_clock, lie, threshold
):
    recorder = FrameRecorder()
    async with open_swarm(
        build_graph(threshold + 1), settings=SETTINGS, message_tap=recorder
    ) as swarm:
        # Friends who are equally available are asked in the order of their ids.
        liar = min((swarm[label] for label in swarm.graph.friends("me")), key=lambda p: p.peer_id)
        rewrite_messages(
            liar,
            CardResponse,
            lambda message: replace(
                message, sealed_cards=tuple(map(LIES[lie], message.sealed_cards))
            ),
        )
        await set_threshold_before_meeting(swarm, threshold)
        assert any(m.sealed_cards for m in recorder.get_messages(CardResponse, liar, swarm["me"]))
        assert "owner" in await get_suggested_labels(swarm, "me")
        recorder.clear()
        await trio.sleep(DAY)
        assert not recorder.get_messages(CardRequest, swarm["me"])


@pytest.mark.parametrize(("is_sealed", "max_request_count"), [(True, 1), (False, 40)])
async def test_friend_who_never_gives_card_gets_few_requests(
    autojump_clock, is_sealed, max_request_count
):
    recorder = FrameRecorder()
    async with open_swarm(build_graph(1), settings=SETTINGS, message_tap=recorder) as swarm:

        def withhold_cards(message):
            sealed_cards = [
                SealedCard(
                    tags.compute_tag(key, card.peer_id).to_bytes(8, "little"), 2, bytes(32), b""
                )
                for key, card, _ in message.cards
            ]
            return CardResponse(message.serial, [], tuple(sealed_cards) if is_sealed else ())

        rewrite_messages(swarm["f0"], CardResponse, withhold_cards)
        await trio.sleep(DAY)
        assert 1 <= len(recorder.get_messages(CardRequest, swarm["me"])) <= max_request_count


async def test_unopenable_card_takes_no_slot():
    graph = build_graph(2, "f0-other")
    async with open_swarm(graph, settings=Settings(cards=1)) as swarm:
        await set_threshold_before_meeting(swarm, 3)
        assert [suggestion.name for suggestion in await swarm["me"].recommend(1)] == ["other"]


@pytest.mark.parametrize("decision", ["dismiss", "block"])
async def test_hidden_people_take_no_slot_and_are_not_requested_again(decision):
    recorder, graph = FrameRecorder(), parse_graph(f"me-hub {format_star('hub', 9)}")
    settings = Settings(cards=3, cards_given_per_day=9)
    async with open_swarm(graph, settings=settings, message_tap=recorder) as swarm:
        me, seen = swarm["me"], []
        for _ in range(3):
            await swarm.settle()
            suggestions = await me.recommend(3)
            assert len(suggestions) == 3
            for suggestion in suggestions:
                seen.append(suggestion.name)
                await getattr(me, decision)(suggestion.peer_id)
        assert sorted(seen) == [str(n) for n in range(9)]
        await swarm.settle()
        recorder.clear()
        for is_introducer in (False, True):  # evicts every cached card
            await swarm["hub"].set_consent(introducer=is_introducer)
            await swarm.settle()
        assert not recorder.get_messages(CardRequest, me)


@pytest.mark.parametrize("invalid", [0, 6, 1.5, "2"])
async def test_invalid_threshold_is_rejected(swarm_of, invalid):
    with pytest.raises(InvalidInputError, match="min_mutual_friends"):
        await (await swarm_of("a"))["a"].set_consent(min_mutual_friends=invalid)


@pytest.mark.parametrize(("threshold", "expected"), [(1, "acknowledged"), (2, "sent")])
async def test_request_gets_no_receipt_from_owner_with_threshold(threshold, expected):
    async with open_swarm(build_graph(2)) as swarm:
        await set_threshold_before_meeting(swarm, threshold)
        await swarm["me"].request_friend(swarm["owner"].peer_id)
        await swarm.settle()
        assert [request.name for request in swarm["owner"].requests()] == ["me"]
        assert [request.delivery for request in swarm["me"].sent_requests()] == [expected]
