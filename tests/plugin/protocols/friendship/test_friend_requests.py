"""Friend requests, which mutual friends forward."""

import pytest
import trio
from msgspec.structs import replace
from nacl.public import SealedBox
from nacl.signing import SigningKey
from support.graphs import parse_graph
from support.messages import FrameRecorder, inject_messages, rewrite_messages
from support.peers import get_identity

from commonfinder.plugin import InvalidInputError, RequestsChanged, Settings, UnknownError
from commonfinder.plugin.wire.friend_requests import (
    FriendRequestMessage,
    RequestKind,
    open_request,
    seal_request,
)
from commonfinder.plugin.wire.friendship import RoutedBatch
from commonfinder.sim_harness import open_swarm
from commonfinder.transport import public_key_of

DAY = 24 * 3600
NO_TRAINING = Settings(training_interval=None)


def are_friends(first, second):
    friend_ids = [{friend.peer_id for friend in peer.friends()} for peer in (first, second)]
    assert (second.peer_id in friend_ids[0]) == (first.peer_id in friend_ids[1])
    return second.peer_id in friend_ids[0]


def get_routed_messages(recorder, sender, receiver):
    batches = recorder.get_messages(RoutedBatch, sender, receiver)
    return [message for batch in batches for message in batch.messages]


def open_routed_message(message, recipient):
    return open_request(message.sealed, get_identity(recipient).seed)


async def send_request(swarm, sender="a", recipient="c", note=""):
    await swarm.settle()
    await swarm[sender].request_friend(swarm[recipient].peer_id, note)
    await swarm.settle()


async def test_request_is_sealed_and_addresses_are_sent_only_on_accept():
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("a-b b-c"), message_tap=recorder) as swarm:
        a, b, c = (swarm[label] for label in "abc")
        events = c.events()
        await send_request(swarm, note="We met\n in  Oslo")
        (request,) = c.requests()
        assert (request.peer_id, request.name, request.via) == (a.peer_id, "a", b.peer_id)
        assert request.note == a.sent_requests()[0].note == "We met in Oslo"
        assert await a.recommend() == await c.recommend() == b.requests() == []
        while await anext(events) != RequestsChanged():
            pass
        (routed,) = get_routed_messages(recorder, b, c)
        assert b"Oslo" not in routed.sealed
        assert open_routed_message(routed, b) is None
        assert open_routed_message(routed, c).addresses == ()
        assert not any(
            {sender, recipient} == {a.peer_id, c.peer_id} for sender, recipient, _ in recorder
        )
        await c.accept(a.peer_id)
        await c.accept(a.peer_id)
        await swarm.settle()
        await c.accept(a.peer_id)
        assert are_friends(a, c)
        assert a.sent_requests() == c.requests() == a.pending() == c.pending() == []
        receipt, acceptance = get_routed_messages(recorder, b, a)
        assert open_routed_message(receipt, a).addresses == ()
        assert open_routed_message(acceptance, a).addresses == tuple(c.addresses)
        assert len(acceptance.sealed) == len(receipt.sealed) == len(routed.sealed)


async def test_request_is_queued_at_each_hop_across_restarts_over_libp2p():
    async with open_swarm(parse_graph("a-b b-c"), "libp2p") as swarm:

        async def restart_with_online(*online):
            for label in "abc":
                await swarm.set_online(label, label in online)
                await swarm.restart(label)
            await swarm.settle()

        await swarm.settle()
        await restart_with_online("a")
        await send_request(swarm)
        await restart_with_online("a", "b")
        await restart_with_online("b", "c")
        await restart_with_online("c")
        await swarm["c"].accept(swarm["a"].peer_id)
        await restart_with_online("b", "c")
        await restart_with_online("a", "b")
        await restart_with_online("a", "c")
        assert are_friends(swarm["a"], swarm["c"])


async def test_request_follows_search_route():
    async with open_swarm(parse_graph("a-r1 r1-r2 r2-r3 r3-c")) as swarm:
        await swarm["c"].set_attributes({"job": "vet"})
        await swarm["c"].set_consent(introducer=False)
        (unnamed,) = (await swarm["a"].search({"job": "vet"})).unnamed_matches
        with pytest.raises(UnknownError, match="invite"):
            await send_request(swarm)
        await swarm["a"].reveal_match(unnamed.match_id)
        await send_request(swarm)
        assert swarm["c"].requests()[0].via == swarm["r3"].peer_id
        await swarm["c"].accept(swarm["a"].peer_id)
        await swarm.settle()
        assert are_friends(swarm["a"], swarm["c"])


async def test_decline_is_undetectable_and_final_for_thirty_days(autojump_clock):
    recorder = FrameRecorder()
    async with open_swarm(
        parse_graph("a-b b-c"), settings=NO_TRAINING, message_tap=recorder
    ) as swarm:
        a, c = swarm["a"], swarm["c"]
        await send_request(swarm)
        recorder.clear()
        await c.decline(a.peer_id)
        await swarm.settle()
        assert not recorder.get_messages(RoutedBatch, c)
        for method in (c.accept, c.decline):
            with pytest.raises(InvalidInputError, match="no request"):
                await method(a.peer_id)
        await send_request(swarm, note="please")
        assert (c.requests(), len(a.sent_requests())) == ([], 1)
        # A receipt is sent as for any request, so that the decline cannot be inferred.
        (reply,) = get_routed_messages(recorder, c, swarm["b"])
        assert open_routed_message(reply, a).kind is RequestKind.RECEIPT
        await trio.sleep(31 * DAY)
        assert a.sent_requests() == []
        await send_request(swarm)
        assert len(c.requests()) == 1


@pytest.mark.parametrize("is_simultaneous", [True, False])
async def test_simultaneous_requests_create_friendship(is_simultaneous):
    async with open_swarm(parse_graph("a-b b-c")) as swarm:
        await swarm.settle()
        await swarm.set_online("b", not is_simultaneous)
        await send_request(swarm, "a", "c")
        await send_request(swarm, "c", "a")
        await swarm.set_online("b", True)
        await swarm.settle()
        assert are_friends(swarm["a"], swarm["c"])
        assert swarm["a"].requests() == swarm["c"].requests() == []


@pytest.mark.parametrize("remover", ["a", "c"])
@pytest.mark.parametrize("delivered", [True, False])
async def test_removed_forwarder_is_replaced(remover, delivered):
    async with open_swarm(parse_graph("a-b b-c a-d d-c")) as swarm:
        a, c = swarm["a"], swarm["c"]
        await swarm.settle()
        await swarm.set_online("c", delivered)
        await send_request(swarm)
        await swarm[remover].remove_friend(a.sent_requests()[0].via)
        await swarm.set_online("c", True)
        await swarm.settle()
        await c.accept(a.peer_id)
        await swarm.settle()
        assert are_friends(a, c)


async def test_accept_without_route_raises():
    async with open_swarm(parse_graph("a-b b-c")) as swarm:
        await send_request(swarm)
        await swarm["c"].remove_friend(swarm["b"].peer_id)
        with pytest.raises(UnknownError, match="invite"):
            await swarm["c"].accept(swarm["a"].peer_id)
        assert len(swarm["c"].requests()) == 1


async def test_replayed_request_and_acceptance_are_ignored():
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("a-b b-c"), message_tap=recorder) as swarm:
        a, b, c = (swarm[label] for label in "abc")
        await send_request(swarm)
        await c.accept(a.peer_id)
        await swarm.settle()
        old_request, old_accept = (
            get_routed_messages(recorder, b, c)[0],
            get_routed_messages(recorder, b, a)[-1],
        )
        assert open_routed_message(old_accept, a).kind is RequestKind.ACCEPT
        await a.remove_friend(c.peer_id)
        await swarm.settle()
        # Otherwise deduplication by message id would discard the replay first.
        c._profile.received_message_ids.remove(b.peer_id)
        inject_messages(b, c, RoutedBatch([old_request]))
        await swarm.settle()
        assert c.requests() == []
        await send_request(swarm)
        a._profile.received_message_ids.remove(b.peer_id)
        inject_messages(b, a, RoutedBatch([old_accept]))
        await swarm.settle()
        assert (a.pending(), len(a.sent_requests())) == ([], 1)
        await c.accept(a.peer_id)
        await swarm.settle()
        assert are_friends(a, c)


@pytest.mark.parametrize("fault", ["altered", "forged", "readdressed"])
async def test_altered_or_forged_request_is_discarded(fault):
    async with open_swarm(parse_graph("a-b b-c")) as swarm:
        a, b, c = (swarm[label] for label in "abc")

        def tamper(routed):
            message = FriendRequestMessage(
                RequestKind.REQUEST, bytes(16), routed.expires, get_identity(a).card, "pay me", ()
            )
            forged = seal_request(message, get_identity(b).seed, public_key_of(c.peer_id))
            for_b = seal_request(message, get_identity(a).seed, public_key_of(b.peer_id))
            sealed = {
                "altered": routed.sealed[:99]
                + bytes([routed.sealed[99] ^ 1])
                + routed.sealed[100:],
                "forged": forged,
                "readdressed": reseal_request(for_b, b, c),
            }
            return replace(routed, sealed=sealed[fault])

        rewrite_messages(b, RoutedBatch, lambda batch: RoutedBatch([*map(tamper, batch.messages)]))
        await send_request(swarm)
        assert c.requests() == []


def reseal_request(sealed, reader, recipient):
    reader_key, recipient_key = (
        SigningKey(get_identity(p).seed).to_curve25519_private_key() for p in (reader, recipient)
    )
    return SealedBox(recipient_key.public_key).encrypt(SealedBox(reader_key).decrypt(sealed))


async def test_withdrawn_or_blocked_request_is_removed():
    async with open_swarm(parse_graph("a-b b-c d-b")) as swarm:
        c = swarm["c"]
        await send_request(swarm)
        await swarm["a"].remove_friend(c.peer_id)
        await swarm.settle()
        assert c.requests() == swarm["a"].sent_requests() == []
        await swarm.set_online("c", False)
        await send_request(swarm, "d")
        await c.block(swarm["d"].peer_id)
        await swarm.set_online("c", True)
        await swarm.settle()
        assert c.requests() == []


async def test_request_expires_at_every_hop(autojump_clock):
    async with open_swarm(parse_graph("a-b b-c b-d"), settings=NO_TRAINING) as swarm:
        await swarm.settle()
        await swarm.set_online("d", False)
        for recipient in "cd":
            await send_request(swarm, recipient=recipient)
        await trio.sleep(21 * DAY + 3700)
        assert not swarm["b"]._profile.tables["post"]
        await swarm.set_online("d", True)
        await swarm.settle()
        assert swarm["a"].sent_requests() == swarm["c"].requests() == swarm["d"].requests() == []
        assert len(await swarm["a"].recommend()) == 2


async def test_note_must_be_short_plain_text():
    async with open_swarm(parse_graph("a-b b-c")) as swarm:
        for note, cause in (("x" * 201, "at most 200"), ("\x1b[2J", "control"), (None, "text")):
            with pytest.raises(InvalidInputError, match=cause):
                await send_request(swarm, note=note)
        with pytest.raises(InvalidInputError, match="already"):
            await send_request(swarm, recipient="b")
        await swarm["a"].set_name("\U0001f600" * 80)
        await send_request(swarm, note="\U0001f600" * 200)
        assert len(swarm["c"].requests()[0].note) == 200


@pytest.mark.parametrize("return_day", [18, 23])
async def test_late_acceptance_arrives_or_expires_on_both_sides(return_day, autojump_clock):
    async with open_swarm(parse_graph("a-b b-c"), settings=NO_TRAINING) as swarm:
        await send_request(swarm)
        await swarm.set_online("a", False)
        await trio.sleep(13 * DAY)
        await swarm["c"].accept(swarm["a"].peer_id)
        await trio.sleep((return_day - 13) * DAY)
        await swarm.set_online("a", True)
        await swarm.settle()
        assert are_friends(swarm["a"], swarm["c"]) == (return_day == 18)
        assert swarm["c"].pending() == []


async def test_one_withdrawal_cancels_repeated_request():
    async with open_swarm(parse_graph("a-b b-c")) as swarm:
        await send_request(swarm)
        await swarm.set_online("a", False)
        await send_request(swarm, note="again")
        await swarm["a"].remove_friend(swarm["c"].peer_id)
        await swarm.set_online("a", True)
        await swarm.settle()
        assert swarm["c"].requests() == []


async def test_request_arrives_after_sender_clock_is_corrected(autojump_clock):
    async with open_swarm(parse_graph("a-b b-c"), settings=NO_TRAINING) as swarm:
        await swarm.settle()
        swarm.set_clock("a", 20 * DAY)
        await send_request(swarm)
        assert swarm["c"].requests() == []
        swarm.set_clock("a", 0)
        await trio.sleep(3700)
        assert len(swarm["c"].requests()) == 1


@pytest.mark.parametrize("action", ["block", "remove_friend"])
async def test_new_request_arrives_after_recipient_discarded_first(swarm_of, action):
    swarm = await swarm_of("a-b b-c")
    await send_request(swarm, note="first")
    await getattr(swarm["c"], action)(swarm["a"].peer_id)
    await swarm.settle()
    await swarm["c"].unblock(swarm["a"].peer_id)
    await send_request(swarm, note="second")
    assert [request.note for request in swarm["c"].requests()] == ["second"]


async def test_sent_request_shows_current_name_of_recipient(swarm_of):
    swarm = await swarm_of("a-b b-c")
    await send_request(swarm)
    await swarm["c"].set_name("Cyrene")
    await swarm.settle()
    assert swarm["a"].sent_requests()[0].name == "Cyrene"
    assert swarm["a"].labels()[swarm["c"].peer_id] == "Cyrene"
