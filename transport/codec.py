"""Frames: a four-byte big-endian length, then one message as msgpack."""

from collections.abc import Iterable
from functools import reduce
from operator import or_

import msgspec

from .errors import MalformedError

HEADER_BYTES = 4
MAX_MESSAGE_BYTES = 1 << 20


class Message(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """Base class of wire messages. A subclass declares an integer `tag` and bounds each field.

    Decoding validates the annotations and runs `__post_init__`, which may raise `ValueError`.
    """


class Codec:
    """Encodes instances of `message_types` as frames, and decodes and validates frame bodies."""

    def __init__(self, message_types: Iterable[type[Message]]) -> None:
        self._encoder = msgspec.msgpack.Encoder()
        self._decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(
            reduce(or_, message_types)
        )

    def frame(self, message: Message) -> bytes:
        body = self._encoder.encode(message)
        return len(body).to_bytes(HEADER_BYTES) + body

    def get_body_length(self, header: bytes) -> int:
        """Return the length in `header`. Raise `MalformedError` above `MAX_MESSAGE_BYTES`."""
        length = int.from_bytes(header)
        if length > MAX_MESSAGE_BYTES:
            raise MalformedError(f"message has {length} bytes; the limit is {MAX_MESSAGE_BYTES}")
        return length

    def decode(self, body: bytes) -> Message:
        try:
            return self._decoder.decode(body)
        except ValueError, RecursionError:
            # The decoder's error can quote the remote peer's bytes, which must not be logged.
            raise MalformedError("not a valid message") from None
