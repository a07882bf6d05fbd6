"""One link: frames in both directions on a stream, with one reader task and one writer task."""

import logging
import time
from collections.abc import Awaitable, Callable
from math import inf
from typing import TYPE_CHECKING

import trio

from ..codec import HEADER_BYTES, Codec
from ..errors import MalformedError
from . import limits

if TYPE_CHECKING:
    from .stream import CancelSafeStream
    from .transport import Libp2pTransport

log = logging.getLogger(__name__)

EMPTY_FRAME = bytes(HEADER_BYTES)
"""The handshake and keep-alive frame. It is not a message, and byte counters exclude it."""

# Each read reopens the sender's window, and libp2p's sender times out after 5 s without an update.
# So one read must not exceed what the rate limit delivers in that time.
_READ_CHUNK_BYTES = 8 * limits.KIB


class Link:
    def __init__(self, stream: CancelSafeStream, codec: Codec, owner: Libp2pTransport) -> None:
        self.peer_id = stream.peer_id
        self.bytes_sent = self.bytes_received = 0
        self.start_time = self.last_used_time = trio.current_time()
        self.down = trio.Event()
        self.closed = trio.Event()
        self._stream, self._codec, self._owner = stream, codec, owner
        self._scope = trio.CancelScope()
        self._write_queue = bytearray()
        self._wakeup = trio.Event()
        self._read_buffer = bytearray()

    @property
    def _limits(self) -> limits.LinkLimits:
        return limits.PINNED if self._owner.is_pinned(self.peer_id) else limits.UNPINNED

    def queue_frames(self, frames: bytes) -> bool:
        """Append `frames` to the write queue. Return whether the link accepts more."""
        if len(self._write_queue) + len(frames) > self._limits.max_queue_bytes:
            log.info("dropped a link: its write queue overflowed")
            self._scope.cancel()
            self._write_queue.clear()
        elif not self._scope.cancel_called:
            self._write_queue += frames
            self.last_used_time = trio.current_time()
            self._wakeup.set()
        return not self._scope.cancel_called

    def close(self, flush: bool = False) -> None:
        """Mark the link as down. With `flush`, queued frames are still written until a timeout."""
        if flush:
            self._scope.deadline = trio.current_time() + limits.FLUSH_TIMEOUT_SECONDS
        else:
            self._scope.cancel()
        if not self.down.is_set():
            self.down.set()
            self._wakeup.set()
            self._owner.remove_link(self)

    async def run(self) -> None:
        try:
            with self._scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._run_and_close, self._run_write_loop)
                    await self._run_and_close(self._run_read_loop)
        finally:
            self.close()
            await self._stream.close()
            self.closed.set()

    async def _run_and_close(self, loop: Callable[[], Awaitable[None]]) -> None:
        try:
            await loop()
        except MalformedError as error:
            log.info("dropped a link: %s", error)
        except Exception as error:
            log.debug("a link ended: %s", type(error).__name__)  # libp2p's messages name the peer.
        self.close()

    async def _run_write_loop(self) -> None:
        while self._write_queue or not self.down.is_set():
            if self._write_queue:
                frames, self._write_queue = bytes(self._write_queue), bytearray()
                await self._stream.write(frames)
                continue
            self._wakeup = trio.Event()
            with trio.move_on_at(self._idle_deadline), trio.move_on_after(limits.KEEPALIVE_SECONDS):
                await self._wakeup.wait()
            if not self._wakeup.is_set():
                if trio.current_time() >= self._idle_deadline:
                    return
                await self._stream.write(EMPTY_FRAME)
        # yamux discards unread bytes when a connection closes, so the remote peer must close first.
        await self._stream.close_write()
        await trio.sleep_forever()

    @property
    def _idle_deadline(self) -> float:
        is_pinned = self._owner.is_pinned(self.peer_id)
        return inf if is_pinned else self.last_used_time + limits.UNPINNED_IDLE_SECONDS

    async def _run_read_loop(self) -> None:
        bucket, cpu_cost, previous_sent = self._owner.get_bucket(self.peer_id), 0, 0
        while True:
            body = await self._read_body()
            burst, rate = self._limits.burst_bytes, self._limits.bytes_per_second
            is_pinned = self._owner.is_pinned(self.peer_id)
            # Charge the previous message's CPU time and response bytes to this one. The charge is
            # capped, because local pauses and unsolicited writes are not caused by the sender.
            extra_cost = cpu_cost + self.bytes_sent - previous_sent
            cost = len(body) + limits.FRAME_COST_BYTES + min(extra_cost, rate)
            cpu_cost, previous_sent = 0, self.bytes_sent
            await bucket.consume(cost, burst, rate)
            if not is_pinned:  # Peer ids are free to create, so a per-peer limit is not a bound.
                await self._owner.unpinned_limiter.consume(min(cost, rate))
            if body and not self.down.is_set():
                self.last_used_time, cpu_start = trio.current_time(), time.thread_time()
                message = self._codec.decode(body)
                self._owner.deliver_message(self, message, HEADER_BYTES + len(body))
                cpu_cost = int((time.thread_time() - cpu_start) * limits.CPU_SECOND_COST_BYTES)

    async def _read_body(self) -> bytes:
        # A cancelled read loses bytes, so each timeout closes the link.
        with trio.fail_after(limits.READ_TIMEOUT_SECONDS):
            await self._fill_buffer(1)
        with trio.fail_after(limits.FRAME_TIMEOUT_SECONDS):
            length = self._codec.get_body_length(await self._read_exactly(HEADER_BYTES))
            if length > (max_bytes := self._limits.max_message_bytes):
                raise MalformedError(f"message has {length} bytes; the limit is {max_bytes}")
            return await self._read_exactly(length)

    async def _fill_buffer(self, byte_count: int) -> None:
        while (missing_bytes := byte_count - len(self._read_buffer)) > 0:
            self._read_buffer += await self._stream.read(max(missing_bytes, _READ_CHUNK_BYTES))

    async def _read_exactly(self, byte_count: int) -> bytes:
        await self._fill_buffer(byte_count)
        data = bytes(self._read_buffer[:byte_count])
        del self._read_buffer[:byte_count]
        return data
