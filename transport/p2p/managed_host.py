"""A libp2p host that serves only registered protocols, on sockets that this package manages."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import cast
from weakref import WeakSet

import trio
from libp2p.abc import IMuxedConn, INetConn, INetStream
from libp2p.custom_types import TProtocol
from libp2p.host.basic_host import BasicHost
from libp2p.io.abc import ReadWriteCloser
from libp2p.network.connection.raw_connection import RawConnection
from libp2p.peer.id import ID
from libp2p.stream_muxer.yamux.yamux import YamuxStream
from multiaddr import Multiaddr  # type: ignore[import-untyped]

from ..identity import peer_id_of_seed
from ..tasks import background
from . import limits
from .addresses import Address, filter_dialable, parse_address
from .compat.host import run_minimal_host
from .compat.logs import suppress_libp2p_logs
from .compat.muxer import BoundedYamux
from .sockets import Socket, bind
from .stream import CancelSafeStream

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_managed_host(
    listen: Sequence[str], seed: bytes, previous: Sequence[str] = ()
) -> AsyncIterator[ManagedHost]:
    suppress_libp2p_logs()
    peer_id = peer_id_of_seed(seed)
    async with AsyncExitStack() as stack:
        bound: dict[Address, trio.SocketListener] = {}
        for address in [parse_address(text, peer_id) for text in listen]:
            listener = await bind(address, filter_dialable(previous, peer_id))
            await stack.enter_async_context(listener)
            bound[address._replace(port=listener.socket.getsockname()[1])] = listener
        libp2p_host = await stack.enter_async_context(run_minimal_host(seed))
        nursery = await stack.enter_async_context(background())
        host = ManagedHost(libp2p_host, list(bound), nursery)
        for address, listener in bound.items():
            handler = partial(host.accept_socket, address)
            nursery.start_soon(trio.serve_listeners, handler, [listener])
        try:
            yield host
        finally:
            host.online = False


class ManagedStream(CancelSafeStream):
    """A reference to a connection, with an optional stream. Closing the last one disconnects."""

    def __init__(self, connection: IMuxedConn) -> None:
        super().__init__(connection)
        self.connection = cast(BoundedYamux, connection)
        self.connection.reference_count += 1
        self.connection.stream_opened.set()
        self._is_open = True
        self._circuit_count = 0

    def register_circuit(self) -> None:
        """Raise the connection's stream and buffer limits by one circuit until this closes."""
        self._circuit_count += 1
        self.connection.circuit_count += 1

    async def close(self) -> None:
        if not self._is_open:
            return
        self._is_open = False
        if self.connection.reference_count > 1 and self._net_stream is not None:
            await super().close()
            self.connection.discard_stream(cast(YamuxStream, self._net_stream.muxed_stream))
        self.connection.circuit_count -= self._circuit_count
        self.connection.reference_count -= 1
        if not self.connection.reference_count:
            await self.connection.close_connection()


class ManagedHost:
    def __init__(self, libp2p_host: BasicHost, bound: list[Address], nursery: trio.Nursery) -> None:
        self.libp2p_host = libp2p_host
        self.bound = bound
        self.nursery = nursery
        self.online = False
        self.sockets: WeakSet[Socket] = WeakSet()
        self._handshakes: dict[trio.CancelScope, None] = {}

    def set_handler(
        self, protocol: TProtocol, handler: Callable[[ManagedStream], Awaitable[None]]
    ) -> None:
        """While online, run `handler` on each inbound `protocol` stream, then close the stream."""

        async def run_handler(stream: ManagedStream) -> None:
            try:
                await handler(stream)
            except Exception as error:
                log.debug("an inbound stream failed: %s", type(error).__name__)
            finally:
                await stream.close()

        async def accept_stream(raw_stream: INetStream) -> None:
            stream = ManagedStream(raw_stream.muxed_conn)
            stream.attach_stream(raw_stream)
            if self.online:
                self.nursery.start_soon(run_handler, stream)
            else:
                await stream.close()

        self.libp2p_host.set_stream_handler(protocol, accept_stream)

    async def dial(self, peer_id: ID, address: Address) -> INetConn:
        """Connect to `peer_id` at `address`. For a circuit address, `peer_id` is the relay's."""
        socket = Socket(await trio.open_tcp_stream(address.host, address.port))
        self.sockets.add(socket)
        try:
            if address.websocket:
                await socket.upgrade(self.nursery, address)
            return await self.upgrade_outbound(peer_id, socket)
        except BaseException:
            await socket.close()
            raise

    async def upgrade_outbound(self, peer_id: ID, socket: ReadWriteCloser) -> INetConn:
        raw_connection = RawConnection(socket, True)
        return await self.libp2p_host.upgrade_outbound_connection(raw_connection, peer_id)

    async def accept_socket(self, address: Address, raw_stream: trio.SocketStream) -> None:
        if self.online:
            socket = Socket(raw_stream)
            self.sockets.add(socket)
            upgrade = partial(socket.upgrade, self.nursery, None) if address.websocket else None
            await self.serve_inbound(address, socket, upgrade)

    async def serve_inbound(
        self,
        address: Address,
        socket: ReadWriteCloser,
        prepare: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Serve an inbound connection. It must open a registered protocol before the timeout."""
        if len(self._handshakes) >= limits.MAX_HANDSHAKES:
            oldest_scope = next(iter(self._handshakes))
            oldest_scope.cancel()
            del self._handshakes[oldest_scope]
        scope = trio.move_on_after(limits.DIAL_TIMEOUT_SECONDS)
        self._handshakes[scope] = None
        try:
            with scope:
                if prepare is not None:
                    await prepare()
                raw, multiaddr = RawConnection(socket, False), Multiaddr(str(address))
                muxed = await self.libp2p_host.upgrade_inbound_connection(raw, multiaddr)
                connection = cast(BoundedYamux, muxed)
                await connection.stream_opened.wait()
            self._handshakes.pop(scope, None)
            if not scope.cancelled_caught:
                await connection.event_closed.wait()
        except Exception as error:
            log.debug("an inbound handshake failed: %s", type(error).__name__)
        finally:
            self._handshakes.pop(scope, None)
            await socket.close()
