"""Runs a profile's stored Matrix login beside its peer. Only that imports the `matrix` extra."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import trio

from commonfinder.extras import describe_missing_extra, is_extra_installed
from commonfinder.plugin import (
    AsyncPeerProxy,
    CommonFinderError,
    Event,
    Peer,
    SecretChanged,
    call_by_name,
)
from commonfinder.transport import background

from .addresses import get_matrix_status

type WarningCallback = Callable[[str], object]

_LOGOUT_GRACE_SECONDS = 2
_LOGIN_CHANGED = SecretChanged("matrix/login")

# The adapter's failures reach the user through `on_warning` and the stored status.
logging.getLogger("commonfinder.matrix").addHandler(logging.NullHandler())


class _CrossThreadPeer(AsyncPeerProxy):
    """An asyncio proxy for a peer that runs on trio in the thread that creates the proxy."""

    def __init__(self, peer: Peer, nursery: trio.Nursery) -> None:
        self._peer, self._nursery = peer, nursery
        self._run_on_trio = partial(
            trio.from_thread.run, trio_token=trio.lowlevel.current_trio_token()
        )

    async def call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        function = partial(call_by_name, self._peer, method, *args, **kwargs)
        return await asyncio.to_thread(self._run_on_trio, function)

    def events(self) -> AsyncIterator[Event]:
        loop, queue = asyncio.get_running_loop(), asyncio.Queue[Event]()
        unread: set[Event] = set()  # as in the plugin, an event is not queued twice

        def put_event(event: Event) -> None:
            if event not in unread:
                unread.add(event)
                queue.put_nowait(event)

        async def forward_events(events: AsyncIterator[Event]) -> None:
            async for event in events:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(put_event, event)

        async def subscribe() -> None:
            self._nursery.start_soon(forward_events, self._peer.events())

        async def read_events() -> AsyncIterator[Event]:
            while True:
                unread.remove(event := await queue.get())
                yield event

        self._run_on_trio(subscribe)
        return read_events()


async def run_on_asyncio[Result](
    peer: Peer, function: Callable[[AsyncPeerProxy], Awaitable[Result]]
) -> Result:
    """Run `function` in an asyncio thread. Cancellation is forwarded, and waits for its cleanup."""
    loop = asyncio.new_event_loop()

    async def cancel_task_on_exit(task: asyncio.Future[Result]) -> None:
        try:
            await trio.sleep_forever()
        finally:
            loop.call_soon_threadsafe(task.cancel)

    def run_loop(task: asyncio.Future[Result]) -> None:
        # This retrieves any exception, which asyncio would log if the trio task is cancelled.
        loop.run_until_complete(asyncio.gather(task, return_exceptions=True))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.run_until_complete(loop.shutdown_default_executor())

    try:
        async with background() as nursery:
            await trio.lowlevel.checkpoint()
            task = asyncio.ensure_future(function(_CrossThreadPeer(peer, nursery)), loop=loop)
            nursery.start_soon(cancel_task_on_exit, task)
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(run_loop, task)
    finally:
        loop.close()
    await trio.lowlevel.checkpoint()
    return task.result()


@asynccontextmanager
async def run_matrix_login(peer: Peer, on_warning: WarningCallback) -> AsyncIterator[None]:
    """In this block, synchronize with Matrix whenever the profile is logged in."""

    async def restart_on_login_change(events: AsyncIterator[Event]) -> None:
        while True:
            async with background() as nursery:
                if get_matrix_status(peer.preferences):
                    nursery.start_soon(_sync_with_matrix, peer, on_warning)
                async for event in events:
                    if event == _LOGIN_CHANGED:
                        break
                else:
                    return

    async with background() as nursery:
        nursery.start_soon(restart_on_login_change, peer.events())
        yield


async def _sync_with_matrix(peer: Peer, on_warning: WarningCallback) -> None:
    def report_error(cause: str) -> None:
        on_warning(f"Matrix: {cause}.")

    async def sync_until_cancelled(proxy: AsyncPeerProxy) -> None:
        from commonfinder.matrix import sync_forever  # in this thread, since it is slow

        await sync_forever(proxy, report_error)

    if not is_extra_installed("matrix"):
        report_error(describe_missing_extra("matrix", "the login"))
        return
    try:
        await run_on_asyncio(peer, sync_until_cancelled)
    except CommonFinderError as error:
        # A logout revokes the token before it deletes the login, which cancels this task.
        await trio.sleep(_LOGOUT_GRACE_SECONDS)
        report_error(str(error))
