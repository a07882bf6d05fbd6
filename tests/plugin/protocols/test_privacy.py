"""What each peer can learn from the messages that it receives."""

import logging

import numpy as np
import pytest
import trio
from support.graphs import build_clustered_graph, parse_graph
from support.messages import FrameRecorder, inject_messages
from support.oracle import Oracle
from support.peers import get_held_grant, get_identity, get_suggested_labels

from commonfinder.plugin import Settings
from commonfinder.plugin.crypto import bloom, tags
from commonfinder.plugin.wire.friendship import FriendshipUpdate, RecoveryRequest, RecoveryResponse
from commonfinder.plugin.wire.suggestions import (
    CardRequest,
    CardResponse,
    DigestUpdate,
    FilterRequest,
    FilterResponse,
    FilterUpdate,
    Subscription,
)
from commonfinder.sim_harness import open_swarm
from commonfinder.transport import Message, public_key_of


def compute_tag_for(requester, subject):
    opening = tags.derive_opening(get_identity(subject).listing_key, requester.peer_id)
    return tags.compute_tag(opening, subject.peer_id)


def get_added_tags(recorder, sender, receiver):
    updates = recorder.get_messages(DigestUpdate, sender, receiver)
    return {tag for update in updates for tag in tags.unpack(update.added).tolist()}


def filter_contains(message, owner, friend, key):
    salt = bloom.derive_salt(message.opening, owner.peer_id)
    witness = bloom.expand_witnesses([bloom.bind_witness(key, friend.peer_id)])
    return bloom.match_witnesses([(salt, [*filter(None, message.slices)])], witness).item()


async def test_stranger_id_is_received_only_with_card():
    graph, recorder = build_clustered_graph(60, 3, seed=5), FrameRecorder()
    async with open_swarm(graph, settings=Settings(cards=3), message_tap=recorder) as swarm:
        await swarm.settle()
        unidentified_count = 0
        for user in swarm:
            me = swarm[user]
            received = b"".join(frame for _, to, frame in recorder if to == me.peer_id)
            response = recorder.get_messages(CardResponse, receiver=me)
            card_owners = {swarm.label(card.peer_id) for m in response for _, card, _ in m.cards}
            assert len(card_owners) <= 9
            seen = {
                other
                for other in swarm
                if public_key_of(swarm[other].peer_id) in received
                or swarm[other].peer_id.encode() in received
            }
            assert seen == card_owners | set(graph.friends(user))
            unidentified_count += len(set(Oracle(graph).get_candidates(user)) - seen)
        assert unidentified_count > 1000


async def test_held_ids_and_keys_identify_only_own_friends():
    graph, recorder = build_clustered_graph(60, 3, seed=6), FrameRecorder()
    async with open_swarm(graph, message_tap=recorder) as swarm:
        await swarm.settle()
        for user in ("1", "40"):
            me, own_friends = swarm[user], set(graph.friends(user))
            grants = [get_held_grant(me, swarm[friend]) for friend in own_friends]
            for friend in own_friends:
                digest = get_added_tags(recorder, swarm[friend], me)
                filter_ = recorder.get_messages(FilterUpdate, swarm[friend], me)[-1]
                in_filter, in_digest = set(), set()
                for other in swarm:
                    id_ = swarm[other].peer_id
                    guesses = [id_.encode(), public_key_of(id_), public_key_of(id_)[:16]]
                    if other in own_friends:
                        guesses.append(get_held_grant(me, swarm[other]).witness_key)
                    if any(
                        filter_contains(filter_, swarm[friend], swarm[other], guess)
                        for guess in guesses
                    ):
                        in_filter.add(other)
                    keys = [guesses[2], *[grant.listing_key for grant in grants]]
                    if digest & {
                        tags.compute_tag(tags.derive_opening(k, me.peer_id), id_) for k in keys
                    }:
                        in_digest.add(other)
                assert in_filter == in_digest == own_friends & set(graph.friends(friend))


async def test_tags_differ_between_subscribers():
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("a-hub b-hub c-hub d-hub"), message_tap=recorder) as swarm:
        await swarm.settle()
        for_a, for_b = (get_added_tags(recorder, swarm["hub"], swarm[label]) for label in "ab")
        assert len(for_a) == len(for_b) == 3
        assert not for_a & for_b


async def test_acknowledged_block_withholds_tag_and_card():
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("a-b b-c b-d"), message_tap=recorder) as swarm:
        a, b, c = (swarm[label] for label in "abc")
        await swarm.settle()
        assert compute_tag_for(a, c) in get_added_tags(recorder, b, a)
        await c.block(a.peer_id)
        while c.unacknowledged():
            await trio.lowlevel.checkpoint()
        recorder.clear()
        requested = np.sort(
            np.array([compute_tag_for(a, c), compute_tag_for(a, swarm["d"])], np.uint64)
        )
        # Reporting no held version forces a snapshot of the digest.
        a._context.channels.forget_topic(b.peer_id, DigestUpdate)
        a._context.channels[b.peer_id].is_envelope_required = True
        inject_messages(a, b, Subscription(100, True), CardRequest(1, tags.pack(requested)))
        await c.set_name("renewed")
        await swarm.settle()
        assert get_added_tags(recorder, b, a) == {compute_tag_for(a, swarm["d"])}
        assert {
            card.name for m in recorder.get_messages(CardResponse, b, a) for _, card, _ in m.cards
        } == {"d"}
        assert set(await get_suggested_labels(swarm, "a")) == {"d"}
        assert set(await get_suggested_labels(swarm, "d")) == {"a", "c"}


@pytest.mark.parametrize("private_side", ["doctor", "patient"])
async def test_private_friendship_is_absent_from_filters_and_digests(private_side):
    recorder = FrameRecorder()
    async with open_swarm(
        parse_graph("doctor-x patient-y doctor-z patient-z"), message_tap=recorder
    ) as swarm:
        pair = [swarm["doctor"], swarm["patient"]]
        await swarm.settle()
        for first, other in (pair, pair[::-1]):
            await first.add_friend(
                other.peer_id, other.addresses, private=first.name == private_side
            )
        await swarm.settle()
        for first, other in (pair, pair[::-1]):
            assert [f.private for f in first.friends() if f.peer_id == other.peer_id] == [True]
            filters = recorder.get_messages(FilterUpdate, first)
            assert any(
                filter_contains(f, first, swarm["z"], get_identity(swarm["z"]).witness_key)
                for f in filters
            )
            assert not any(
                filter_contains(f, first, other, get_identity(other).witness_key) for f in filters
            )
            assert (
                max(
                    int.from_bytes(m.friend_count)
                    for m in recorder.get_messages(DigestUpdate, first)
                )
                == 2
            )
            assert not get_added_tags(recorder, first, other)
            assert not any(
                compute_tag_for(swarm[w], other) in get_added_tags(recorder, first, swarm[w])
                for w in "xyz"
            )
            assert other.name not in await get_suggested_labels(swarm, first.name)


async def test_card_request_does_not_reveal_private_friend():
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("patient doctor-b x-b"), message_tap=recorder) as swarm:
        patient, doctor = swarm["patient"], swarm["doctor"]
        await patient.add_friend(doctor.peer_id, doctor.addresses, private=True)
        await doctor.add_friend(patient.peer_id)
        await swarm.settle()
        await swarm.befriend("patient", "b")
        await swarm.settle()
        (requested,) = recorder.get_messages(CardRequest, patient, swarm["b"])
        assert set(tags.unpack(requested.tags)) == get_added_tags(recorder, swarm["b"], patient)
        assert await get_suggested_labels(swarm, "patient") == {"x": {"b"}}


async def test_witness_key_rotates_immediately_on_block_and_within_day_on_removal(
    autojump_clock,
):
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("w-blocked w-removed w-b"), message_tap=recorder) as swarm:
        w, b = swarm["w"], swarm["b"]
        await swarm.settle()

        def is_key_in_filter(key):
            return filter_contains(recorder.get_messages(FilterUpdate, b, w)[-1], b, w, key)

        key = get_held_grant(swarm["blocked"], w).witness_key
        assert is_key_in_filter(key)
        await w.block(swarm["blocked"].peer_id)
        await swarm.settle()
        assert not is_key_in_filter(key)
        key = get_held_grant(swarm["removed"], w).witness_key
        await w.remove_friend(swarm["removed"].peer_id)
        await swarm.settle()
        assert is_key_in_filter(key)
        await trio.sleep(26 * 3600)
        assert not is_key_in_filter(key)


@pytest.mark.parametrize("block_count", [2, 9, 20])
async def test_key_rotations_keep_mutual_count_with_offline_friend(block_count):
    strangers = [f"s{index}" for index in range(block_count)]
    async with open_swarm(parse_graph("a-b a-w b-w " + " ".join(strangers))) as swarm:
        await swarm.settle()
        await swarm.set_online("b", False)
        for label in strangers:
            await swarm["w"].block(swarm[label].peer_id)
            await swarm.settle()
        assert await swarm["a"].mutual_friends(swarm["b"].peer_id) == [swarm["w"].peer_id]


@pytest.mark.parametrize("is_public", [True, False])
async def test_stranger_receives_at_most_padded_filter(is_public):
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("a-b a-c stranger"), message_tap=recorder) as swarm:
        a, stranger = swarm["a"], swarm["stranger"]
        await a.set_consent(public=is_public)
        await swarm.settle()
        await stranger._driver.transport.connect(a.peer_id, a.addresses)
        probes = (
            FriendshipUpdate(1, 0),
            RecoveryRequest(1),
            Subscription(100, True),
            FilterRequest(),
        )
        inject_messages(stranger, a, *probes)
        await swarm.settle()
        *refusals, response = recorder.get_messages(Message, a, stranger)
        assert refusals == [FriendshipUpdate(0, 1), RecoveryResponse(1, None, None)]
        assert type(response) is FilterResponse
        bits = [int.from_bytes(slice_).bit_count() for slice_ in response.slices]
        assert bits == [pytest.approx(2028, abs=90)] * is_public


async def test_card_quota_persists_across_restart(autojump_clock):
    graph = parse_graph(" ".join(f"hub-{n}" for n in range(20)))
    async with open_swarm(graph, settings=Settings(cards_given_per_day=5)) as swarm:
        await swarm.settle()
        await swarm.restart("hub")
        await swarm.settle()
        assert len(await get_suggested_labels(swarm, "0")) == 5
        await trio.sleep(26 * 3600)
        assert len(await get_suggested_labels(swarm, "0")) == 10


async def test_logs_and_reprs_contain_no_name_id_or_key(caplog):
    caplog.set_level(logging.DEBUG)
    async with open_swarm(parse_graph("Zebedee-Quentin Quentin-Xanthe"), "libp2p") as swarm:
        await swarm.settle()
        inject_messages(swarm["Quentin"], swarm["Xanthe"], ["Zebedee"])
        await swarm["Zebedee"].block(swarm["Quentin"].peer_id)
        await swarm.settle()
        assert "dropped" in caplog.text
        for user in swarm:
            me = get_identity(swarm[user])
            text = caplog.text + repr(me)
            assert user not in text
            assert swarm[user].peer_id[-12:] not in text
            for key in (me.seed, me.witness_key, me.listing_key):
                assert key.hex() not in text
                assert repr(key) not in text
