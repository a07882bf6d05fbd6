"""A small swarm around the peer under test, and recorded messages of every type to mutate."""

import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from typing import Any

import msgspec
import trio
import trio.testing

from commonfinder.plugin import Settings
from commonfinder.plugin.state.profile import BACKUP_MARKER
from commonfinder.plugin.wire.friendship import ForwardedAddresses
from commonfinder.sim_harness import Graph, Swarm, open_swarm
from commonfinder.transport import Tap, public_key_of

QUERY = {"job": "baker"}
SETTINGS = [
    Settings(training_interval=None),
    Settings(training_interval=None, digest_width=1, filters_on_demand=True),
]
"""Complete digests, and truncated ones."""

_GRAPH = Graph.from_text("me-liar me-friend liar-friend liar-far liar-other friend-far me-near")


def run_with_mock_clock(function: Callable[..., Awaitable[None]], *arguments: object) -> None:
    """Also raise any exception from a handler, which a transport would only log."""
    with _raise_logged_errors():
        trio.run(function, *arguments, clock=trio.testing.MockClock(autojump_threshold=0))


@contextmanager
def _raise_logged_errors() -> Iterator[None]:
    errors: list[BaseException] = []

    class ErrorCollector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            errors.append(sys.exception() or AssertionError(record.getMessage()))

    logger, collector = logging.getLogger("commonfinder"), ErrorCollector(logging.ERROR)
    logger.addHandler(collector)
    try:
        yield
    finally:
        logger.removeHandler(collector)
    if errors:
        raise errors[0]


@asynccontextmanager
async def open_seed_swarm(settings: Settings, tap: Tap | None = None) -> AsyncIterator[Swarm]:
    """Its keys are constant, so recorded messages are valid in it."""
    async with open_swarm(_GRAPH, settings=settings, message_tap=tap) as swarm:
        for label in ("me", "far", "near"):
            await swarm[label].set_attributes(QUERY)
        await swarm.settle()
        yield swarm


@cache
def get_recorded_messages() -> dict[int, list[list[Any]]]:
    """Return messages as plain msgpack values, by tag."""
    bodies: dict[bytes, None] = {}
    for settings in SETTINGS:
        run_with_mock_clock(
            _exercise_protocols, settings, lambda _from, _to, frame: bodies.setdefault(frame[4:])
        )
    messages: dict[int, list[list[Any]]] = {}
    for message in sorted(map(msgspec.msgpack.decode, bodies), key=lambda each: each[0]):
        messages.setdefault(message[0], []).append(message)
    return messages


async def _exercise_protocols(settings: Settings, tap: Tap) -> None:
    async with open_seed_swarm(settings, tap) as swarm:
        me, liar, far, other = (swarm[label] for label in ("me", "liar", "far", "other"))
        backup = [*swarm.snapshot("liar"), BACKUP_MARKER]
        await swarm.train(2)
        await me.search(QUERY)
        for match in (await other.search(QUERY)).unnamed_matches:
            await other.reveal_match(match.match_id)
        await me._driver.transport.connect(other.peer_id, other.addresses)
        await me._driver.wait_for(me._components.matcher.request_filter(other.peer_id))
        await me._driver.wait_for(me._components.coordinates.request_coordinate(other.peer_id))
        await far.set_name("Farther")
        await me.request_friend(far.peer_id, "hello")
        await swarm.settle()
        await far.accept(me.peer_id)
        await other.accept_invite(await me.invite())
        await me.remove_friend(other.peer_id)
        assert far._profile.identity.address_record
        records = [(public_key_of(far.peer_id), far._profile.identity.address_record)]
        liar._context.send(me.peer_id, ForwardedAddresses(records))
        await liar.set_name("Liar")
        await swarm.settle()
        await swarm.restart("liar", backup)
        await swarm.settle()
