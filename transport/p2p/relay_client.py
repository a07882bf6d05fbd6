"""The connections to relays. A reservation and all circuits share one connection to each relay."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple, cast
from weakref import WeakValueDictionary

import trio
from libp2p.abc import INetConn
from libp2p.peer.id import ID
from libp2p.relay.circuit_v2.pb.circuit_pb2 import HopMessage

from . import limits
from .addresses import Address
from .compat.muxer import BoundedYamux
from .managed_host import ManagedHost, ManagedStream
from .relay_protocol import HOP, exchange_messages

log = logging.getLogger(__name__)

_MAX_LIMITED_RELAYS = 256


class RelayConnection(NamedTuple):
    connection: INetConn
    muxer: BoundedYamux
    # A relay closes a connection that has too many streams which are not yet circuits.
    request_slots: trio.Semaphore


class RelayClient:
    def __init__(self, host: ManagedHost) -> None:
        self.managed_host = host
        self.limited_relay_ids: dict[str, None] = {}
        """The relays whose latest response limited a circuit's duration or data, oldest first."""
        self._connections: dict[str, RelayConnection] = {}
        self._dial_locks: WeakValueDictionary[Address, trio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def connect(self, address: Address) -> AsyncIterator[RelayConnection]:
        """Hold a reference to the connection to the relay at `address`, dialling if necessary."""
        with trio.fail_after(limits.DIAL_TIMEOUT_SECONDS):
            dial_lock = self._dial_locks.setdefault(address, trio.Lock())
            async with dial_lock:
                relay = self._get_connection(address.relay) or await self._dial(address)
        reference = ManagedStream(relay.muxer)
        try:
            yield relay
        finally:
            await reference.close()

    async def send_request(
        self, relay: RelayConnection, request: HopMessage, stream: ManagedStream
    ) -> int:
        """Open `stream` and send `request`. Return the response's reservation expiry, or 0."""
        with trio.fail_after(limits.DIAL_TIMEOUT_SECONDS):
            async with relay.request_slots:
                await stream.open(relay.connection, HOP)
                response = await exchange_messages(stream, request)
        self.limited_relay_ids.pop(stream.peer_id, None)
        if (limit := response.limit).duration or limit.data:
            log.info("relay limits circuits to %d s and %d bytes", limit.duration, limit.data)
            self.limited_relay_ids[stream.peer_id] = None
            if len(self.limited_relay_ids) > _MAX_LIMITED_RELAYS:
                del self.limited_relay_ids[next(iter(self.limited_relay_ids))]
        return response.reservation.expire

    def _get_connection(self, relay_id: str) -> RelayConnection | None:
        relay = self._connections.get(relay_id)
        is_open = relay and relay.muxer.reference_count and not relay.muxer.is_closed
        return relay if is_open else None

    async def _dial(self, address: Address) -> RelayConnection:
        connection = await self.managed_host.dial(ID.from_base58(address.relay), address)
        muxer = cast(BoundedYamux, connection.muxed_conn)
        if relay := self._get_connection(address.relay):  # Connected at another address meanwhile.
            self.managed_host.nursery.start_soon(muxer.close_connection)
            return relay
        relay = RelayConnection(connection, muxer, trio.Semaphore(limits.MAX_RELAY_REQUESTS))
        self._connections[address.relay] = relay
        self.managed_host.nursery.start_soon(self._monitor, address.relay, relay)
        return relay

    async def _monitor(self, relay_id: str, relay: RelayConnection) -> None:
        await relay.muxer.ping_until_closed()
        if self._connections.get(relay_id) is relay:
            del self._connections[relay_id]
