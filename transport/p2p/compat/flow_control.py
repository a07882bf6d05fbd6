"""Fixes a yamux stream's receive window at its initial 256 KiB.

libp2p doubles the window on its first update, whatever the round-trip time, and grants some bytes
twice. It also writes one update for each read, even of a keep-alive.
"""

from collections.abc import Awaitable, Callable

from libp2p.stream_muxer.yamux.yamux import DEFAULT_WINDOW_SIZE, YamuxStream

_MIN_UPDATE_BYTES = 4096  # Less than one full read, so that a blocked writer resumes at once.


def fix_receive_window(stream: YamuxStream, send_update: Callable[[int], Awaitable[None]]) -> None:
    """After a read, call `send_update` with the increment that restores the initial window."""

    async def update_window(*, bytes_read: int = 0) -> None:
        unread_bytes = len(stream.conn.stream_buffers.get(stream.stream_id, b""))
        increment = DEFAULT_WINDOW_SIZE - stream.recv_window - unread_bytes
        if increment >= _MIN_UPDATE_BYTES:
            stream.recv_window += increment
            await send_update(increment)

    stream._auto_tune_and_send_window_update = update_window  # type: ignore[method-assign]
