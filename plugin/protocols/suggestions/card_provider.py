"""Publishes to a friend the cards that they have requested, and keeps those cards current."""

from functools import partial

import numpy as np

from ...crypto import tags
from ...delivery.publications import (
    Publication,
    compute_item_id,
    compute_members_version,
    publish_members,
)
from ...limits import DAY
from ...state.records import Contact
from ...wire.suggestions import CardRequest, CardResponse
from ...wire.threshold_cards import seal_card
from .. import policy
from ..context import Component, Context
from ..notifications import FriendDropped
from ..quota import DailyQuota
from .introductions import Introductions, ListedFriend, Subscriber

_RENEWAL_DELAY_SECONDS = 4 * DAY  # so that most renewals share an envelope that is due anyway
_ISSUE_BITS = 24


def _compute_card_id(listed: ListedFriend, salt: bytes) -> int:
    """Return an item id of which a renewal changes only the low `_ISSUE_BITS`."""
    card, owner = listed.card, listed.friend
    terms = policy.get_card_threshold(owner), policy.can_attach_coordinate(owner)
    # Keyed, or the topic's version would confirm a guess at a sealed card.
    prefix = listed.listing.listing_key + salt + bytes(terms) + card.public_key
    text = "\n".join((card.name, card.account, card.avatar_url))
    content_id = compute_item_id(prefix + text.encode()) >> _ISSUE_BITS
    return content_id << _ISSUE_BITS | compute_item_id(prefix + card.signature) % (1 << _ISSUE_BITS)


class CardProvider(Component):
    def __init__(self, context: Context, introductions: Introductions) -> None:
        super().__init__(context)
        self._introductions = introductions
        self._sent = self._profile.sent_cards
        self._requests = self._profile.received_card_requests
        daily_limit = context.settings.cards_given_per_day
        self.quota = DailyQuota(context, self._profile.card_usage, daily_limit)

    def build_response(self, friend: Contact) -> Publication | None:
        peer_id = friend.peer_id
        request = self._requests.get(peer_id)
        if request is None and peer_id not in self._sent:
            return None
        subscriber, serial = (
            self._introductions.get_subscriber(friend),
            request.serial if request else 0,
        )
        if request and request.tags:
            self._grant_request(subscriber, request)
        members, sent = {}, self._sent.get(peer_id, {})
        for owner_id, (expires, salt) in list(sent.items()):
            owner = self._profile.contacts.get(owner_id)
            if owner and subscriber.is_listed(owner.index):
                listed = self._introductions.listed[owner.index]
                members[_compute_card_id(listed, salt)] = listed
                if expires != listed.card.expires:
                    sent[owner_id] = listed.card.expires, salt
                    self._sent.put_deferred(peer_id, sent)
            elif expires < self._context.now:
                del sent[owner_id]
                self._sent.put_deferred(peer_id, sent)

        publication = publish_members(
            members, partial(self._build_message, subscriber, serial), header=serial
        )
        if self._is_renewal_only(peer_id, serial, publication.items):
            return publication._replace(is_urgent=False, background_seconds=_RENEWAL_DELAY_SECONDS)
        return publication

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        self._sent.remove(event.friend.peer_id)
        self._requests.remove(event.friend.peer_id)

    def handle_request(self, friend: Contact, message: CardRequest) -> None:
        self._requests.put(friend.peer_id, message)
        self._context.invalidate(friend.peer_id, CardResponse)

    def _is_renewal_only(self, peer_id: str, serial: int, items: bytes) -> bool:
        """Whether `items` differ only in expiry dates from a response that needs no retry."""
        sent = self._context.get_sent_topic(peer_id, CardResponse)
        if sent is None or sent.is_lost or (sent.is_urgent and sent.sequence):
            return False
        has_same_serial = sent.version == compute_members_version(serial, sent.items)
        sent_ids, current_ids = (tags.unpack(each) >> _ISSUE_BITS for each in (sent.items, items))
        return has_same_serial and np.array_equal(sent_ids, current_ids)

    def _build_message(
        self, subscriber: Subscriber, serial: int, added: list[ListedFriend]
    ) -> CardResponse:
        peer_id, entries, sealed_cards = subscriber.friend.peer_id, [], []
        for owner, (listing_key, *_), card in added:
            is_attached = policy.can_attach_coordinate(owner)
            coordinate = self._profile.coordinates.get(owner.peer_id, b"") if is_attached else b""
            entry = tags.derive_opening(listing_key, peer_id), card, coordinate
            if (threshold := policy.get_card_threshold(owner)) == 1:
                entries.append(entry)
            else:
                tag = tags.pack(subscriber.row[owner.index : owner.index + 1])
                sealed_cards.append(
                    seal_card(entry, tag, threshold, listing_key, peer_id, self._context.peer_id)
                )
        return CardResponse(serial, entries, tuple(sealed_cards))

    def _grant_request(self, subscriber: Subscriber, request: CardRequest) -> None:
        """The serial salts each card's item id, so that a card requested again is sent again."""
        peer_id = subscriber.friend.peer_id
        sent = self._sent.get(peer_id, {})
        for index in subscriber.find_indices(tags.unpack(request.tags)).tolist():
            listed = self._introductions.listed.get(index)
            if listed and (listed.friend.peer_id in sent or self.quota.consume(peer_id)):
                sent[listed.friend.peer_id] = listed.card.expires, request.serial.to_bytes(4)
        self._sent.put(peer_id, sent)
        self._requests.put(peer_id, CardRequest(request.serial, b""))
