"""Publishes the user's grant, card and addresses to each contact, and stores theirs."""

from msgspec.structs import replace

from ...delivery.publications import Delta, Publication, compute_version, publish_message
from ...errors import RemoteProtocolError
from ...events import FriendChanged
from ...limits import DAY, FINGERPRINT_BYTES
from ...state.records import Contact
from ...wire.friendship import MAX_REPLACED_GRANTS, AddressUpdate, CardUpdate, GrantUpdate
from ...wire.grants import Grant, create_version_token
from ..context import Component, Context, NotApplicableError
from ..notifications import FriendUpdated, GrantConflict, TopicAcknowledged
from ..suggestions.filter_matcher import FilterMatcher
from .contacts import ContactManager
from .identity import IdentityManager

_OLD_KEY_LIFETIME = 30 * DAY
_MAX_OLD_KEYS = 8
_URGENT_MAILBOX_CHANGE_SECONDS = 2 * DAY


def extend_lineage(contact: Contact, fingerprint: bytes) -> None:
    others = [each for each in contact.grant_lineage if each != fingerprint]
    # The first is the last one acknowledged, which the contact most probably holds.
    contact.grant_lineage = (*others[:1], *others[1:][2 - MAX_REPLACED_GRANTS :], fingerprint)


class GrantExchange(Component):
    def __init__(
        self,
        context: Context,
        contacts: ContactManager,
        identity: IdentityManager,
        matcher: FilterMatcher,
    ) -> None:
        super().__init__(context)
        self._contacts = contacts
        self._identity = identity
        self._matcher = matcher
        self._grants: dict[tuple[bool, int], tuple[Grant, bytes]] = {}

    def build_grant_update(self, contact: Contact) -> Publication:
        grant, fingerprint = self._get_grant(contact)

        def build_message(_: Delta) -> GrantUpdate:
            if contact.grant_lineage[-1:] != (fingerprint,):
                latest_revision = max(contact.sent_revision, self._identity.latest_revision)
                contact.sent_revision = self._context.get_next_revision(latest_revision)
                extend_lineage(contact, fingerprint)
                self._profile.contacts.mark_dirty(contact.peer_id)
                self._context.channels.save_outbound(
                    self._context.channels[contact.peer_id], is_durable=True
                )
            token = create_version_token(
                self._profile.identity.pad_key, contact.peer_id, contact.sent_revision, fingerprint
            )
            return GrantUpdate(grant, token, b"".join(contact.grant_lineage[:-1]))

        return Publication(int.from_bytes(fingerprint[:4]), build_message)

    def build_card_update(self, contact: Contact) -> Publication:
        identity = self._profile.identity
        has_account = bool(self._context.channels[contact.peer_id].account)
        card = identity.account_card if has_account and identity.account_card else identity.card
        is_listed = self._get_grant(contact)[0].is_listed
        message = CardUpdate(card if is_listed else None, "" if is_listed else identity.avatar_url)
        # Every new prekey makes a new version, so that idle friends receive it.
        version = compute_version((message, self._context.channels.key_ring.prekey_index))
        return Publication(version, lambda _: message)

    def build_address_update(self, contact: Contact) -> Publication | None:
        identity = self._profile.identity
        if (record := identity.address_record) is None:
            return None
        # A phone's direct addresses change often, and matter little if it has a mailbox.
        is_recent = (
            self._context.now - identity.mailboxes_changed_at < _URGENT_MAILBOX_CHANGE_SECONDS
        )
        return publish_message(AddressUpdate(record), is_urgent=is_recent or not record.mailboxes)

    def handle_identity_changed(self, _event: object = None) -> None:
        self._grants.clear()
        self._context.invalidate_all(GrantUpdate, CardUpdate, AddressUpdate)

    def handle_friend_updated(self, event: FriendUpdated) -> None:
        self._context.invalidate(event.friend.peer_id, GrantUpdate, CardUpdate)
        self._context.emit(FriendChanged(event.friend.peer_id))

    def handle_topic_acknowledged(self, event: TopicAcknowledged) -> None:
        if event.message_type is GrantUpdate and (
            contact := self._profile.contacts.get(event.peer_id)
        ):
            if len(contact.grant_lineage) > 1:
                contact.grant_lineage = contact.grant_lineage[-1:]
                self._profile.contacts.mark_dirty(event.peer_id)
            self._context.emit(FriendChanged(event.peer_id))

    def run_maintenance(self) -> None:
        for friend in self._profile.contacts.values():
            if friend.old_witness_keys and self._prune_witness_keys(friend):
                self._context.notify_friend_updated(friend)

    def handle_grant(self, friend: Contact, message: GrantUpdate) -> None:
        if held := friend.grant:
            starts = range(0, len(message.replaces), FINGERPRINT_BYTES)
            replaced = [message.replaces[start : start + FINGERPRINT_BYTES] for start in starts]
            if held != message.grant and held.compute_fingerprint() not in replaced:
                # It comes from a copy of the profile that lacks the decisions in the held grant.
                friend.is_grant_stale = True
                # The merged grant may equal the held one, and must still be sent to clear the flag.
                self._context.channels.forget_topic(friend.peer_id, GrantUpdate)
                self._context.notify_friend_updated(friend)
                self._context.notify(GrantConflict(friend, message.token.revision))
                raise NotApplicableError
        old_key = held.witness_key if held else None
        if message.grant.witness_key is None:
            friend.old_witness_keys = ()
        elif old_key and old_key != message.grant.witness_key:
            friend.old_witness_keys += ((old_key, self._context.now + _OLD_KEY_LIFETIME),)
            self._prune_witness_keys(friend)
        friend.grant, friend.grant_token = message.grant, message.token
        friend.name, friend.is_grant_stale = message.grant.name, False
        self._profile.recovery_requests.remove(friend.peer_id)
        self._context.notify_friend_updated(friend)

    def handle_card(self, friend: Contact, message: CardUpdate) -> None:
        if message.card and message.card.peer_id != friend.peer_id:
            raise RemoteProtocolError("card belongs to a peer other than its sender")
        avatar_url = message.card.avatar_url if message.card else message.avatar_url
        if (message.card, avatar_url) != (friend.card, friend.avatar_url):
            friend.card, friend.avatar_url = message.card, avatar_url
            self._context.notify_friend_updated(friend)

    def handle_address(self, friend: Contact, message: AddressUpdate) -> None:
        if message.record != friend.address_record:
            self._contacts.set_address_record(friend, message.record)

    def _get_grant(self, contact: Contact) -> tuple[Grant, bytes]:
        key = contact.is_private, contact.privacy_revision
        if key not in self._grants:
            grant = self._identity.build_grant(is_private=contact.is_private)
            grant = replace(grant, privacy_revision=contact.privacy_revision)
            self._grants[key] = grant, grant.compute_fingerprint()
        return self._grants[key]

    def _prune_witness_keys(self, friend: Contact) -> bool:
        """Keep the recent keys and those in a held filter. Return whether any was removed."""
        keys = friend.old_witness_keys
        friend.old_witness_keys = tuple(
            (key, expires)
            for index, (key, expires) in enumerate(keys)
            if (expires > self._context.now and index >= len(keys) - _MAX_OLD_KEYS)
            or self._matcher.is_key_in_use(friend, key)
        )
        return friend.old_witness_keys != keys
