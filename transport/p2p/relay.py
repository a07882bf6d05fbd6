"""A circuit relay. It connects peers to those that hold a reservation, and never dials."""

import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

import trio
from libp2p.abc import IMuxedConn, INetConn
from libp2p.relay.circuit_v2.pb.circuit_pb2 import HopMessage, Reservation, Status, StopMessage

from ..errors import TransportError
from ..mailbox.server import MailboxServer
from ..packing import pack_address
from . import limits, relay_protocol
from .addresses import get_advertised_addresses
from .mailbox_service import MailboxService
from .managed_host import ManagedHost, ManagedStream, open_managed_host
from .rate_limits import TokenBucket
from .splice import splice


@asynccontextmanager
async def run_relay(
    seed: bytes, listen: Sequence[str], mailbox: MailboxServer | None
) -> AsyncIterator[CircuitRelay]:
    if not listen:
        raise TransportError("`listen` is empty: a relay needs an address to listen on")
    async with open_managed_host(listen, seed) as host:
        relay = CircuitRelay(host)
        host.set_handler(relay_protocol.HOP, relay.handle_request)
        if mailbox is not None:
            MailboxService(host, mailbox, limits.RELAY_MAILBOX)
        host.online = True
        yield relay


class _Reservation(NamedTuple):
    connection: INetConn
    expiry_scope: trio.CancelScope


class CircuitRelay:
    def __init__(self, host: ManagedHost) -> None:
        self.peer_id = host.libp2p_host.get_id().to_base58()
        bound_addresses = get_advertised_addresses(host.bound)
        self.addresses = [f"{address}/p2p/{self.peer_id}" for address in bound_addresses]
        self.circuits = self.bytes_relayed = 0
        self._private_key = host.libp2p_host.get_private_key()
        self._packed_addresses = [pack_address(address) for address in self.addresses]
        self._reservations: dict[bytes, _Reservation] = {}
        self._circuit_counts: Counter[bytes] = Counter()
        self._nursery = host.nursery
        self._request_buckets: WeakKeyDictionary[IMuxedConn, TokenBucket] = WeakKeyDictionary()

    @property
    def reservations(self) -> int:
        return len(self._reservations)

    async def handle_request(self, stream: ManagedStream) -> None:
        """Serve one hop stream, and return when its reservation or circuit ends."""
        with trio.fail_after(limits.DIAL_TIMEOUT_SECONDS):
            if stream.connection not in self._request_buckets:
                self._nursery.start_soon(stream.connection.ping_until_closed)
            bucket = self._request_buckets.setdefault(stream.connection, TokenBucket())
            await bucket.consume(1, limits.DIAL_BURST, limits.DIALS_PER_SECOND)
            request = await relay_protocol.receive_message(stream, HopMessage)
        if request.type == HopMessage.RESERVE:
            await self._handle_reserve(stream)
        elif request.type == HopMessage.CONNECT:
            await self._handle_connect(stream, request.peer.id)
        else:
            await _send_final_status(stream, Status.UNEXPECTED_MESSAGE)

    async def _handle_reserve(self, stream: ManagedStream) -> None:
        peer_bytes = stream.connection.peer_id.to_bytes()
        if previous := self._reservations.get(peer_bytes):
            previous.expiry_scope.cancel()
        elif len(self._reservations) >= limits.MAX_RESERVATIONS:
            await _send_final_status(stream, Status.RESERVATION_REFUSED)
            return
        expiry = math.floor(time.time() + limits.RESERVATION_TTL_SECONDS)
        voucher = relay_protocol.sign_voucher(self._private_key, peer_bytes, expiry)
        granted = Reservation(expire=expiry, addrs=self._packed_addresses, voucher=voucher)
        connection = cast(INetConn, stream.net_stream.swarm_conn)
        reservation = _Reservation(connection, trio.move_on_after(limits.RESERVATION_TTL_SECONDS))
        self._reservations[peer_bytes] = reservation
        reference = ManagedStream(stream.connection)
        try:
            with reservation.expiry_scope:
                await _send_final_status(stream, Status.OK, granted)
                await stream.connection.event_closed.wait()
        finally:
            if self._reservations.get(peer_bytes) is reservation:
                del self._reservations[peer_bytes]
            await reference.close()

    async def _handle_connect(self, source: ManagedStream, target_id: bytes) -> None:
        peer_ids = [source.connection.peer_id.to_bytes(), target_id]
        max_count = max(self._circuit_counts[peer_id] for peer_id in peer_ids)
        if target_id not in self._reservations:
            await _send_final_status(source, Status.NO_RESERVATION)
        elif self.circuits >= limits.MAX_CIRCUITS or max_count >= limits.MAX_CIRCUITS_PER_PEER:
            await _send_final_status(source, Status.RESOURCE_LIMIT_EXCEEDED)
        else:
            with self._count_circuit(peer_ids):
                await self._open_circuit(source, self._reservations[target_id].connection)

    async def _open_circuit(self, source: ManagedStream, connection: INetConn) -> None:
        target = ManagedStream(connection.muxed_conn)
        source.register_circuit()
        target.register_circuit()
        request = StopMessage(type=StopMessage.CONNECT)
        request.peer.id = source.connection.peer_id.to_bytes()
        try:
            try:
                with trio.fail_after(limits.DIAL_TIMEOUT_SECONDS):
                    await target.open(connection, relay_protocol.STOP)
                    await relay_protocol.exchange_messages(target, request)
            except Exception:
                await _send_final_status(source, Status.CONNECTION_FAILED)
                return
            # Omitting `limit` tells both peers that the circuit has no duration or data limit.
            response = HopMessage(type=HopMessage.STATUS, status=Status.OK)
            await relay_protocol.send_message(source, response)
            await splice(source, target, self._count_bytes)
        finally:
            await target.close()

    @contextmanager
    def _count_circuit(self, peer_ids: list[bytes]) -> Iterator[None]:
        self.circuits += 1
        self._circuit_counts.update(peer_ids)
        try:
            yield
        finally:
            self.circuits -= 1
            self._circuit_counts -= Counter(peer_ids)

    def _count_bytes(self, byte_count: int) -> None:
        self.bytes_relayed += byte_count


async def _send_final_status(
    stream: ManagedStream, status: Status.ValueType, reservation: Reservation | None = None
) -> None:
    """Send a response with `status`, then close `stream`."""
    response = HopMessage(type=HopMessage.STATUS, status=status, reservation=reservation)
    await relay_protocol.send_message(stream, response)
    # A reset discards unread bytes, so wait for the remote peer to close first.
    with trio.move_on_after(limits.DIAL_TIMEOUT_SECONDS), suppress(Exception):
        await stream.close_write()
        await stream.read(1)
    await stream.close()
