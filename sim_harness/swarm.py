"""A real `Peer` for each user of a graph, all in this process."""

import gc
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from math import inf

import trio
import trio.testing

from commonfinder.plugin import (
    Consent,
    InvalidInputError,
    NetworkError,
    Peer,
    Settings,
    Trust,
)
from commonfinder.store import Change
from commonfinder.transport import MailboxServer, Message, Tap, background

from .app_channel import AppChannel
from .faults import Faults
from .graphs.graph import Graph, GraphError
from .member import Member
from .networks import Network, TransportName, open_network
from .recording import Received, Recorder
from .schedules import Schedule, list_transitions

ProgressCallback = Callable[[str, int, int], None]
"""Receives the name of a stage, its completed count and its total count."""

_DEFAULT_SETTINGS = Settings()
FULL_CONSENT = Consent(discoverable=True, introducer=True, searchable=True, public=True)
_IDLE_TIMEOUT_SECONDS = 1000  # allows for redialling lost links
_APP_CHANNEL_POLL_SECONDS = 0.1  # longer than the debounce delay of a peer without a network
_RANDOM_TRUST_RANGE = 0.3, 1


def _ignore_progress(stage: str, completed: int, total: int) -> None:
    pass


@asynccontextmanager
async def open_swarm(
    graph: Graph,
    transport: TransportName = "memory",
    settings: Settings = _DEFAULT_SETTINGS,
    seed: int = 0,
    *,
    consent: Consent = FULL_CONSENT,
    tap: Tap | None = None,
    message_tap: Tap | None = None,
    mailbox: bool = False,
    app_channel: bool = False,
    progress: ProgressCallback | None = None,
    live: bool = False,
    record: bool = False,
) -> AsyncIterator[Swarm]:
    """Everyone has given `consent`, and has the graph's friends, attributes and trust.
    Values of trust, intimacy and role that the graph lacks are uniform between 0.3 and 1.

    Identities and keys derive from `seed`, and are not secret. `tap` receives every sealed frame
    on a link, and `message_tap` every message that a peer applies, encoded as a frame.
    With `mailbox`, everyone uses one mailbox that is always online. With `app_channel`, everyone
    has an account and no network, and `Swarm.app_channel` carries the envelopes.

    Peers train in the background only under a mock clock, or if `live`: on the real clock, their
    coordinates would depend on the speed of the machine.
    """
    if app_channel and (mailbox or tap or transport != "memory"):
        raise InvalidInputError('app_channel excludes mailbox, tap and transport="libp2p"')
    if not live and not isinstance(trio.lowlevel.current_clock(), trio.testing.MockClock):
        settings = replace(settings, training_interval=None)
    recorder = Recorder(message_tap) if record else None
    async with open_network(transport, tap, mailbox) as network, background() as nursery:
        swarm = Swarm(
            graph,
            network,
            settings,
            nursery,
            progress or _ignore_progress,
            seed,
            recorder,
            message_tap,
            AppChannel(seed) if app_channel else None,
        )
        # With the default threshold, the collector repeatedly scans millions of live objects.
        thresholds = gc.get_threshold()
        gc.set_threshold(max(thresholds[0], 100 * graph.user_count), *thresholds[1:])
        try:
            await swarm._populate(consent)
            yield swarm
        finally:
            gc.set_threshold(*thresholds)
            with trio.CancelScope(shield=True):
                await swarm._close()


class Swarm:
    def __init__(
        self,
        graph: Graph,
        network: Network,
        settings: Settings,
        nursery: trio.Nursery,
        progress: ProgressCallback,
        seed: int,
        recorder: Recorder | None,
        message_tap: Tap | None,
        app_channel: AppChannel | None,
    ) -> None:
        self._app_channel = app_channel
        self.seed = seed
        self.graph = graph
        self._network = network
        self._settings = settings
        self._nursery = nursery
        self._progress = progress
        self._members: dict[str, Member] = {}
        self._labels: dict[str, str] = {}
        self._random = random.Random(f"{seed}")
        self._faults: Faults | None = None
        self._recorder = recorder
        self._message_tap = message_tap if recorder is None else recorder

    def __getitem__(self, label: str) -> Peer:
        return self._get_member(label).peer

    def _get_member(self, label: str) -> Member:
        self.graph.index(label)
        return self._members[label]

    @property
    def faults(self) -> Faults:
        """Latency, loss, partitions and dishonest peers, for the memory transport."""
        if self._network.memory is None:
            raise InvalidInputError('faults require transport="memory"')
        if self._faults is None:
            self._faults = Faults(self._network.memory, self._get_member, self.seed)
        return self._faults

    @property
    def app_channel(self) -> AppChannel:
        if self._app_channel is None:
            raise InvalidInputError("app_channel requires a swarm opened with app_channel=True")
        return self._app_channel

    @property
    def mailbox_server(self) -> MailboxServer:
        if self._network.mailbox_server is None:
            raise InvalidInputError("mailbox_server requires a swarm opened with mailbox=True")
        return self._network.mailbox_server

    def inject(self, sender: str, receiver: str, *messages: Message) -> None:
        """Send `messages` on the live link of two users, bypassing the sender's protocols."""
        peer = self[sender]
        for message in messages:
            peer._context.send(self[receiver].peer_id, message)
        peer._driver.wake()

    def get_listing_key(self, label: str) -> bytes:
        """Return the secret from which a user's tags and threshold cards derive."""
        return self[label]._profile.identity.listing_key

    def received(self, label: str) -> list[Received]:
        """Return the messages that a user has applied, in order. Requires `record=True`."""
        if self._recorder is None:
            raise InvalidInputError("received() requires a swarm opened with record=True")
        return self._recorder.get_received(self[label].peer_id, self.label)

    def __iter__(self) -> Iterator[str]:
        return iter(self.graph.labels)

    def __len__(self) -> int:
        return self.graph.user_count

    def label(self, peer_id: str) -> str:
        if peer_id not in self._labels:
            raise GraphError(f"peer_id {peer_id!r} belongs to no user of this swarm")
        return self._labels[peer_id]

    def bytes_received(self, label: str) -> int:
        """Since the swarm opened, across restarts."""
        return self._get_member(label).bytes_received

    async def settle(self) -> None:
        """Wait until no message is due. It sends nothing itself, and does not train."""
        await self._wait_until_idle(self._progress)

    async def _wait_until_idle(self, progress: ProgressCallback) -> None:
        elapsed = 0.0
        while True:
            elapsed += (delay := self._network.get_poll_delay())
            faults = self._faults
            timeout = (
                _IDLE_TIMEOUT_SECONDS * (1 + faults.latency + faults.jitter) if faults else inf
            )
            if elapsed > timeout:
                raise NetworkError(
                    f"the swarm does not settle within {timeout:,.0f} s: its faults lose too many"
                    " messages"
                )
            await trio.sleep(delay)
            if self._app_channel:
                await self._app_channel.settle()
                await trio.sleep(_APP_CHANNEL_POLL_SECONDS)
            busy_count = sum(not member.peer.idle for member in self._members.values())
            if not busy_count and self._network.is_idle():
                return
            progress("Exchanging", len(self) - busy_count, len(self))

    async def train(self, rounds: int = 30, *, online: float = 1.0) -> None:
        """Run `rounds` synchronized training rounds on every online peer, and then settle.

        With `online` below 1, each of them is online in a round with that probability.
        """
        await self.settle()
        online_members = self._get_online_members()
        for completed in range(rounds):
            self._progress("Training", completed, rounds)
            self._sample_online(online_members, online)
            await self._run_on_online_peers(Peer.train)
        self._sample_online(online_members, 1)
        await self._run_on_online_peers(Peer.sync)

    def _get_online_members(self) -> list[Member]:
        return [member for member in self._members.values() if member.is_online]

    def _sample_online(self, members: list[Member], probability: float) -> None:
        for member in members:
            member.set_online(probability >= 1 or self._random.random() < probability)

    async def _run_on_online_peers(self, function: Callable[[Peer], Awaitable[object]]) -> None:
        await self._wait_until_idle(_ignore_progress)
        async with trio.open_nursery() as nursery:
            for member in self._get_online_members():
                nursery.start_soon(function, member.peer)
        await self._wait_until_idle(_ignore_progress)

    async def set_online(self, label: str, online: bool) -> None:
        self._get_member(label).set_online(online)
        await trio.lowlevel.checkpoint()

    def set_clock(self, label: str, seconds_ahead: float) -> None:
        """Offset a user's wall clock by `seconds_ahead`. 0 restores the correct time."""
        self._get_member(label).seconds_ahead = seconds_ahead

    @asynccontextmanager
    async def churn(self, online: float = 0.5, every: float = 60) -> AsyncIterator[None]:
        """In this block, resample the online users each `every` seconds, with chance `online`."""
        online_members = self._get_online_members()

        async def resample_periodically() -> None:
            while True:
                self._sample_online(online_members, online)
                await trio.sleep(every)

        try:
            async with background() as nursery:
                nursery.start_soon(resample_periodically)
                yield
        finally:
            self._sample_online(online_members, 1)

    @asynccontextmanager
    async def follow_schedule(self, schedule: Schedule) -> AsyncIterator[None]:
        """In this block, each user in `schedule` is online only during their periods.

        Times count from entry. On exit, each of these users returns to their earlier state.
        """
        members = {label: self._get_member(label) for label in schedule}
        transitions, start = list_transitions(schedule), trio.current_time()
        earlier_states = {member: member.is_online for member in members.values()}

        async def apply_transitions() -> None:
            for time, is_online, label in transitions:
                await trio.sleep_until(start + time)
                members[label].set_online(is_online)

        initially_online = {label for time, _, label in transitions if time == 0}
        for label, member in members.items():
            member.set_online(label in initially_online)
        try:
            async with background() as nursery:
                nursery.start_soon(apply_transitions)
                yield
        finally:
            for member, is_online in earlier_states.items():
                member.set_online(is_online)

    def snapshot(self, label: str) -> list[Change]:
        """Return all of a user's stored records, as a backup would hold them."""
        return self._get_member(label).store.dump()

    async def restart(self, label: str, snapshot: list[Change] | None = None) -> None:
        """Close a user's peer and open a new one from its store, or from `snapshot`.
        An offline user stays offline."""
        await self._get_member(label).restart(self._nursery, snapshot)

    async def befriend(self, one: str, other: str) -> None:
        """Make two users add each other."""
        if self._app_channel:
            for user, friend in ((self[one], self[other]), (self[other], self[one])):
                listed = [each.account for each in user.list_accounts() if each.listed]
                await user.set_contacts([*listed, friend.account or ""])
            return
        await self[one].add_friend(
            self[other].peer_id, self[other].addresses, mailboxes=self._network.mailboxes
        )
        await self[other].add_friend(self[one].peer_id, mailboxes=self._network.mailboxes)

    async def grow(self, graph: Graph) -> None:
        """Replace everyone's friends with those in `graph`. Offline users stay offline."""
        if graph.labels != self.graph.labels:
            raise GraphError("graph must have the same labels as the swarm, in the same order")
        self.graph = graph
        online_members = self._get_online_members()
        for member in online_members:
            member.set_online(False)
        for completed, label in enumerate(self, 1):
            user, friends = self[label], [self[friend] for friend in graph.friends(label)]
            existing_ids = {friend.peer_id for friend in user.friends()}
            await self._import_friends(user, friends)
            graph_trust, sample_trust = (
                graph.trust(label),
                partial(self._random.uniform, *_RANDOM_TRUST_RANGE),
            )
            await user.set_trusts(
                {
                    peer.account or peer.peer_id: Trust(
                        graph_trust.get(friend, sample_trust()), sample_trust(), sample_trust()
                    )
                    for friend, peer in zip(graph.friends(label), friends, strict=True)
                    if peer.peer_id not in existing_ids
                }
            )
            self._progress("Adding friends", completed, len(self))
        self._sample_online(online_members, 1)

    async def _import_friends(self, user: Peer, friends: list[Peer]) -> None:
        if self._app_channel:
            await user.set_contacts([peer.account or "" for peer in friends])
            return
        # One side of each pair is given addresses: two dials would cost two handshakes.
        await user.set_friends(
            {peer.peer_id: peer.addresses * (user.peer_id < peer.peer_id) for peer in friends},
            mailboxes={peer.peer_id: self._network.mailboxes for peer in friends},
        )

    async def _populate(self, consent: Consent) -> None:
        if self._app_channel:
            self._nursery.start_soon(self._app_channel.run)
        for completed, label in enumerate(self, 1):
            member = Member(
                label,
                self.seed,
                self._network.opener,
                self._settings,
                self._message_tap,
                self._app_channel,
                f"@{completed}:swarm" if self._app_channel else None,
            )
            self._members[label] = member
            await member.start(self._nursery)
            self._labels[member.peer.peer_id] = label
            await member.peer.set_mailboxes(self._network.mailboxes)
            await member.initialize_profile(consent, self.graph.attributes(label))
            self._progress("Starting peers", completed, len(self))
        await self.grow(self.graph)
        for member in self._members.values():
            member.set_online(True)

    async def _close(self) -> None:
        for member in self._members.values():
            member.request_stop()
        for member in self._members.values():
            await member.stopped.wait()
            member.store.close()
