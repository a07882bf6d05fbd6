"""TCP and WebSocket connections for a managed host.

libp2p's listeners are unsuitable for a long-running peer. They set SO_REUSEPORT, so two hosts can
bind one port. They ignore bind errors. Each accepted connection retains its task and its slot in
the connection limit until the host stops.
"""

import socket
import ssl
import sys
from abc import abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, cast

import trio
import trio_websocket as ws
from libp2p.io.abc import ReadWriteCloser
from libp2p.io.exceptions import IOException

from ..errors import TransportError
from . import limits
from .addresses import Address
from .compat.websocket import IsolatedNursery

_READ_CHUNK_BYTES = 64 * limits.KIB
_WEBSOCKET_LIMITS: dict[str, Any] = {"message_queue_size": 1, "max_message_size": limits.MIB}
_CONNECTION_ERRORS = (trio.BrokenResourceError, trio.ClosedResourceError, ws.ConnectionClosed)


class BufferedReader(ReadWriteCloser):
    """Buffers libp2p's single-byte reads. Raises at EOF, since libp2p retries an empty read."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    @abstractmethod
    async def _receive(self) -> bytes:
        """Return the next chunk, or empty bytes at EOF."""

    async def read(self, n: int | None = None) -> bytes:
        if not self._buffer and n != 0:
            self._buffer += await self._receive()
            if not self._buffer:
                raise IOException("connection closed")
        data = bytes(self._buffer[:n])
        del self._buffer[:n]
        return data

    def get_remote_address(self) -> tuple[str, int] | None:
        return None


class Socket(BufferedReader):
    def __init__(self, stream: trio.SocketStream) -> None:
        super().__init__()
        self._tcp = stream
        self._websocket: ws.WebSocketConnection | None = None
        if sys.platform == "linux":
            # By default, TCP retransmits for 15 minutes while the link appears to be up.
            milliseconds = int(limits.TCP_USER_TIMEOUT_SECONDS * 1000)
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)

    async def upgrade(self, nursery: trio.Nursery, server: Address | None) -> None:
        """Switch to WebSocket: as a client of `server`, or as the server if it is None."""
        with trio.CancelScope() as handshake_scope:
            isolated = cast(trio.Nursery, IsolatedNursery(nursery, handshake_scope.cancel))
            if server is None:
                request = await ws.wrap_server_stream(isolated, self._tcp, **_WEBSOCKET_LIMITS)
                self._websocket = await request.accept()
                return
            stream: Any = self._tcp
            if server.websocket != "/ws":
                context = ssl.create_default_context()
                stream = trio.SSLStream(self._tcp, context, server_hostname=server.host)
            host = f"[{server.host}]" if server.family == "ip6" else server.host
            self._websocket = await ws.wrap_client_stream(
                isolated, stream, f"{host}:{server.port}", "/", **_WEBSOCKET_LIMITS
            )
            return
        raise IOException("the WebSocket handshake failed")

    async def _receive(self) -> bytes:
        with suppress(*_CONNECTION_ERRORS):
            if self._websocket is None:
                return await self._tcp.receive_some(_READ_CHUNK_BYTES)
            if isinstance(message := await self._websocket.get_message(), bytes):
                return message
        return b""

    async def write(self, data: bytes) -> None:
        try:
            if self._websocket is None:
                await self._tcp.send_all(data)
            else:
                await self._websocket.send_message(data)
        except _CONNECTION_ERRORS:
            raise IOException("connection closed") from None

    def close_if_bound_to(self, ips: Collection[str]) -> None:
        with suppress(OSError):  # The socket may already be closed.
            if self._tcp.socket.getsockname()[0] in ips:
                self._tcp.socket.close()

    async def close(self) -> None:
        """Close immediately, even if the peer is unresponsive or this task is cancelled."""
        self._tcp.socket.close()
        if self._websocket is not None:
            await trio.aclose_forcefully(self._websocket)


async def bind(address: Address, previous: Sequence[Address]) -> trio.SocketListener:
    """Listen on `address`. For port 0, reuse a port from `previous` if one is free."""
    if address.relay:
        raise TransportError("cannot listen on a circuit address: pass its relay in `relays`")
    if address.family not in ("ip4", "ip6") or address.websocket not in ("", "/ws"):
        raise TransportError("can listen only on /ip4 or /ip6, with plain /tcp or /ws")
    if not address.port:
        kind = (address.family, address.websocket)
        for candidate in previous:
            if (candidate.family, candidate.websocket) == kind and not candidate.relay:
                with suppress(OSError):
                    return await _open_listener(address.host, candidate.port)
    try:
        return await _open_listener(address.host, address.port)
    except OSError as error:
        raise TransportError(f"cannot listen on {address}: {error.strerror}") from None


async def _open_listener(host: str, port: int) -> trio.SocketListener:
    (listener,) = await trio.open_tcp_listeners(port, host=host, backlog=socket.SOMAXCONN)
    return listener
