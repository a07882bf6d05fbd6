"""After a random sequence of operations and outages, counts converge to the oracle."""

import random

import pytest
import trio
from support.graphs import build_clustered_graph
from support.oracle import Oracle, assert_top_ten_exact
from support.peers import get_suggested_labels

from commonfinder.plugin import Settings
from commonfinder.sim_harness import open_swarm


class History:
    def __init__(self, swarm, seed):
        self.swarm, self.oracle, self.random = swarm, Oracle(swarm.graph), random.Random(seed)
        self.offline = set()
        # Pairs with an undelivered change. The result of a second change to such a pair depends
        # on the order of delivery, which the oracle does not model.
        self.pending_pairs = set()

    async def run_step(self):
        user, other = self.random.sample(list(self.swarm), 2)
        friend = self.random.choice(sorted(self.oracle.friends[user]) or [other])
        action, target = self.random.choice(
            [(self.add_friend, other)] * 4
            + [(self.remove_friend, friend), (self.block, friend), (self.block, other)]
            + [(self.unblock, other), (self.dismiss, other), (self.toggle_private, friend)] * 2
            + [(self.change_consent, other), (self.toggle_online, other), (self.restart, other)] * 2
        )
        if frozenset((user, target)) not in self.pending_pairs:
            await action(user, self.swarm[user], target, self.swarm[target].peer_id)
        excluded = self.oracle.blocked[user] | self.oracle.dismissed[user] | {user}
        assert not excluded & set(await get_suggested_labels(self.swarm, user))
        for _ in range(self.random.choice([0, 0, 1, 2, 5])):
            await trio.lowlevel.checkpoint()

    async def add_friend(self, user, me, other, other_id):
        if other not in self.oracle.blocked[user] and user not in self.oracle.blocked[other]:
            await self.swarm.befriend(user, other)
            self.oracle.add_friendship(user, other)
            self.pending_pairs.add(frozenset((user, other)))

    async def remove_friend(self, user, me, other, other_id):
        await me.remove_friend(other_id)
        self.oracle.dismissed[user].add(other)
        self.record_removal(user, other)

    async def block(self, user, me, other, other_id):
        await me.block(other_id)
        self.oracle.blocked[user].add(other)
        self.record_removal(user, other)

    def record_removal(self, user, other):
        self.oracle.remove_friendship(user, other)
        self.pending_pairs.add(frozenset((user, other)))

    async def unblock(self, user, me, other, other_id):
        for blocked in sorted(self.oracle.blocked[user])[:1]:
            await me.unblock(self.swarm[blocked].peer_id)
            self.oracle.blocked[user].remove(blocked)

    async def dismiss(self, user, me, other, other_id):
        await me.dismiss(other_id)
        self.oracle.dismissed[user].add(other)

    async def toggle_private(self, user, me, other, other_id):
        if other in self.oracle.friends[user]:
            self.oracle.private ^= {(user, other)}
            await me.set_private(other_id, (user, other) in self.oracle.private)

    async def change_consent(self, user, me, other, other_id):
        switches = {
            "discoverable": self.oracle.undiscoverable,
            "introducer": self.oracle.non_introducers,
        }
        for switch, opted_out in switches.items():
            is_enabled = self.random.random() < 0.7
            (opted_out.discard if is_enabled else opted_out.add)(user)
            await me.set_consent(**{switch: is_enabled})

    async def toggle_online(self, user, me, other, other_id):
        self.offline ^= {user}
        await self.swarm.set_online(user, user not in self.offline)

    async def restart(self, user, me, other, other_id):
        await self.swarm.restart(user)

    async def reconnect_and_settle(self):
        for user in sorted(self.offline):
            await self.swarm.set_online(user, True)
        self.offline.clear()
        await self.swarm.settle()
        self.pending_pairs.clear()


@pytest.mark.parametrize("seed", range(9))
async def test_counts_converge_to_oracle(seed, autojump_clock):
    # Odd seeds train. Every third seed truncates digests, so only the listed counts are exact.
    is_truncated, interval = seed % 3 == 0, 3600 if seed % 2 else None
    settings = Settings(
        cards=10,
        digest_width=3 if is_truncated else 1024,
        filters_on_demand=is_truncated,
        training_interval=interval,
    )
    async with open_swarm(
        build_clustered_graph(30, 3, seed), settings=settings, seed=seed
    ) as swarm:
        history = History(swarm, seed)
        oracle = history.oracle
        await swarm.settle()
        for _ in range(5):
            for _ in range(40):
                await history.run_step()
            await trio.sleep(history.random.choice([0, 0, 30 * 3600]))
            await history.reconnect_and_settle()
            if not is_truncated:
                await assert_top_ten_exact(swarm, oracle)
            for user in swarm:
                me = swarm[user]
                shown = await get_suggested_labels(swarm, user, 10 if is_truncated else 1000)
                assert shown.items() <= oracle.get_candidates(user).items()
                assert {swarm.label(f.peer_id) for f in me.friends()} == oracle.friends[user]
                # A blocked person is never dialled, so a lost acknowledgement is not repeated.
                for other in map(swarm.label, me.unacknowledged()):
                    assert other in oracle.blocked[user]
                    has_applied_block = me.peer_id not in swarm[other]._profile.contacts
                    assert has_applied_block or user in oracle.blocked[other]
                assert me.pending() == []
                for friend in oracle.friends[user]:
                    result = await me.mutual_friends(swarm[friend].peer_id)
                    assert set(map(swarm.label, result)) == oracle.get_mutual_friends(user, friend)
