"""Context managers for background tasks and shielded cancel scopes."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from math import inf
from typing import Any, cast

import trio


@asynccontextmanager
async def background() -> AsyncIterator[trio.Nursery]:
    """Open a nursery whose tasks are cancelled when the block exits.

    Unlike a plain nursery, it does not wrap an exception from the block in an `ExceptionGroup`.
    """
    body_error: BaseException | None = None
    async with trio.open_nursery() as nursery:
        try:
            yield nursery
        except trio.Cancelled:
            raise
        except BaseException as error:
            body_error = error
        nursery.cancel_scope.cancel()
    if body_error is not None:
        raise body_error


def create_shielded_scope(timeout_seconds: float = inf) -> trio.CancelScope:
    """Return a cancel scope that ignores outer cancellation and expires after the timeout."""
    return trio.CancelScope(shield=True, deadline=trio.current_time() + timeout_seconds)


@asynccontextmanager
async def open_in_shielded_task[T](manager: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
    """Enter `manager` in a separate task, isolated from the block's exceptions and cancellation.

    Entered directly, its nurseries would wrap the block's exceptions, and cancellation would stop
    its tasks before a graceful shutdown. `manager` must enter and exit in bounded time.
    """
    exit_requested = trio.Event()

    async def run_manager(task_status: Any) -> None:
        with create_shielded_scope():
            async with manager as value:
                task_status.started(value)
                await exit_requested.wait()

    async with background() as nursery:
        try:
            with create_shielded_scope():
                value = cast(T, await nursery.start(run_manager))
            yield value
        finally:
            exit_requested.set()
