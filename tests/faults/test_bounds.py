"""The storage and work that a friend's well-formed messages can cause are bounded."""

from random import Random

import pytest
import trio
from support.messages import inject_messages
from support.peers import get_friend_names

from commonfinder.plugin import InvalidInputError, Settings
from commonfinder.plugin.delivery.envelope import SEQUENCE_BYTES
from commonfinder.plugin.limits import DAY, HOUR
from commonfinder.plugin.protocols.friendship import barrier, request_forwarder, requests
from commonfinder.plugin.protocols.search import recommender
from commonfinder.plugin.wire.cards import issue_card
from commonfinder.plugin.wire.friend_requests import FriendRequestMessage, RequestKind, seal_request
from commonfinder.plugin.wire.friendship import (
    ROUTE_ID_BYTES,
    Ping,
    Pong,
    RoutedBatch,
    RoutedMessage,
)
from commonfinder.plugin.wire.search import RevealRequest, SearchBatch
from commonfinder.plugin.wire.search_sealing import REVEAL_BYTES
from commonfinder.plugin.wire.suggestions import CardRequest
from commonfinder.transport import public_key_of

NO_TRAINING = Settings(training_interval=None)


def forge_request(recipient, index, route_expires=None):
    random, expires = (
        Random(index).randbytes,
        int(recipient._driver._get_unix_time()) + request_forwarder.REQUEST_LIFETIME,
    )
    seed = random(32)
    request = FriendRequestMessage(
        RequestKind.REQUEST, random(16), expires, issue_card(seed, "Nobody", expires), "", ()
    )
    sealed = seal_request(request, seed, public_key_of(recipient.peer_id))
    return RoutedMessage(random(ROUTE_ID_BYTES), True, b"", route_expires or expires, sealed)


async def test_forged_requests_through_one_friend_do_not_displace_others(swarm_of, monkeypatch):
    monkeypatch.setattr(requests, "_MAX_INCOMING_REQUESTS", 5)
    monkeypatch.setattr(requests, "_MAX_REQUESTS_PER_FRIEND", 3)
    swarm = await swarm_of("me-liar me-friend friend-far")
    me = swarm["me"]
    inject_messages(
        swarm["liar"], me, RoutedBatch([forge_request(me, index) for index in range(9)])
    )
    await swarm.settle()
    await swarm["far"].request_friend(me.peer_id)
    await swarm.settle()
    assert sorted(request.name for request in me.requests()) == ["Nobody"] * 3 + ["far"]


async def test_request_keeps_its_route_if_the_forwarder_shortens_the_expiry(swarm_of):
    swarm = await swarm_of("me-liar", settings=NO_TRAINING)
    me = swarm["me"]
    inject_messages(swarm["liar"], me, RoutedBatch([forge_request(me, 0, route_expires=1)]))
    await swarm.settle()
    swarm.set_clock("me", 8 * DAY)
    await trio.sleep(2 * HOUR)
    assert [request.via for request in me.requests()] == [swarm["liar"].peer_id]


async def test_queue_for_an_offline_friend_is_bounded(swarm_of, monkeypatch):
    monkeypatch.setattr(request_forwarder, "_MAX_QUEUED_MESSAGES", 4)
    swarm = await swarm_of("liar-me me-offline")
    liar, me = swarm["liar"], swarm["me"]
    tag = liar._components.cards.get_tags_by_friend(swarm["offline"].peer_id)[me.peer_id].to_bytes(
        8, "little"
    )
    await swarm.set_online("offline", False)
    messages = [
        RoutedMessage(bytes(ROUTE_ID_BYTES), True, tag, 2**40, bytes([n])) for n in range(9)
    ]
    inject_messages(liar, me, RoutedBatch(messages))
    await swarm.settle()
    assert len(me._profile.queued_messages) == 4


async def test_routes_from_reveal_requests_are_bounded(swarm_of, monkeypatch):
    monkeypatch.setattr(recommender, "MAX_FORWARDED_REQUESTS", 8)
    swarm = await swarm_of("liar-me me-far")
    liar, me = swarm["liar"], swarm["me"]
    search_id = bytes.fromhex((await liar.search({"job": "baker"}, budget=1)).search_id)
    for index in range(50):
        request = RevealRequest(
            search_id, (0,), index.to_bytes(ROUTE_ID_BYTES), bytes(REVEAL_BYTES), b""
        )
        inject_messages(liar, me, SearchBatch([request]))
    await swarm.settle()
    assert len(me._profile.routes) == 8


async def test_pending_pings_are_bounded(swarm_of):
    swarm = await swarm_of("liar-me")
    inject_messages(swarm["liar"], swarm["me"], *map(Ping, range(1000)))
    await swarm.settle()
    pongs = [each for each in swarm.received("liar") if isinstance(each.message, Pong)]
    assert len(pongs) == barrier._MAX_PENDING_PINGS


async def test_card_requests_do_not_accumulate(swarm_of):
    swarm = await swarm_of("liar-me", settings=NO_TRAINING)
    inject_messages(swarm["liar"], swarm["me"], CardRequest(0, b""))
    await swarm.settle()
    before = swarm.snapshot("me")
    inject_messages(swarm["liar"], swarm["me"], *[CardRequest(0, b"")] * 100)
    await swarm.settle()
    assert swarm.snapshot("me") == before
    inject_messages(
        swarm["liar"], swarm["me"], *[CardRequest(serial, b"") for serial in range(100)]
    )
    await swarm.settle()
    assert len(swarm.snapshot("me")) == len(before)


@pytest.mark.parametrize("run_id", [b"\xff" * 6, b"\xff" * 5 + b"\xfd", b"\x10" * 6], ids=bytes.hex)
async def test_forged_acknowledgement_does_not_exhaust_run_ids(swarm_of, run_id):
    swarm = await swarm_of("liar-me me-friend", settings=NO_TRAINING)
    await swarm.set_online("me", False)
    swarm["liar"]._context.channels[swarm["me"].peer_id].inbound.sequence = run_id.ljust(
        SEQUENCE_BYTES, b"\0"
    )
    await swarm.set_online("me", True)
    await trio.sleep(60)
    await swarm.set_online("liar", False)
    for name in "ABCD":
        await swarm.restart("me")
        swarm["me"].resume()
        await swarm["me"].set_name(name)
        await trio.sleep(5)
        assert get_friend_names(swarm["friend"]) == [name]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [1e308, 10**400], ids=["float", "int"])
async def test_overflowing_coordinate_is_rejected(swarm_of, value):
    swarm = await swarm_of("me-friend")
    with pytest.raises(InvalidInputError):
        swarm["me"].estimate_many([[value] * 32])
