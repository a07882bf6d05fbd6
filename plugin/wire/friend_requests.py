"""Friend request messages: signed by the sender, and sealed to a recipient who is not a friend."""

from enum import IntEnum
from typing import Annotated

import msgspec
from msgspec import Meta
from nacl.bindings import sodium_pad, sodium_unpad
from nacl.exceptions import CryptoError
from nacl.public import SealedBox
from nacl.signing import SigningKey, VerifyKey

from ..crypto.signing import is_signature_valid, sign_message
from ..limits import MAX_NOTE_LENGTH
from ..text import require_plain_text
from .cards import Card
from .fields import Addresses, Compound, Mailboxes, Secret, Signature, Timestamp

_PADDING_BYTES = 1536  # fits any request, and an acceptance with typical addresses
MAX_SEALED_BYTES = 4 * _PADDING_BYTES + 48


class RequestKind(IntEnum):
    REQUEST = 0
    ACCEPT = 1
    WITHDRAW = 2
    RECEIPT = 3


class FriendRequestMessage(Compound):
    kind: RequestKind
    request_id: Secret
    expires: Timestamp
    card: Card
    note: Annotated[str, Meta(max_length=MAX_NOTE_LENGTH)]
    addresses: Addresses
    mailboxes: Mailboxes = ()

    def __post_init__(self) -> None:
        require_plain_text(self.note, "note")


_signed_decoder = msgspec.msgpack.Decoder(tuple[bytes, Signature])
_message_decoder = msgspec.msgpack.Decoder(FriendRequestMessage)


def _build_signed_bytes(recipient_key: bytes, body: bytes) -> bytes:
    """Includes `recipient_key`, so that the recipient cannot readdress the message."""
    return b"cf1/letter/" + recipient_key + body


def seal_request(message: FriendRequestMessage, seed: bytes, recipient_key: bytes) -> bytes:
    body = msgspec.msgpack.encode(message)
    signature = sign_message(seed, _build_signed_bytes(recipient_key, body))
    padded = sodium_pad(msgspec.msgpack.encode((body, signature)), _PADDING_BYTES)
    return bytes(SealedBox(VerifyKey(recipient_key).to_curve25519_public_key()).encrypt(padded))


def open_request(sealed: bytes, seed: bytes) -> FriendRequestMessage | None:
    """Return None unless `sealed` is intact, sealed to `seed` and signed by its card's owner."""
    key = SigningKey(seed)
    try:
        padded = SealedBox(key.to_curve25519_private_key()).decrypt(sealed)
        body, signature = _signed_decoder.decode(sodium_unpad(padded, _PADDING_BYTES))
        message = _message_decoder.decode(body)
    except CryptoError, ValueError:
        return None
    signed_bytes = _build_signed_bytes(bytes(key.verify_key), body)
    return message if is_signature_valid(message.card.public_key, signed_bytes, signature) else None


def can_seal_to(public_key: bytes) -> bool:
    """A key outside the prime-order subgroup can sign a card, but has no X25519 form."""
    try:
        VerifyKey(public_key).to_curve25519_public_key()
    except CryptoError:
        return False
    return True
