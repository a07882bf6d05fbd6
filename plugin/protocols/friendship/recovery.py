"""Recovers the decisions that another copy of this profile sent to friends.

A restored backup publishes nothing but recovery requests until most of its friends have answered.
One answer is not enough, because it may come from someone who was blocked after the backup.
"""

from ...delivery.publications import Publication, compute_version, publish_message
from ...errors import RemoteProtocolError
from ...events import RecoveryFinished
from ...state.records import ADDED_STATES, State
from ...wire.friendship import GrantUpdate, RecoveryRequest, RecoveryResponse
from ..context import Component, Context
from ..notifications import ChannelClosed, GrantConflict
from ..transitions import Trigger
from .contacts import ContactManager
from .grants import extend_lineage
from .identity import IdentityManager


class RecoveryManager(Component):
    def __init__(
        self, context: Context, contacts: ContactManager, identity: IdentityManager
    ) -> None:
        super().__init__(context)
        self._contacts = contacts
        self._identity = identity
        self._requests = self._profile.recovery_requests

    def start(self) -> None:
        profile = self._profile
        if not profile.backup_marker:
            return
        profile.backup_marker.remove_where(lambda *_: True)
        profile.invites.remove_where(lambda *_: True)  # any may have been used since the backup
        for peer_id, contact in profile.contacts.items():
            contact.is_unconfirmed = contact.state in ADDED_STATES
            contact.is_grant_stale = contact.grant is not None
            self._context.channels.forget_topic(peer_id, GrantUpdate)
            contact.recovery_nonce = 1 + int.from_bytes(self._context.random(6))
            profile.contacts.mark_dirty(peer_id)
        profile.identity.is_recovering = True
        profile.mark_identity_dirty()
        self.check_progress()

    def check_progress(self, _event: object = None) -> None:
        if self._profile.identity.is_recovering:
            friends = [c for c in self._profile.contacts.values() if c.state is State.FRIENDS]
            unconfirmed_count = sum(friend.is_unconfirmed for friend in friends)
            if not unconfirmed_count or 2 * unconfirmed_count < len(friends):
                self.finish_recovery()

    def finish_recovery(self) -> None:
        if self._profile.identity.is_recovering:
            self._profile.identity.is_recovering = False
            self._context.notify_identity_changed()
            self._context.emit(RecoveryFinished())
            for peer_id in self._profile.contacts:
                self._context.republish(peer_id)

    def build_request(self, peer_id: str) -> Publication | None:
        contact = self._profile.contacts.get(peer_id)
        if contact is None or not contact.is_unconfirmed:
            return None
        return publish_message(RecoveryRequest(contact.recovery_nonce))

    def build_response(self, peer_id: str) -> Publication | None:
        if (nonce := self._requests.get(peer_id)) is None:
            return None
        contact = self._profile.contacts.get(peer_id)
        grant, token = (contact.grant, contact.grant_token) if contact else (None, None)
        message = RecoveryResponse(nonce, grant, token)
        return Publication(
            compute_version((nonce, token)), lambda _: message, is_urgent=bool(contact)
        )

    def handle_request(self, peer_id: str, message: RecoveryRequest) -> None:
        is_contact = peer_id in self._profile.contacts
        (self._requests.put if is_contact else self._requests.__setitem__)(peer_id, message.nonce)
        self._context.invalidate(peer_id, RecoveryResponse)

    def handle_grant_conflict(self, event: GrantConflict) -> None:
        self.handle_request(event.friend.peer_id, RecoveryRequest(event.revision))

    def handle_channel_closed(self, event: ChannelClosed) -> None:
        self._requests.remove(event.peer_id)

    def handle_response(self, peer_id: str, message: RecoveryResponse) -> None:
        contact, grant, token = self._profile.contacts.get(peer_id), message.grant, message.token
        if contact is None or contact.state not in ADDED_STATES:
            return
        is_requested = contact.is_unconfirmed and message.nonce == contact.recovery_nonce
        if grant and token:
            is_authentic = token.is_authentic(self._profile.identity.pad_key, peer_id)
            if not is_authentic or token.grant_fingerprint != grant.compute_fingerprint():
                raise RemoteProtocolError("recovered grant does not match its version token")
            if contact.is_privacy_unknown or grant.privacy_revision > contact.privacy_revision:
                contact.is_private, contact.is_privacy_unknown = grant.is_private, False
                contact.privacy_revision = grant.privacy_revision
            # A format 1 grant has no revisions of its own, so it counts only if it is newer.
            if grant.decision_log or token.revision > contact.sent_revision:
                contact.is_private |= grant.is_private and not grant.decision_log
                self._identity.merge_grant(grant, token.revision)
            contact.sent_revision = max(contact.sent_revision, token.revision)
            extend_lineage(contact, token.grant_fingerprint)
        elif is_requested and contact.grant:  # the friendship ended after the backup
            self._contacts.apply_trigger(peer_id, Trigger.REMOTE_END)
        if contact.state in ADDED_STATES:
            contact.is_unconfirmed &= not is_requested
            self._context.notify_friend_updated(contact)
            self._context.republish(peer_id)
        self.check_progress()
