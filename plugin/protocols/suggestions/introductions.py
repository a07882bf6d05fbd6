"""Computes the tag under which each friend is listed to each other friend.

Digests, cards and samples are all served from a subscriber's row of tags.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...crypto import tags
from ...crypto.tags import Listing, Tags
from ...state.records import Contact, State
from ...wire.cards import Card
from ...wire.suggestions import CardResponse, ConfirmationResponse, DigestUpdate, PickList
from ...wire.training import SampleResponse
from .. import policy
from ..context import Component, Context
from ..notifications import FriendUpdated, IdentityChanged, StateChanged
from .filter_matcher import FilterMatcher, unpack_indices

INTRODUCTION_TOPICS = DigestUpdate, PickList, ConfirmationResponse, CardResponse, SampleResponse
"""The topics that are built from a subscriber's row."""

# One step takes about 30 ms. Tags are cheaper to compute in blocks of subscribers and friends.
_PAIRS_PER_STEP = 250_000
_ROWS_PER_BATCH, _COLUMNS_PER_BATCH = 1024, 384

Indices = NDArray[np.intp]


class ListedFriend(NamedTuple):
    friend: Contact
    listing: Listing
    card: Card


@dataclass(slots=True)
class Subscriber:
    """A friend to whom this peer introduces its other friends."""

    friend: Contact
    row: Tags = field(default_factory=lambda: np.zeros(0, np.uint64))
    """The tag of each contact by index, or 0 for one who is not listed to this subscriber."""
    version: int = 0

    def is_listed(self, index: int) -> bool:
        return index < len(self.row) and bool(self.row[index])

    def find_indices(self, queries: Tags) -> Indices:
        """Return the contact index for each tag, or -1."""
        if not len(self.row):
            return np.full(len(queries), -1)
        order = self.row.argsort()
        indices = order.take(self.row.searchsorted(queries, sorter=order), mode="clip")
        return np.where((self.row[indices] == queries) & (queries != 0), indices, -1)


class Introductions(Component):
    def __init__(self, context: Context, matcher: FilterMatcher) -> None:
        super().__init__(context)
        self.listed: dict[int, ListedFriend] = {}
        self.is_public = np.zeros(0, np.bool_)
        """By contact index: whether a listed friend's coordinate may be disclosed."""
        self._matcher = matcher
        self._subscribers: dict[str, Subscriber] = {}
        self.has_awaited_account = False
        self._awaited_ids: set[str] = set()
        self._disclosable_indices: set[int] = set()
        self._inputs: dict[int, object] = {}
        self._is_introducer = self._profile.identity.consent.introducer
        self._are_accounts_stale = True
        self._version = 0
        self._column_versions = np.zeros(0, np.int64)

    @property
    def is_incomplete(self) -> bool:
        """Whether digests may lack someone who has not answered yet."""
        return bool(self._awaited_ids) or self.has_awaited_account

    def get_subscriber(self, friend: Contact) -> Subscriber:
        """Its row is current only after `prepare_rows`."""
        subscriber = self._subscribers.get(friend.peer_id)
        if subscriber is None:
            subscriber = self._subscribers[friend.peer_id] = Subscriber(friend)
        elif subscriber.version and not policy.can_introduce_to(self._profile, friend):
            subscriber.row, subscriber.version = subscriber.row[:0], 0
        return subscriber

    def prepare_rows(self, contacts: list[Contact]) -> set[str]:
        """Update one step's worth of rows. Return the contacts who must wait for a later step."""
        friends = [contact for contact in contacts if contact.state is State.FRIENDS]
        count = 1 + _PAIRS_PER_STEP // (1 + len(self._disclosable_indices))
        subscribers = [*map(self.get_subscriber, friends[:count])]
        if any(map(self._is_outdated, subscribers)):
            self._refresh_rows([*map(self.get_subscriber, friends[: max(count, _ROWS_PER_BATCH)])])
        outdated = [subscriber.friend for subscriber in filter(self._is_outdated, subscribers)]
        return {friend.peer_id for friend in outdated + friends[count:]}

    def resolve_tag(self, friend: Contact, tag: int) -> Contact | None:
        """Return the contact who is listed to `friend` under `tag`."""
        others = [each.friend for each in self.listed.values() if each.friend is not friend]
        peer_ids = [key for key, each in self.compute_tags(friend, others).items() if each == tag]
        return self._profile.contacts[peer_ids[0]] if tag and peer_ids else None

    def compute_tags(self, friend: Contact, others: Iterable[Contact]) -> dict[str, int]:
        """Return the tag under which each of `others` is listed to `friend`, where they are."""
        listed = [self.listed[each.index] for each in others if each.index in self.listed]
        if not listed or not policy.can_introduce_to(self._profile, friend):
            return {}
        row = tags.compute_tag_matrix([friend.peer_id], [each.listing for each in listed])[0]
        return {each.friend.peer_id: tag for each, tag in zip(listed, row.tolist(), strict=True)}

    def count_friends_for(self, friend: Contact) -> int:
        return len(self._disclosable_indices) * policy.can_introduce_to(self._profile, friend)

    def find_non_friends(self, subscriber: Subscriber) -> Indices | None:
        """Return those listed who are not the subscriber's friends, or None without its filter."""
        self._matcher.subscribe(subscriber.friend.peer_id)
        mutual_bits = self._matcher.get_mutual_bits(subscriber.friend.peer_id)
        if mutual_bits is None:
            return None
        is_candidate, mutual_indices = subscriber.row != 0, unpack_indices(mutual_bits)
        is_candidate[mutual_indices[mutual_indices < len(is_candidate)]] = False
        return np.flatnonzero(is_candidate)

    def handle_friend_updated(self, event: FriendUpdated) -> None:
        self._update_column(event.friend)

    def handle_identity_changed(self, event: IdentityChanged) -> None:
        if self._is_introducer != self._profile.identity.consent.introducer:
            self._is_introducer = not self._is_introducer
            self._context.invalidate_all(*INTRODUCTION_TOPICS)

    def handle_state_changed(self, event: StateChanged) -> None:
        self._subscribers.pop(event.contact.peer_id, None)
        self._update_awaited(event.contact)

    def handle_accounts_changed(self, _event: object = None) -> None:
        self._are_accounts_stale = True

    def update(self) -> None:
        if self._are_accounts_stale:
            self._are_accounts_stale, was_incomplete = False, self.is_incomplete
            self.has_awaited_account = policy.has_awaited_account(self._profile, self._context.now)
            if was_incomplete and not self.is_incomplete:
                self._context.invalidate_all(DigestUpdate)

    def run_maintenance(self) -> None:
        self._are_accounts_stale = True
        # Cards expire, and a corrected clock can make one valid again.
        for friend in self._profile.contacts.values():
            self._update_column(friend)

    def _update_awaited(self, contact: Contact) -> None:
        was_incomplete, is_awaited = (
            self.is_incomplete,
            policy.is_awaited(contact, self._context.now),
        )
        (self._awaited_ids.add if is_awaited else self._awaited_ids.discard)(contact.peer_id)
        # A new offer is reported with the next change, which halves the cost of a friendship.
        if was_incomplete and not self.is_incomplete:
            self._context.invalidate_all(DigestUpdate)

    def _update_column(self, friend: Contact) -> None:
        self._update_awaited(friend)
        index, key, card = friend.index, policy.get_listing_key(friend), friend.card
        is_disclosable = policy.is_disclosable(friend)
        is_listable = policy.is_listable(friend, self._context.now)
        terms = friend.grant and (
            friend.grant.deny_set,
            friend.grant.min_mutual_friends,
            friend.grant.is_public,
        )
        inputs = is_disclosable, is_listable, key, terms
        if inputs == self._inputs.get(index):  # no tag depends on a witness key or a card
            if card and (listed := self.listed.get(index)) and listed.card != card:
                self.listed[index] = listed._replace(card=card)
                self._context.invalidate_all(CardResponse)
            return
        self._inputs[index] = inputs
        indices = self._disclosable_indices
        (indices.add if is_disclosable else indices.discard)(index)
        if is_listable and key and friend.grant and card:
            subject_key = tags.derive_subject_key(friend.peer_id)
            listing = Listing(key, subject_key, tags.unpack(friend.grant.deny_set))
            self.listed[index] = ListedFriend(friend, listing, card)
        else:
            self.listed.pop(index, None)
        if index >= (capacity := len(self._column_versions)):
            self._column_versions = np.pad(self._column_versions, (0, index + 32 - capacity))
            self.is_public = np.pad(self.is_public, (0, index + 32 - capacity))
        self.is_public[index] = policy.can_attach_coordinate(friend)
        self._version += 1
        self._column_versions[index] = self._version
        self._context.invalidate_all(*INTRODUCTION_TOPICS)

    def _is_outdated(self, subscriber: Subscriber) -> bool:
        is_behind = subscriber.version != self._version
        return is_behind and policy.can_introduce_to(self._profile, subscriber.friend)

    def _refresh_rows(self, subscribers: list[Subscriber]) -> None:
        by_version: dict[int, list[Subscriber]] = {}
        for subscriber in filter(self._is_outdated, subscribers):
            by_version.setdefault(subscriber.version, []).append(subscriber)
        for version, group in by_version.items():
            self._refresh_columns(group, version)

    def _refresh_columns(self, subscribers: list[Subscriber], version: int) -> None:
        """Recompute the first batch of the columns that changed after `version`."""
        stale = (self._column_versions > version).nonzero()[0]
        stale = stale[self._column_versions[stale].argsort()[:_COLUMNS_PER_BATCH]]
        new_version = int(self._column_versions[stale[-1]])
        listed = np.array([index for index in stale.tolist() if index in self.listed], np.intp)
        listings = [self.listed[index].listing for index in listed.tolist()]
        matrix = tags.compute_tag_matrix([each.friend.peer_id for each in subscribers], listings)
        for subscriber, new_tags in zip(subscribers, np.ascontiguousarray(matrix), strict=True):
            row = subscriber.row
            if len(row) < len(self._column_versions):
                row = np.zeros(len(self._column_versions), np.uint64)
                row[: len(subscriber.row)] = subscriber.row
            row[stale] = 0
            row[listed] = new_tags
            row[subscriber.friend.index] = 0
            subscriber.row, subscriber.version = row, new_version
