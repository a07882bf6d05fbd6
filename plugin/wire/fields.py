"""Base classes and bounded field types of messages."""

from typing import Annotated

import msgspec
from msgspec import Meta

from commonfinder.transport.codec import Message

from ..algorithms.coordinates import COORDINATE_BYTES
from ..crypto import bloom
from ..limits import (
    FINGERPRINT_BYTES,
    MAX_ADDRESS_LENGTH,
    MAX_ADDRESSES,
    MAX_MAILBOXES,
    MAX_NAME_LENGTH,
    SECRET_BYTES,
)

__all__ = ["Message"]

MAX_BATCH_MESSAGES = 32


class Compound(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """A structured field of a message. It is stored in the same encoding."""


Secret = Annotated[bytes, Meta(min_length=SECRET_BYTES, max_length=SECRET_BYTES)]
PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32)]
Signature = Annotated[bytes, Meta(min_length=64, max_length=64)]
Fingerprint = Annotated[bytes, Meta(max_length=FINGERPRINT_BYTES)]
"""The hash of a value, or empty if there is no value."""
Timestamp = Annotated[int, Meta(ge=0, le=1 << 40)]
Revision = Annotated[int, Meta(ge=0, lt=1 << 62)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Address = Annotated[str, Meta(max_length=MAX_ADDRESS_LENGTH, pattern=r"\A/[!-~]+\Z")]
Addresses = Annotated[tuple[Address, ...], Meta(max_length=MAX_ADDRESSES)]
Mailboxes = Annotated[tuple[Address, ...], Meta(max_length=MAX_MAILBOXES)]
Serial = Annotated[int, Meta(ge=0, lt=1 << 32)]
FilterSlice = Annotated[bytes, Meta(min_length=bloom.SLICE_BYTES, max_length=bloom.SLICE_BYTES)]
PackedCoordinate = Annotated[bytes, Meta(max_length=8 * COORDINATE_BYTES)]
"""Bounded loosely: the receiver ignores an invalid coordinate, and keeps the message."""
