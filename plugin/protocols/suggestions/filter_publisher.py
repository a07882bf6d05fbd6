"""Maintains this peer's filter, and sends it to those who may have it."""

from functools import cache

import numpy as np

from ...crypto import bloom, tags
from ...delivery.publications import Delta, Publication, compute_item_id, compute_version
from ...limits import SECRET_BYTES
from ...state.records import Contact, LocalFilter
from ...state.table import SINGLETON_KEY
from ...wire.suggestions import FilterRequest, FilterResponse, FilterUpdate
from .. import policy
from ..context import Component, Context
from ..notifications import FriendUpdated


class FilterPublisher(Component):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._filter = self._profile.local_filter.get(SINGLETON_KEY) or LocalFilter([], [])
        self._salt = bloom.derive_salt(self._profile.identity.filter_opening, context.peer_id)
        self._slots = {peer_id: slot for slot, peer_id in enumerate(self._filter.members)}
        self._stale_slices: set[int] = set() if self._filter.slices else {0}
        self._publication: Publication | None = None
        self._requester_ids: dict[str, None] = {}

    def build_update(self, friend: Contact) -> Publication | None:
        subscription = self._profile.subscriptions.get(friend.peer_id)
        if subscription is None or not subscription.includes_filter:
            return None
        self._publication = self._publication or self._build_publication()
        return self._publication

    def handle_friend_updated(self, event: FriendUpdated) -> None:
        peer_id, members = event.friend.peer_id, self._filter.members
        slot = self._slots.get(peer_id)
        if policy.is_filter_member(event.friend):
            if slot is None:
                slot = self._slots[peer_id] = len(members)
                members.append(peer_id)
            self._stale_slices.add(slot // bloom.SLICE_CAPACITY)
        elif slot is not None:
            # The last member takes the free slot, so the slice count reveals only the total.
            members[slot] = members[-1]
            self._slots[members.pop()] = slot
            del self._slots[peer_id]
            self._stale_slices.update(n // bloom.SLICE_CAPACITY for n in (slot, len(members)))

    def update(self) -> None:
        if self._stale_slices:
            self._rebuild_slices()
        for peer_id in self._requester_ids:
            response = FilterResponse(None, ())
            if policy.can_share_estimates(self._profile, peer_id):
                response = self._build_one_time_filter()
            self._context.send(peer_id, response)
        self._requester_ids.clear()

    def handle_request(self, peer_id: str, message: FilterRequest) -> None:
        self._requester_ids[peer_id] = None

    def _rebuild_slices(self) -> None:
        old_slices = self._filter.slices
        self._filter.slices = [
            self._build_slice(index, self._salt, self._profile.identity.pad_key)
            if index in self._stale_slices
            else self._filter.slices[index]
            for index in range(bloom.count_slices(len(self._filter.members)))
        ]
        self._stale_slices.clear()
        self._profile.local_filter.put(SINGLETON_KEY, self._filter)
        if self._filter.slices != old_slices:
            self._publication = None
            self._context.invalidate_all(FilterUpdate)

    def _build_slice(self, index: int, salt: bytes, pad_key: bytes) -> bytes:
        start = index * bloom.SLICE_CAPACITY
        witnesses = [
            bloom.bind_witness(key, peer_id)
            for peer_id in self._filter.members[start : start + bloom.SLICE_CAPACITY]
            if (key := policy.get_witness_key(self._profile.contacts[peer_id]))
        ]
        return bloom.build_slice(witnesses, salt, pad_key, index)

    def _build_one_time_filter(self) -> FilterResponse:
        """With a new salt and padding, two responses do not show whether a friendship changed."""
        opening, pad_key = self._context.random(SECRET_BYTES), self._context.random(SECRET_BYTES)
        salt, indices = (
            bloom.derive_salt(opening, self._context.peer_id),
            range(len(self._filter.slices)),
        )
        slices = (self._build_slice(index, salt, pad_key) for index in indices)
        return FilterResponse(opening, tuple(sorted(slices)))

    def _build_publication(self) -> Publication:
        slices, opening = self._filter.slices, self._profile.identity.filter_opening
        item_ids = [compute_item_id(bytes([index]) + data) for index, data in enumerate(slices)]

        @cache  # most subscribers hold the same slices
        def build_message(delta: Delta) -> FilterUpdate:
            added_ids = set(tags.unpack(delta.added).tolist())
            pairs = zip(item_ids, slices, strict=True)
            return FilterUpdate(
                opening, tuple(data if key in added_ids else None for key, data in pairs)
            )

        items = tags.pack(np.array(sorted(item_ids), np.uint64))
        return Publication(compute_version(items), build_message, items)
