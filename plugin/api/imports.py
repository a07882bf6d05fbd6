"""Replaces the friend list or the contact list, skipping the entries that cannot be used."""

from collections.abc import Callable, Iterable, Mapping

from ..arguments import require_text_list, require_type
from ..core.engine import Engine
from ..errors import InvalidInputError
from ..limits import MAX_FRIENDS
from ..models import ImportReport
from ..protocols import policy
from ..state.records import ADDED_STATES
from ..text import clean_account

_BLOCKED = "blocked: unblock them first"

Endpoints = tuple[tuple[str, ...], tuple[str, ...]]


def import_friends(
    engine: Engine,
    friends: Mapping[str, Iterable[str]],
    private: Iterable[str],
    validate_entry: Callable[[str], Endpoints],
) -> ImportReport:
    """A friend whose entry is skipped is left unchanged, and so is a contact of the app's."""
    require_type("friends", friends, Mapping)
    private_ids = set(require_text_list("private", private))
    profile, contacts = engine.context.profile, engine.components.contacts
    valid, skipped = {}, {}
    for peer_id in friends:
        try:
            endpoints = validate_entry(peer_id)
        except InvalidInputError as error:
            skipped[str(peer_id)] = str(error)
        else:
            if policy.is_blocked(profile, peer_id):
                skipped[peer_id] = _BLOCKED
            else:
                valid[peer_id] = endpoints
    contacts.require_addable(valid)
    current = {key: each for key, each in profile.contacts.items() if each.state in ADDED_STATES}
    for peer_id, endpoints in valid.items():
        contacts.add_friend(peer_id, *endpoints, True if peer_id in private_ids else None)
    removed = [
        k
        for k, each in current.items()
        if k not in friends and not policy.is_listed_account(profile, each)
    ]
    for peer_id in removed:
        contacts.suspend_friend(peer_id)
    return ImportReport([key for key in valid if key not in current], removed, skipped)


def import_accounts(
    engine: Engine, accounts: Iterable[str], private: Iterable[str]
) -> ImportReport:
    profile, private_accounts = engine.context.profile, set(require_text_list("private", private))
    valid: dict[str, None] = {}
    skipped = {}
    for account in require_text_list("accounts", accounts):
        try:
            record = profile.accounts.get(clean_account(account))
        except InvalidInputError as error:
            skipped[str(account)] = str(error)
        else:
            if account == profile.identity.account:
                skipped[account] = "it is the user's own account"
            elif record and (record.is_blocked or policy.is_blocked(profile, record.peer_id)):
                skipped[account] = _BLOCKED
            else:
                valid[account] = None
    if len(valid) > MAX_FRIENDS:
        raise InvalidInputError(f"accounts has {len(valid)} entries; the limit is {MAX_FRIENDS}")
    return ImportReport(*engine.components.accounts.set_listed(valid, private_accounts), skipped)
