"""Validation of names and notes."""

import re
import unicodedata

from commonfinder.text import plain

from .arguments import require_type
from .errors import InvalidInputError
from .limits import MAX_ACCOUNT_BYTES, MAX_AVATAR_URL_LENGTH, MAX_NAME_LENGTH, MAX_NOTE_LENGTH


def require_plain_text(text: str, field_name: str) -> None:
    """Raise `InvalidInputError` if `plain` would change `text`."""
    if plain(text) != text:
        raise InvalidInputError(
            f"{field_name} must not contain control or direction-override characters"
        )


def clean_name(name: str) -> str:
    """Return `name` stripped and in NFC, or raise `InvalidInputError` if it is invalid."""
    require_type("name", name, str)
    name = unicodedata.normalize("NFC", name).strip()
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise InvalidInputError(
            f"name must have 1 to {MAX_NAME_LENGTH} characters, not {len(name)}"
        )
    require_plain_text(name, "name")
    return name


def clean_note(note: str) -> str:
    """Return `note` on one line and in NFC, or raise `InvalidInputError` if it is invalid."""
    require_type("note", note, str)
    note = " ".join(unicodedata.normalize("NFC", note).split())
    if len(note) > MAX_NOTE_LENGTH:
        raise InvalidInputError(
            f"note must have at most {MAX_NOTE_LENGTH} characters, not {len(note)}"
        )
    require_plain_text(note, "note")
    return note


def clean_account(account: str) -> str:
    """An account is opaque, so it is validated but never normalised."""
    require_type("account", account, str)
    require_plain_text(account, "account")
    if not account.strip() or len(account.encode()) > MAX_ACCOUNT_BYTES:
        size = len(account.strip().encode())
        raise InvalidInputError(f"account must have 1 to {MAX_ACCOUNT_BYTES} bytes, got {size}")
    return account


def clean_avatar_url(url: str) -> str:
    require_type("avatar URL", url, str)
    if len(url) > MAX_AVATAR_URL_LENGTH or not re.fullmatch(
        r"(https|mxc)://[!#-&(-;=?-\[\]_a-z~]+", url
    ):
        raise InvalidInputError(
            "avatar URL must be a percent-encoded https: or mxc: URL of at most"
            f" {MAX_AVATAR_URL_LENGTH} characters"
        )
    return url
