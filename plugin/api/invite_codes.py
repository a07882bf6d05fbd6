"""Invite code encoding. A code is alphanumeric, so it survives chat apps and fits a QR code."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from commonfinder.transport import TransportError, pack_address, peer_id_of, unpack_address

from ..crypto.hashing import derive_bytes
from ..errors import InvalidInputError
from ..limits import MAX_ADDRESS_LENGTH, MAX_ADDRESSES, MAX_MAILBOXES
from ..protocols.context import strip_admission_token
from ..text import require_plain_text
from ..wire.fields import Name, PublicKey, Timestamp
from ..wire.friendship import INVITE_TOKEN_BYTES

MAX_INPUT_LENGTH = 250_000
_PREFIX = "cf2"
_VERSION_1_PREFIX = "cf1stcc"
_CHECKSUM_BYTES = 3
# Base32 of 96 c4 20, the MessagePack headers of a 6-element array and its 32-byte public key.
_PAYLOAD_HEADER = "s3cc"
# Base32 doubles a length at most. 500 bytes cover the fields other than the addresses.
_MAX_PAYLOAD_LENGTH = 2 * (500 + (MAX_ADDRESSES + MAX_MAILBOXES) * MAX_ADDRESS_LENGTH)

_decoder = msgspec.msgpack.Decoder(
    tuple[PublicKey, bytes, Timestamp, list[bytes], list[bytes | int], Name]
)


class Invite(NamedTuple):
    public_key: bytes
    token: bytes
    expires: int
    addresses: tuple[str, ...]
    mailboxes: tuple[str, ...]
    name: str
    offered_mailbox: str | None = None
    """A mailbox at which the recipient may receive: one of `list_offerable_mailboxes`."""

    def list_offerable_mailboxes(self) -> list[str]:
        """Return the sender's mailboxes, and then the addresses at which it could host one."""
        peer_id = peer_id_of(self.public_key)
        return [*self.mailboxes, *(f"{address}/p2p/{peer_id}" for address in self.addresses)]


def encode_invite(invite: Invite) -> str:
    mailbox_items: list[bytes | int] = [*map(_pack_mailbox, invite.mailboxes)]
    if invite.offered_mailbox:  # as an index, so that it adds one byte to the code
        mailbox_items.append(invite.list_offerable_mailboxes().index(invite.offered_mailbox))
    body = msgspec.msgpack.encode(
        (
            *invite[:3],
            [*map(pack_address, invite.addresses)],
            mailbox_items,
            invite.name,
        )
    )
    return _PREFIX + base64.b32encode(body + _compute_checksum(body)).decode().rstrip("=").lower()


def decode_invite(text: str) -> Invite:
    """Return the first valid invite in `text`, in time linear in its length.

    Letter case, non-alphanumeric characters and text before or after the code are ignored.
    """
    if len(text) > MAX_INPUT_LENGTH:
        raise InvalidInputError(
            f"invite text is too long: {len(text):,} characters; the limit is {MAX_INPUT_LENGTH:,}"
        )
    alphanumeric = re.sub("[^a-z0-9]+", "", text.lower())
    if _PREFIX + _PAYLOAD_HEADER not in alphanumeric and _VERSION_1_PREFIX in alphanumeric:
        raise InvalidInputError(
            "invite code is for protocol version 1: ask its sender to upgrade and to make a new one"
        )
    if _PREFIX not in alphanumeric:
        raise InvalidInputError(f"text is not an invite code: a code starts with {_PREFIX}")
    # The separator occurs by chance in one code of about 10**8.
    for segment in alphanumeric.split(_PREFIX + _PAYLOAD_HEADER)[1:]:
        if invite := _parse_payload(_decode_base32_prefix(_PAYLOAD_HEADER + segment)):
            return invite
    raise InvalidInputError("invite code is damaged or truncated: copy the complete code")


def _pack_mailbox(address: str) -> bytes:
    """A simulated mailbox has no multiaddr, and is sent as text."""
    return address.encode() if address.startswith("/memory/") else pack_address(address)


def _unpack_mailbox(packed: bytes) -> str:
    return packed.decode() if packed.startswith(b"/memory/") else unpack_address(packed)


def _keep_valid(addresses: Iterable[str]) -> tuple[str, ...]:
    return tuple(
        each for each in addresses if re.fullmatch(f"[!-~]{{1,{MAX_ADDRESS_LENGTH}}}", each)
    )


def _compute_checksum(body: bytes) -> bytes:
    return derive_bytes(b"cf1/invite/", body, size=_CHECKSUM_BYTES)


def _decode_base32_prefix(text: str) -> bytes:
    """Decode alphanumeric `text` up to its first non-base32 digit. 0 and 1 are read as O and L."""
    digits = re.split("[89]", text[:_MAX_PAYLOAD_LENGTH], maxsplit=1)[0]
    padded = digits + "a" * (-len(digits) % 8)
    return base64.b32decode(padded, casefold=True, map01="l")[: len(digits) * 5 // 8]


def _parse_payload(data: bytes) -> Invite | None:
    """Parse the invite at the start of `data`. A code has no terminator, so try each length."""
    for body_length in range(len(data) - _CHECKSUM_BYTES + 1):
        body = data[:body_length]
        if data.startswith(_compute_checksum(body), body_length):
            with suppress(ValueError, TransportError):
                return _parse_body(body)
    return None


def _parse_body(body: bytes) -> Invite:
    public_key, token, expires, addresses, mailbox_items, name = _decoder.decode(body)
    mailboxes = [item for item in mailbox_items if isinstance(item, bytes)]
    offer_index = next((item for item in mailbox_items if isinstance(item, int)), -1)
    require_plain_text(name, "name")
    invite = Invite(
        public_key,
        token[:INVITE_TOKEN_BYTES],
        expires,
        _keep_valid(map(unpack_address, addresses[:MAX_ADDRESSES])),
        _keep_valid(map(_unpack_mailbox, mailboxes[:MAX_MAILBOXES])),
        name,
    )
    offers = invite.list_offerable_mailboxes()
    if 0 <= offer_index < len(offers) and _keep_valid([offers[offer_index]]):
        return invite._replace(offered_mailbox=strip_admission_token(offers[offer_index]))
    return invite
