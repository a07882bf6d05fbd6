"""Serves a mailbox on a managed host, with bounds on connections, buffered bytes and rates."""

from contextlib import suppress
from functools import partial

import trio

from ..errors import MalformedError
from ..mailbox import wire
from ..mailbox.server import MailboxServer, Session
from ..tasks import background
from . import limits
from .limits import MailboxServiceLimits
from .mailbox_frames import MAILBOX_PROTOCOL_ID, read_frame, write_frame
from .managed_host import ManagedHost, ManagedStream
from .rate_limits import SharedRateLimiter, TokenBucket


class _Connection:
    def __init__(self, stream: ManagedStream) -> None:
        self.stream = stream
        self.scope = trio.CancelScope()
        self.wakeup = trio.Event()
        self.bucket = TokenBucket()
        self.request: bytes | None = None
        self.buffered_bytes = 0
        self.last_used_time = trio.current_time()

    def wake_writer(self) -> None:
        self.wakeup.set()


class MailboxService:
    """Its connections are separate from the host's links and circuits, and evict neither."""

    def __init__(
        self, host: ManagedHost, server: MailboxServer, service_limits: MailboxServiceLimits
    ) -> None:
        self._server, self._limits = server, service_limits
        self._connections: set[_Connection] = set()
        self._buffering: dict[_Connection, None] = {}
        self._buffered_bytes = 0
        rate = service_limits.bytes_per_second
        self._rate_limiter = SharedRateLimiter(limits.MAILBOX_BURST_BYTES, rate)
        host.set_handler(MAILBOX_PROTOCOL_ID, self._serve_stream)

    def close_connections(self) -> None:
        for connection in list(self._connections):
            self._evict(connection)

    async def _serve_stream(self, stream: ManagedStream) -> None:
        # Rejecting the new connection instead would let idle connections block all others.
        if len(self._connections) >= self._limits.max_connections:
            self._evict(min(self._connections, key=lambda other: other.last_used_time))
        connection = _Connection(stream)
        session_context = self._server.open_session(connection.wake_writer, connection.scope.cancel)
        with session_context as session, connection.scope:
            self._connections.add(connection)
            try:
                async with background() as nursery:
                    nursery.start_soon(self._run_write_loop, connection, session)
                    await self._run_read_loop(connection)
            finally:
                self._evict(connection)

    async def _run_read_loop(self, connection: _Connection) -> None:
        """Read ahead of the writer, so that unread bytes count towards the buffer limit."""
        on_progress = partial(self._add_buffered_bytes, connection)
        try:
            while True:
                body = await read_frame(connection.stream, on_progress)
                if connection.request is not None:
                    return  # A client must wait for each response.
                connection.request = body
                del body
                connection.wake_writer()
        except MalformedError:  # The length is over the limit. An empty request is refused.
            connection.request = b""
            connection.wake_writer()
            await trio.sleep(limits.FLUSH_TIMEOUT_SECONDS)

    async def _run_write_loop(self, connection: _Connection, session: Session) -> None:
        with suppress(Exception):
            while True:
                await connection.wakeup.wait()
                connection.wakeup = trio.Event()
                if connection.request is not None:
                    await self._respond(connection, session, connection.request)
                if session.has_new_envelopes:
                    session.has_new_envelopes = False
                    await write_frame(connection.stream, wire.NOTIFICATION_BODY)
        connection.scope.cancel()

    async def _respond(self, connection: _Connection, session: Session, request: bytes) -> None:
        with trio.fail_after(limits.MAILBOX_REQUEST_TIMEOUT_SECONDS):
            connection.last_used_time = trio.current_time()
            await self._limit_rate(connection, limits.MAILBOX_REQUEST_COST_BYTES + len(request))
            response = await self._server.handle_request(session, request)
            self._add_buffered_bytes(connection, len(response))
            cpu_cost = int(session.cpu_seconds * limits.CPU_SECOND_COST_BYTES)
            await self._limit_rate(connection, cpu_cost + len(response))
            connection.request = None
            await write_frame(connection.stream, response)
            self._add_buffered_bytes(connection, -len(request) - len(response))

    async def _limit_rate(self, connection: _Connection, cost: int) -> None:
        burst, rate = limits.MAILBOX_BURST_BYTES, self._limits.bytes_per_second
        await connection.bucket.consume(cost, burst // 2, rate // 4)
        await self._rate_limiter.consume(cost)

    def _add_buffered_bytes(self, connection: _Connection, byte_count: int) -> None:
        """Over the limit, evict the connections that have held a buffer for the longest time."""
        if connection not in self._connections:
            return
        connection.buffered_bytes += byte_count
        self._buffered_bytes += byte_count
        if connection.buffered_bytes:
            self._buffering[connection] = None
        else:
            self._buffering.pop(connection, None)
        while self._buffered_bytes > self._limits.max_buffered_bytes:
            self._evict(next(iter(self._buffering)))

    def _evict(self, connection: _Connection) -> None:
        self._add_buffered_bytes(connection, -connection.buffered_bytes)
        self._connections.discard(connection)
        connection.scope.cancel()
