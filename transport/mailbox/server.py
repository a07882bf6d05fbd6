"""The mailbox server, independent of any network: admission, group commit and notifications."""

import logging
import sqlite3
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path

import trio

from ..errors import MalformedError
from ..tasks import background
from . import wire
from .database import MailboxStatus, open_database, query_status
from .interface import RefusalReason
from .limits import DEFAULT_LIMITS, MailboxLimits
from .storage import MailboxStorage, Outcome, refuse_request

log = logging.getLogger(__name__)

_MAX_GROUP_REQUESTS = 16
_EXPIRY_INTERVAL_SECONDS = 600.0
_STORAGE_ERRORS = (sqlite3.Error, OSError)


def admit_everyone(admission_token: bytes) -> bool:
    return True


@asynccontextmanager
async def open_mailbox_server(
    path: Path | None,
    *,
    is_admitted: Callable[[bytes], bool] = admit_everyone,
    now: Callable[[], float] = time.time,
    limits: MailboxLimits = DEFAULT_LIMITS,
) -> AsyncIterator[MailboxServer]:
    """Run a server on the database at `path`. With None it runs in memory, and uses no thread.

    `is_admitted` is called with the admission token of each request of an owner.
    """
    with closing(open_database(path)) as database:
        storage = MailboxStorage(database, path, limits, now)
        server = MailboxServer(database, storage, path is not None, is_admitted, now)
        async with background() as nursery:
            nursery.start_soon(server.run_commit_loop)
            yield server


@dataclass(eq=False)
class Session:
    """The server's state for one connection."""

    on_notification: Callable[[], None]
    on_server_closed: Callable[[], None]
    owner_key: int | None = None
    cpu_seconds: float = 0.0
    """The CPU time that the storage spent on its last request."""
    has_new_envelopes: bool = False
    """Whether the owner of the last fetch has received a deposit since."""


@dataclass
class _PendingRequest:
    session: Session
    request: wire.StorageRequest
    response: wire.Response | None = None
    finished: trio.Event = field(default_factory=trio.Event)


class MailboxServer:
    def __init__(
        self,
        database: sqlite3.Connection,
        storage: MailboxStorage,
        is_on_disk: bool,
        is_admitted: Callable[[bytes], bool],
        now: Callable[[], float],
    ) -> None:
        self.round_trip_count = 0
        """The number of requests received, excluding keep-alives."""
        self.is_closed = False
        self._database, self._storage, self._is_on_disk = database, storage, is_on_disk
        self._is_admitted, self._now = is_admitted, now
        self._status = query_status(database)
        self._sessions: dict[Session, None] = {}
        self._subscribers: dict[int, dict[Session, None]] = {}
        self._queue: deque[_PendingRequest] = deque()
        self._wakeup = trio.Event()
        self._last_expiry_time = -inf
        self._is_failing = False

    def get_status(self) -> MailboxStatus:
        """Return the totals as of the last commit."""
        return self._status

    @contextmanager
    def open_session(
        self, on_notification: Callable[[], None], on_server_closed: Callable[[], None]
    ) -> Iterator[Session]:
        session = Session(on_notification, on_server_closed)
        self._sessions[session] = None
        if self.is_closed:
            on_server_closed()
        try:
            yield session
        finally:
            self._unsubscribe(session)
            del self._sessions[session]

    async def handle_request(self, session: Session, body: bytes) -> bytes:
        """Return the response to the request `body`, after its changes are committed.

        The caller must cancel this call when `session.on_server_closed` is called.
        """
        session.cpu_seconds = 0.0
        try:
            request = wire.decode_request(body)
        except MalformedError:
            self.round_trip_count += 1
            return wire.MALFORMED_REFUSAL_BODY
        if isinstance(request, wire.Ping):
            return wire.encode_message(request)
        self.round_trip_count += 1
        if not (
            isinstance(request, wire.DepositRequest) or self._is_admitted(request.admission_token)
        ):
            self._unsubscribe(session)
            return wire.encode_message(wire.Refusal(RefusalReason.NOT_ADMITTED))
        pending = _PendingRequest(session, request)
        self._queue.append(pending)
        self._wakeup.set()
        try:
            await pending.finished.wait()
        except trio.Cancelled:
            self._queue = deque(other for other in self._queue if other is not pending)
            raise
        return wire.encode_message(pending.response)

    async def run_commit_loop(self) -> None:
        try:
            while True:
                await self._delete_expired()
                while self._queue:
                    await self._process_group()
                    await self._delete_expired()
                self._wakeup = trio.Event()
                if not self._queue:
                    # In memory there is no timer, which would keep a mock clock running forever.
                    with trio.move_on_after(_EXPIRY_INTERVAL_SECONDS if self._is_on_disk else inf):
                        await self._wakeup.wait()
        finally:
            self.is_closed = True
            for session in list(self._sessions):
                session.on_server_closed()

    async def _delete_expired(self) -> None:
        if abs(self._now() - self._last_expiry_time) >= _EXPIRY_INTERVAL_SECONDS:
            self._last_expiry_time = self._now()
            await self._run_transaction([self._storage.delete_expired])

    async def _process_group(self) -> None:
        group = [self._queue.popleft() for _ in range(min(len(self._queue), _MAX_GROUP_REQUESTS))]
        outcomes = await self._apply_requests(group)
        for pending, outcome in zip(group, outcomes, strict=True):
            if outcome.fetched_owner_key is not None and pending.session in self._sessions:
                self._subscribe(pending.session, outcome.fetched_owner_key)
            for owner_key in outcome.recipient_keys:
                for session in self._subscribers.pop(owner_key, ()):
                    session.owner_key, session.has_new_envelopes = None, True
                    session.on_notification()
            pending.response = outcome.response
            pending.finished.set()

    async def _apply_requests(self, group: Sequence[_PendingRequest]) -> list[Outcome]:
        operations = [partial(self._apply_request, pending) for pending in group]
        if outcomes := await self._run_transaction(operations):
            return outcomes
        if len(group) > 1:  # One request that does not fit must not fail the others.
            return [(await self._apply_requests([pending]))[0] for pending in group]
        try:
            return [self._storage.apply_read_only(group[0].request)]
        except _STORAGE_ERRORS:
            return [refuse_request(group[0].request)]

    def _apply_request(self, pending: _PendingRequest) -> Outcome:
        start_time = time.thread_time()
        outcome = self._storage.apply_request(pending.request)
        pending.session.cpu_seconds = time.thread_time() - start_time
        return outcome

    async def _run_transaction[T](self, operations: Sequence[Callable[[], T]]) -> list[T] | None:
        """Commit `operations` and return their results, or roll back and return None.

        Statements run on the event loop: in a thread, each would wait for the GIL.
        """
        results, change_count = [], self._database.total_changes
        try:
            self._database.execute("BEGIN")
            for operation in operations:
                await trio.lowlevel.checkpoint()
                results.append(operation())
            status = query_status(self._database)
            has_changes = self._database.total_changes != change_count
            if has_changes and self._is_on_disk:
                await trio.to_thread.run_sync(self._database.execute, "COMMIT")
            else:
                self._database.execute("COMMIT")
        except _STORAGE_ERRORS as error:
            if not self._is_failing:
                log.error("the mailbox database cannot be written: %s", error)
            self._is_failing = True
            # A checkpoint lets the next transaction reuse the log's disk space.
            for statement in ("ROLLBACK", "PRAGMA wal_checkpoint"):
                with suppress(sqlite3.Error):
                    self._database.execute(statement).fetchall()
            return None
        self._status = status
        self._is_failing &= not has_changes
        return results

    def _subscribe(self, session: Session, owner_key: int) -> None:
        self._unsubscribe(session)
        session.owner_key, session.has_new_envelopes = owner_key, False
        self._subscribers.setdefault(owner_key, {})[session] = None

    def _unsubscribe(self, session: Session) -> None:
        if (owner_key := session.owner_key) is not None:
            session.owner_key = None
            del self._subscribers[owner_key][session]
            if not self._subscribers[owner_key]:
                del self._subscribers[owner_key]
