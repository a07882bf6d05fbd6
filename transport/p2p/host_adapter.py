"""Opens and accepts streams on a libp2p host. Subclasses implement dialling for their host type."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from itertools import zip_longest

import trio
from libp2p.abc import IHost, IMuxedConn, INetConn, INetStream
from libp2p.peer.id import ID
from libp2p.protocol_muxer.exceptions import ProtocolNotSupportedError
from libp2p.security.noise.transport import PROTOCOL_ID as NOISE
from libp2p.stream_muxer.yamux.yamux import Yamux

from ..errors import TransportError
from ..mailbox.server import MailboxServer
from . import limits
from .addresses import Address
from .stream import PROTOCOL_ID, VERSION_1_PROTOCOL_ID, CancelSafeStream

log = logging.getLogger(__name__)

StreamHandler = Callable[[CancelSafeStream], Awaitable[None]]
Connector = Callable[[], Awaitable[INetConn]]
Route = tuple[Connector, float]
"""A connection factory, and the delay before the next route unless all earlier ones have failed."""


def _is_supported(connection: IMuxedConn) -> bool:
    # A default host supports other protocols too. Plaintext does not authenticate the peer id, nor
    # does libp2p's TLS with AutoTLS enabled. On mplex, a pending read blocks every write.
    security = getattr(connection, "negotiated_security_protocol", None)
    if not (is_supported := security == NOISE and isinstance(connection, Yamux)):
        log.info("refused a stream: its connection is not Noise and yamux")
    return is_supported


async def _open_link_stream(stream: CancelSafeStream, connection: INetConn) -> None:
    try:
        await stream.open(connection)
    except ProtocolNotSupportedError:
        await stream.select_protocol(VERSION_1_PROTOCOL_ID)


class HostAdapter(ABC):
    def __init__(self, host: IHost) -> None:
        self.host = host
        self.addresses = self.get_addresses()
        self.online = False

    @abstractmethod
    def get_addresses(self) -> list[str]:
        """Return the addresses at which this host can currently be dialled."""

    @abstractmethod
    async def connect(self, peer: ID, address: Address) -> INetConn: ...

    def check_address(self, address: Address) -> None:  # noqa: B027
        """Raise `UnreachableError` if this host cannot dial `address`."""

    def close_connections_from(self, lost_ips: Collection[str]) -> None:  # noqa: B027
        """Close the connections whose local address is in `lost_ips`."""

    def serve_mailbox(self, server: MailboxServer) -> None:
        raise TransportError("a mailbox cannot be served on a host that the app owns")

    def set_online(self, online: bool) -> None:
        self.online = online

    def create_stream(self, connection: IMuxedConn) -> CancelSafeStream:
        return CancelSafeStream(connection)

    def get_priority(self, address: Address) -> int:
        """Addresses with a lower value are dialled first, and the others after a delay."""
        return int(bool(address.relay))

    def get_routes(self, peer_id: str, addresses: Sequence[Address]) -> list[Route]:
        peer = ID.from_base58(peer_id)
        sorted_addresses = sorted(addresses, key=self.get_priority)
        routes: list[Route] = []
        for address, next_address in zip_longest(sorted_addresses, sorted_addresses[1:]):
            is_tier_end = self.get_priority(next_address or address) > self.get_priority(address)
            delay = limits.FALLBACK_DELAY_SECONDS if is_tier_end else limits.DIAL_STAGGER_SECONDS
            routes.append((partial(self.connect, peer, address), delay))
        return routes

    def accept(self, on_stream: StreamHandler) -> None:
        """Pass inbound streams on supported connections to `on_stream`, which must not raise."""

        async def handle_stream(net_stream: INetStream) -> None:
            stream = self.create_stream(net_stream.muxed_conn)
            stream.attach_stream(net_stream)
            await (on_stream(stream) if _is_supported(net_stream.muxed_conn) else stream.close())

        self.host.set_stream_handler(PROTOCOL_ID, handle_stream)
        self.host.set_stream_handler(VERSION_1_PROTOCOL_ID, handle_stream)

    def stop_accepting(self) -> None:
        self.host.remove_stream_handler(VERSION_1_PROTOCOL_ID)
        self.host.remove_stream_handler(PROTOCOL_ID)

    async def race_routes(self, routes: Sequence[Route], handshake: StreamHandler) -> None:
        """Try `routes` with staggered starts. Pass each stream to `handshake`, which owns it.

        Returns when all attempts have finished. The caller cancels this once it has a link.
        """
        finished_events: list[trio.Event] = []
        async with trio.open_nursery() as nursery:
            for connect, delay in routes:
                finished_events.append(trio.Event())
                nursery.start_soon(self._try_route, connect, handshake, finished_events[-1])
                with trio.move_on_after(delay):
                    for finished in finished_events:
                        await finished.wait()

    async def _try_route(
        self, connect: Connector, handler: StreamHandler, done: trio.Event
    ) -> None:
        try:
            connection = await connect()
            if _is_supported(connection.muxed_conn):
                stream = self.create_stream(connection.muxed_conn)
                try:
                    await _open_link_stream(stream, connection)
                except BaseException:
                    await stream.close()
                    raise
                await handler(stream)
        except Exception as error:
            log.debug("a dial failed: %s", type(error).__name__)
        done.set()
