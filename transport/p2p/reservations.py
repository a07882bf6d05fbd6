"""Obtains and renews a reservation at a relay, and retries when it is lost."""

import logging
import time

import trio
from libp2p.relay.circuit_v2.pb.circuit_pb2 import HopMessage

from ..errors import UnreachableError
from . import limits
from .addresses import Address
from .managed_host import ManagedStream
from .rate_limits import Backoff
from .relay_client import RelayClient, RelayConnection

log = logging.getLogger(__name__)


class ReservationManager:
    def __init__(self, client: RelayClient, relay: Address) -> None:
        self._client = client
        self._relay = relay
        self._backoff = Backoff()
        self._scope: trio.CancelScope | None = None

    def start(self) -> None:
        """Start maintaining the reservation. If already started, reset the backoff."""
        self._backoff.reset()
        if self._scope is None:
            self._scope = trio.CancelScope()
            self._client.managed_host.nursery.start_soon(self._run_retry_loop, self._scope)

    def stop(self) -> None:
        if self._scope is not None:
            self._scope.cancel()
            self._scope = None

    async def _run_retry_loop(self, scope: trio.CancelScope) -> None:
        with scope:
            while True:
                try:
                    await self._maintain_reservation()
                except Exception as error:
                    log.info("no reservation at a relay: %s", type(error).__name__)
                await self._backoff.wait()

    async def _maintain_reservation(self) -> None:
        """Reserve, and renew until the connection closes or the reservation expires."""
        async with self._client.connect(self._relay) as relay:
            relay.muxer.max_extra_streams = limits.MAX_HANDSHAKES  # All friends may dial at once.
            start_time = expiry_time = trio.current_time()
            try:
                while not relay.muxer.is_closed:
                    try:
                        expiry_time = await self._request_reservation(relay)
                    except UnreachableError, trio.TooSlowError:
                        # The previous reservation remains valid until expiry, if the connection
                        # stays open.
                        if trio.current_time() >= expiry_time:
                            raise
                    delay = (expiry_time - trio.current_time()) * limits.RENEWAL_FRACTION
                    with trio.move_on_after(max(delay, limits.MIN_BACKOFF_SECONDS)):
                        await relay.muxer.event_closed.wait()
            finally:
                if min(trio.current_time(), expiry_time) - start_time >= limits.STABLE_LINK_SECONDS:
                    self._backoff.reset()

    async def _request_reservation(self, relay: RelayConnection) -> float:
        """Request a reservation, and return its expiry time on trio's clock."""
        stream, request = ManagedStream(relay.muxer), HopMessage(type=HopMessage.RESERVE)
        try:
            lifetime = await self._client.send_request(relay, request, stream) - time.time()
        finally:
            await stream.close()
        # The relay's clock may differ from the local one, in either direction.
        max_ttl = limits.RESERVATION_TTL_SECONDS
        return trio.current_time() + (min(lifetime, max_ttl) if lifetime > 0 else max_ttl / 4)
