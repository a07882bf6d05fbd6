"""Noise and yamux for a managed host, with bounds on the memory that a remote peer can use."""

import struct
from contextlib import suppress
from typing import cast

import trio
from libp2p.abc import IMuxedConn, ISecureConn
from libp2p.crypto.keys import KeyPair
from libp2p.crypto.x25519 import create_new_key_pair
from libp2p.custom_types import TProtocol
from libp2p.io.exceptions import IOException
from libp2p.network.connection.exceptions import RawConnError
from libp2p.peer.id import ID
from libp2p.security.noise.transport import PROTOCOL_ID as NOISE
from libp2p.security.noise.transport import Transport as Noise
from libp2p.stream_muxer.yamux import yamux
from libp2p.stream_muxer.yamux.yamux import Yamux, YamuxStream
from libp2p.transport.upgrader import TransportUpgrader

from ...tasks import background, create_shielded_scope
from .. import limits
from .flow_control import fix_receive_window

_PING_FRAME = struct.pack(yamux.YAMUX_HEADER_FORMAT, 0, yamux.TYPE_PING, yamux.FLAG_SYN, 0, 0)


class BoundedYamux(Yamux):
    """Bounds unread bytes and streams. libp2p only logs a window overrun, and has no stream cap."""

    negotiated_security_protocol = NOISE

    def __init__(self, secured_conn: ISecureConn, peer_id: ID) -> None:
        super().__init__(secured_conn, peer_id)
        self.reference_count = self.circuit_count = 0
        self.max_extra_streams = limits.MAX_CONNECTION_STREAMS
        self.stream_opened = trio.Event()
        self._frame_lock = trio.Lock()

    async def close_connection(self) -> None:
        with create_shielded_scope():
            await self.secured_conn.close()

    def discard_stream(self, stream: YamuxStream) -> None:
        """Remove a closed `stream`, which libp2p retains for a minute if it has unread bytes."""
        self.stream_buffers.pop(stream.stream_id, None)
        self._finalize_stream_locked(stream, fully_closed=True)

    async def ping_until_closed(self) -> None:
        """Ping periodically, and close the connection if no bytes arrive in response.

        Any bytes count, since on a saturated connection the response is queued behind data.
        """
        read, received = self.secured_conn.read, trio.Event()

        async def read_and_notify(n: int | None = None) -> bytes:
            data = await read(n)
            received.set()
            return data

        async def send_ping() -> None:
            with suppress(Exception):
                await self._write_frame(_PING_FRAME)

        self.secured_conn.read = read_and_notify  # type: ignore[method-assign]
        async with background() as nursery:
            while True:
                with trio.move_on_after(limits.KEEPALIVE_SECONDS):
                    await self.event_closed.wait()
                    return
                received = trio.Event()
                nursery.start_soon(send_ping)
                with trio.move_on_after(limits.DIAL_TIMEOUT_SECONDS):
                    await received.wait()
                if not received.is_set():
                    await self.close_connection()
                    return

    async def _measure_rtt_loop(self) -> None:
        """Disabled: the window is fixed, so the round-trip time is unused."""

    async def _stale_stream_sweeper(self) -> None:
        """Disabled to avoid a timer per connection: `accept_stream` removes closed streams."""

    async def accept_stream(self) -> YamuxStream:
        stream = cast(YamuxStream, await super().accept_stream())
        fix_receive_window(stream, stream.send_window_update)
        async with self.streams_lock:
            self._sweep_stale_streams()
        if len(self.streams) > self.max_extra_streams + self.circuit_count:
            await self.secured_conn.close()
        return stream

    async def _read_data_body(self, length: int) -> bytes:
        max_bytes = limits.MAX_UNREAD_BYTES + self.circuit_count * limits.CIRCUIT_WINDOW_BYTES
        if length + sum(map(len, self.stream_buffers.values())) > max_bytes:
            await self.secured_conn.close()
            raise trio.TooSlowError  # The only exception that stops yamux's read loop immediately.
        return await super()._read_data_body(length)

    async def _write_frame(self, data: bytes) -> None:
        write = super()._write_frame
        if self.reference_count <= 1 and not self.circuit_count and data != _PING_FRAME:
            await write(data)
            return
        # A partially cancelled write breaks Noise for every circuit on the connection. So the write
        # runs in the connection's nursery, and cancellation affects only the caller's wait.
        finished, is_written = trio.Event(), False

        async def run_write() -> None:
            nonlocal is_written
            try:
                async with self._frame_lock:  # The timeout excludes other circuits' writes.
                    with trio.move_on_after(limits.WRITE_TIMEOUT_SECONDS), suppress(Exception):
                        await write(data)
                        is_written = True
                if not is_written:
                    await self.close_connection()
            finally:
                finished.set()

        if self._nursery is not None and not self.event_shutting_down.is_set():
            self._nursery.start_soon(run_write)
            await finished.wait()
        if not is_written:
            raise RawConnError


class _BoundedReader:
    """Limits read sizes during negotiation, where libp2p would buffer any announced length."""

    def __init__(self, connection: ISecureConn) -> None:
        self.is_initiator = connection.is_initiator
        self.write, self._read = connection.write, connection.read

    async def read(self, n: int) -> bytes:
        if n > (max_bytes := limits.MAX_NEGOTIATION_BYTES):
            raise IOException(f"protocol name has {n} bytes; the limit is {max_bytes}")
        return await self._read(n)


class Upgrader(TransportUpgrader):
    def __init__(self, key_pair: KeyPair) -> None:
        noise = Noise(key_pair, noise_privkey=create_new_key_pair().private_key)
        super().__init__({NOISE: noise}, {TProtocol(yamux.PROTOCOL_ID): Yamux})

    async def upgrade_connection(self, conn: ISecureConn, peer_id: ID) -> IMuxedConn:
        # libp2p instantiates `Yamux` regardless of the class given, so use it only to negotiate.
        await super().upgrade_connection(cast(ISecureConn, _BoundedReader(conn)), peer_id)
        return BoundedYamux(conn, peer_id)
