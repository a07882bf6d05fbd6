"""Stores friends' filters, and tests which of this peer's friends each contains."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ...crypto import bloom
from ...errors import RemoteProtocolError
from ...limits import MAX_FRIENDS
from ...state.records import Contact, RemoteFilter
from ...wire.suggestions import FilterRequest, FilterResponse, FilterUpdate, Subscription
from .. import policy
from ..context import Component, Context
from ..notifications import (
    FriendDropped,
    FriendUpdated,
    LinkClosed,
    MutualFriendsChanged,
)
from ..scheduler import Future, PendingReplies

# A batch fits the processor's cache.
_FILTERS_PER_BATCH, _PAIRS_PER_BATCH = 64, 8192


def unpack_indices(bits: int) -> NDArray[np.intp]:
    packed = np.frombuffer(bits.to_bytes(MAX_FRIENDS // 8, "little").rstrip(b"\0"), np.uint8)
    return np.unpackbits(packed, bitorder="little").nonzero()[0]


def match_witness(filters: Sequence[RemoteFilter], friend: Contact, witness_key: bytes) -> bool:
    """Return whether any of `filters` contains `friend` under `witness_key`."""
    witness = bloom.expand_witnesses([bloom.bind_witness(witness_key, friend.peer_id)])
    pairs = [(each.salt, each.slices) for each in filters]
    return bool(pairs and bloom.match_witnesses(pairs, witness).any())


def _get_witness_keys(friend: Contact) -> tuple[bytes, ...]:
    current_key = policy.get_witness_key(friend)
    return (current_key, *[key for key, _ in friend.old_witness_keys]) if current_key else ()


class _WitnessSet:
    """The expanded witness keys of some friends, each with its friend's index."""

    def __init__(self, friends: Iterable[Contact]) -> None:
        pairs = [
            (bloom.bind_witness(key, friend.peer_id), friend.index)
            for friend in friends
            for key in _get_witness_keys(friend)
        ]
        self._witnesses = bloom.expand_witnesses(witness for witness, _ in pairs)
        self._indices = np.array([index for _, index in pairs], np.intp)

    def match_filters(self, filters: Sequence[RemoteFilter]) -> list[int]:
        """Return a bit set of contact indices for each filter."""
        if not self._witnesses:
            return [0] * len(filters)
        results: list[int] = []
        batch_size = min(_FILTERS_PER_BATCH, 1 + _PAIRS_PER_BATCH // len(self._indices))
        for start in range(0, len(filters), batch_size):
            batch = [(each.salt, each.slices) for each in filters[start : start + batch_size]]
            rows, columns = bloom.match_witnesses(batch, self._witnesses).nonzero()
            bits = np.zeros((len(batch), self._indices.max() + 1), np.bool_)
            bits[rows, self._indices[columns]] = True
            packed = np.packbits(bits, axis=1, bitorder="little")
            results += [int.from_bytes(row.tobytes(), "little") for row in packed]
        return results


class FilterMatcher(Component):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._filters = self._profile.filters
        self._subscribed_ids: set[str] = set()
        self._all_witnesses: _WitnessSet | None = None
        self._keys = {
            each.index: _get_witness_keys(each) for each in self._profile.contacts.values()
        }
        self._changed_filter_ids: dict[str, None] = {}
        self._changed_friends: dict[int, Contact] = {}
        self._responses: PendingReplies[FilterResponse] = PendingReplies(context.scheduler)

    def get_mutual_bits(self, peer_id: str) -> int | None:
        """Return the mutual friends as a bit set of contact indices, or None without a filter."""
        packed = self._profile.mutual_bits.get(peer_id)
        return None if packed is None else int.from_bytes(packed, "little")

    def get_peer_ids(self, bits: int) -> list[str]:
        return sorted(key for key, each in self._profile.contacts.items() if bits >> each.index & 1)

    def match_filters(self, *filters: RemoteFilter) -> list[int]:
        if self._all_witnesses is None:
            self._all_witnesses = _WitnessSet(self._profile.contacts.values())
        return self._all_witnesses.match_filters(filters)

    def match_response(self, peer_id: str, response: FilterResponse | None) -> int | None:
        """Return None for a refusal or a timeout."""
        if response is None or response.opening is None or not response.slices:
            return None
        salt = bloom.derive_salt(response.opening, peer_id)
        return self.match_filters(RemoteFilter(salt, [*response.slices]))[0]

    def is_key_in_use(self, friend: Contact, witness_key: bytes) -> bool:
        filters = [
            remote_filter
            for peer_id, remote_filter in self._filters.items()
            if (self.get_mutual_bits(peer_id) or 0) >> friend.index & 1
        ]
        return match_witness(filters, friend, witness_key)

    def request_filter(self, peer_id: str) -> Future[dict[str, FilterResponse]]:
        self._context.send(peer_id, FilterRequest())
        return self._responses.collect([peer_id])

    def subscribe(self, peer_id: str) -> None:
        """Keep this friend's filter current from now on."""
        if not self.is_subscribed(peer_id):
            self._subscribed_ids.add(peer_id)
            self._context.invalidate(peer_id, Subscription)

    def is_subscribed(self, peer_id: str) -> bool:
        is_needed = peer_id in self._subscribed_ids or peer_id in self._filters
        return is_needed or not self._context.settings.filters_on_demand

    def handle_link_closed(self, event: LinkClosed) -> None:
        self._responses.remove_peer(event.peer_id)

    def handle_friend_updated(self, event: FriendUpdated) -> None:
        friend = event.friend
        if (keys := _get_witness_keys(friend)) != self._keys.get(friend.index, ()):
            self._keys[friend.index], self._all_witnesses = keys, None
            self._changed_friends[friend.index] = friend

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        self.handle_friend_updated(event)
        self._changed_filter_ids.pop(event.friend.peer_id, None)
        self._subscribed_ids.discard(event.friend.peer_id)
        self._filters.remove(event.friend.peer_id)
        self._profile.mutual_bits.remove(event.friend.peer_id)

    def update(self) -> None:
        if self._changed_friends:
            witnesses = _WitnessSet(self._changed_friends.values())
            unchanged_mask = ~sum(1 << index for index in self._changed_friends)
            peer_ids = [key for key in self._filters if key not in self._changed_filter_ids]
            results = witnesses.match_filters([*map(self._filters.__getitem__, peer_ids)])
            for peer_id, bits in zip(peer_ids, results, strict=True):
                unchanged_bits = (self.get_mutual_bits(peer_id) or 0) & unchanged_mask
                self._set_mutual_bits(peer_id, unchanged_bits | bits)
            self._changed_friends.clear()
        if self._changed_filter_ids:
            results = self.match_filters(*map(self._filters.__getitem__, self._changed_filter_ids))
            for peer_id, bits in zip(self._changed_filter_ids, results, strict=True):
                self._set_mutual_bits(peer_id, bits)
            self._changed_filter_ids.clear()

    def handle_update(self, friend: Contact, message: FilterUpdate) -> None:
        held = self._filters.get(friend.peer_id)
        old_slices = held.slices if held else []
        if None in message.slices[len(old_slices) :]:
            raise RemoteProtocolError(f"filter omits a slice beyond the {len(old_slices)} held")
        slices = [data or old_slices[index] for index, data in enumerate(message.slices)]
        salt = bloom.derive_salt(message.opening, friend.peer_id)
        self._filters.put(friend.peer_id, RemoteFilter(salt, slices))
        self._changed_filter_ids[friend.peer_id] = None

    def handle_response(self, peer_id: str, message: FilterResponse) -> None:
        self._responses.resolve(peer_id, message)

    def _set_mutual_bits(self, peer_id: str, bits: int) -> None:
        # A friend holds their own witness key, so they could insert themselves.
        bits &= ~(1 << self._profile.contacts[peer_id].index)
        if bits != self.get_mutual_bits(peer_id):
            packed = bits.to_bytes(-(-bits.bit_length() // 8), "little")
            self._profile.mutual_bits.put(peer_id, packed)
            self._context.notify(MutualFriendsChanged(peer_id))
