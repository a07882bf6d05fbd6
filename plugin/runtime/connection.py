"""Opens a peer's transport, either at the start or on `Peer.connect`."""

from collections.abc import Iterable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

import trio

from commonfinder.transport import (
    DeferredTransport,
    Opener,
    Transport,
    libp2p_opener,
    peer_id_of_seed,
    preload_libp2p,
)

from ..arguments import normalize_addresses
from ..state.records import LocalIdentity
from ..wire.registry import LINK_CODEC
from .error_translation import translate_errors

if TYPE_CHECKING:
    from trio_typing import TaskStatus

_LOOPBACK_ADDRESSES = ("/ip4/127.0.0.1/tcp/0",)


def create_libp2p_opener(listen: Iterable[str] | None, relays: Iterable[str]) -> Opener:
    listen = _LOOPBACK_ADDRESSES if listen is None else normalize_addresses(listen)
    with translate_errors():
        return libp2p_opener(listen, normalize_addresses(relays or ()))


class Connection:
    def __init__(self, identity: LocalIdentity, opener: Opener, nursery: trio.Nursery) -> None:
        self._seed, self._opener, self._nursery = identity.seed, opener, nursery
        record = identity.address_record
        self._previous_addresses = record.addresses if record else ()
        self._deferred: DeferredTransport | None = None
        self._lock = trio.Lock()

    @property
    def is_open(self) -> bool:
        return self._deferred is None

    async def open_transport(self, exit_stack: AsyncExitStack) -> Transport:
        with translate_errors():
            manager = self._opener(self._seed, LINK_CODEC, self._previous_addresses)
            return await exit_stack.enter_async_context(manager)

    def create_deferred_transport(self) -> Transport:
        self._deferred = DeferredTransport(peer_id_of_seed(self._seed), self._previous_addresses)
        return self._deferred

    async def attach_transport(self, opener: Opener | None) -> None:
        """Open the real transport behind the deferred one, unless it is open already."""
        async with self._lock:
            if self._deferred is not None:
                self._opener = opener or self._opener
                with translate_errors():
                    await preload_libp2p()
                await self._nursery.start(self._run_transport, self._deferred)

    async def _run_transport(
        self, deferred: DeferredTransport, task_status: TaskStatus[None]
    ) -> None:
        async with AsyncExitStack() as exit_stack:
            deferred.attach(await self.open_transport(exit_stack))
            self._deferred = None
            task_status.started()
            await trio.sleep_forever()
