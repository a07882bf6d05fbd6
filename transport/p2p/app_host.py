"""Runs on a host that the app owns. Adds one handler and its streams, and removes only those."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import cast

from libp2p.abc import IHost, INetConn, IRawConnection, ITransport
from libp2p.network.swarm import Swarm
from libp2p.peer.id import ID
from libp2p.peer.peerstore import PeerStoreError
from libp2p.security.noise.transport import PROTOCOL_ID as NOISE
from libp2p.security.pnet.protector import new_protected_conn
from libp2p.stream_muxer.yamux.yamux import PROTOCOL_ID as YAMUX
from libp2p.transport.websocket.transport import WebsocketTransport
from multiaddr import Multiaddr  # type: ignore[import-untyped]

from ..codec import Codec
from ..errors import TransportError, UnreachableError
from ..tasks import create_shielded_scope
from . import limits
from .addresses import Address, filter_dialable, get_advertised_addresses, parse_address
from .compat.logs import suppress_libp2p_logs
from .compat.websocket import isolate_transport
from .host_adapter import HostAdapter, Route
from .stream import PROTOCOL_ID
from .transport import Libp2pTransport, open_transport


@asynccontextmanager
async def open_app_host(host: IHost, codec: Codec) -> AsyncIterator[Libp2pTransport]:
    swarm = cast(Swarm, host.get_network())
    if NOISE not in swarm.upgrader.security_multistream.transports:
        raise TransportError("the host does not offer Noise, which CommonFinder needs")
    if YAMUX not in swarm.upgrader.muxer_multistream.transports:
        raise TransportError("the host does not offer yamux, which CommonFinder needs")
    if swarm.background_nursery is None:
        raise TransportError("the host is not running: open inside its `async with host.run(...)`")
    if PROTOCOL_ID in host.get_mux().get_protocols():
        raise TransportError("CommonFinder is already open on this host")
    suppress_libp2p_logs()
    async with open_transport(_AppHostAdapter(host), codec) as transport:
        yield transport


async def _reuse_connection(connection: INetConn) -> INetConn:
    return connection


class _AppHostAdapter(HostAdapter):
    def __init__(self, host: IHost) -> None:
        super().__init__(host)
        self._swarm = cast(Swarm, host.get_network())

    def get_addresses(self) -> list[str]:
        bound = []
        for address in self.host.get_addrs():
            with suppress(TransportError):
                bound.append(parse_address(str(address), self.host.get_id().to_base58()))
        return get_advertised_addresses(bound)

    def check_address(self, address: Address) -> None:
        if address.relay:
            raise UnreachableError("circuit addresses are not dialled on a host that the app owns")
        self._get_transport(address)

    def get_routes(self, peer_id: str, addresses: Sequence[Address]) -> list[Route]:
        peer = ID.from_base58(peer_id)
        routes: list[Route] = [
            (partial(_reuse_connection, connection), limits.FALLBACK_DELAY_SECONDS)
            for connection in reversed(self._swarm.get_connections(peer))
        ]
        with suppress(PeerStoreError):
            stored = filter_dialable(map(str, self.host.get_peerstore().addrs(peer)), peer_id)
            addresses = list(dict.fromkeys([*addresses, *stored]))
        direct_addresses = [address for address in addresses if not address.relay]
        return routes + super().get_routes(peer_id, direct_addresses)

    async def connect(self, peer: ID, address: Address) -> INetConn:
        # `dial_addr` is unsuitable: it ignores the app's connection gate, and clears the peer's
        # addresses from the app's peerstore when a different peer responds.
        multiaddr = Multiaddr(str(address))
        if not await self._swarm.connection_gate.is_allowed(multiaddr):
            raise UnreachableError("the host's connection gate forbids the address")
        raw_connection: IRawConnection = await self._get_transport(address).dial(multiaddr)
        try:
            if self._swarm.psk is not None:
                raw_connection = new_protected_conn(raw_connection, self._swarm.psk)
            return await self.host.upgrade_outbound_connection(raw_connection, peer)
        except BaseException:
            with create_shielded_scope(limits.CANCEL_GRACE_SECONDS):
                await raw_connection.close()
            raise

    def _get_transport(self, address: Address) -> ITransport:
        transport = self._swarm.transport_manager.transport_for_dialing(Multiaddr(str(address)))
        if transport is None:
            kind = "WebSocket" if address.websocket else "TCP"
            raise UnreachableError(f"the host has no {kind} transport")
        if isinstance(transport, WebsocketTransport) and self._swarm.background_nursery:
            return isolate_transport(transport, self._swarm.background_nursery)
        return transport
