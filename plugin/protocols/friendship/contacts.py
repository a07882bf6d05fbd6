"""Runs the friendship state machine, and tracks which friends are online."""

from collections.abc import Collection

from ...delivery.publications import Delta, Publication, compute_version, publish_message
from ...errors import InvalidInputError
from ...events import FriendAdded, FriendChanged, FriendRemoved
from ...limits import CARD_LIFETIME, MAX_ENVELOPE_DELAY, MAX_FRIENDS
from ...models import DeliveryStatus
from ...state.records import ADDED_STATES, REQUEST_STATES, Contact, State
from ...wire.friendship import FriendshipUpdate
from ...wire.grants import SignedAddressRecord
from .. import policy
from ..context import Component, Context
from ..notifications import (
    ChannelClosed,
    EnvelopeAccepted,
    FriendDropped,
    LinkClosed,
    SessionClosed,
    SessionOpened,
    StateChanged,
    TopicAcknowledged,
)
from ..transitions import TRANSITIONS, Trigger


class ContactManager(Component):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._contacts = self._profile.contacts
        used = {contact.index for contact in self._contacts.values()}
        self._free_indices = [index for index in range(max(used, default=0)) if index not in used]
        self._refused_epochs: dict[str, int] = {}
        """The offers of peers who are not contacts."""

    def start(self) -> None:
        for contact in self._contacts.values():
            self.update_endpoints(contact)
        for account, record in self._profile.accounts.items():
            if record.peer_id in self._contacts:
                self._context.channels[record.peer_id].account = account

    def require_addable(self, peer_ids: Collection[str]) -> None:
        if any(policy.is_blocked(self._profile, peer_id) for peer_id in peer_ids):
            raise InvalidInputError("that person is blocked: unblock them first")
        count = len(self._contacts) + sum(peer_id not in self._contacts for peer_id in peer_ids)
        if count > MAX_FRIENDS:
            raise InvalidInputError(f"a profile holds at most {MAX_FRIENDS} friends, got {count}")

    def is_addable(self, peer_id: str) -> bool:
        has_capacity = peer_id in self._contacts or len(self._contacts) < MAX_FRIENDS
        return has_capacity and not policy.is_blocked(self._profile, peer_id)

    def add_friend(
        self,
        peer_id: str,
        addresses: tuple[str, ...] = (),
        mailboxes: tuple[str, ...] = (),
        is_private: bool | None = None,
    ) -> Contact:
        self.require_addable([peer_id])
        self.apply_trigger(peer_id, Trigger.ADD)
        contact = self._contacts[peer_id]
        contact.manual_addresses = addresses or contact.manual_addresses
        contact.manual_mailboxes = mailboxes or contact.manual_mailboxes
        self._contacts.mark_dirty(peer_id)
        self._profile.dismissed.remove(peer_id)
        self.update_endpoints(contact)
        self.set_private(contact, is_private)
        return contact

    def renew_offer(self, contact: Contact) -> None:
        """Start a new epoch, which an unfriending that is already in flight does not end."""
        ended = self._profile.ended_revisions.get(contact.peer_id, 0)
        contact.epoch = self._context.get_next_revision(max(contact.epoch, ended))
        contact.has_declined = False
        self._contacts.mark_dirty(contact.peer_id)
        self._context.republish(contact.peer_id)

    def remove_friend(self, peer_id: str) -> None:
        self._profile.suspended.remove(peer_id)
        if contact := self.apply_trigger(peer_id, Trigger.REMOVE):
            self.update_endpoints(contact)  # a former friend who is now blocked is not dialled
        self._record_ending(peer_id, 0)

    def suspend_friend(self, peer_id: str) -> None:
        """Withdraw the offer without ending the friend's, so that adding them again resumes."""
        if (contact := self._contacts.get(peer_id)) and contact.state in ADDED_STATES:
            self._profile.suspended.put(peer_id, (contact.is_private, contact.privacy_revision))
            self._profile.dismissed.put(peer_id, self._context.now)
            contact.remote_epoch = 0
            self.apply_trigger(peer_id, Trigger.REMOVE)

    def forget_friend(self, peer_id: str) -> None:
        """Remove a contact who can no longer be told, or who stored nothing."""
        self.remove_friend(peer_id)
        self.apply_trigger(peer_id, Trigger.EXPIRE)

    def set_account(self, contact: Contact, account: str) -> None:
        if account != contact.account:
            contact.account, contact.is_account_bound = account, False
        self._context.channels[contact.peer_id].account = account
        self._context.notify_friend_updated(contact)

    def restore_friend(self, peer_id: str, revision: int, mailboxes: tuple[str, ...] = ()) -> None:
        """Add a friend whom another copy of this profile added at `revision`, unless ended since.

        The friendship is private until the grant has been recovered.
        """
        contact = self._contacts.get(peer_id)
        is_unknown = contact is None or contact.state in REQUEST_STATES
        is_current = revision > self._profile.ended_revisions.get(peer_id, 0)
        if is_unknown and is_current and self.is_addable(peer_id):
            contact = self.add_friend(peer_id, mailboxes=mailboxes)
            contact.is_private = contact.is_privacy_unknown = contact.is_unconfirmed = True
            contact.recovery_nonce = contact.epoch

    def set_private(self, contact: Contact, is_private: bool | None) -> None:
        """None leaves the mark unchanged."""
        if is_private is not None and (is_private != contact.is_private or contact.is_unconfirmed):
            contact.is_private, contact.is_privacy_unknown = is_private, False
            contact.privacy_revision = self._context.get_next_revision(contact.privacy_revision)
            self._context.notify_friend_updated(contact)

    def set_address_record(self, friend: Contact, record: SignedAddressRecord) -> None:
        previous, friend.address_record = friend.address_record, record
        if previous and previous.get_primary_endpoints() != record.get_primary_endpoints():
            friend.address_changed_at = self._context.now
        friend.manual_mailboxes = ()
        self.update_endpoints(friend)
        self._context.notify_friend_updated(friend)

    def apply_trigger(self, peer_id: str, trigger: Trigger) -> Contact | None:
        """Return the contact, or None if it no longer exists."""
        contact = self._contacts.get(peer_id)
        state = TRANSITIONS.get((contact.state if contact else State.NONE, trigger))
        is_withdrawal = state is State.LEAVING and contact and contact.state is State.OFFERED
        if is_withdrawal and not self._context.channels[peer_id].outbound.has_left_device:
            state = State.NONE  # the contact holds nothing, so there is nothing to revoke
        if state:
            self._set_state(contact or self._create_contact(peer_id), state, trigger)
        return self._contacts.get(peer_id)

    def build_update(self, peer_id: str) -> Publication | None:
        contact = self._contacts.get(peer_id)
        if contact is None or contact.state not in ADDED_STATES:
            ended_epoch = contact.remote_epoch if contact else self._refused_epochs.get(peer_id, 0)
            if not ended_epoch and (contact is None or contact.state is not State.LEAVING):
                return None  # a restored backup must first see the peer's version token
            return publish_message(FriendshipUpdate(0, ended_epoch), is_urgent=contact is not None)
        if self._profile.identity.is_recovering:
            return None

        def build_message(_: Delta) -> FriendshipUpdate:
            token = contact.invite_token
            mailboxes = self._context.get_own_mailboxes() if token else ()
            return FriendshipUpdate(contact.epoch, 0, contact.grant_token, token, mailboxes)

        return Publication(compute_version(contact.epoch), build_message)

    def get_update_status(self, peer_id: str) -> DeliveryStatus:
        return self._context.get_status(peer_id, FriendshipUpdate, self.build_update(peer_id))

    def handle_update(self, peer_id: str, message: FriendshipUpdate) -> None:
        if message.epoch:
            self._handle_offer(peer_id, message)
        elif contact := self._contacts.get(peer_id):
            # The app's contact list is declarative, so the offer stands while it has the account.
            is_listed = contact.state in ADDED_STATES and policy.is_listed_account(
                self._profile, contact
            )
            is_ended = message.ended_epoch >= contact.epoch and not is_listed
            self.apply_trigger(peer_id, Trigger.REMOTE_END if is_ended else Trigger.REMOTE_NO_OFFER)
            if contact.state is State.OFFERED:
                contact.has_declined = True
                self._context.notify_friend_updated(contact)

    def expire_silent_friend(self, peer_id: str) -> None:
        """The mailboxes of `peer_id` refuse this peer, so an unfriending may have been lost.

        The user's offer stays, and the friendship resumes if `peer_id` still offers it.
        """
        contact, now = self._contacts[peer_id], self._context.now
        if contact.state is State.FRIENDS and peer_id not in self._context.links:
            last_seen = min(now, self._profile.last_seen.get(peer_id, now))
            self._profile.last_seen.put_deferred(peer_id, last_seen)
            if now - last_seen > MAX_ENVELOPE_DELAY:
                self.handle_update(peer_id, FriendshipUpdate(0, 0))

    def handle_topic_acknowledged(self, event: TopicAcknowledged) -> None:
        contact = self._contacts.get(event.peer_id)
        if (
            contact
            and contact.state is State.LEAVING
            and self.get_update_status(event.peer_id) == "acknowledged"
        ):
            self.apply_trigger(event.peer_id, Trigger.ACKNOWLEDGE)

    def handle_envelope_accepted(self, event: EnvelopeAccepted) -> None:
        context, friend = self._context, self._contacts.get(event.peer_id)
        if friend and friend.state is State.FRIENDS and event.peer_id not in context.sessions:
            if event.is_live:
                context.sessions[event.peer_id] = friend
                context.notify(SessionOpened(friend))
            self._record_presence(event.peer_id)

    def handle_link_closed(self, event: LinkClosed) -> None:
        self._close_session(event.peer_id)

    def handle_channel_closed(self, event: ChannelClosed) -> None:
        self._refused_epochs.pop(event.peer_id, None)

    def run_maintenance(self) -> None:
        # After CARD_LIFETIME, every card that a former friend holds has expired.
        cutoff = self._context.now - CARD_LIFETIME
        for contact in list(self._contacts.values()):
            if contact.state_changed_at > self._context.now:  # the clock was ahead
                contact.state_changed_at = self._context.now
                self._contacts.mark_dirty(contact.peer_id)
            if contact.state is State.LEAVING and contact.state_changed_at < cutoff:
                self.apply_trigger(contact.peer_id, Trigger.EXPIRE)
        for peer_id in self._context.sessions:
            self._profile.last_seen.put_deferred(peer_id, self._context.now)

    def _handle_offer(self, peer_id: str, message: FriendshipUpdate) -> None:
        token = message.token
        if token and token.is_authentic(self._profile.identity.pad_key, peer_id):
            self.restore_friend(peer_id, token.revision)
        contact = self._contacts.get(peer_id)
        if contact is None:
            self._refused_epochs[peer_id] = message.epoch
        elif contact.state is not State.LEAVING or message.invite_token:
            # An offer that the user ended before sending a request is no answer to the request.
            if contact.state is not State.REQUEST_SENT or message.epoch > contact.remote_epoch:
                self.apply_trigger(peer_id, Trigger.REMOTE_OFFER)
            contact.remote_epoch, contact.has_declined = message.epoch, False
            self._contacts.mark_dirty(peer_id)
        self._context.invalidate(peer_id, FriendshipUpdate)

    def _record_ending(self, peer_id: str, revision: int) -> None:
        """The result exceeds every token, even one that this copy of the profile never issued."""
        ended = self._profile.ended_revisions
        ended.put(peer_id, self._context.get_next_revision(max(revision, ended.get(peer_id, 0))))

    def update_endpoints(self, contact: Contact) -> None:
        record, peer_id = contact.address_record, contact.peer_id
        addresses = list(
            dict.fromkeys((record.addresses if record else ()) + contact.manual_addresses)
        )
        is_dialled = policy.can_connect(self._profile, contact)
        self._context.pin_changes[peer_id] = addresses if is_dialled else None
        mailboxes = contact.get_mailboxes()
        if policy.is_blocked(self._profile, peer_id):  # a deposit there would dial them
            mailboxes = tuple(each for each in mailboxes if not each.endswith(peer_id))
        self._context.set_mailboxes(peer_id, mailboxes)

    def _create_contact(self, peer_id: str) -> Contact:
        index = self._free_indices.pop() if self._free_indices else len(self._contacts)
        revision = self._profile.ended_revisions.get(peer_id, 0)
        contact = Contact(peer_id, index, State.NONE, self._context.now, sent_revision=revision)
        contact.is_private, contact.privacy_revision = self._profile.suspended.get(
            peer_id, (False, 0)
        )
        return contact

    def _set_state(self, contact: Contact, state: State, trigger: Trigger) -> None:
        context, peer_id, old_state = self._context, contact.peer_id, contact.state
        contact.state, contact.state_changed_at = state, context.now
        self._contacts.put(peer_id, contact)
        if old_state is State.FRIENDS:
            self._close_session(peer_id)
            contact.card = contact.grant = contact.grant_token = None
            contact.old_witness_keys = ()
            context.notify(FriendDropped(contact))
            context.emit(FriendRemoved(peer_id))
        if (state in ADDED_STATES) != (old_state in ADDED_STATES) or old_state is State.FRIENDS:
            context.channels.reset(peer_id)  # whatever the contact still offers, they resend
        if state in ADDED_STATES and old_state not in ADDED_STATES:
            self.renew_offer(contact)
        elif state not in ADDED_STATES and old_state in ADDED_STATES:
            contact.invite_token, contact.is_unconfirmed = b"", False
            self._record_ending(peer_id, max(contact.epoch, contact.sent_revision))
        if state is State.FRIENDS:
            self._profile.suspended.remove(peer_id)
            context.emit(FriendAdded(peer_id))
        self.update_endpoints(contact)
        if state is State.NONE:
            self._contacts.remove(peer_id)
            self._free_indices.append(contact.index)
        context.republish(peer_id)
        context.notify(StateChanged(contact, old_state, state, trigger))

    def _close_session(self, peer_id: str) -> None:
        if friend := self._context.sessions.pop(peer_id, None):
            self._context.notify(SessionClosed(friend))
            self._record_presence(peer_id)

    def _record_presence(self, peer_id: str) -> None:
        self._profile.last_seen.put_deferred(peer_id, self._context.now)
        self._context.emit(FriendChanged(peer_id))
