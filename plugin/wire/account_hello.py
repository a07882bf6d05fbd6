"""The unsealed message that binds an account on the app's channel to a peer key."""

import struct
from typing import NamedTuple

import msgspec

from ..crypto.signing import is_signature_valid, sign_message

_HELLO_MARKER = 0x82  # an envelope starts with the protocol version
_HELLO = struct.Struct(">B32sQ64s")
HELLO_BYTES = _HELLO.size


class AccountHello(NamedTuple):
    public_key: bytes
    revision: int


def _build_signed_bytes(hello: AccountHello, sender: str, receiver: str) -> bytes:
    return b"cf2/hello/" + msgspec.msgpack.encode((hello, sender, receiver))


def encode_hello(hello: AccountHello, seed: bytes, sender: str, receiver: str) -> bytes:
    """The signature stops an account from claiming another peer's key."""
    signature = sign_message(seed, _build_signed_bytes(hello, sender, receiver))
    return _HELLO.pack(_HELLO_MARKER, *hello, signature)


def split_hello(data: bytes, sender: str, receiver: str) -> tuple[AccountHello | None, bytes]:
    """Return the valid hello at the start of `data`, if there is one, and the rest of `data`."""
    if len(data) >= HELLO_BYTES and data[0] == _HELLO_MARKER:
        _, public_key, revision, signature = _HELLO.unpack_from(data)
        hello = AccountHello(public_key, revision)
        signed_bytes = _build_signed_bytes(hello, sender, receiver)
        if revision < 1 << 62 and is_signature_valid(public_key, signed_bytes, signature):
            return hello, data[HELLO_BYTES:]
    return None, data
