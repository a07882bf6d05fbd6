"""Connects to a mailbox from a temporary libp2p host with a one-time identity."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio
from libp2p.peer.id import ID
from libp2p.protocol_muxer.exceptions import ProtocolNotSupportedError

from ..errors import TransportError, UnreachableError
from ..mailbox.client import ByteCounters, MailboxClient
from ..mailbox.interface import MailboxRefusedError, RefusalReason
from ..mailbox.wire import Ping
from ..tasks import background, open_in_shielded_task
from . import limits
from .addresses import Address
from .circuits import dial_circuit
from .mailbox_frames import MAILBOX_PROTOCOL_ID, read_frame, write_frame
from .managed_host import ManagedHost, ManagedStream, open_managed_host
from .relay_client import RelayClient

log = logging.getLogger(__name__)


class StreamMailboxClient(MailboxClient):
    def __init__(self, counters: ByteCounters) -> None:
        super().__init__(counters)
        self._stream: ManagedStream
        self._scope = trio.CancelScope()

    @asynccontextmanager
    async def connect(self, peer_id: str, address: Address) -> AsyncIterator[None]:
        async with open_in_shielded_task(open_managed_host([], os.urandom(32))) as host:
            try:
                with self._scope, trio.fail_after(limits.DIAL_TIMEOUT_SECONDS):
                    self._stream = await _open_stream(host, ID.from_base58(peer_id), address)
            except ProtocolNotSupportedError:
                raise MailboxRefusedError(RefusalReason.NOT_A_MAILBOX) from None
            except Exception as error:  # libp2p's messages name the peer.
                self.close(f"cannot connect to the mailbox: {type(error).__name__}")
            if self.failure:
                raise UnreachableError(self.failure)
            self._scope = trio.CancelScope()
            async with background() as nursery:
                nursery.start_soon(self._run_connection)
                yield

    def close(self, cause: str) -> None:
        super().close(cause)
        self._scope.cancel()

    async def send_request(self, body: bytes) -> None:
        timeout = limits.MAILBOX_REQUEST_TIMEOUT_SECONDS
        self._scope.deadline = trio.current_time() + timeout
        try:
            await write_frame(self._stream, body)
        except Exception:
            self.close("the connection to the mailbox was lost")

    async def _run_connection(self) -> None:
        cause = "the mailbox connection is closed"
        try:
            with self._scope:
                async with background() as nursery:
                    nursery.start_soon(self._send_keepalives)
                    while True:
                        self.receive_body(await read_frame(self._stream))
                        if not self.is_awaiting_response:
                            self._scope.deadline = float("inf")
            timeout = limits.MAILBOX_REQUEST_TIMEOUT_SECONDS
            cause = f"the mailbox did not respond within {timeout:g} s"
        except Exception as error:
            log.debug("a mailbox connection ended: %s", type(error).__name__)
            cause = "the connection to the mailbox was lost"
        finally:
            self.close(cause)
            await self._stream.close()

    async def _send_keepalives(self) -> None:
        with suppress(TransportError):
            while True:
                await trio.sleep(limits.KEEPALIVE_SECONDS)
                await self.call(Ping(), Ping)


async def _open_stream(host: ManagedHost, peer: ID, address: Address) -> ManagedStream:
    if address.relay:
        connection = await dial_circuit(RelayClient(host), peer, address)
    else:
        connection = await host.dial(peer, address)
    stream = ManagedStream(connection.muxed_conn)
    try:
        await stream.open(connection, MAILBOX_PROTOCOL_ID)
    except BaseException:
        await stream.close()
        raise
    return stream
