"""The app's accounts: its contact list, and the binding of each account to a peer key.

An account is *listed* while it is in the app's contact list. It is *bound* to a key by a signed
hello that the app's channel delivers from it. A listed and bound account is offered a friendship.
The user's decisions are stored with the account, so they also apply to its later keys.
"""

from collections.abc import Collection

from ..crypto.identity import peer_id_of
from ..events import AccountKeyChanged
from ..state.records import ADDED_STATES, Account
from ..state.table import Table
from ..wire.account_hello import AccountHello
from ..wire.cards import Card
from . import policy
from .context import Component, Context
from .friendship.contacts import ContactManager
from .friendship.identity import IdentityManager
from .notifications import AccountsChanged, CardReceived, FriendUpdated, RequestCompleted

_MAX_KEYS_PER_ACCOUNT = 8


def _append_key(peer_ids: tuple[str, ...], peer_id: str) -> tuple[str, ...]:
    return (*peer_ids, peer_id)[-_MAX_KEYS_PER_ACCOUNT:]


def _move_row[Value](table: Table[Value], old_key: str, new_key: str) -> None:
    if old_key in table:
        table.put(new_key, table[old_key])
        table.remove(old_key)


class AccountDirectory(Component):
    def __init__(
        self, context: Context, contacts: ContactManager, identity: IdentityManager
    ) -> None:
        super().__init__(context)
        self._contacts = contacts
        self._identity = identity
        self._accounts = self._profile.accounts

    # Lookup

    def find_peer_id(self, account: str) -> str | None:
        """Return the key that is bound to `account`, or else the only one that claims it."""
        if (record := self._accounts.get(account)) and record.peer_id:
            return record.peer_id
        profile = self._profile
        claimants = {key for key, each in profile.contacts.items() if each.account == account}
        for table in (profile.cards, profile.match_routes):
            cards = (each.card for each in table.values())
            claimants.update(card.peer_id for card in cards if card.account == account)
        return claimants.pop() if len(claimants) == 1 else None

    def find_account(self, peer_id: str) -> str:
        """A card's claim is not enough: a decision about its owner must not affect the account."""
        for account, record in self._accounts.items():
            if peer_id == record.peer_id or peer_id in record.blocked_ids:
                return account
        return ""

    def is_known(self, account: str) -> bool:
        """Whether data from `account` is processed."""
        record = self._accounts.get(account)
        return record is not None and (record.is_listed or record.peer_id in self._profile.contacts)

    def get_record(self, account: str) -> Account:
        """Return the record for modification. It is created if necessary, and will be stored."""
        record = self._accounts.get(account) or Account()
        self._accounts.put(account, record)
        self._context.notify(AccountsChanged())
        return record

    # The contact list

    def set_listed(
        self, accounts: Collection[str], private: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """Make `accounts` the contact list. Return the accounts added and those removed."""
        listed = {account: each for account, each in self._accounts.items() if each.is_listed}
        added = [account for account in accounts if account not in listed]
        removed = [
            account
            for account, record in listed.items()
            if account not in accounts and not record.is_requested
        ]
        for account in removed:
            self._unlist_account(account)
        for account in accounts:
            if not self._is_listing_current(account, is_private=account in private):
                self._list_account(account, is_private=account in private)
        return added, removed

    def _is_listing_current(self, account: str, *, is_private: bool) -> bool:
        """Whether listing `account` again would change nothing."""
        record = self._accounts.get(account)
        if record is None or not record.is_listed or record.is_requested:
            return False
        if is_private and not record.is_private:
            return False
        return not record.peer_id or self._is_added(record.peer_id)

    def _list_account(self, account: str, *, is_private: bool) -> None:
        record = self.get_record(account)
        if not record.is_listed:
            record.listed_at, record.hello_count = self._context.now, 0
        record.is_listed = True
        record.is_requested = record.is_dismissed = False
        record.is_private |= is_private
        self._offer_friendship(account, record)

    def _unlist_account(self, account: str) -> None:
        record = self.get_record(account)
        record.is_listed = False
        if record.peer_id:
            self._contacts.suspend_friend(record.peer_id)

    def _offer_friendship(self, account: str, record: Account) -> None:
        if record.peer_id and self._contacts.is_addable(record.peer_id):
            contact = self._contacts.add_friend(
                record.peer_id, is_private=record.is_private or None
            )
            self._contacts.set_account(contact, account)

    def _is_added(self, peer_id: str) -> bool:
        contact = self._profile.contacts.get(peer_id)
        return contact is not None and contact.state in ADDED_STATES

    def handle_request_completed(self, event: RequestCompleted) -> None:
        """List the account on the card, unless it is blocked or bound to another key."""
        account, peer_id = event.contact.account, event.contact.peer_id
        if not account or not self._profile.identity.account:
            return
        record = self.get_record(account)
        if record.peer_id in ("", peer_id) and not record.is_blocked:
            record.is_requested |= not record.is_listed
            record.is_listed, record.listed_at = True, self._context.now
            record.peer_id, record.is_dismissed = peer_id, False
            self._contacts.set_account(event.contact, account)

    def handle_friend_updated(self, event: FriendUpdated) -> None:
        """Copy the friend's private mark to their account."""
        friend, record = event.friend, self._accounts.get(event.friend.account)
        if record is None or record.peer_id != friend.peer_id or friend.is_privacy_unknown:
            return
        if record.is_private != friend.is_private:
            record.is_private = friend.is_private
            self._accounts.mark_dirty(friend.account)

    # Blocks

    def set_blocked(self, account: str, is_blocked: bool, claimant_id: str | None = None) -> None:
        """Apply to the account's key, to `claimant_id`, and to each key whose card claims it."""
        record = self.get_record(account)
        record.is_blocked = is_blocked
        if claimant_id and claimant_id not in (record.peer_id, *record.blocked_ids):
            record.blocked_ids += (claimant_id,)
        peer_ids = [peer_id for peer_id in (record.peer_id, *record.blocked_ids) if peer_id]
        if is_blocked:
            record.is_listed = record.is_requested = False
            for peer_id in peer_ids:
                self._identity.block(peer_id)
            for cached in list(self._profile.cards.values()):
                self._block_claimant(cached.card)
        else:
            record.blocked_ids = ()
            for peer_id in peer_ids:
                self._identity.unblock(peer_id)

    def handle_card_received(self, event: CardReceived) -> None:
        self._block_claimant(event.card)

    def _block_claimant(self, card: Card) -> None:
        record = self._accounts.get(card.account)
        if record and record.is_blocked and not policy.is_blocked(self._profile, card.peer_id):
            record.blocked_ids = _append_key(record.blocked_ids, card.peer_id)
            self._accounts.mark_dirty(card.account)
            self._identity.block(card.peer_id)

    # Binding

    def accept_hello(self, account: str, hello: AccountHello, *, has_envelope: bool) -> bool:
        """Bind `account` to the hello's key. Return False if that is refused."""
        record, peer_id = self._accounts[account], peer_id_of(hello.public_key)
        is_newer = hello.revision > record.hello_revision
        if peer_id == record.peer_id and not is_newer:
            return True
        if peer_id != record.peer_id:
            is_replay = peer_id in record.retired_ids and not is_newer
            if is_replay or not self._can_bind(account, peer_id):
                return False
            self._bind_key(account, peer_id)
        record.hello_revision = hello.revision
        self._accounts.mark_dirty(account)
        if not has_envelope and peer_id in self._profile.contacts:
            # The sender cannot seal an envelope, so it lacks this peer's key and all its values.
            record.has_confirmed_key = False
            self._context.channels[peer_id].is_envelope_required = True
            self._context.republish(peer_id)
        return True

    def confirm_binding(self, account: str) -> None:
        """An authentic envelope has arrived from `account`."""
        record = self._accounts[account]
        if not record.has_confirmed_key:
            record.has_confirmed_key = True
            self._accounts.mark_dirty(account)
        if (contact := self._profile.contacts.get(record.peer_id)) and not contact.is_account_bound:
            contact.is_account_bound = True
            self._context.notify_friend_updated(contact)

    def _can_bind(self, account: str, peer_id: str) -> bool:
        if not self._accounts[account].is_listed or peer_id == self._context.peer_id:
            return False
        if self._is_added(peer_id):
            contact = self._profile.contacts[peer_id]
            if contact.is_account_bound and contact.account != account:
                return False  # a key has one account
        return self._contacts.is_addable(peer_id)

    def _bind_key(self, account: str, peer_id: str) -> None:
        record = self.get_record(account)
        old_key = record.peer_id or account  # an unbound account's rows are keyed by the account
        _move_row(self._profile.trust_values, old_key, peer_id)
        _move_row(self._profile.nicknames, old_key, peer_id)
        if record.peer_id:
            self._retire_key(record)
            self._context.emit(AccountKeyChanged(account, peer_id))
        record.peer_id, record.has_confirmed_key = peer_id, False
        self._offer_friendship(account, record)

    def _retire_key(self, record: Account) -> None:
        record.retired_ids = _append_key(record.retired_ids, record.peer_id)
        if contact := self._profile.contacts.get(record.peer_id):
            self._contacts.set_account(contact, "")
            self._contacts.forget_friend(record.peer_id)
        self._identity.set_dismissed(record.peer_id, True)  # its card circulates until it expires
