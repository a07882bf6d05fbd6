"""The envelope format: a version byte, a nonce, a sealed header and a sealed, padded body."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

PROTOCOL_VERSION = 2
RUN_BYTES, COUNTER_BYTES, SEQUENCE_MAC_BYTES = 6, 6, 6
SEQUENCE_BYTES = RUN_BYTES + COUNTER_BYTES + SEQUENCE_MAC_BYTES
"""The sender's run id and a counter, both big-endian, and a MAC that only the sender can verify."""
ZERO_SEQUENCE = bytes(SEQUENCE_BYTES)

_VERSION_PREFIX = bytes([PROTOCOL_VERSION])
_NONCE_BYTES, _TAG_BYTES = 12, 16
_HEADER = struct.Struct(f">32sHH{SEQUENCE_BYTES}s{SEQUENCE_BYTES}sHH")
_HEADER_START = 1 + _NONCE_BYTES
_BODY_START = _HEADER_START + _HEADER.size + _TAG_BYTES
OVERHEAD_BYTES = _BODY_START + _TAG_BYTES + 1
_MIN_SIZE_STEP = 64


class Header(NamedTuple):
    sender_prekey: bytes
    sender_prekey_index: int
    receiver_prekey_index: int
    sequence: bytes
    acknowledged_sequence: bytes
    """Of the last envelope that the sender accepted from the receiver."""
    fragment_index: int = 0
    fragment_count: int = 1


def get_padded_size(size: int) -> int:
    """Round up to a multiple of 64, and to one of 8 sizes between successive powers of two."""
    step = max(_MIN_SIZE_STEP, 1 << (size - 1).bit_length() >> 4)
    return -(-size // step) * step


def seal_envelopes(
    header: Header,
    payload: bytes,
    keys: tuple[bytes, bytes],
    sender_id: str,
    max_size: int,
    random: Callable[[int], bytes],
) -> list[bytes]:
    """Split `payload` into envelopes of at most `max_size`. `keys` are the static and body keys."""
    header_cipher, body_cipher = AESGCM(keys[0]), AESGCM(keys[1])
    capacity, envelopes = max_size - OVERHEAD_BYTES, []
    starts = range(0, len(payload), capacity)
    for index, start in enumerate(starts):
        fragment, nonce = payload[start : start + capacity], random(_NONCE_BYTES)
        size = len(fragment) + OVERHEAD_BYTES
        padding = b"\x80" + bytes(min(max_size, get_padded_size(size)) - size)
        body = body_cipher.encrypt(nonce, fragment + padding, None)
        packed_header = _HEADER.pack(*header[:5], index, len(starts))
        # The sender's id prevents reflection, and the body makes the header authenticate it all.
        sealed_header = header_cipher.encrypt(nonce, packed_header, sender_id.encode() + body)
        envelopes.append(b"".join((_VERSION_PREFIX, nonce, sealed_header, body)))
    return envelopes


def open_header(data: bytes, static_key: bytes, sender_id: str) -> Header | None:
    """Return None unless all of `data` is an authentic envelope from `sender_id`."""
    if len(data) < OVERHEAD_BYTES or not data.startswith(_VERSION_PREFIX) or not static_key:
        return None
    nonce, sealed_header = data[1:_HEADER_START], data[_HEADER_START:_BODY_START]
    try:
        packed = AESGCM(static_key).decrypt(
            nonce, sealed_header, sender_id.encode() + data[_BODY_START:]
        )
    except InvalidTag:
        return None
    return Header(*_HEADER.unpack(packed))


def open_body(data: bytes, body_key: bytes) -> bytes | None:
    """Return None if the sender used a prekey that this peer does not have."""
    if not body_key:
        return None
    try:
        padded = AESGCM(body_key).decrypt(data[1:_HEADER_START], data[_BODY_START:], None)
    except InvalidTag:
        return None
    return padded.rstrip(b"\0")[:-1]
