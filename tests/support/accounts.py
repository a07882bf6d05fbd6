"""Peers that have accounts, on a simulated app channel. A user's account is also their name."""

import time

import trio

from commonfinder.plugin import Environment, Settings, new_profile, run_peer
from commonfinder.sim_harness import AppChannel, Graph
from commonfinder.store import Store
from commonfinder.transport import libp2p_opener

SETTINGS = Settings(training_interval=None)


class AccountNetwork(dict):
    """Maps each account to its current peer."""

    def __init__(self, nursery, seed):
        self.channel = AppChannel(seed)
        self.events, self.stores = {}, {}
        self._nursery, self._stop_events, self._seconds_ahead = nursery, {}, 0

    async def install(self, account, seed=None, **options):
        """Start a new profile for `account`, in place of any earlier one."""
        await self.stop(account)
        self.stores[account] = Store.in_memory(new_profile(account[:40], seed=seed))
        peer = await self.restart(account, **options)
        await peer.set_consent(discoverable=True, introducer=True)
        return peer

    async def restart(self, account, opener=None, **options):
        await self.stop(account)
        stop_requested, stopped = self._stop_events[account] = trio.Event(), trio.Event()
        events = self.events[account] = []
        peer_context = run_peer(
            self.stores[account],
            opener or libp2p_opener([]),
            settings=SETTINGS,
            environment=Environment(now=lambda: time.time() + self._seconds_ahead),
            online=opener is not None,
            account=account,
            **options,
        )

        async def record_events(stream):
            async for event in stream:
                events.append(event)

        async def run_until_stopped(task_status):
            async with peer_context as peer:
                self._nursery.start_soon(record_events, peer.events())
                task_status.started(peer)
                await stop_requested.wait()
            stopped.set()

        self[account] = await self._nursery.start(run_until_stopped)
        self.channel.attach_peer(self[account])
        return self[account]

    async def stop(self, account):
        if account in self._stop_events:
            stop_requested, stopped = self._stop_events.pop(account)
            stop_requested.set()
            await stopped.wait()

    async def populate(self, edges, **options):
        graph = Graph.from_text(edges)
        for account in graph.labels:
            if account not in self:
                await self.install(account, **options)
            await self[account].set_contacts(graph.friends(account))
        await self.channel.settle()
        return [self[account] for account in sorted(graph.labels)]

    async def advance_days(self, day_count):
        """Advance the wall clock a day at a time, and exchange what becomes due."""
        for _ in range(day_count):
            self._seconds_ahead += 86_400
            await trio.sleep(3601)  # the maintenance interval; it needs an autojumping clock
            await self.channel.settle()

    def get_events(self, account, event_type):
        return [event for event in self.events[account] if isinstance(event, event_type)]


def get_friend_accounts(peer):
    return sorted(friend.account for friend in peer.friends())


async def get_mutual_counts(peer):
    return {suggestion.account: suggestion.mutual for suggestion in await peer.recommend(100)}
