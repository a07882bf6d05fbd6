"""A common interface to the memory and libp2p networks of a swarm."""

import os
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from math import inf
from typing import Literal, NamedTuple, get_args

import trio

from commonfinder.plugin import InvalidInputError
from commonfinder.transport import (
    Codec,
    MailboxServer,
    MemoryNetwork,
    Opener,
    Tap,
    Transport,
    all_quiet,
    libp2p_opener,
    open_mailbox_server,
    open_memory_network,
    open_relay,
)

from .member import get_unix_time

TransportName = Literal["memory", "libp2p"]


class Network(NamedTuple):
    opener: Opener
    is_idle: Callable[[], bool]
    """Whether no dial or message is in progress."""
    get_poll_delay: Callable[[], float]
    """Seconds to wait before the next call of `is_idle`."""
    memory: MemoryNetwork | None = None
    mailbox_server: MailboxServer | None = None
    mailboxes: tuple[str, ...] = ()


@asynccontextmanager
async def open_network(
    name: TransportName, tap: Tap | None, has_mailbox: bool
) -> AsyncIterator[Network]:
    if name not in get_args(TransportName):
        raise InvalidInputError(f"transport is {name!r}; it must be memory or libp2p")
    if name == "libp2p" and tap is not None:
        raise InvalidInputError('tap requires transport="memory"')
    async with AsyncExitStack() as exit_stack:
        enter = exit_stack.enter_async_context
        server = await enter(open_mailbox_server(None, now=get_unix_time)) if has_mailbox else None
        if name == "memory":
            memory = await enter(open_memory_network(tap))
            network = Network(
                memory.open, lambda: memory.quiet, partial(_get_delivery_delay, memory), memory
            )
            addresses = [memory.add_mailbox(server)] if server else []
        else:
            network, addresses = _create_loopback_network(), []
            if server:
                relay = await enter(open_relay(os.urandom(32), ["/ip4/127.0.0.1/tcp/0"], server))
                addresses = relay.addresses[:1]
        yield network._replace(mailbox_server=server, mailboxes=tuple(addresses))


def _get_delivery_delay(memory: MemoryNetwork) -> float:
    """Return 0 unless a frame is delayed, so that a mock clock advances only for those."""
    delay = memory.next_delivery_time - trio.current_time()
    return delay if 0 < delay < inf else 0


def _create_loopback_network() -> Network:
    _raise_file_limit()
    open_libp2p = libp2p_opener(["/ip4/127.0.0.1/tcp/0"])
    transports: list[Transport] = []

    @asynccontextmanager
    async def open_transport(
        seed: bytes, codec: Codec, previous: Sequence[str]
    ) -> AsyncIterator[Transport]:
        async with open_libp2p(seed, codec, previous) as transport:
            transports.append(transport)
            try:
                yield transport
            finally:
                transports.remove(transport)

    return Network(open_transport, lambda: all_quiet(transports), lambda: 0.01)


def _raise_file_limit() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        target = 65536 if hard == resource.RLIM_INFINITY else hard
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, target), hard))
