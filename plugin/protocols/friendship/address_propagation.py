"""Forwards a friend's new addresses to mutual friends.

A recipient's filter must contain the friend's current witness key. A former friend's filter does
for at most a day, and a blocked person's never does.
"""

from ...crypto.identity import peer_id_of, public_key_of
from ...delivery.publications import Publication, compute_item_id, publish_members
from ...limits import MAX_ENVELOPE_DELAY
from ...state.records import Contact, State
from ...wire.friendship import ForwardedAddresses
from .. import policy
from ..context import Component, Context
from ..notifications import FriendUpdated, MutualFriendsChanged
from ..suggestions.filter_matcher import FilterMatcher, match_witness
from .contacts import ContactManager


class AddressPropagation(Component):
    def __init__(self, context: Context, contacts: ContactManager, matcher: FilterMatcher) -> None:
        super().__init__(context)
        self._contacts = contacts
        self._matcher = matcher
        self._moved: dict[str, Contact] = {}
        """The friends whose addresses changed recently."""

    def build_update(self, recipient: Contact) -> Publication:
        records = {}
        if self._moved and policy.can_relay(self._profile, recipient):
            self._matcher.subscribe(recipient.peer_id)
            mutual_bits = self._matcher.get_mutual_bits(recipient.peer_id) or 0
            for subject in self._moved.values():
                key, record = policy.get_witness_key(subject), subject.address_record
                if (
                    mutual_bits >> subject.index & 1
                    and policy.is_filter_member(subject)
                    and (key and record)
                    and match_witness([self._profile.filters[recipient.peer_id]], subject, key)
                ):
                    records[compute_item_id(record.signature)] = (
                        public_key_of(subject.peer_id),
                        record,
                    )
        return publish_members(records, ForwardedAddresses, is_urgent=bool(records))

    def run_maintenance(self) -> None:
        self._moved = {
            k: each for k, each in self._profile.contacts.items() if self._has_moved(each)
        }

    def handle_identity_changed(self, _event: object = None) -> None:
        if self._moved:
            self._context.invalidate_all(ForwardedAddresses)

    def handle_mutual_friends_changed(self, event: MutualFriendsChanged) -> None:
        if self._moved:
            self._context.invalidate(event.peer_id, ForwardedAddresses)

    def handle_friend_updated(self, event: FriendUpdated) -> None:
        friend = event.friend
        if self._moved.pop(friend.peer_id, None) or self._has_moved(friend):
            self._context.invalidate_all(ForwardedAddresses)
        elif self._moved:
            self._context.invalidate(friend.peer_id, ForwardedAddresses)
        if self._has_moved(friend):
            self._moved[friend.peer_id] = friend

    def handle_update(self, friend: Contact, message: ForwardedAddresses) -> None:
        for public_key, record in message.records:
            subject = self._profile.contacts.get(peer_id_of(public_key))
            if subject and subject.state is State.FRIENDS and subject.address_record:
                is_newer = record.revision > subject.address_record.revision
                if is_newer and record.is_signed_by(public_key):
                    self._contacts.set_address_record(subject, record)

    def _has_moved(self, friend: Contact) -> bool:
        is_recent = self._context.now - friend.address_changed_at < MAX_ENVELOPE_DELAY
        return is_recent and friend.state is State.FRIENDS
