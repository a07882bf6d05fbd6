"""Forwards bytes between the two streams of a circuit."""

from collections.abc import Callable
from contextlib import suppress

import trio
from libp2p.network.stream.exceptions import StreamEOF

from . import limits
from .rate_limits import TokenBucket
from .stream import CancelSafeStream


async def splice(
    first: CancelSafeStream, second: CancelSafeStream, count_bytes: Callable[[int], None]
) -> None:
    """Return when both directions reach EOF, either fails, or the read timeout expires."""

    async def forward_bytes(source: CancelSafeStream, sink: CancelSafeStream) -> None:
        bucket = TokenBucket()
        try:
            with suppress(StreamEOF):
                while True:
                    data = await source.read(limits.CIRCUIT_CHUNK_BYTES)
                    scope.deadline = trio.current_time() + limits.READ_TIMEOUT_SECONDS
                    cost = len(data) + limits.FRAME_COST_BYTES
                    rate = limits.PINNED.bytes_per_second
                    await bucket.consume(cost, limits.PINNED.burst_bytes, rate)
                    await sink.write(data)
                    count_bytes(len(data))
            await sink.close_write()
        except Exception:
            scope.cancel()

    with trio.move_on_after(limits.READ_TIMEOUT_SECONDS) as scope:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(forward_bytes, first, second)
            nursery.start_soon(forward_bytes, second, first)
