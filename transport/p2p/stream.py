"""A libp2p stream whose operations are all safe to cancel.

Noise increments its nonce before writing. A write cancelled in between skips that nonce and breaks
the connection, including its other streams. Opening, closing and reading all cause writes.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, cast

import trio
from libp2p.abc import IMuxedConn, INetConn, INetStream
from libp2p.custom_types import TProtocol
from libp2p.io.abc import ReadWriteCloser
from libp2p.network.stream.net_stream import NetStream
from libp2p.protocol_muxer.multiselect_client import MultiselectClient
from libp2p.protocol_muxer.multiselect_communicator import MultiselectCommunicator
from libp2p.stream_muxer.yamux.yamux import YamuxStream

from ..tasks import background, create_shielded_scope
from . import limits
from .compat.flow_control import fix_receive_window

PROTOCOL_ID = TProtocol("/commonfinder/2.0.0")
VERSION_1_PROTOCOL_ID = TProtocol("/commonfinder/1.0.0")
"""Negotiated only to detect a version 1 peer. Such a stream never carries data."""

_WRITE_CHUNK_BYTES = 63 * limits.KIB  # Fits one yamux frame in one Noise message.


async def _write_shielded(write: Callable[..., Awaitable[None]], *args: Any) -> None:
    """Call `write(*args)` with a timeout. On cancellation, allow it a grace period to finish."""
    scope = create_shielded_scope(limits.WRITE_TIMEOUT_SECONDS)

    async def shorten_deadline_on_cancel() -> None:
        try:
            await trio.sleep_forever()
        finally:
            scope.deadline = min(scope.deadline, trio.current_time() + limits.CANCEL_GRACE_SECONDS)

    async with background() as nursery:
        nursery.start_soon(shorten_deadline_on_cancel)
        with scope:
            await write(*args)
    if scope.cancelled_caught:
        raise trio.TooSlowError


class CancelSafeStream(ReadWriteCloser):
    """Wraps one stream of `connection`, which is set by `attach_stream` or `open`."""

    def __init__(self, connection: IMuxedConn) -> None:
        self.peer_id = connection.peer_id.to_base58()
        self._net_stream: NetStream | None = None

    @property
    def net_stream(self) -> NetStream:
        assert self._net_stream is not None
        return self._net_stream

    @property
    def is_version_1(self) -> bool:
        return self.net_stream.get_protocol() == VERSION_1_PROTOCOL_ID

    def attach_stream(self, stream: INetStream) -> None:
        self._net_stream = cast(NetStream, stream)
        muxed_stream = self._net_stream.muxed_stream
        if isinstance(muxed_stream, YamuxStream):  # Other stream types are only closed.
            send_update = partial(_write_shielded, muxed_stream.send_window_update)
            fix_receive_window(muxed_stream, send_update)

    async def open(self, connection: INetConn, protocol: TProtocol = PROTOCOL_ID) -> None:
        # `host.new_stream` selects the connection itself, and may select a dead or plaintext one.
        async def create_stream() -> None:
            self.attach_stream(await connection.new_stream())

        await _write_shielded(create_stream)
        # `select_one_of` would not raise `ProtocolNotSupportedError`. Callers set the timeout.
        await MultiselectClient().handshake(MultiselectCommunicator(self))
        await self.select_protocol(protocol)

    async def select_protocol(self, protocol: TProtocol) -> None:
        """Propose `protocol`. After `ProtocolNotSupportedError` another one may be proposed."""
        await MultiselectClient().try_select(MultiselectCommunicator(self), protocol)
        self.net_stream.set_protocol(protocol)

    async def read(self, n: int | None = None) -> bytes:
        """Return between 1 and `n` bytes. Raise an exception at the end of the stream."""
        if data := await self.net_stream.read(n):
            return data
        raise EOFError

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), _WRITE_CHUNK_BYTES):
            await trio.lowlevel.checkpoint_if_cancelled()
            await _write_shielded(self.net_stream.write, data[start : start + _WRITE_CHUNK_BYTES])

    async def close_write(self) -> None:
        await _write_shielded(self.net_stream.close_write)

    async def close(self) -> None:
        """Reset the stream. Never raises, and works in a cancelled task."""
        if self._net_stream is not None:
            with create_shielded_scope(limits.CANCEL_GRACE_SECONDS), suppress(Exception):
                await self._net_stream.reset()

    def get_remote_address(self) -> tuple[str, int] | None:
        return self.net_stream.get_remote_address()
