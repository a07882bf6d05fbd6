"""Decisions about a person, who may be given as a peer id or as an account."""

from ..arguments import require_type
from ..core.engine import Engine
from ..errors import InvalidInputError
from ..events import FriendChanged
from ..models import DeliveryStatus
from ..state.records import ADDED_STATES
from ..text import clean_account, clean_name
from . import validation


class People:
    """A decision applies to the person's key if it is known, and to their account if it is."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._components = engine.components
        self._profile = engine.context.profile

    def resolve_person(self, person: str) -> tuple[str | None, str]:
        """Return the peer id and the account for either of them. At least one is known."""
        require_type("peer id", person, str)
        accounts, own_account = self._components.accounts, self._profile.identity.account
        is_peer_id = person not in self._profile.accounts and validation.is_peer_id(person)
        if is_peer_id or not own_account:
            validation.require_remote_id(person, self._engine.context.peer_id)
            return person, accounts.find_account(person) if own_account else ""
        if clean_account(person) == own_account:
            raise InvalidInputError("that is the user's own account")
        return accounts.find_peer_id(person), person

    def resolve_peer_id(self, person: str) -> str:
        if (peer_id := self.resolve_person(person)[0]) is None:
            raise InvalidInputError("no single known person has that peer id or account")
        return peer_id

    def get_friend_key(self, person: str) -> str:
        """Return an added person's peer id, or their account while it has no key."""
        peer_id, account = self.resolve_person(person)
        contact = self._profile.contacts.get(peer_id or "")
        if contact and contact.state in ADDED_STATES:
            return contact.peer_id
        record = self._profile.accounts.get(account)
        if record and record.is_listed and not record.peer_id:
            return account
        raise InvalidInputError("that person is not a friend")

    def remove_friend(self, person: str) -> None:
        peer_id, account = self.resolve_person(person)
        if account:
            record = self._components.accounts.get_record(account)
            record.is_listed, record.is_requested, record.is_dismissed = False, False, True
        if peer_id:
            self._components.contacts.remove_friend(peer_id)
            self._components.identity.set_dismissed(peer_id, True)

    def set_private(self, person: str, is_private: bool) -> None:
        key = self.get_friend_key(person)
        if contact := self._profile.contacts.get(key):
            self._components.contacts.set_private(contact, is_private)
        else:
            self._components.accounts.get_record(key).is_private = is_private

    def block(self, person: str) -> None:
        peer_id, account = self.resolve_person(person)
        if peer_id:
            self._components.directory.retain_name(peer_id)
            self._components.identity.block(peer_id)
        if account:
            self._components.accounts.set_blocked(account, True, peer_id)

    def unblock(self, person: str) -> None:
        peer_id, account = self.resolve_person(person)
        if peer_id:
            self._components.identity.unblock(peer_id)
        if account:
            self._components.accounts.set_blocked(account, False)

    def list_blocked(self) -> list[str]:
        unbound_accounts = [
            account
            for account, record in self._profile.accounts.items()
            if record.is_blocked and not (record.peer_id or record.blocked_ids)
        ]
        return sorted([*self._profile.blocked, *unbound_accounts])

    def set_dismissed(self, person: str, is_dismissed: bool) -> None:
        peer_id, account = self.resolve_person(person)
        if account:
            self._components.accounts.get_record(account).is_dismissed = is_dismissed
        if peer_id:
            self._components.directory.retain_name(peer_id)
            self._components.identity.set_dismissed(peer_id, is_dismissed)

    def set_nickname(self, person: str, nickname: str | None) -> None:
        key = self.resolve_person(person)[0] or self.get_friend_key(person)
        if nickname is None or nickname == "":
            self._profile.nicknames.remove(key)
        else:
            self._profile.nicknames.put(key, clean_name(nickname))
        self._engine.context.emit(FriendChanged(key))

    def get_delivery_status(self, person: str) -> DeliveryStatus:
        peer_id, account = self.resolve_person(person)
        if contact := self._profile.contacts.get(peer_id or ""):
            return self._engine.publisher.get_status(contact)
        record = self._profile.accounts.get(account)
        if peer_id or not record or not record.is_listed:
            return "acknowledged"
        return "sent" if record.hello_count else "waiting"
