"""Friends who send false data or violate the protocol."""

import numpy as np
import pytest
import trio
from msgspec.structs import replace
from support.graphs import parse_graph
from support.messages import (
    FrameRecorder,
    build_digest,
    build_unchecked_message,
    ignore_messages,
    inject_messages,
)
from support.peers import get_held_grant, get_identity, get_suggested_labels

from commonfinder.plugin import Settings
from commonfinder.plugin.crypto import tags
from commonfinder.plugin.limits import FINGERPRINT_BYTES
from commonfinder.plugin.wire.cards import issue_card
from commonfinder.plugin.wire.friendship import (
    AddressUpdate,
    CardUpdate,
    FriendshipUpdate,
    GrantUpdate,
)
from commonfinder.plugin.wire.grants import GrantVersionToken
from commonfinder.plugin.wire.suggestions import (
    PICK_DTYPE,
    CardRequest,
    CardResponse,
    DigestUpdate,
    FilterUpdate,
    PickList,
)
from commonfinder.sim_harness import open_swarm

VERSION_TOKEN = GrantVersionToken(1, bytes(FINGERPRINT_BYTES), bytes(16))
GRAPH = "me-attacker me-f me-g f-c g-c f-g attacker-c attacker-d"


def pack_tags(*values):
    return tags.pack(np.sort(np.array(values, np.uint64)))


def derive_opening_and_tag(requester, subject):
    opening = tags.derive_opening(get_identity(subject).listing_key, requester.peer_id)
    return opening, tags.compute_tag(opening, subject.peer_id)


def build_card_response(requester, provider, cards):
    """Return a response with the serial of the latest request that `provider` was sent."""
    return CardResponse(requester._profile.sent_card_requests[provider.peer_id].serial, list(cards))


def is_online(me, friend):
    return next(f.online for f in me.friends() if f.peer_id == friend.peer_id)


async def test_understated_friend_count_adds_at_most_one_to_score():
    async with open_swarm(parse_graph("me-attacker me-f attacker-f attacker-c")) as swarm:
        me = swarm["me"]
        await swarm.settle()
        inject_messages(swarm["attacker"], me, build_digest(1, b""))
        await swarm.settle()
        assert [(suggestion.mutual, suggestion.score) for suggestion in await me.recommend()] == [
            (1, 1.0)
        ]


async def test_duplicate_tag_counts_once():
    async with open_swarm(parse_graph(GRAPH)) as swarm:
        me = swarm["me"]
        await swarm.settle()
        duplicate = build_digest(3, pack_tags(derive_opening_and_tag(me, swarm["c"])[1]))
        inject_messages(swarm["attacker"], me, duplicate, duplicate)
        await swarm.settle()
        assert (await get_suggested_labels(swarm, "me"))["c"] == {"f", "g", "attacker"}


async def test_fabricated_tags_for_one_person_are_not_summed():
    async with open_swarm(parse_graph(GRAPH)) as swarm:
        me, attacker, c, d = (swarm[label] for label in ("me", "attacker", "c", "d"))
        await swarm.settle()
        ignore_messages(attacker, CardRequest)
        cards = [
            (bytes([n]) * 16, get_identity(label).card, b"") for n in range(9) for label in (c, d)
        ]
        fabricated = pack_tags(
            *[tags.compute_tag(opening, card.peer_id) for opening, card, _ in cards]
        )
        inject_messages(attacker, me, build_digest(1, fabricated))
        await swarm.settle()
        inject_messages(attacker, me, build_card_response(me, attacker, cards))
        await swarm.settle()
        assert len(me._profile.cards) == 20
        for rank in ("best", "mutual"):
            result = await me.recommend(50, rank)
            assert [(item.name, item.mutual) for item in result] == [("c", 3), ("d", 1)]
            assert result[1].score == 1


async def test_card_that_does_not_match_tag_is_rejected(autojump_clock):
    async with open_swarm(parse_graph("me-attacker me-f attacker-c f-c accomplice")) as swarm:
        me, attacker, c, accomplice = (
            swarm[label] for label in ("me", "attacker", "c", "accomplice")
        )
        ignore_messages(attacker, CardRequest)
        await swarm.set_online("f", False)
        await swarm.settle()
        mismatched_card = get_identity(accomplice).card
        cards = (
            (derive_opening_and_tag(me, c)[0], mismatched_card, b""),
            (derive_opening_and_tag(me, accomplice)[0], mismatched_card, b""),
        )
        inject_messages(
            attacker, me, build_card_response(me, attacker, cards), CardResponse(0, list(cards))
        )
        await swarm.settle()
        assert await me.recommend() == []
        await swarm.set_online("f", True)
        await swarm.settle()
        assert await get_suggested_labels(swarm, "me") == {"c": {"attacker", "f"}}


@pytest.mark.parametrize("repeated_action", ["none", "snapshot", "reconnect"])
async def test_fabricated_tags_do_not_displace_real_suggestions(repeated_action, autojump_clock):
    graph = "me-attacker me-f " + " ".join(f"f-{n}" for n in range(8))
    async with open_swarm(parse_graph(graph), settings=Settings(cards=5)) as swarm:
        me = swarm["me"]
        ignore_messages(swarm["attacker"], CardRequest)
        await swarm.set_online("f", False)
        await swarm.settle()
        inject_messages(
            swarm["attacker"], me, build_digest(1, pack_tags(*range(1, 1000)), is_snapshot=True)
        )
        await swarm.set_online("f", True)
        for _ in range(30):
            await trio.sleep(1)
            if repeated_action == "reconnect":
                await swarm.restart("attacker")
                ignore_messages(swarm["attacker"], CardRequest)
                await swarm.settle()
            if repeated_action != "none":
                inject_messages(
                    swarm["attacker"],
                    me,
                    build_digest(1, pack_tags(*range(1, 1000)), is_snapshot=True),
                )
        assert len(await me.recommend()) == 5


async def test_copied_filter_matches_no_friend():
    async with open_swarm(parse_graph(GRAPH)) as swarm:
        me, attacker, c = swarm["me"], swarm["attacker"], swarm["c"]
        await swarm.settle()
        assert len(await me.mutual_friends(c.peer_id)) == 3
        copied = tuple(c._components.filter_publisher._filter.slices)
        inject_messages(attacker, me, FilterUpdate(get_identity(c).filter_opening, copied))
        await swarm.settle()
        assert await me.mutual_friends(attacker.peer_id) == []


async def test_copied_witness_key_changes_no_score():
    async with open_swarm(parse_graph("me-attacker me-w attacker-w me-f w-f f-c f-d")) as swarm:
        me, attacker = swarm["me"], swarm["attacker"]
        await swarm.settle()
        before = await me.recommend()
        copied, held = (
            get_held_grant(attacker, swarm["w"]).witness_key,
            get_held_grant(me, attacker),
        )
        update = GrantUpdate(
            replace(held, witness_key=copied), VERSION_TOKEN, held.compute_fingerprint()
        )
        inject_messages(attacker, me, update)
        await swarm.settle()
        assert get_held_grant(me, attacker).witness_key == copied
        assert await me.recommend() == before
        assert await me.mutual_friends(swarm["f"].peer_id) == [swarm["w"].peer_id]


async def test_fabricated_tag_does_not_displace_honest_friend():
    async with open_swarm(parse_graph("me-attacker me-f f-c")) as swarm:
        me, attacker, card = swarm["me"], swarm["attacker"], get_identity(swarm["c"]).card
        await swarm.settle()
        ignore_messages(attacker, CardRequest)
        lowest = min(
            (bytes([n]) * 16 for n in range(256)), key=lambda o: tags.compute_tag(o, card.peer_id)
        )
        inject_messages(
            attacker, me, build_digest(9, pack_tags(tags.compute_tag(lowest, card.peer_id)))
        )
        await swarm.settle()
        inject_messages(attacker, me, build_card_response(me, attacker, [(lowest, card, b"")]))
        await swarm.settle()
        assert await get_suggested_labels(swarm, "me") == {"c": {"f", "attacker"}}


async def test_renewing_friendship_does_not_reset_card_quota():
    graph = parse_graph(" ".join(f"hub-{n}" for n in range(20)))
    recorder = FrameRecorder()
    async with open_swarm(
        graph, settings=Settings(cards_given_per_day=5), message_tap=recorder
    ) as swarm:

        def get_sent_card_counts():
            return [len(m.cards) for m in recorder.get_messages(CardResponse, receiver=swarm["0"])]

        await swarm.settle()
        before = get_sent_card_counts()
        assert sum(before) == 5
        epoch = swarm["hub"]._profile.contacts[swarm["0"].peer_id].epoch
        inject_messages(swarm["0"], swarm["hub"], FriendshipUpdate(0, ended_epoch=epoch))
        await swarm.settle()
        assert swarm["hub"]._profile.contacts.get(swarm["0"].peer_id) is None
        await swarm.restart("0")
        await swarm.settle()
        await swarm.befriend("0", "hub")
        await swarm.settle()
        assert swarm["0"].friends()[0].online
        assert set(get_sent_card_counts()[len(before) :]) == {0}


async def test_expired_card_does_not_hide_its_owner(autojump_clock):
    async with open_swarm(parse_graph("me-attacker me-f attacker-c f-c")) as swarm:
        me, c = swarm["me"], swarm["c"]
        ignore_messages(swarm["attacker"], CardRequest)
        await swarm.set_online("f", False)
        await swarm.settle()
        expired_card = issue_card(get_identity(c).seed, "c", 1_000_000)
        inject_messages(
            swarm["attacker"],
            me,
            build_card_response(
                me, swarm["attacker"], [(derive_opening_and_tag(me, c)[0], expired_card, b"")]
            ),
        )
        await swarm.set_online("f", True)
        await swarm.settle()
        assert set(await get_suggested_labels(swarm, "me")) == {"c"}


async def test_tag_collision_between_friends_is_tolerated(monkeypatch):
    monkeypatch.setattr(tags, "derive_subject_key", lambda peer_id: bytes(16))
    async with open_swarm(parse_graph("me-hub hub-a hub-b hub-c")) as swarm:
        get_identity(swarm["a"]).listing_key = get_identity(swarm["b"]).listing_key
        await swarm["a"].set_consent()
        await swarm.settle()
        assert len(await get_suggested_labels(swarm, "me")) == 2


def build_violations(swarm):
    me, c = swarm["me"], swarm["c"]
    opening, tag = derive_opening_and_tag(me, c)
    card = get_identity(c).card
    renamed = [card.public_key, card.expires + 1, "Mallory", card.signature]
    no_keys = False, False, False, None, None, b""
    return {
        "repeated tag": [
            build_unchecked_message(
                DigestUpdate, b"\0\3", b"\0\0", False, True, pack_tags(tag, tag, tag), b""
            )
        ],
        "truncated tag": [
            build_unchecked_message(DigestUpdate, b"\0\3", b"\0\0", False, True, b"12345", b"")
        ],
        "count of the wrong type": [
            build_unchecked_message(DigestUpdate, -1, b"\0\0", False, True, b"", b"")
        ],
        "oversized digest": [
            build_digest(3, pack_tags(*range(start, start + 600))) for start in (1, 7000)
        ],
        "overfull slice": [build_unchecked_message(FilterUpdate, bytes(16), [b"\xff" * 512])],
        "slice never sent": [FilterUpdate(bytes(16), (None, None))],
        "altered card": [build_unchecked_message(CardResponse, 0, [[opening, renamed, b""]])],
        "card of another peer": [CardUpdate(card)],
        "escape sequence in a name": [
            build_unchecked_message(GrantUpdate, ["\x1b[2J", *no_keys], VERSION_TOKEN, b"")
        ],
        "bidirectional override in a name": [
            build_unchecked_message(GrantUpdate, ["a\u202eb", *no_keys], VERSION_TOKEN, b"")
        ],
        "escape sequence in an address": [
            build_unchecked_message(AddressUpdate, [1, ["/\x1b[2J"], bytes(64)])
        ],
        "truncated pick": [build_unchecked_message(PickList, b"\xff\x00\x00\x00")],
        "pick without a score": [build_unchecked_message(PickList, bytes(8) + b"\xff\x7f")],
        "message without a type tag": [["text"]],
    }


@pytest.mark.parametrize("violation_index", range(14))
async def test_protocol_violation_closes_link_and_preserves_state(violation_index, autojump_clock):
    async with open_swarm(parse_graph(GRAPH)) as swarm:
        me, attacker = swarm["me"], swarm["attacker"]
        await swarm.settle()
        before = await me.recommend(), me.friends(), get_held_grant(me, attacker)
        name, messages = list(build_violations(swarm).items())[violation_index]
        inject_messages(attacker, me, *messages)
        await swarm.settle()
        assert not is_online(me, attacker), name
        await trio.sleep(5)
        assert (await me.recommend(), me.friends(), get_held_grant(me, attacker)) == before, name


async def test_unknown_message_type_is_skipped_and_link_stays_open(swarm_of):
    swarm = await swarm_of("me-f f-c")
    me, friend = swarm["me"], swarm["f"]
    inject_messages(friend, me, [999], build_digest(1, b"", is_snapshot=True))
    await swarm.settle()
    assert is_online(me, friend)
    assert await me.recommend() == []


async def test_pick_outside_digest_is_ignored():
    recorder = FrameRecorder()
    async with open_swarm(parse_graph(GRAPH), message_tap=recorder) as swarm:
        me = swarm["me"]
        await swarm.settle()
        expected = await me.recommend(rank="estimate")
        recorder.clear()
        inject_messages(swarm["attacker"], me, PickList(np.array([(7, 999)], PICK_DTYPE).tobytes()))
        await swarm.settle()
        assert recorder.get_messages(PickList, receiver=me)
        assert not recorder.get_messages(CardRequest, me)
        assert await me.recommend(rank="estimate") == expected
