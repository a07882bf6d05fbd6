"""Adapters for asyncio and synchronous code, which run the peer on trio in another thread."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol

from ..errors import ClosedError, InvalidInputError
from ..events import Event
from ..trio_thread import TrioThread
from .methods import PEER_METHODS, AsyncPeerProxy, SyncPeerProxy
from .peer import Peer

PeerContext = AbstractAsyncContextManager[Peer]
"""An unentered trio context manager that yields a `Peer`, such as `open_peer(...)`."""


async def call_by_name(peer: Peer, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call the method, or read the property, of `peer` that `method` names."""
    if method not in PEER_METHODS:
        raise InvalidInputError(f"Peer has no callable method or property {method!r}")
    if not callable(getattr(Peer, method)):
        if args or kwargs:
            raise InvalidInputError(f"{method} is a property and takes no arguments")
        return getattr(peer, method)
    result = getattr(peer, method)(*args, **kwargs)
    return await result if inspect.isawaitable(result) else result


class PeerExecutor(Protocol):
    def submit[T](self, function: Callable[[Peer], Awaitable[T] | T]) -> Future[T]: ...


class _EventIterator:
    """A pending read survives the cancellation of its caller, so a timeout loses no event."""

    def __init__(self, thread: PeerExecutor) -> None:
        self._thread = thread
        self._iterators: list[AsyncIterator[Event]] = []
        self._pending_read: Future[Event | None] | None = None
        thread.submit(lambda peer: self._iterators.append(peer.events()))

    def _start_read(self) -> Future[Event | None]:
        if self._pending_read is None:
            self._pending_read = self._thread.submit(self._read_next_event)
        return self._pending_read

    async def _read_next_event(self, _: Peer) -> Event | None:
        return await anext(self._iterators[0], None)

    def __iter__(self) -> _EventIterator:
        return self

    def __next__(self) -> Event:
        with suppress(ClosedError):
            if event := self._start_read().result():
                self._pending_read = None
                return event
        raise StopIteration

    def __aiter__(self) -> _EventIterator:
        return self

    async def __anext__(self) -> Event:
        import asyncio

        pending_read = asyncio.wrap_future(self._start_read())
        # Retrieve the exception, or asyncio logs it if the peer closes after a cancelled read.
        pending_read.add_done_callback(lambda future: future.cancelled() or future.exception())
        await asyncio.wait([pending_read])  # `shield` would log that exception regardless
        with suppress(ClosedError):
            if event := pending_read.result():
                self._pending_read = None
                return event
        raise StopAsyncIteration


def _bind_call(
    method: str, args: tuple[Any, ...], kwargs: dict[str, Any], post_callback: Callable[..., object]
) -> Callable[[Peer], Awaitable[Any]]:
    """Return a function that calls `method`. Callbacks in `kwargs` go to `post_callback`."""
    wrapped_kwargs = {
        key: partial(post_callback, value) if callable(value) else value
        for key, value in kwargs.items()
    }
    return lambda peer: call_by_name(peer, method, *args, **wrapped_kwargs)


class SyncPeer(SyncPeerProxy):
    """The thread-safe proxy that `open_sync` yields."""

    def __init__(self, thread: PeerExecutor) -> None:
        self._thread = thread

    def call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a `Peer` member by name. `on_progress` runs in the calling thread."""
        callback_queue: SimpleQueue[tuple[Any, ...]] = SimpleQueue()
        future = self._thread.submit(
            _bind_call(method, args, kwargs, lambda *entry: callback_queue.put(entry))
        )
        future.add_done_callback(lambda _: callback_queue.put(()))
        try:
            for callback, *callback_args in iter(callback_queue.get, ()):
                callback(*callback_args)
            return future.result()
        finally:
            future.cancel()

    def run[T](self, work: Callable[[Peer], Awaitable[T] | T]) -> T:
        """Run `work(peer)` on trio, and await its result if that is awaitable."""
        future = self._thread.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()

    def events(self) -> Iterator[Event]:
        """Iterate over the events from this call on, until the peer closes."""
        return _EventIterator(self._thread)


class AsyncioPeer(AsyncPeerProxy):
    """The proxy that `open_asyncio` yields. Cancelling a call also cancels it in the peer."""

    def __init__(self, thread: PeerExecutor) -> None:
        self._thread = thread

    async def call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call a `Peer` member by name. `on_progress` runs on the caller's event loop."""
        import asyncio

        loop, is_waiting = asyncio.get_running_loop(), True

        def run_callback(callback: Callable[..., object], *callback_args: object) -> None:
            if is_waiting:
                callback(*callback_args)

        def post_callback(callback: Callable[..., object], *callback_args: object) -> None:
            loop.call_soon_threadsafe(partial(run_callback, callback, *callback_args))

        try:
            return await self.run(_bind_call(method, args, kwargs, post_callback))
        finally:
            is_waiting = False

    async def run[T](self, work: Callable[[Peer], Awaitable[T] | T]) -> T:
        """Run `work(peer)` on trio, and await its result if that is awaitable."""
        import asyncio

        return await asyncio.wrap_future(self._thread.submit(work))

    def events(self) -> AsyncIterator[Event]:
        return _EventIterator(self._thread)


@contextmanager
def open_sync(opening: PeerContext) -> Iterator[SyncPeer]:
    """Use as `with open_sync(open_peer(...)) as me`. Exit waits until the profile is closed."""
    thread = TrioThread(opening)
    try:
        thread.opened.result()
        yield SyncPeer(thread)
    finally:
        thread.close()
        thread.closed.result()


@asynccontextmanager
async def open_asyncio(opening: PeerContext) -> AsyncIterator[AsyncioPeer]:
    """Use as `async with open_asyncio(open_peer(...)) as me`. Exit waits until the profile is
    closed, also after cancellation."""
    import asyncio  # Imported lazily: trio and synchronous apps do not need it.

    thread = TrioThread(opening)
    try:
        await asyncio.wrap_future(thread.opened)
        yield AsyncioPeer(thread)
    finally:
        thread.close()
        await asyncio.wrap_future(thread.closed)
