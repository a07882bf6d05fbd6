"""Cards: a person's public key and name, signed by them, with no address."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import msgspec
from nacl.signing import SigningKey

from ..crypto.identity import peer_id_of
from ..crypto.signing import is_signature_valid, sign_message
from ..text import clean_account, clean_avatar_url, require_plain_text
from .fields import Name, PublicKey, Signature, Timestamp

_is_verification_enabled = ContextVar("is_verification_enabled", default=True)


@contextmanager
def skip_verification() -> Iterator[None]:
    """For decoding the profile, which is authenticated and holds only verified cards."""
    token = _is_verification_enabled.set(False)
    try:
        yield
    finally:
        _is_verification_enabled.reset(token)


class Card(msgspec.Struct, array_like=True, frozen=True, forbid_unknown_fields=True, gc=False):
    """Construction verifies the signature, so every instance is valid."""

    public_key: PublicKey
    expires: Timestamp
    name: Name
    signature: Signature
    account: str = ""
    avatar_url: str = ""

    def __post_init__(self) -> None:
        if _is_verification_enabled.get():
            _verify_card(self)

    @property
    def peer_id(self) -> str:
        return peer_id_of(self.public_key)


def issue_card(
    seed: bytes, name: str, expires: int, account: str = "", avatar_url: str = ""
) -> Card:
    signature = sign_message(seed, _build_signed_bytes(expires, name, account, avatar_url))
    return Card(bytes(SigningKey(seed).verify_key), expires, name, signature, account, avatar_url)


def _build_signed_bytes(expires: int, name: str, account: str = "", avatar_url: str = "") -> bytes:
    """No field contains a line break, so the encoding is unambiguous."""
    text = "\n".join((name, account, avatar_url)).rstrip("\n")
    return b"cf1/card/" + expires.to_bytes(8) + text.encode()


@lru_cache(maxsize=4096)
def _verify_card(card: Card) -> None:
    require_plain_text(card.name, "name")
    if card.account:
        clean_account(card.account)
    if card.avatar_url:
        clean_avatar_url(card.avatar_url)
    signed_bytes = _build_signed_bytes(card.expires, card.name, card.account, card.avatar_url)
    if not is_signature_valid(card.public_key, signed_bytes, card.signature):
        raise ValueError("card signature is invalid")
