"""Timers, timeouts and multi-step tasks, driven by the times that the engine is given."""

from collections.abc import Callable, Collection, Generator, Hashable
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from math import inf

from ..limits import REPLY_TIMEOUT_SECONDS

_TIMEOUT_INTERVAL_COUNT = 10


@dataclass(slots=True)
class Timer:
    callback: Callable[[], object] | None

    def cancel(self) -> None:
        self.callback = None


class Future[Result]:
    """A result that a task or the driver can wait for."""

    __slots__ = ("callbacks", "is_done", "result")
    result: Result

    def __init__(self) -> None:
        self.is_done = False
        self.callbacks: list[Callable[[], object]] = []

    def set_result(self, result: Result) -> None:
        if not self.is_done:
            self.is_done, self.result = True, result
            while self.callbacks:
                self.callbacks.pop(0)()

    def wait(self) -> Steps[Result]:
        """`yield from` this in a task."""
        if not self.is_done:
            yield self.callbacks
        return self.result


type Steps[Result] = Generator[list[Callable[[], object]] | None, None, Result]
"""The body of a task. A bare `yield` lets other work run; `Future.wait` suspends it."""


class Scheduler:
    def __init__(self) -> None:
        self.time = -inf
        """The monotonic clock."""
        self._timers: list[tuple[float, int, Timer]] = []
        self._order = count()
        self.ready: list[Callable[[], object]] = []
        """Callbacks for the next step."""

    def get_next_deadline(self) -> float:
        while self._timers and self._timers[0][2].callback is None:
            heappop(self._timers)
        return self._timers[0][0] if self._timers else inf

    def take_due_callbacks(self) -> Generator[Callable[[], object]]:
        ready, self.ready = self.ready, []
        yield from ready
        while self.get_next_deadline() <= self.time:
            if callback := heappop(self._timers)[2].callback:
                yield callback

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return self._push(Timer(callback), seconds)

    def start_timeout(self, seconds: float, callback: Callable[[], object]) -> Timer:
        """Count `seconds` in intervals, so that a stall in this process uses up only one."""
        remaining_count = _TIMEOUT_INTERVAL_COUNT

        def count_interval() -> None:
            nonlocal remaining_count
            remaining_count -= 1
            if remaining_count:
                self._push(timer, seconds / _TIMEOUT_INTERVAL_COUNT)
            else:
                callback()

        timer = self.call_later(seconds / _TIMEOUT_INTERVAL_COUNT, count_interval)
        return timer

    def start_task[Result](self, steps: Steps[Result]) -> Future[Result]:
        """Run `steps` from the next step on. Setting the future's result cancels the task."""
        future: Future[Result] = Future()

        def schedule() -> None:
            self.ready.append(resume)

        def resume() -> None:
            if future.is_done:
                steps.close()
                return
            try:
                callbacks = next(steps)
            except StopIteration as stop:
                future.set_result(stop.value)
            else:
                schedule() if callbacks is None else callbacks.append(schedule)

        schedule()
        return future

    def _push(self, timer: Timer, seconds: float) -> Timer:
        heappush(self._timers, (self.time + seconds, next(self._order), timer))
        return timer


class _Collection[Reply](Future[dict[str, Reply]]):
    __slots__ = ("pending_peer_ids", "replies")

    def __init__(self, peer_ids: Collection[str]) -> None:
        super().__init__()
        self.pending_peer_ids = set(peer_ids)
        self.replies: dict[str, Reply] = {}

    def remove_peer(self, peer_id: str) -> None:
        self.pending_peer_ids.discard(peer_id)
        if not self.pending_peer_ids:
            self.set_result(self.replies)


class PendingReplies[Reply]:
    """Matches replies to outstanding requests by peer id and by a key."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._collections: dict[Hashable, list[_Collection[Reply]]] = {}

    def collect(
        self,
        peer_ids: Collection[str],
        key: Hashable = None,
        timeout: float = REPLY_TIMEOUT_SECONDS,
    ) -> Future[dict[str, Reply]]:
        """The result has the replies that arrive before their link closes or `timeout` passes."""
        collection: _Collection[Reply] = _Collection(peer_ids)
        timer = self._scheduler.start_timeout(
            timeout, lambda: collection.set_result(collection.replies)
        )

        def unregister() -> None:
            timer.cancel()
            self._collections[key].remove(collection)
            if not self._collections[key]:
                del self._collections[key]

        self._collections.setdefault(key, []).append(collection)
        collection.callbacks.append(unregister)
        collection.remove_peer("")
        return collection

    def resolve(self, peer_id: str, reply: Reply, key: Hashable = None) -> None:
        for collection in list(self._collections.get(key, ())):
            if peer_id in collection.pending_peer_ids:
                collection.replies[peer_id] = reply
                collection.remove_peer(peer_id)

    def remove_peer(self, peer_id: str) -> None:
        for collection in [each for group in self._collections.values() for each in group]:
            collection.remove_peer(peer_id)
