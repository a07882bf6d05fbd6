"""Runs a trio context manager in its own thread, and submits calls to it."""

import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractAsyncContextManager, suppress
from queue import SimpleQueue

import trio
from trio.lowlevel import TrioToken

from .errors import ClosedError

CLOSED_MESSAGE = "this peer is closed: use it inside its `with` block"


class TrioThread[Target]:
    """Enters `context` on trio. Results are `concurrent.futures.Future` objects, for any thread."""

    def __init__(
        self, context: AbstractAsyncContextManager[Target], clock: trio.abc.Clock | None = None
    ) -> None:
        self._context, self._clock = context, clock
        self.opened: Future[None] = Future()
        self.closed: Future[None] = Future()
        # Marked as running, so that cancelling a waiting task does not cancel them.
        self.opened.set_running_or_notify_cancel()
        self.closed.set_running_or_notify_cancel()
        self._nursery: trio.Nursery | None = None
        self._scope = trio.CancelScope()
        tokens: SimpleQueue[TrioToken] = SimpleQueue()
        threading.Thread(
            target=self._run_trio, args=(tokens,), name="commonfinder", daemon=True
        ).start()
        self._token = tokens.get()

    def _run_trio(self, tokens: SimpleQueue[TrioToken]) -> None:
        try:
            trio.run(self._run_target, tokens, clock=self._clock)
        except BaseException as error:
            (self.closed if self.opened.done() else self.opened).set_exception(error)
        for future in (self.opened, self.closed):
            if not future.done():
                future.set_result(None)

    async def _run_target(self, tokens: SimpleQueue[TrioToken]) -> None:
        tokens.put(trio.lowlevel.current_trio_token())
        with self._scope:
            async with self._context as self._target, trio.open_nursery() as self._nursery:
                self._last_started = trio.Event()
                self._last_started.set()
                self.opened.set_result(None)
                try:
                    await trio.sleep_forever()
                finally:
                    self._nursery = None

    def close(self) -> None:
        def cancel_tasks() -> None:
            if self._nursery is not None:
                # Cancel only the calls, so that the peer's context manager exits normally.
                self._nursery.cancel_scope.cancel()
            elif not self.opened.done():
                self._scope.cancel()

        self._call_soon(cancel_tasks)

    def _call_soon(self, function: Callable[[], object]) -> bool:
        try:
            self._token.run_sync_soon(function)
        except trio.RunFinishedError:
            return False
        return True

    def submit[T](self, function: Callable[[Target], Awaitable[T] | T]) -> Future[T]:
        """Start `function(target)` in submission order. Cancelling the future cancels the call."""
        future: Future[T] = Future()
        scope = trio.CancelScope()

        def set_error(error: BaseException) -> None:
            with suppress(InvalidStateError):
                future.set_exception(error)

        async def run_function(previous_started: trio.Event, started: trio.Event) -> None:
            try:
                # Trio starts tasks in any order, so each waits until the previous has started.
                await previous_started.wait()
                started.set()
                with scope:
                    result = function(self._target)
                    value = await result if inspect.isawaitable(result) else result
                    with suppress(InvalidStateError):
                        future.set_result(value)
            except Exception as error:
                set_error(error)
            finally:
                set_error(ClosedError(CLOSED_MESSAGE))

        def start_task() -> None:
            if self._nursery is None:
                set_error(ClosedError(CLOSED_MESSAGE))
            else:
                previous_started, self._last_started = self._last_started, trio.Event()
                self._nursery.start_soon(run_function, previous_started, self._last_started)

        future.add_done_callback(lambda _: future.cancelled() and self._call_soon(scope.cancel))
        if not self._call_soon(start_task):
            set_error(ClosedError(CLOSED_MESSAGE))
        return future
