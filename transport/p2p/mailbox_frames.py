"""Reads and writes the frames of the mailbox protocol on a libp2p stream."""

from collections.abc import Callable

import trio
from libp2p.custom_types import TProtocol

from ..mailbox.wire import HEADER_BYTES, check_body_length
from . import limits
from .stream import CancelSafeStream

MAILBOX_PROTOCOL_ID = TProtocol("/commonfinder/mailbox/1.0.0")


async def write_frame(stream: CancelSafeStream, body: bytes) -> None:
    await stream.write(len(body).to_bytes(HEADER_BYTES) + body)


async def read_frame(
    stream: CancelSafeStream, on_progress: Callable[[int], None] = lambda byte_count: None
) -> bytes:
    """Return the next frame's body. Calls `on_progress` with the size of each chunk of it."""
    with trio.fail_after(limits.READ_TIMEOUT_SECONDS):
        header = await stream.read(HEADER_BYTES)
    with trio.fail_after(limits.MAILBOX_REQUEST_TIMEOUT_SECONDS):
        while missing_bytes := HEADER_BYTES - len(header):
            header += await stream.read(missing_bytes)
        check_body_length(length := int.from_bytes(header))
        body = bytearray()
        while missing_bytes := length - len(body):
            body += (chunk := await stream.read(missing_bytes))
            on_progress(len(chunk))
    return bytes(body)
