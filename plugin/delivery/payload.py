"""The plaintext of an envelope."""

import struct
from functools import reduce
from operator import or_
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from ..errors import RemoteProtocolError
from ..wire.fields import Message
from ..wire.registry import MESSAGE_TYPES

MAX_BASE_COUNT = 8
_MAX_ENTRIES = 4096
_HELD_VERSION = struct.Struct(">BI")
_Version = Annotated[int, Meta(ge=0, lt=1 << 32)]


class Entry(NamedTuple):
    message: Message
    version: int | None = None
    """None for a transient message, which is neither acknowledged nor retransmitted."""
    bases: tuple[int, ...] = ()
    """If not empty, the message is a delta that applies to any of these versions."""


class Payload(NamedTuple):
    needs_ack: bool
    held_versions: dict[int, int] | None
    """By topic, as of the envelope that the header acknowledges."""
    entries: list[Entry]


class _RawEntry(msgspec.Struct, array_like=True, gc=False):
    message: msgspec.Raw
    version: _Version | None
    bases: Annotated[tuple[_Version, ...], Meta(max_length=MAX_BASE_COUNT)]


class _RawPayload(msgspec.Struct, array_like=True, gc=False):
    needs_ack: bool
    held_versions: Annotated[bytes, Meta(max_length=256 * _HELD_VERSION.size)] | None
    entries: Annotated[list[_RawEntry], Meta(max_length=_MAX_ENTRIES)]


class _MessageHead(msgspec.Struct, array_like=True, gc=False):
    tag: int


TOPIC_IDS: dict[type[Message], int] = {
    message_type: int(message_type.__struct_config__.tag or 0) for message_type in MESSAGE_TYPES
}
_KNOWN_TAGS = frozenset(TOPIC_IDS.values())
_encode = msgspec.msgpack.Encoder().encode
_decode_payload = msgspec.msgpack.Decoder(_RawPayload).decode
_decode_head = msgspec.msgpack.Decoder(_MessageHead).decode
_decode_message = msgspec.msgpack.Decoder[Message](reduce(or_, MESSAGE_TYPES)).decode


def encode_payload(payload: Payload) -> bytes:
    held = payload.held_versions
    packed = (
        None
        if held is None
        else b"".join(map(_HELD_VERSION.pack, held, held.values(), strict=True))
    )
    return _encode((payload.needs_ack, packed, payload.entries))


def decode_payload(data: bytes) -> Payload:
    """Skip messages of unknown types. Raises `RemoteProtocolError` for any other defect."""
    try:
        raw = _decode_payload(data)
        packed = raw.held_versions
        held_versions = None if packed is None else dict(_HELD_VERSION.iter_unpack(packed))
        entries = [
            Entry(_decode_message(entry.message), entry.version, entry.bases)
            for entry in raw.entries
            if _decode_head(entry.message).tag in _KNOWN_TAGS
        ]
    except ValueError, RecursionError, struct.error:
        # The decoder's error can quote the remote peer's bytes, which must not be logged.
        raise RemoteProtocolError("envelope has an invalid payload") from None
    return Payload(raw.needs_ack, held_versions, entries)
