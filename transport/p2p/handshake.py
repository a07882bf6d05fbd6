"""Selects the stream that becomes the link when both peers may dial simultaneously.

Regardless of who dialled, the peer with the greater id *offers* a stream by writing an empty frame,
and the other peer *accepts* it by writing one back. Two rules make both select the same stream:

1. At most one offer to a peer is pending at a time.
2. A peer that has a link neither offers nor accepts a stream that it dialled itself.

So if a stream is offered and accepted while a link exists, the dialling peer has lost that link
(for example by restarting), and the stream replaces it.
"""

from collections.abc import Callable, Container
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import trio

from ..errors import MalformedError
from .link import EMPTY_FRAME

if TYPE_CHECKING:
    from .stream import CancelSafeStream

type LinkFactory = Callable[[CancelSafeStream, bytes], bool]
"""Creates the link from a stream and the bytes to write first. Returns whether it did."""


class LinkHandshake:
    def __init__(self, peer_id: str, linked_ids: Container[str], establish: LinkFactory) -> None:
        self.pending_count = 0
        self._peer_id, self._linked_ids, self._establish = peer_id, linked_ids, establish
        self._offer_locks: WeakValueDictionary[str, trio.Lock] = WeakValueDictionary()

    async def run(self, stream: CancelSafeStream, is_outbound: bool) -> None:
        """Establish a link on `stream`, or close `stream`."""
        established = False
        self.pending_count += 1
        try:
            negotiate = self._send_offer if self._peer_id > stream.peer_id else self._accept_offer
            established = await negotiate(stream, is_outbound)
        finally:
            self.pending_count -= 1
            if not established:
                await stream.close()

    async def _send_offer(self, stream: CancelSafeStream, is_outbound: bool) -> bool:
        offer_lock = self._offer_locks.setdefault(stream.peer_id, trio.Lock())
        async with offer_lock:
            if is_outbound and stream.peer_id in self._linked_ids:
                return False
            await stream.write(EMPTY_FRAME)
            await _expect_empty_frame(stream)
            return self._establish(stream, b"")

    async def _accept_offer(self, stream: CancelSafeStream, is_outbound: bool) -> bool:
        await _expect_empty_frame(stream)
        if is_outbound and stream.peer_id in self._linked_ids:
            return False
        return self._establish(stream, EMPTY_FRAME)


async def _expect_empty_frame(stream: CancelSafeStream) -> None:
    header = b""
    while missing_bytes := len(EMPTY_FRAME) - len(header):
        header += await stream.read(missing_bytes)
    if header != EMPTY_FRAME:
        raise MalformedError("a stream must open with an empty frame")
