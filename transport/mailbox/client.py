"""The `MailboxConnection` logic that is common to all networks: paging and validation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import batched, zip_longest
from typing import Protocol

import trio

from ..errors import MalformedError, UnreachableError
from . import limits, wire
from .interface import Capability, Deposit, DepositResult, FetchResult, MailboxRefusedError


class ByteCounters(Protocol):
    bytes_sent: int
    bytes_received: int


class MailboxClient(ABC):
    """A subclass implements `send_request`, and passes each frame body to `receive_body`."""

    def __init__(self, counters: ByteCounters) -> None:
        self.failure: str | None = None
        self.active_call_count = 0
        self.has_unconsumed_notification = False
        self._counters = counters
        self._admission_token = b""
        self._request_lock = trio.Lock()
        self._request_scope = trio.CancelScope()
        self.is_awaiting_response = self._has_new_envelopes = False
        self._response: wire.Response | None = None
        self._state_changed = trio.Event()

    @abstractmethod
    async def send_request(self, body: bytes) -> None:
        """Send `body`, or call `close`."""

    def close(self, cause: str) -> None:
        """Make all current and later calls raise `UnreachableError(cause)`."""
        self.failure = self.failure or cause
        self.has_unconsumed_notification = False
        self._request_scope.cancel()
        self._wake_waiters()

    def receive_body(self, body: bytes) -> None:
        if self.failure:
            return
        self._counters.bytes_received += wire.HEADER_BYTES + len(body)
        try:
            message = wire.decode_response(body)
        except MalformedError:
            self.close("the mailbox sent a malformed response")
            return
        if isinstance(message, wire.Notification) and not self._has_new_envelopes:
            self._has_new_envelopes = self.has_unconsumed_notification = True
        elif self.is_awaiting_response:
            self.is_awaiting_response, self._response = False, message
            if isinstance(message, FetchResult):
                self._has_new_envelopes = self.has_unconsumed_notification = False
        else:
            self.close("the mailbox sent an unrequested response")
        self._wake_waiters()

    async def fetch(
        self,
        owner_secret: bytes,
        admission_token: bytes = b"",
        *,
        added: Sequence[Capability] = (),
        removed: Sequence[bytes] = (),
        delivered: Sequence[int] = (),
    ) -> FetchResult:
        _check_length("owner_secret", owner_secret, limits.OWNER_SECRET_BYTES)
        _check_max_length("admission_token", admission_token, limits.MAX_ADMISSION_TOKEN_BYTES)
        for capability_id in (*removed, *(capability.id for capability in added)):
            _check_length("a capability id", capability_id, limits.CAPABILITY_ID_BYTES)
        for capability in added:
            _check_max_length("a label", capability.label, limits.MAX_LABEL_BYTES)
        self._admission_token = admission_token
        removed_ids = set(removed)
        added = [capability for capability in added if capability.id not in removed_ids]
        removed_pages = _split_pages(removed)
        # Additions start at the last page of removals, which free their capacity.
        added_pages = [()] * (len(removed_pages) - 1) + _split_pages(added)
        pages = list(zip_longest(added_pages, removed_pages, _split_pages(delivered)))
        for page_number, (added_page, removed_page, delivered_page) in enumerate(pages, 1):
            page = (added_page or (), removed_page or (), delivered_page or ())
            is_last = page_number == len(pages)
            request = wire.FetchRequest(owner_secret, admission_token, *page, is_last)
            result = await self.call(request, FetchResult)
        return result

    async def list_capabilities(self, owner_secret: bytes) -> list[Capability]:
        _check_length("owner_secret", owner_secret, limits.OWNER_SECRET_BYTES)
        capabilities: list[Capability] = []
        for _ in range(0, limits.MAX_CAPABILITIES, limits.MAX_PAGE_ITEMS):
            after_id = capabilities[-1].id if capabilities else b""
            request = wire.ListRequest(owner_secret, self._admission_token, after_id)
            response = await self.call(request, wire.ListResponse)
            capabilities += response.capabilities
            if not response.has_more:
                return capabilities
        raise self._fail(f"the mailbox listed more than {limits.MAX_CAPABILITIES} capabilities")

    async def deposit(self, deposits: Sequence[Deposit]) -> list[DepositResult]:
        # One invalid deposit, whose token may come from a remote peer, must not fail the others.
        rejections = [_get_rejection(deposit) for deposit in deposits]
        valid = [d for d, rejection in zip(deposits, rejections, strict=True) if rejection is None]
        results: list[DepositResult] = []
        for page in _split_deposits(valid):
            response = await self.call(wire.DepositRequest(page), wire.DepositResponse)
            if (count := len(response.results)) != len(page):
                raise self._fail(f"the mailbox sent {count} results for {len(page)} deposits")
            results += response.results
        remaining = iter(results)
        return [next(remaining) if rejection is None else rejection for rejection in rejections]

    async def wait_for_envelopes(self) -> None:
        await trio.lowlevel.checkpoint()
        while not (self.failure or self._has_new_envelopes):
            await self._state_changed.wait()
        if self.failure:
            raise UnreachableError(self.failure)
        self.has_unconsumed_notification = False

    async def call[T](self, request: wire.Request, response_type: type[T]) -> T:
        """Send `request` and return its response."""
        self.active_call_count += 1
        try:
            async with self._request_lock:
                response = None if self.failure else await self._exchange(request)
        finally:
            self.active_call_count -= 1
        if isinstance(response, wire.Refusal):
            raise MailboxRefusedError(response.reason)
        if not isinstance(response, response_type):
            raise self._fail("the mailbox sent a response of an unexpected type")
        return response

    async def _exchange(self, request: wire.Request) -> wire.Response | None:
        body = wire.encode_message(request)
        self._counters.bytes_sent += wire.HEADER_BYTES + len(body)
        self.is_awaiting_response = True
        try:
            with trio.CancelScope() as self._request_scope:
                await self.send_request(body)
                while self.is_awaiting_response:
                    await self._state_changed.wait()
        finally:
            if self.is_awaiting_response:  # Its response would be taken for the next request's.
                self.close("an earlier request on this mailbox connection was cancelled")
        response, self._response = self._response, None
        return response

    def _fail(self, cause: str) -> UnreachableError:
        self.close(cause)
        return UnreachableError(self.failure)

    def _wake_waiters(self) -> None:
        self._state_changed.set()
        self._state_changed = trio.Event()


def _check_length(name: str, value: bytes, expected: int) -> None:
    if len(value) != expected:
        raise ValueError(f"{name} has {len(value)} bytes; expected {expected}")


def _check_max_length(name: str, value: bytes, limit: int) -> None:
    if len(value) > limit:
        raise ValueError(f"{name} has {len(value)} bytes; the limit is {limit}")


def _get_rejection(deposit: Deposit) -> DepositResult | None:
    """Return the result of a deposit that no server accepts, or None."""
    if len(deposit.token) != limits.TOKEN_BYTES:
        return DepositResult.UNKNOWN_CAPABILITY
    if (
        len(deposit.parts) > limits.MAX_DEPOSIT_PARTS
        or deposit.count_bytes() > limits.MAX_DEPOSIT_BYTES
        or any(len(part) > limits.MAX_ENVELOPE_BYTES for part in deposit.parts)
    ):
        return DepositResult.OVER_QUOTA
    return None


def _split_pages[T](items: Sequence[T]) -> list[tuple[T, ...]]:
    return list(batched(items, limits.MAX_PAGE_ITEMS, strict=False)) or [()]


def _split_deposits(deposits: Sequence[Deposit]) -> Iterator[list[Deposit]]:
    page: list[Deposit] = []
    item_count = byte_count = 0
    for deposit in deposits:
        part_count, size = max(len(deposit.parts), 1), deposit.count_bytes()
        item_count, byte_count = item_count + part_count, byte_count + size
        if page and (item_count > limits.MAX_PAGE_ITEMS or byte_count > limits.MAX_PAGE_BYTES):
            yield page
            page, item_count, byte_count = [], part_count, size
        page.append(deposit)
    if page:
        yield page
