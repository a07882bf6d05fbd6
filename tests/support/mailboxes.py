"""Swarms that communicate only through mailboxes, and a mailbox with injected faults."""

import random
from collections import defaultdict

import trio

from commonfinder.plugin.protocols.context import Context
from commonfinder.transport import Deposit, DepositResult, MemoryNetwork
from commonfinder.transport.mailbox import wire

HOUR, DAY = 3600, 24 * 3600
MAX_DELAY_SECONDS = 30 * DAY


def disable_links(monkeypatch):
    monkeypatch.setattr(MemoryNetwork, "_is_reachable", lambda *_: False)


async def advance_clock(swarm, seconds, step_seconds=DAY):
    """Jump the mock clock, so that periodic timers fire only once in each `step_seconds`."""
    while seconds > 0:
        await swarm.settle()
        trio.lowlevel.current_clock().jump(min(seconds, step_seconds))
        seconds -= step_seconds
        await trio.sleep(0.01)
    await swarm.settle()


async def set_online_users(swarm, *users):
    """Take everyone else offline, bring `users` online, and settle."""
    for user in sorted(swarm, key=users.__contains__):
        await swarm.set_online(user, user in users)
    await swarm.settle()


async def run_sessions(swarm, round_count, users=None, interval_seconds=HOUR):
    """In each round, bring each of `users` online alone. Everyone is offline afterwards."""
    for _ in range(round_count):
        for user in users or swarm:
            await set_online_users(swarm, user)
        await set_online_users(swarm)
        await advance_clock(swarm, interval_seconds)


class FaultyMailbox:
    """Wraps the deposit handling of `server`. Each fault is a probability for one deposit."""

    def __init__(self, server, seed=0):
        self.loss = self.delay = self.duplication = self.replay = 0
        self.history = defaultdict(list)
        """By capability token: every envelope, in the order of deposit."""
        self._random = random.Random(f"{seed}/mailbox")
        self._delayed = []
        self._server, self._handle_request = server, server.handle_request
        server.handle_request = self._apply_faults_to_request

    def set_fault_probability(self, probability):
        self.loss = self.delay = self.duplication = self.replay = probability

    async def deliver_delayed(self, until):
        """Store the delayed deposits that are due by `until`. They displace newer envelopes."""
        due = [deposit for due_at, deposit in self._delayed if due_at <= until]
        self._delayed = [entry for entry in self._delayed if entry[0] > until]
        self._random.shuffle(due)
        if due:
            with self._server.open_session(lambda: None, lambda: None) as session:
                await self._handle_request(session, wire.encode_message(wire.DepositRequest(due)))

    async def _apply_faults_to_request(self, session, body):
        request = wire.decode_request(body)
        if not isinstance(request, wire.DepositRequest):
            return await self._handle_request(session, body)
        is_delayed = [self._random.random() < self.delay for _ in request.deposits]
        deposits = [*map(self._apply_faults, request.deposits, is_delayed, strict=True)]
        body = wire.encode_message(wire.DepositRequest(deposits))
        response = await self._handle_request(session, body)
        results = wire.decode_response(response).results
        for deposit, result, delays in zip(request.deposits, results, is_delayed, strict=True):
            if result is DepositResult.STORED:  # a refused deposit is not carried
                self.history[deposit.token] += deposit.parts
                if delays:
                    delay = MAX_DELAY_SECONDS * self._random.random() ** 4
                    self._delayed.append((trio.current_time() + delay, deposit))
        return response

    def _apply_faults(self, deposit, is_delayed):
        rng, parts, history = self._random, list(deposit.parts), self.history[deposit.token]
        if is_delayed or rng.random() < self.loss:
            parts = []
        if rng.random() < self.duplication:
            parts *= 2
        if history and rng.random() < self.replay:
            parts += rng.choices(history, k=2)
            rng.shuffle(parts)
        return Deposit(deposit.token, tuple(parts))


class EnvelopeRecorder(list):
    """Stores each envelope that any peer seals, as (sender id, receiver id, bytes)."""

    def __init__(self, monkeypatch):
        seal_envelopes = Context.seal_envelopes

        def record_envelopes(context, peer_id, max_size):
            sealed = seal_envelopes(context, peer_id, max_size)
            self.extend((context.peer_id, peer_id, data) for data in sealed.envelopes)
            return sealed

        monkeypatch.setattr(Context, "seal_envelopes", record_envelopes)

    def get_envelopes(self, sender, receiver):
        return [data for *ids, data in self if ids == [sender.peer_id, receiver.peer_id]]


def deliver_envelopes(sender, receiver, envelopes):
    """Return whether each envelope was authentic."""
    receive = receiver._driver.receive_envelope
    return [receive(sender.peer_id, data, is_live=False) for data in envelopes]
