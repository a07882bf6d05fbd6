"""An in-process network. It uses the same frames and codec as libp2p, without sockets."""

import logging
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Protocol

import trio

from .codec import HEADER_BYTES, Codec, Message
from .errors import MalformedError, TransportError, UnreachableError
from .identity import peer_id_of_seed
from .interface import Listener
from .mailbox.interface import MailboxConnection
from .mailbox.memory import MemoryMailboxes, check_memory_address
from .mailbox.server import MailboxServer
from .tasks import background

log = logging.getLogger(__name__)

Tap = Callable[[str, str, bytes], None]
"""Called for each delivered frame with the sender id, the receiver id and the frame."""

_REDIAL_SECONDS = 1.0


class FaultModel(Protocol):
    """Injects partitions, latency and message faults into a memory network."""

    def is_reachable(self, first: str, second: str) -> bool: ...

    def sample_delay(self) -> float: ...

    def apply_faults(self, sender: str, receiver: str, frames: list[bytes]) -> list[bytes] | None:
        """Return the frames to deliver instead of `frames`. None drops them and closes the link,
        because a link never skips a message."""


@asynccontextmanager
async def open_memory_network(tap: Tap | None = None) -> AsyncIterator[MemoryNetwork]:
    async with background() as nursery:
        yield MemoryNetwork(nursery, tap)


class MemoryNetwork:
    """Delivers frames between its transports. A single task serves all links."""

    def __init__(self, nursery: trio.Nursery, tap: Tap | None) -> None:
        self._nursery = nursery
        self._tap = tap
        self._endpoints: dict[str, MemoryTransport] = {}
        self._pinned_by: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._pending_dials: deque[tuple[str, str]] = deque()
        self._pending_frames: deque[tuple[MemoryTransport, str, object, list[bytes]]] = deque()
        self.fault_model: FaultModel | None = None
        self._timers: list[tuple[float, int, partial[None]]] = []
        self._sequence = count()
        self._mailboxes = MemoryMailboxes()
        self._last_delivery_times: dict[tuple[str, str], float] = {}
        self._wakeup = trio.Event()
        nursery.start_soon(self._run_delivery_loop)

    @property
    def quiet(self) -> bool:
        """Whether no frame, dial, timer, mailbox request or mailbox notification is pending."""
        is_pending = self._pending_frames or self._pending_dials or self._timers
        return not is_pending and self._mailboxes.is_idle

    @property
    def next_delivery_time(self) -> float:
        """The time of the next delayed delivery on trio's clock, or infinity."""
        return self._timers[0][0] if self._timers else inf

    def add_mailbox(self, server: MailboxServer, address: str | None = None) -> str:
        """Offer `server` at a new address, or at the `address` of a removed one. Return it."""
        return self._mailboxes.add_server(server, address)

    def remove_mailbox(self, address: str) -> None:
        """Stop offering the mailbox at `address`, and close its connections."""
        self._mailboxes.remove_server(address)

    def apply_reachability(self) -> None:
        """Close the links that `fault_model` now forbids, and redial pinned peers."""
        for endpoint in self._endpoints.values():
            for peer_id in list(endpoint._links):
                if not self._is_reachable(endpoint.peer_id, peer_id):
                    endpoint._close_link(peer_id)
            for peer_id in endpoint._pinned:
                self._queue_dial(endpoint.peer_id, peer_id)

    @asynccontextmanager
    async def open(
        self, seed: bytes, codec: Codec, previous: Sequence[str] = ()
    ) -> AsyncIterator[MemoryTransport]:
        """Open a transport on this network. This method is an `Opener`."""
        endpoint = MemoryTransport(self, peer_id_of_seed(seed), codec)
        if endpoint.peer_id in self._endpoints:
            raise TransportError("a transport with this seed is already open on this network")
        self._endpoints[endpoint.peer_id] = endpoint
        try:
            yield endpoint
        finally:
            self._flush_frames(endpoint.peer_id)
            endpoint.pause()
            for peer_id in list(endpoint._pinned):
                endpoint.release(peer_id)
            del self._endpoints[endpoint.peer_id]

    async def _run_delivery_loop(self) -> None:
        while True:
            with trio.move_on_at(self.next_delivery_time):
                await self._wakeup.wait()
            self._wakeup = trio.Event()
            while self._pending_dials:
                source_id, target_id = self._pending_dials.popleft()
                if source_id in self._pinned_by[target_id]:
                    self._establish_link(source_id, target_id)
            # A receiver handles all its frames consecutively, while its state is in the CPU cache.
            self._pending_frames = deque(sorted(self._pending_frames, key=lambda e: e[0].peer_id))
            for _ in range(len(self._pending_frames)):
                self._deliver_frames(*self._pending_frames.popleft())
            while self.next_delivery_time <= trio.current_time():
                heappop(self._timers)[2]()
            # Every receiver runs before the next pass, so one round's replies arrive together.
            await trio.lowlevel.checkpoint()

    def _is_reachable(self, first: str, second: str) -> bool:
        return self.fault_model is None or self.fault_model.is_reachable(first, second)

    def _queue_frames(self, sender: str, receiver: str, link: object, frames: list[bytes]) -> None:
        endpoint = self._endpoints[receiver]
        if self.fault_model is None:
            self._pending_frames.append((endpoint, sender, link, frames))
        else:
            result = self.fault_model.apply_faults(sender, receiver, frames)
            previous_time = self._last_delivery_times.get((sender, receiver), -inf)
            deadline = max(previous_time, trio.current_time() + self.fault_model.sample_delay())
            self._last_delivery_times[sender, receiver] = deadline
            if result is None:
                self._schedule_at(deadline, self._fail_link, endpoint, sender, link)
            else:
                self._schedule_at(deadline, self._deliver_frames, endpoint, sender, link, result)
        self._wakeup.set()

    def _schedule_at(self, time: float, callback: Callable[..., None], *args: object) -> None:
        heappush(self._timers, (time, next(self._sequence), partial(callback, *args)))

    def _fail_link(self, endpoint: MemoryTransport, sender: str, link: object) -> None:
        if endpoint._links.get(sender) is link:
            endpoint._close_link(sender)
            for pair in ((sender, endpoint.peer_id), (endpoint.peer_id, sender)):
                self._schedule_at(trio.current_time() + _REDIAL_SECONDS, self._queue_dial, *pair)

    def _flush_frames(self, sender: str) -> None:
        if outgoing := [entry for entry in self._pending_frames if entry[1] == sender]:
            self._pending_frames = deque(e for e in self._pending_frames if e[1] != sender)
            for entry in outgoing:
                self._deliver_frames(*entry)

    def _queue_dial(self, source_id: str, target_id: str) -> None:
        self._pending_dials.append((source_id, target_id))
        self._wakeup.set()

    async def _redial(self, first: str, second: str) -> None:
        await trio.sleep(_REDIAL_SECONDS)
        self._queue_dial(first, second)
        self._queue_dial(second, first)

    def _establish_link(self, source_id: str, target_id: str) -> None:
        first, second = self._endpoints.get(source_id), self._endpoints.get(target_id)
        if not (first and second and first._listener and second._listener) or first is second:
            return
        if target_id not in first._links and self._is_reachable(source_id, target_id):
            link = first._links[target_id] = object()
            first._notify_listener(first._listener.link_up, target_id)
            if target_id in first._links:
                second._links[source_id] = link
                second._notify_listener(second._listener.link_up, source_id)

    def _deliver_frames(
        self, endpoint: MemoryTransport, sender: str, link: object, frames: list[bytes]
    ) -> None:
        for frame in frames:
            if endpoint._links.get(sender) is not link or endpoint._listener is None:
                return
            endpoint.bytes_received += len(frame)
            if self._tap is not None:
                self._tap(sender, endpoint.peer_id, frame)
            try:
                endpoint._codec.get_body_length(frame[:HEADER_BYTES])
                message = endpoint._codec.decode(frame[HEADER_BYTES:])
            except MalformedError as error:
                log.info("dropped a link: %s", error)
                endpoint.drop(sender)
            else:
                endpoint._notify_listener(endpoint._listener.received, sender, message)


class MemoryTransport:
    """One peer's endpoint on a `MemoryNetwork`. Peers are addressed by peer id alone."""

    debounce_seconds = 0.0

    def __init__(self, network: MemoryNetwork, peer_id: str, codec: Codec) -> None:
        self.peer_id = peer_id
        self.addresses = ["/memory/0"]
        self.bytes_sent = self.bytes_received = 0
        self._network = network
        self._codec = codec
        self._listener: Listener | None = None
        self._links: dict[str, object] = {}
        self._pinned: dict[str, None] = {}

    def serve(self, listener: Listener) -> None:
        self._listener = listener
        for peer_id in self._pinned:
            self._network._queue_dial(self.peer_id, peer_id)
        for peer_id in self._network._pinned_by[self.peer_id]:
            self._network._queue_dial(peer_id, self.peer_id)

    def pause(self) -> None:
        for peer_id in list(self._links):
            self._close_link(peer_id)
        self._listener = None
        self._network._mailboxes.close_connections(self)

    @property
    def online(self) -> bool:
        return self._listener is not None

    def check_mailbox_address(self, address: str) -> None:
        check_memory_address(address)

    def connect_mailbox(self, address: str) -> AbstractAsyncContextManager[MailboxConnection]:
        return self._network._mailboxes.connect(self, address)

    def serve_mailbox(self, server: MailboxServer) -> None:
        self._network._mailboxes.attach_server(self, server)

    def check_address(self, address: str, peer_id: str) -> None:
        if not address.startswith("/memory/"):
            raise TransportError("an address on a memory network starts with /memory/")

    def keep(self, peer_id: str, addresses: Sequence[str]) -> None:
        self._pinned[peer_id] = self._network._pinned_by[peer_id][self.peer_id] = None
        if peer_id not in self._links:
            self._network._queue_dial(self.peer_id, peer_id)

    def release(self, peer_id: str) -> None:
        self._pinned.pop(peer_id, None)
        self._network._pinned_by[peer_id].pop(self.peer_id, None)

    async def connect(self, peer_id: str, addresses: Sequence[str] = ()) -> None:
        await trio.lowlevel.checkpoint()
        if addresses or peer_id in self._pinned:
            self._network._establish_link(self.peer_id, peer_id)
        if peer_id not in self._links:
            raise UnreachableError("the peer is offline, or no address is known for it")

    def send(self, peer_id: str, messages: Sequence[Message]) -> None:
        if link := self._links.get(peer_id):
            frames = [self._codec.frame(message) for message in messages]
            self.bytes_sent += sum(map(len, frames))
            self._network._queue_frames(self.peer_id, peer_id, link, frames)

    def drop(self, peer_id: str) -> None:
        if peer_id in self._links:
            self._close_link(peer_id)
            self._network._nursery.start_soon(self._network._redial, self.peer_id, peer_id)

    def _close_link(self, peer_id: str) -> None:
        # The remote endpoint has no link yet if the local one is closed inside `link_up`.
        sides = ((self, peer_id), (self._network._endpoints[peer_id], self.peer_id))
        for endpoint, remote_id in [side for side in sides if side[0]._links.pop(side[1], None)]:
            if endpoint._listener:
                endpoint._notify_listener(endpoint._listener.link_down, remote_id)

    def _notify_listener(self, callback: Callable[..., None], peer_id: str, *args: Message) -> None:
        try:
            callback(peer_id, *args)
        except Exception as error:
            log.error("dropped a link: its listener raised %s", type(error).__name__)
            self.drop(peer_id)
