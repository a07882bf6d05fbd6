"""Invites: consent in advance to a friendship with the first peer that presents the token."""

from ...crypto.hashing import derive_bytes
from ...errors import InvalidInputError
from ...events import InviteFailed
from ...limits import MAX_ENVELOPE_DELAY
from ...state.records import ADDED_STATES, OpenInvite, State
from ...wire.friendship import INVITE_TOKEN_BYTES, FriendshipUpdate
from ..context import Component, Context
from ..notifications import InvitesChanged, TopicAcknowledged
from .contacts import ContactManager

_MAX_OPEN_INVITES = 1000


def compute_invite_id(token: bytes) -> str:
    return derive_bytes(b"cf1/token/", token, size=16).hex()


class InviteManager(Component):
    """A closed invite is stored until its refusal can no longer be due."""

    def __init__(self, context: Context, contacts: ContactManager) -> None:
        super().__init__(context)
        self._contacts = contacts
        self._invites = self._profile.invites

    def get_open_invites(self) -> dict[str, OpenInvite]:
        now = self._context.now
        return {
            k: each
            for k, each in self._invites.items()
            if each.expires > now and not each.is_closed
        }

    def create_token(self, expires: int, is_private: bool) -> bytes:
        if len(self.get_open_invites()) >= _MAX_OPEN_INVITES:
            raise InvalidInputError(f"at most {_MAX_OPEN_INVITES} invites can be open at once")
        token = self._context.random(INVITE_TOKEN_BYTES)
        invite = OpenInvite(expires, is_private, created_at=self._context.now)
        self._invites.put(compute_invite_id(token), invite)
        self._context.notify(InvitesChanged())
        return token

    def close_invite(self, invite_id: str) -> None:
        self._invites[invite_id].is_closed = True
        self._invites.mark_dirty(invite_id)

    def cancel_invite(self, invite_id: str) -> None:
        if invite_id not in self.get_open_invites():
            raise InvalidInputError("invite_id names no open invite: it may be used or expired")
        self.close_invite(invite_id)

    def run_maintenance(self) -> None:
        invite_count, cutoff = len(self._invites), self._context.now - MAX_ENVELOPE_DELAY
        self._invites.remove_where(lambda _, invite: invite.expires <= cutoff)
        if len(self._invites) != invite_count:
            self._context.notify(InvitesChanged())

    def handle_update(self, peer_id: str, message: FriendshipUpdate) -> None:
        """Redeem or fail an invite, and then apply the update like any other."""
        contact = self._profile.contacts.get(peer_id)
        if message.epoch and message.invite_token:
            invite_id = compute_invite_id(message.invite_token)
            invite = self.get_open_invites().get(invite_id)
            if invite and self._contacts.is_addable(peer_id):
                self.close_invite(invite_id)
                mailboxes = message.reply_mailboxes
                self._contacts.add_friend(peer_id, (), mailboxes, invite.is_private or None)
            elif (
                not contact or contact.state not in ADDED_STATES
            ) and peer_id not in self._context.links:
                self._context.set_mailboxes(peer_id, message.reply_mailboxes)
        elif contact and contact.invite_token and message.ended_epoch >= contact.epoch:
            self._context.emit(InviteFailed(peer_id, contact.name))
            self._contacts.forget_friend(peer_id)
        self._contacts.handle_update(peer_id, message)

    def handle_topic_acknowledged(self, event: TopicAcknowledged) -> None:
        contact = self._profile.contacts.get(event.peer_id)
        is_redeeming = contact and contact.invite_token and contact.state is State.FRIENDS
        if (
            contact
            and is_redeeming
            and self._contacts.get_update_status(event.peer_id) == "acknowledged"
        ):
            contact.invite_token = b""
            self._profile.contacts.mark_dirty(event.peer_id)
