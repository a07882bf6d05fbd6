"""Isolates WebSocket reader tasks, which raise when a server rejects the upgrade."""

import copy
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import cast

import trio
from libp2p.transport.websocket.transport import WebsocketTransport


class IsolatedNursery:
    """A nursery proxy that suppresses its tasks' exceptions, and calls `on_exit` after each."""

    def __init__(self, nursery: trio.Nursery, on_exit: Callable[[], object] = lambda: None) -> None:
        self._nursery, self._on_exit = nursery, on_exit

    def start_soon(self, task: Callable[[], Awaitable[None]]) -> None:
        async def run_task() -> None:
            with suppress(Exception):
                await task()
            self._on_exit()

        self._nursery.start_soon(run_task)


def isolate_transport(transport: WebsocketTransport, nursery: trio.Nursery) -> WebsocketTransport:
    """Return a copy of `transport` whose reader tasks cannot raise into the host's `nursery`."""
    transport = copy.copy(transport)
    transport._background_nursery = cast(trio.Nursery, IsolatedNursery(nursery))
    return transport
