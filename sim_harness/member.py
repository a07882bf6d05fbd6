"""One user of a swarm: an in-memory profile, a wall clock, and the current `Peer`."""

import random
import time
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING

import trio
import trio.testing

from commonfinder.plugin import (
    MAX_NAME_LENGTH,
    Consent,
    Environment,
    Peer,
    Settings,
    new_profile,
    plain,
    run_peer,
    wire_codec,
)
from commonfinder.store import Change, Store
from commonfinder.transport import Message, Opener, Tap, background

from .app_channel import AppChannel

if TYPE_CHECKING:
    from trio_typing import TaskStatus

_MOCK_EPOCH = 1_800_000_000  # a fixed date, so that a seed determines the run


def get_unix_time() -> float:
    clock = trio.lowlevel.current_clock()
    is_mocked = type(clock) is trio.testing.MockClock
    return _MOCK_EPOCH + clock.current_time() if is_mocked else time.time()


def _truncate_attributes(attributes: dict[str, str]) -> dict[str, str]:
    """Truncate a graph file's attributes to the limits of a profile."""
    # Case folding can lengthen text, so it is truncated well below the limit.
    sanitized = ((plain(key).replace("=", " "), plain(value)) for key, value in attributes.items())
    truncated = ((key.strip()[:50], value.strip()[:50]) for key, value in sanitized)
    return dict(islice((pair for pair in truncated if all(pair)), 16))


class Member:
    peer: Peer

    def __init__(
        self,
        label: str,
        seed: int,
        opener: Opener,
        settings: Settings,
        message_tap: Tap | None,
        app_channel: AppChannel | None = None,
        account: str | None = None,
    ) -> None:
        self._app_channel, self._account = app_channel, account
        self._is_online_after_start = False
        self.seconds_ahead = 0.0
        self.rewrite_message: Callable[[Message], Iterable[Message]] | None = None
        """Replaces each message that this user sends, before it is sealed."""
        self._opener, self._settings = opener, settings
        self._bytes_before_restart = 0
        self._stop_requested, self.stopped = trio.Event(), trio.Event()
        self._stop_requested.set()
        self.stopped.set()

        def get_wall_time() -> float:
            return self.seconds_ahead + get_unix_time()

        def intercept_message(receiver_id: str, message: Message) -> Iterable[Message]:
            return self.rewrite_message(message) if self.rewrite_message else (message,)

        def observe_message(sender_id: str, message: Message) -> None:
            if message_tap is not None:
                message_tap(sender_id, self.peer.peer_id, wire_codec().frame(message))

        randbytes = random.Random(f"{seed}/{label}").randbytes
        self._environment = Environment(
            get_wall_time,
            randbytes,
            intercept_message,
            None if message_tap is None else observe_message,
        )
        name = plain(label).strip()[: MAX_NAME_LENGTH // 3] or "?"
        self.store = Store.in_memory(new_profile(name, self._environment))

    @property
    def bytes_received(self) -> int:
        return self._bytes_before_restart + self.peer.bytes_received

    async def initialize_profile(self, consent: Consent, attributes: dict[str, str]) -> None:
        await self.peer.set_consent(**asdict(consent))
        await self.peer.set_attributes(_truncate_attributes(attributes))

    @property
    def is_online(self) -> bool:
        """The peer's own state, so that `Peer.pause` and `Peer.resume` change it too."""
        return self._is_online_after_start if self._stop_requested.is_set() else self.peer.online

    def set_online(self, is_online: bool) -> None:
        if self._stop_requested.is_set():
            self._is_online_after_start = is_online
        elif is_online != self.peer.online:
            (self.peer.resume if is_online else self.peer.pause)()
            if self._app_channel:
                self._app_channel.wake()

    async def start(self, nursery: trio.Nursery) -> None:
        await nursery.start(self._run)

    def request_stop(self) -> None:
        self.set_online(False)
        self._stop_requested.set()

    async def restart(self, nursery: trio.Nursery, snapshot: list[Change] | None) -> None:
        self._is_online_after_start = self.is_online
        self._stop_requested.set()
        await self.stopped.wait()
        self._bytes_before_restart = self.bytes_received
        if snapshot is not None:
            self.store.close()
            self.store = Store.in_memory(snapshot)
        await self.start(nursery)

    async def _run(self, task_status: TaskStatus[None]) -> None:
        self.stopped = trio.Event()
        try:
            peer_context = run_peer(
                self.store,
                self._opener,
                settings=self._settings,
                environment=self._environment,
                online=self._app_channel is None,
                account=self._account,
            )
            async with peer_context as self.peer, AsyncExitStack() as exit_stack:
                if self._app_channel:
                    self._app_channel.attach_peer(self.peer)
                    nursery = await exit_stack.enter_async_context(background())
                    nursery.start_soon(self._app_channel.watch_peer, self.peer)
                if not self._is_online_after_start:
                    self.peer.pause()
                self._stop_requested = trio.Event()
                task_status.started()
                await self._stop_requested.wait()
        finally:
            self.stopped.set()
