"""A friend and a stranger send a live peer authentic envelopes with mutated contents.

Its user keeps calling the API, which may raise only its documented errors. Afterwards the profile
must open, and an honest friend's update must arrive.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec
import trio
from envelopes import generate_header, generate_payload, seal_fragment
from mutation import Choices, mutate_value
from seed_swarm import QUERY, SETTINGS, get_recorded_messages, open_seed_swarm, run_with_mock_clock

from commonfinder.plugin import InvalidInputError, Peer, UnknownError, wire_codec
from commonfinder.plugin.limits import DAY, HOUR
from commonfinder.plugin.wire.cards import issue_card
from commonfinder.plugin.wire.friend_requests import FriendRequestMessage, RequestKind, seal_request
from commonfinder.plugin.wire.friendship import ROUTE_ID_BYTES, RoutedBatch, RoutedMessage
from commonfinder.plugin.wire.registry import EnvelopeFrame
from commonfinder.sim_harness import Swarm
from commonfinder.transport import MalformedError, Message, UnreachableError, public_key_of

_MAX_ACTIONS = 60
_MUTATION_ATTEMPTS = 4


def fuzz_live_peer(data: bytes) -> None:
    get_recorded_messages()
    run_with_mock_clock(_run_session, Choices(data))


async def _run_session(choices: Choices) -> None:
    observed_bodies: list[bytes] = []
    settings = choices.pick(SETTINGS)
    async with open_seed_swarm(
        settings, lambda _from, _to, frame: observed_bodies.append(frame[4:])
    ) as swarm:
        session = _FuzzSession(swarm, choices, observed_bodies)
        actions: list[Callable[[], Awaitable[None]]] = [
            *[session.replay_message] * 8,
            session.forge_request,
            *[session.forge_envelope] * 3,
            session.call_api,
            session.call_api,
            session.advance_clocks,
        ]
        for _ in range(_MAX_ACTIONS):
            if choices:
                with suppress(InvalidInputError, UnknownError, UnreachableError):
                    await choices.pick(actions)()
                if choices.pick_index(2):
                    await trio.sleep(1.5)  # long enough to redial a dropped link
        await session.check_health()


class _FuzzSession:
    def __init__(self, swarm: Swarm, choices: Choices, observed_bodies: list[bytes]) -> None:
        self._swarm, self._choices, self._observed_bodies = swarm, choices, observed_bodies
        self._target_id = swarm["me"].peer_id
        self._clock_offset = 0.0
        swarm._get_member("liar").rewrite_message = self._mutate_outgoing

    def _mutate_outgoing(self, message: Message) -> list[Message]:
        """Only the liar's real responses carry the serials and keys that the peer expects."""
        if self._choices.pick_index(3) != 1:
            return [message]
        return [
            self._mutate_message(msgspec.msgpack.decode(msgspec.msgpack.encode(message))) or message
        ]

    async def _select_sender(self) -> Peer:
        if self._choices.pick_index(5):
            return self._swarm["liar"]
        stranger = self._swarm["other"]
        await stranger._driver.transport.connect(self._target_id, self._swarm["me"].addresses)
        return stranger

    def _send_transient(self, sender: Peer, message: Message) -> None:
        sender._context.send(self._target_id, message)
        sender._driver.wake()

    def _mutate_message(self, message: list[Any]) -> Message | None:
        for _ in range(_MUTATION_ATTEMPTS):
            with suppress(MalformedError):
                variant = mutate_value(message, get_recorded_messages()[message[0]], self._choices)
                return wire_codec().decode(msgspec.msgpack.encode(variant))
        return None

    async def replay_message(self) -> None:
        choices = self._choices
        if choices.pick_index(4):
            original = choices.pick(choices.pick([*get_recorded_messages().values()]))
        else:
            original = msgspec.msgpack.decode(choices.pick(self._observed_bodies[-40:]))
        if (message := self._mutate_message(original)) is None:
            return
        self._send_transient(await self._select_sender(), message)

    async def forge_envelope(self) -> None:
        """Mutate the header, and the versions, bases and acknowledgements in the payload."""
        sender = await self._select_sender()
        context = sender._context
        header = generate_header(self._choices, context.runs.take_sequence(trio.current_time()))
        payload = generate_payload(self._choices)
        sealed = seal_fragment(
            context.channels.key_ring, sender.peer_id, self._target_id, header, payload
        )
        sender._driver.transport.send(self._target_id, [EnvelopeFrame(sealed)])

    async def forge_request(self) -> None:
        """Send a request with a valid seal and signature, which no mutation would have."""
        choices, me = self._choices, self._swarm["me"]
        authors = [self._swarm[label]._profile.identity.seed for label in ("far", "liar", "other")]
        seed, now = choices.pick([*authors, bytes(32)]), int(me._driver._get_unix_time())
        pending = [*me._profile.requests.values()]
        request = FriendRequestMessage(
            choices.pick([*RequestKind]),
            choices.pick(
                [bytes(16), choices.take_bytes(16), *[each.request_id for each in pending]]
            ),
            now + choices.pick([1, HOUR, 14 * DAY]),
            issue_card(seed, "Anyone", choices.pick([0, now + DAY, 2**40])),
            "",
            choices.pick([(), ("/memory/0",), ("/" + "x" * 255,) * 8]),
        )
        routes = [
            choices.take_bytes(ROUTE_ID_BYTES),
            *[bytes.fromhex(key) for each in pending for key in each.routes],
        ]
        sealed = seal_request(request, seed, public_key_of(self._target_id))
        is_forward, expires = bool(choices.pick_index(4)), choices.pick([0, request.expires])
        routed = RoutedMessage(choices.pick(routes), is_forward, b"", expires, sealed)
        self._send_transient(self._swarm["liar"], RoutedBatch([routed]))

    async def call_api(self) -> None:
        swarm, me = self._swarm, self._swarm["me"]
        other = swarm[self._choices.pick(["far", "other", "liar"])]
        other_id = other.peer_id
        calls: list[Callable[[], Awaitable[object]]] = [
            me.sync,
            me.train,
            me.train,
            other.train,
            self._read_state,
            lambda: me.search(QUERY),
            lambda: other.search(QUERY),
            lambda: me.request_friend(other_id),
            lambda: other.request_friend(self._target_id),
            lambda: me.accept(other_id),
            lambda: me.decline(other_id),
            lambda: me.mutual_friends(other_id, other.addresses),
            lambda: swarm.befriend("me", "liar"),
            lambda: swarm.restart("me"),
        ]
        await self._choices.pick(calls)()

    async def advance_clocks(self) -> None:
        self._clock_offset += self._choices.pick([0, DAY, 8 * DAY, 31 * DAY])
        for label in self._swarm:
            self._swarm.set_clock(label, self._clock_offset)
        await trio.sleep(HOUR)

    async def _read_state(self) -> None:
        me = self._swarm["me"]
        me.export()
        for rank in ("best", "mutual", "estimate"):
            await me.recommend(rank=rank)

    async def check_health(self) -> None:
        swarm = self._swarm
        await trio.sleep(5)
        await self._read_state()
        await swarm["me"].train()
        await swarm.restart("me")
        await swarm["near"].set_name("Still here")
        await trio.sleep(5)
        await self._read_state()
        assert "Still here" in [friend.name for friend in swarm["me"].friends()]
