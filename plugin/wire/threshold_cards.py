"""Cards that open only with shares from a minimum number of mutual friends."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import combinations
from typing import Annotated

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from msgspec import Meta
from nacl.bindings import sodium_pad, sodium_unpad

from ..crypto import secret_sharing
from ..crypto.hashing import derive_bytes
from ..crypto.secret_sharing import SHARE_BYTES
from ..limits import MAX_MUTUAL_THRESHOLD
from .cards import Card
from .fields import Compound, PackedCoordinate, Secret

_PADDING_BYTES = 512  # fits nearly every card, so that the size identifies nobody

CardEntry = tuple[Secret, Card, PackedCoordinate]
"""The opening from which the card's tag is computed, the card, and a public owner's coordinate."""

_entry_decoder = msgspec.msgpack.Decoder(CardEntry)


class SealedCard(Compound):
    tag: Annotated[bytes, Meta(min_length=8, max_length=8)]
    threshold: Annotated[int, Meta(ge=2, le=MAX_MUTUAL_THRESHOLD)]
    share: Annotated[bytes, Meta(min_length=SHARE_BYTES, max_length=SHARE_BYTES)]
    ciphertext: Annotated[bytes, Meta(max_length=3 * _PADDING_BYTES + 16)]


def _create_cipher(secret: bytes) -> AESSIV:
    return AESSIV(derive_bytes(b"cf2/card-key/", secret, size=32))


def derive_card_seed(listing_key: bytes, threshold: int, requester_id: str) -> bytes:
    parts = listing_key, bytes([threshold]), requester_id.encode()
    return derive_bytes(b"cf2/card-seed/", *parts, size=32)


def seal_card(
    entry: CardEntry, tag: bytes, threshold: int, listing_key: bytes, requester_id: str, own_id: str
) -> SealedCard:
    """The key does not depend on the card, so friends who hold different issues still agree."""
    seed = derive_card_seed(listing_key, threshold, requester_id)
    padded = sodium_pad(msgspec.msgpack.encode(entry), _PADDING_BYTES)
    ciphertext = _create_cipher(secret_sharing.derive_secret(seed)).encrypt(padded, None)
    share = secret_sharing.compute_share(seed, threshold, own_id.encode())
    return SealedCard(tag, threshold, share, ciphertext)


def open_card(sealed: SealedCard, others: Iterable[SealedCard]) -> CardEntry | None:
    """Try each sufficient set of the other shares, since a dishonest friend's may be invalid."""
    shares = [other.share for other in others if other.threshold == sealed.threshold]
    for selected in combinations(shares, sealed.threshold - 1):
        cipher = _create_cipher(secret_sharing.combine_shares([sealed.share, *selected]))
        with suppress(InvalidTag, ValueError):
            return _entry_decoder.decode(
                sodium_unpad(cipher.decrypt(sealed.ciphertext, None), _PADDING_BYTES)
            )
    return None
