"""A swarm for asyncio tests. It runs on trio in another thread, on a virtual clock."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from math import inf

import trio
import trio.testing

from commonfinder.plugin import AsyncioPeer, Peer
from commonfinder.plugin.trio_thread import TrioThread

from .graphs.graph import Graph
from .swarm import Swarm


class AsyncioSwarm:
    """The clock advances only during a call, so the test's own speed has no effect on it."""

    def __init__(self, context: AbstractAsyncContextManager[Swarm]) -> None:
        self._clock = trio.testing.MockClock()
        self._call_count = 0
        self._thread = TrioThread(self._enter_swarm(context), self._clock)

    async def wait_until_open(self) -> None:
        await asyncio.wrap_future(self._thread.opened)

    def close(self) -> None:
        self._thread.close()
        self._thread.closed.result()

    def __getitem__(self, label: str) -> AsyncioPeer:
        """The proxy stays valid when the user's peer restarts."""
        self.graph.index(label)
        return _MemberProxy(self, _MemberExecutor(self._thread, label))

    def __iter__(self) -> Iterator[str]:
        return iter(self._swarm)

    def __len__(self) -> int:
        return len(self._swarm)

    @property
    def graph(self) -> Graph:
        return self._swarm.graph

    def label(self, peer_id: str) -> str:
        return self._swarm.label(peer_id)

    async def run[T](self, function: Callable[[Swarm], Awaitable[T] | T]) -> T:
        """Run `function(swarm)` on trio, and await its result if that is awaitable."""

        async def call_function(swarm: Swarm) -> T:
            with self._enable_autojump():
                result = function(swarm)
                return await result if inspect.isawaitable(result) else result

        return await asyncio.wrap_future(self._thread.submit(call_function))

    async def sleep(self, seconds: float) -> None:
        """Advance the virtual clock."""
        await self._run_action(lambda _: trio.sleep(seconds))

    async def settle(self) -> None:
        await self._run_action(Swarm.settle)

    async def befriend(self, one: str, other: str) -> None:
        await self._run_action(lambda swarm: swarm.befriend(one, other))

    async def set_online(self, label: str, online: bool) -> None:
        await self._run_action(lambda swarm: swarm.set_online(label, online))

    async def _run_action(self, action: Callable[[Swarm], Awaitable[None]]) -> None:
        _: object = await self.run(action)

    @contextmanager
    def _enable_autojump(self) -> Iterator[None]:
        self._call_count += 1
        self._clock.autojump_threshold = 0
        try:
            yield
        finally:
            self._call_count -= 1
            if not self._call_count:
                self._clock.autojump_threshold = inf

    @asynccontextmanager
    async def _enter_swarm(
        self, context: AbstractAsyncContextManager[Swarm]
    ) -> AsyncIterator[Swarm]:
        self._clock.autojump_threshold = 0
        async with context as self._swarm:
            self._clock.autojump_threshold = inf
            try:
                yield self._swarm
            finally:
                self._clock.autojump_threshold = 0


class _MemberExecutor:
    def __init__(self, thread: TrioThread[Swarm], label: str) -> None:
        self._thread = thread
        self.label = label

    def submit[T](self, function: Callable[[Peer], Awaitable[T] | T]) -> Future[T]:
        return self._thread.submit(lambda swarm: function(swarm[self.label]))


class _MemberProxy(AsyncioPeer):
    """Calls advance the clock. Waiting for an event does not, because it may never end."""

    def __init__(self, swarm: AsyncioSwarm, executor: _MemberExecutor) -> None:
        super().__init__(executor)
        self._swarm = swarm
        self._label = executor.label

    async def run[T](self, work: Callable[[Peer], Awaitable[T] | T]) -> T:
        return await self._swarm.run(lambda swarm: work(swarm[self._label]))
