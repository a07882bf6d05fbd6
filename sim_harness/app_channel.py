"""A simulated store-and-forward channel, which stands for a host app's own messaging."""

import random
from collections import Counter
from typing import NamedTuple

import trio

from commonfinder.plugin import ClosedError, EnvelopesReady, InvalidInputError, Peer
from commonfinder.plugin.arguments import require_number

_FAULT_NAMES = "loss", "duplication", "reordering"


class _QueuedEnvelope(NamedTuple):
    sender: str
    data: bytes


class AppChannel:
    """Carries envelopes between attached peers, and holds them for those who are offline."""

    __slots__ = (
        *_FAULT_NAMES,
        *("_lock", "_peers", "_queues", "_random", "_wakeup", "byte_counts", "envelope_counts"),
    )

    def __init__(self, seed: int = 0) -> None:
        self.loss = 0.0
        """The probability that an envelope is lost. Its sender retries after 36 hours or more."""
        self.duplication = 0.0
        """The probability that an envelope arrives twice."""
        self.reordering = 0.0
        """The probability that an envelope is inserted at a random index of its queue."""
        self.envelope_counts: Counter[tuple[str, str]] = Counter()
        """By the accounts of the sender and the recipient, before faults."""
        self.byte_counts: Counter[tuple[str, str]] = Counter()
        self._peers: dict[str, Peer] = {}
        self._queues: dict[str, list[_QueuedEnvelope]] = {}
        self._random = random.Random(f"{seed}/app-channel")
        self._lock, self._wakeup = trio.Lock(), trio.Event()

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FAULT_NAMES:
            require_number(name, value, 0, 1)
        super().__setattr__(name, value)

    def attach_peer(self, peer: Peer) -> None:
        """`peer` replaces any earlier peer of its account, and receives what is queued for it."""
        if peer.account is None:
            raise InvalidInputError("peer has no account: open it with `account`")
        self._peers[peer.account] = peer

    async def settle(self) -> None:
        """Exchange envelopes until none is due."""
        while await self.exchange_envelopes():
            pass

    async def exchange_envelopes(self) -> bool:
        """Let each online peer receive, and then send. Return whether any envelope moved."""
        has_moved = False
        async with self._lock:
            for account, peer in list(self._peers.items()):
                try:
                    has_moved |= await self._serve_peer(account, peer)
                except ClosedError:
                    continue  # its queue is kept for the peer that replaces it
        return has_moved

    def wake(self) -> None:
        self._wakeup.set()

    async def run(self) -> None:
        """Exchange envelopes after each call of `wake`."""
        while True:
            await self._wakeup.wait()
            self._wakeup = trio.Event()
            await self.settle()

    async def watch_peer(self, peer: Peer) -> None:
        """Call `wake` whenever `peer` has envelopes, until it closes."""
        async for event in peer.events():
            if isinstance(event, EnvelopesReady):
                self.wake()

    async def _serve_peer(self, account: str, peer: Peer) -> bool:
        queue, has_received = self._queues.setdefault(account, []), False
        while queue and peer.online:
            await peer.receive_envelope(*queue[0])
            del queue[0]
            has_received = True
        envelopes = await peer.take_outgoing_envelopes() if peer.online else []
        for envelope in envelopes:
            self._enqueue_envelope(account, envelope.account, envelope.data)
        return has_received or bool(envelopes)

    def _enqueue_envelope(self, sender: str, recipient: str, data: bytes) -> None:
        self.envelope_counts[sender, recipient] += 1
        self.byte_counts[sender, recipient] += len(data)
        queue, sample = self._queues.setdefault(recipient, []), self._random.random
        if sample() < self.loss:
            return
        for _ in range(2 if sample() < self.duplication else 1):
            is_reordered = sample() < self.reordering
            index = self._random.randint(0, len(queue)) if is_reordered else len(queue)
            queue.insert(index, _QueuedEnvelope(sender, data))
