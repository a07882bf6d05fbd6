"""The adapter for a managed host, which serves the link protocol and inbound circuits."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from functools import partial

from libp2p.abc import IMuxedConn, INetConn
from libp2p.peer.id import ID

from ..codec import Codec
from ..mailbox.server import MailboxServer
from . import limits
from .addresses import Address, get_advertised_addresses, get_circuit_addresses
from .circuits import accept_circuit, dial_circuit
from .host_adapter import HostAdapter
from .mailbox_service import MailboxService
from .managed_host import ManagedHost, ManagedStream, open_managed_host
from .relay_client import RelayClient
from .relay_protocol import STOP
from .reservations import ReservationManager
from .stream import CancelSafeStream
from .transport import Libp2pTransport, open_transport


@asynccontextmanager
async def open_own_host(
    listen: Sequence[str], relays: Sequence[str], seed: bytes, codec: Codec, previous: Sequence[str]
) -> AsyncIterator[Libp2pTransport]:
    circuits = get_circuit_addresses(relays)
    async with (
        open_managed_host(listen, seed, previous) as host,
        open_transport(_ManagedHostAdapter(host, circuits), codec) as transport,
    ):
        yield transport


class _ManagedHostAdapter(HostAdapter):
    def __init__(self, host: ManagedHost, circuits: Sequence[Address]) -> None:
        self._managed_host, self._circuits = host, circuits
        super().__init__(host.libp2p_host)
        self._mailbox_service: MailboxService | None = None
        self._relay_client = RelayClient(host)
        self._reservations = [ReservationManager(self._relay_client, c) for c in circuits]
        if relays := {circuit.relay: circuit for circuit in circuits}:
            host.set_handler(STOP, partial(accept_circuit, host, relays))

    def get_addresses(self) -> list[str]:
        return get_advertised_addresses(self._managed_host.bound, self._circuits)

    def close_connections_from(self, lost_ips: Collection[str]) -> None:
        for socket in self._managed_host.sockets:
            socket.close_if_bound_to(lost_ips)

    def serve_mailbox(self, server: MailboxServer) -> None:
        if self._mailbox_service:
            self._mailbox_service.close_connections()
        self._mailbox_service = MailboxService(self._managed_host, server, limits.PEER_MAILBOX)

    def set_online(self, online: bool) -> None:
        super().set_online(online)
        self._managed_host.online = online
        if self._mailbox_service and not online:
            self._mailbox_service.close_connections()
        for reservation in self._reservations:
            if online:
                reservation.start()
            else:
                reservation.stop()

    def get_priority(self, address: Address) -> int:
        is_limited = address.relay in self._relay_client.limited_relay_ids
        return super().get_priority(address) + is_limited

    def create_stream(self, connection: IMuxedConn) -> CancelSafeStream:
        return ManagedStream(connection)

    async def connect(self, peer: ID, address: Address) -> INetConn:
        if address.relay:
            return await dial_circuit(self._relay_client, peer, address)
        return await self._managed_host.dial(peer, address)
