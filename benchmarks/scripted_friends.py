"""Thousands of scripted friends for one real peer.

Real peers for 5,000 friends with 300 friends each would not fit in memory. Scripted friends seal
real envelopes with real keys, filters, tags and cards. They acknowledge and answer what they
receive, but store none of it and never retransmit.
"""

import os
import random
import time
from contextlib import AsyncExitStack
from functools import cached_property
from itertools import batched, count

import numpy as np

from commonfinder.plugin.algorithms import coordinates
from commonfinder.plugin.algorithms.sampling import MAX_GROUPS_PER_FRIEND
from commonfinder.plugin.crypto import bloom, similarity, tags
from commonfinder.plugin.delivery import envelope
from commonfinder.plugin.delivery.keys import NO_PREKEY, KeyRing
from commonfinder.plugin.delivery.payload import (
    TOPIC_IDS,
    Entry,
    Payload,
    decode_payload,
    encode_payload,
)
from commonfinder.plugin.delivery.publications import compute_version
from commonfinder.plugin.limits import CARD_LIFETIME
from commonfinder.plugin.protocols.friendship.request_forwarder import REQUEST_LIFETIME
from commonfinder.plugin.state.records import LocalIdentity
from commonfinder.plugin.wire import friendship, search, search_sealing, suggestions, training
from commonfinder.plugin.wire.cards import Card, issue_card
from commonfinder.plugin.wire.friend_requests import FriendRequestMessage, RequestKind, seal_request
from commonfinder.plugin.wire.grants import Grant, create_version_token, sign_address_record
from commonfinder.plugin.wire.registry import LINK_CODEC, EnvelopeFrame
from commonfinder.transport import Message, Opener, Transport, peer_id_of_seed, public_key_of

FRIEND_COUNT = 300
"""Of each scripted friend, including the real peer."""
_MAX_MUTUAL_COUNT = 60
_STRANGERS_PER_FRIEND = 10
_MAX_ENVELOPE_BYTES = 120 * 1024


class Person:
    """A user's keys, and their tag as the real peer `hub_id` sees it."""

    def __init__(self, name: str, hub_id: str, rng: random.Random) -> None:
        self.name, self.seed = name, rng.randbytes(32)
        self.witness_key, self.listing_key = rng.randbytes(16), rng.randbytes(16)
        self.peer_id = peer_id_of_seed(self.seed)
        self.is_listed = True
        self.opening = tags.derive_opening(self.listing_key, hub_id)
        self.tag = tags.compute_tag(self.opening, self.peer_id)
        self.coordinate = bytes(rng.randrange(12) for _ in range(coordinates.DIMENSIONS))

    @cached_property
    def card(self) -> Card:
        return issue_card(self.seed, self.name, int(time.time()) + CARD_LIFETIME)


class ScriptedFriend:
    """The `Listener` of one transport, which has a link to the real peer only."""

    def __init__(
        self, person: Person, friends: list[Person], hub_id: str, transport: Transport
    ) -> None:
        self.person, self.transport = person, transport
        self.friends_by_tag = {friend.tag: friend for friend in friends}
        self._hub_id = hub_id
        identity = LocalIdentity(person.seed, person.name, b"", b"", b"", b"", os.urandom(32))
        self._keys = KeyRing(identity)
        self._static_key = self._keys.get_static_key(hub_id)
        self._body_key = b""
        self._sequences = count(1)
        self._last_header: envelope.Header | None = None
        self._held_versions: dict[int, int] = {}
        self._is_link_new = True
        self._grant_fingerprint = b""
        address_record = sign_address_record(person.seed, 1, ("/memory/0",))
        self._initial_messages: list[Message] = [
            friendship.FriendshipUpdate(1, 0),
            self.build_grant_update(),
            friendship.AddressUpdate(address_record),
            friendship.CardUpdate(person.card),
            suggestions.Subscription(1024, includes_filter=True),
            self._build_filter_update(),
            self._build_digest_update([*self.friends_by_tag], is_snapshot=True),
            training.CoordinateUpdate(person.coordinate),
        ]

    def build_grant_update(self) -> friendship.GrantUpdate:
        person = self.person
        grant = Grant(
            name=person.name,
            is_private=False,
            is_listed=person.is_listed,
            is_searchable=True,
            witness_key=person.witness_key,
            listing_key=person.listing_key,
            deny_set=tags.pad_deny_set(tags.unpack(b""), person.seed),
            decision_log=bytes(300),
        )
        replaced, self._grant_fingerprint = self._grant_fingerprint, grant.compute_fingerprint()
        token = create_version_token(person.seed, self._hub_id, 1, self._grant_fingerprint)
        return friendship.GrantUpdate(grant, token, replaced)

    def add_friend(self, person: Person) -> None:
        if person is not self.person and person.tag not in self.friends_by_tag:
            self.friends_by_tag[person.tag] = person
            self.send_messages(self._build_digest_update([person.tag], is_snapshot=False))

    def forward_request(self, index: int) -> None:
        """Deliver a friend request from the stranger at `index`, counted from the last."""
        sender = [*self.friends_by_tag.values()][-1 - index]
        expires = int(time.time()) + REQUEST_LIFETIME
        request = FriendRequestMessage(
            RequestKind.REQUEST, os.urandom(16), expires, sender.card, "", ()
        )
        sealed = seal_request(request, sender.seed, public_key_of(self._hub_id))
        route_id = os.urandom(friendship.ROUTE_ID_BYTES)
        routed = friendship.RoutedMessage(route_id, True, b"", expires, sealed)
        self.send_messages(friendship.RoutedBatch([routed]))

    def send_messages(self, *messages: Message) -> None:
        """Seal one envelope, which also acknowledges the last one received."""
        received, keys = self._last_header, self._keys
        assert received
        entries = [
            Entry(each, None if isinstance(each, friendship.Pong) else compute_version(each))
            for each in messages
        ]
        needs_ack = any(entry.version is not None for entry in entries)
        payload = encode_payload(Payload(needs_ack, self._held_versions, entries))
        header = envelope.Header(
            keys.public_prekey,
            keys.prekey_index,
            received.sender_prekey_index,
            next(self._sequences).to_bytes(envelope.SEQUENCE_BYTES),
            received.sequence,
        )
        sealed = envelope.seal_envelopes(
            header,
            payload,
            (self._static_key, self._body_key),
            self.person.peer_id,
            _MAX_ENVELOPE_BYTES,
            os.urandom,
        )
        self.transport.send(self._hub_id, [*map(EnvelopeFrame, sealed)])

    def link_up(self, peer_id: str) -> None:
        self._is_link_new = True

    def link_down(self, peer_id: str) -> None: ...

    def addresses_changed(self) -> None: ...

    def version_mismatch(self, peer_id: str) -> None: ...

    def received(self, peer_id: str, message: Message) -> None:
        assert isinstance(message, EnvelopeFrame)
        payload = self._open_envelope(message.data)
        replies, self._initial_messages = self._initial_messages, []
        for entry in payload.entries:
            if entry.version is not None:
                self._held_versions[TOPIC_IDS[type(entry.message)]] = entry.version
            if reply := self._build_reply(entry.message):
                replies.append(reply)
        if replies or payload.needs_ack or self._is_link_new:
            self._is_link_new = False
            self.send_messages(*replies)

    def _open_envelope(self, data: bytes) -> Payload:
        header = self._last_header = envelope.open_header(data, self._static_key, self._hub_id)
        assert header
        assert header.fragment_count == 1
        key = self._body_key = self._body_key or self._keys.derive_body_key(
            self._static_key, self._keys.prekey_index, header.sender_prekey
        )
        if header.receiver_prekey_index == NO_PREKEY:
            key = self._keys.derive_body_key(self._static_key, NO_PREKEY, b"")
        body = envelope.open_body(data, key)
        assert body
        return decode_payload(body)

    def _build_reply(self, message: Message) -> Message | None:
        match message:
            case friendship.Ping():
                return friendship.Pong(message.serial)
            case suggestions.CardRequest():
                people = map(self.friends_by_tag.__getitem__, tags.unpack(message.tags).tolist())
                entries = [(each.opening, each.card, each.coordinate) for each in people]
                return suggestions.CardResponse(message.serial, entries)
            case training.SampleRequest():
                return self._build_sample_response(message)
            case search.SearchBatch():
                queries = [q for q in message.messages if isinstance(q, search.SearchQuery)]
                return search.SearchBatch([*map(_build_search_answer, queries)])
        return None

    def _build_sample_response(self, request: training.SampleRequest) -> Message:
        """Each sample is one stranger, and every card's coordinate is unchanged."""
        strangers = [*self.friends_by_tag.values()][-MAX_GROUPS_PER_FRIEND:]
        samples: list[training.Sample | None] = [
            training.Sample(each.tag.to_bytes(tags.TAG_BYTES, "little"), each.coordinate)
            for each in strangers
            if request.held_checksums is not None
        ]
        query_count = len(request.card_queries) // training.CARD_QUERY_DTYPE.itemsize
        return training.SampleResponse(request.serial, samples, [None] * query_count)

    def _build_filter_update(self) -> suggestions.FilterUpdate:
        person = self.person
        salt = bloom.derive_salt(person.opening, person.peer_id)
        witnesses = [
            bloom.bind_witness(friend.witness_key, friend.peer_id)
            for friend in self.friends_by_tag.values()
        ]
        slices = [
            bloom.build_slice(members, salt, person.seed, index)
            for index, members in enumerate(batched(witnesses, bloom.SLICE_CAPACITY, strict=False))
        ]
        return suggestions.FilterUpdate(person.opening, tuple(slices))

    def _build_digest_update(self, added: list[int], *, is_snapshot: bool) -> Message:
        packed = tags.pack(tags.to_set(np.array(added, np.uint64)))
        friend_count = (len(self.friends_by_tag) + 1).to_bytes(2)
        return suggestions.DigestUpdate(friend_count, bytes(2), False, is_snapshot, packed, b"")


def _build_search_answer(query: search.SearchQuery) -> search.SearchMessage:
    """The answer of a user who is neither searchable nor a recommender."""
    answer = search_sealing.Answer(
        search_sealing.AnswerFlags(0),
        bytes(search_sealing.LINK_TOKEN_BYTES),
        bytes(similarity.get_answer_size(query.blinded, 0)),
    )
    sealed = search_sealing.seal_answer(answer, os.urandom(32), query.public_key)
    return search.SearchAnswer(query.search_id, sealed)


async def open_friends(
    friend_count: int, hub_id: str, opener: Opener, exit_stack: AsyncExitStack
) -> list[ScriptedFriend]:
    """Each knows a fifth of the others, up to 60, and strangers of skewed popularity."""
    rng, array_rng = random.Random(friend_count), np.random.default_rng(friend_count)
    people = [Person(f"Friend {index}", hub_id, rng) for index in range(friend_count)]
    stranger_count = max(2 * FRIEND_COUNT, _STRANGERS_PER_FRIEND * friend_count)
    strangers = [Person(f"Stranger {index}", hub_id, rng) for index in range(stranger_count)]
    scripted_friends = []
    for person in people:
        sample = rng.sample(people, min(_MAX_MUTUAL_COUNT, friend_count // 5))
        friends = [other for other in sample if other is not person]
        indices = (array_rng.random(4 * FRIEND_COUNT) ** 2 * stranger_count).astype(int).tolist()
        friends += [strangers[index] for index in dict.fromkeys(indices)]
        transport = await exit_stack.enter_async_context(opener(person.seed, LINK_CODEC, ()))
        scripted = ScriptedFriend(person, friends[: FRIEND_COUNT - 1], hub_id, transport)
        transport.serve(scripted)
        scripted_friends.append(scripted)
    return scripted_friends
