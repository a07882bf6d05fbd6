"""Random public operations under faults in links, mailboxes, clocks and profiles.

COMMONFINDER_SEEDS sets the number of seeds.
"""

import logging
import os
import random
from contextlib import suppress
from math import inf

import pytest
import trio
from support.disclosure import DisclosureWatcher
from support.graphs import build_clustered_graph
from support.mailboxes import DAY, HOUR, FaultyMailbox, advance_clock, disable_links
from support.oracle import Oracle
from support.peers import get_backup_records, get_suggested_labels

from commonfinder.plugin import CommonFinderError, Settings
from commonfinder.plugin.protocols import policy
from commonfinder.plugin.protocols.friendship.requests import RESPONSE_MARGIN
from commonfinder.plugin.protocols.suggestions import introductions
from commonfinder.plugin.wire.friendship import CardUpdate, GrantUpdate

SEED_COUNT = int(os.environ.get("COMMONFINDER_SEEDS", 30))
CARRIERS = "links", "mailbox", "both"
STEP_COUNT = 60
MAX_CONVERGENCE_DAYS = 80
"""A lost unfriending is detected after 30 days without an envelope and a refused card renewal."""


class Simulation:
    def __init__(self, swarm, seed, carrier, monkeypatch):
        self.swarm, self.carrier, self.rng = swarm, carrier, random.Random(seed)
        self.watcher = DisclosureWatcher(swarm, monkeypatch)
        self.has_rollbacks = seed % 5 > 1  # restored backups and wrong clocks
        self.backups, self.invite_codes = {}, []
        self.mailbox = None
        if carrier != "links":
            network = swarm._network
            self.mailbox = FaultyMailbox(network.mailbox_server, seed)
            self.mailbox.set_fault_probability(0.1)
            self.second_mailbox_address = network.memory.add_mailbox(network.mailbox_server)

    def flip_coin(self, probability=0.7):
        return self.rng.random() < probability

    async def restore_or_back_up(self, user):
        if user not in self.backups:
            is_marked = self.flip_coin()
            records = get_backup_records(self.swarm[user])
            self.backups[user] = is_marked, records if is_marked else self.swarm.snapshot(user)
            return
        is_marked, records = self.backups[user]
        self.watcher.restored.add(user)
        if not is_marked:
            self.watcher.rolled_back.add(user)
        await self.swarm.restart(user, records)

    async def change_faults(self):
        faults, rng = self.swarm.faults, self.rng
        faults.loss, faults.duplication, faults.jitter = rng.choices([0, 0.1], k=3)
        faults.partition(rng.sample(list(self.swarm), rng.choice([0, 0, 3])))
        if self.mailbox:
            self.mailbox.set_fault_probability(rng.choice([0, 0.1, 0.3]))

    async def change_clock(self, user):
        self.swarm.set_clock(user, self.rng.choice([0, 0, HOUR, -HOUR, 40 * DAY, -40 * DAY]))
        await trio.sleep(self.rng.choice([0, 2 * HOUR]))

    async def change_addresses(self, user):
        peer = self.swarm[user]
        peer._driver.transport.addresses = [f"/memory/{self.rng.randrange(1000)}"]
        peer._driver.addresses_changed()
        if self.mailbox:
            extra_addresses = [self.second_mailbox_address] * self.flip_coin(0.5)
            await peer.set_mailboxes([*self.swarm._network.mailboxes, *extra_addresses])

    async def jump_clock(self):
        trio.lowlevel.current_clock().jump(self.rng.choice([7 * HOUR, 2 * DAY, 11 * DAY]))
        await trio.sleep(1)

    async def run_step(self):
        swarm, rng, flip_coin = self.swarm, self.rng, self.flip_coin
        user, other = rng.sample(list(swarm), 2)
        peer, other_id, has_links = swarm[user], swarm[other].peer_id, self.carrier != "mailbox"

        def choose_id(people):
            return rng.choice([getattr(each, "peer_id", each) for each in people] or [other_id])

        async def create_invite():
            self.invite_codes.append(await peer.invite(private=flip_coin(0.2)))

        async def send_request():
            recipient_id = choose_id(await peer.recommend(3))
            await peer.request_friend(recipient_id, "hello", private=flip_coin(0.2) or None)

        async def set_consent():
            switches = "discoverable", "introducer", "searchable"
            await peer.set_consent(**{switch: flip_coin() for switch in switches})

        async def add_friend():
            mailboxes = swarm._network.mailboxes
            await peer.add_friend(other_id, private=flip_coin(0.3), mailboxes=mailboxes)

        weighted_operations = [
            (3, lambda: swarm.befriend(user, other)),
            (1, add_friend),
            (2, lambda: peer.remove_friend(choose_id(peer.friends() + peer.sent_requests()))),
            (
                1,
                lambda: peer.set_friends({f.peer_id: () for f in peer.friends() if flip_coin(0.9)}),
            ),
            (2, lambda: peer.block(other_id)),
            (2, lambda: peer.unblock(choose_id(peer.blocked()))),
            (1, lambda: peer.dismiss(other_id)),
            (2, lambda: peer.undismiss(choose_id(peer.dismissed()))),
            (2, lambda: peer.set_private(choose_id(peer.friends()), flip_coin(0.4))),
            (3, set_consent),
            (1, lambda: peer.set_name(f"{user}.{rng.randrange(9)}")),
            (1, lambda: peer.set_nickname(other_id, "nickname")),
            (1, lambda: peer.set_attributes({"k": rng.choice("xy")})),
            (1, lambda: peer.set_trust(choose_id(peer.friends()), rng.random())),
            (1, create_invite),
            (1, lambda: peer.accept_invite(rng.choice(self.invite_codes or ["cf2"]))),
            (5, send_request),
            (4, lambda: peer.accept(choose_id(peer.requests()), private=flip_coin(0.2) or None)),
            (1, lambda: peer.decline(choose_id(peer.requests()))),
            (0.4 * has_links, lambda: peer.search({"k": "x"}, budget=2)),
            (has_links, lambda: peer.mutual_friends(other_id, swarm[other].addresses)),
            (has_links, lambda: peer.coordinate_of(other_id, swarm[other].addresses)),
            (1, peer.sync),
            (2, peer.train),
            (3, lambda: swarm.set_online(user, flip_coin())),
            (2, lambda: swarm.restart(user)),
            (2, self.change_faults),
            (2, lambda: self.change_addresses(user)),
            (3 * bool(self.mailbox), self.jump_clock),
            (4 * self.has_rollbacks, lambda: self.restore_or_back_up(user)),
            (1 * self.has_rollbacks, lambda: self.change_clock(user)),
        ]
        weights, operations = zip(*weighted_operations, strict=True)
        with suppress(CommonFinderError):
            await rng.choices(operations, weights)[0]()
        peer = swarm[user]
        suggested_ids = {suggestion.peer_id for suggestion in await peer.recommend(100)}
        friend_ids = [friend.peer_id for friend in peer.friends()]
        assert suggested_ids.isdisjoint(peer.blocked() + peer.dismissed() + peer.pending())
        assert suggested_ids.isdisjoint(friend_ids)
        assert peer.export()
        if self.mailbox:
            await self.mailbox.deliver_delayed(trio.current_time())
        await trio.sleep(rng.choice([0, 0, 0.05, 2]))

    async def end_faults(self):
        self.swarm.faults.heal()
        for user in self.swarm:
            self.swarm.set_clock(user, 0)
            await self.swarm.set_online(user, True)
        if self.mailbox:
            self.mailbox.set_fault_probability(0)
            await self.mailbox.deliver_delayed(inf)

    async def run_without_faults(self, seconds):
        await advance_clock(self.swarm, seconds, 2 * DAY)
        for user in self.swarm:
            if not self.swarm[user].online:
                # A run under a clock that was ahead is indistinguishable from a later copy.
                assert user in self.watcher.restored
                self.swarm[user].resume()
        await advance_clock(self.swarm, 2 * HOUR, HOUR)

    def build_oracle(self):
        """Use only the decisions that each user's own peer reports."""
        swarm, oracle = self.swarm, Oracle(self.swarm.graph)
        for user in swarm:
            peer = swarm[user]
            friends = {swarm.label(friend.peer_id): friend for friend in peer.friends()}
            oracle.friends[user] = set(friends)
            oracle.private |= {(user, label) for label in friends if friends[label].private}
            if not peer.consent.discoverable:
                oracle.undiscoverable.add(user)
            if not peer.consent.introducer:
                oracle.non_introducers.add(user)
            oracle.blocked[user] = {
                other for other in swarm if policy.is_blocked(peer._profile, swarm[other].peer_id)
            }
            request_ids = [request.peer_id for request in peer.requests() + peer.sent_requests()]
            excluded_ids = peer.dismissed() + peer.pending() + request_ids
            oracle.dismissed[user] = set(map(swarm.label, excluded_ids))
        return oracle

    async def assert_converged(self, is_truncated):
        swarm, oracle = self.swarm, self.build_oracle()
        for user in swarm:
            peer = swarm[user]
            assert not peer.recovering, user
            assert [each for each in oracle.friends[user] if user not in oracle.friends[each]] == []
            assert all(friend.online == (self.carrier != "mailbox") for friend in peer.friends())
            # A blocked person is not dialled, and a former friend's last reply is deposited once.
            exempt = oracle.blocked[user]
            if self.carrier == "mailbox":
                exempt = set(swarm) - oracle.friends[user]
            assert set(map(swarm.label, peer.unacknowledged())) <= exempt
        for user in swarm:
            peer, expected = swarm[user], oracle.get_candidates(user)
            actual = await get_suggested_labels(swarm, user)
            assert actual.items() <= expected.items() if is_truncated else actual == expected, user
            suggestions = await peer.recommend(100)
            assert all(suggestion.exact for suggestion in suggestions), user
            # After a restore or a wrong clock, a suggestion may keep an old name until renewal.
            for person in peer.friends() + ([] if self.has_rollbacks else suggestions):
                assert person.name == swarm[swarm.label(person.peer_id)].name
            for friend in peer.friends():
                mutual_friends = oracle.get_mutual_friends(user, swarm.label(friend.peer_id))
                if is_truncated and self.carrier == "mailbox" and friend.mutual is None:
                    continue  # the filter is fetched on demand
                actual_ids = await peer.mutual_friends(friend.peer_id)
                assert set(map(swarm.label, actual_ids)) == mutual_friends

    async def assert_requests_delivered(self):
        """A request through a mutual friend has arrived or is ignored, and can be accepted."""
        swarm, oracle = self.swarm, self.build_oracle()
        for user in swarm:
            peer = swarm[user]
            for request in peer.sent_requests():
                other = swarm.label(request.peer_id)
                is_routable = oracle.get_mutual_friends(user, other)
                # An earlier acceptance may have opened a route for a request in reverse.
                if request not in peer.sent_requests() or not is_routable:
                    continue
                if peer.peer_id in [each.peer_id for each in swarm[other].requests()]:
                    await swarm[other].accept(peer.peer_id)
                    # A restored hop has lost the route, which the daily retransmission replaces.
                    await advance_clock(swarm, DAY * bool(self.watcher.restored) + 2 * HOUR)
                    assert request.peer_id in [friend.peer_id for friend in peer.friends()]
                    continue
                record = peer._profile.requests[request.peer_id]
                ignored_keys = swarm[other]._profile.ignored_until.keys()
                assert (
                    ignored_keys & {record.request_id.hex(), peer.peer_id}
                    or record.expires - RESPONSE_MARGIN <= peer._context.now
                    or user in oracle.blocked[other]
                    or other in oracle.undiscoverable
                    or {user, other} & self.watcher.restored
                )


async def run_simulation(seed, swarm_of, monkeypatch):
    carrier, is_truncated = CARRIERS[seed % 3], seed % 4 == 0
    if seed % 2:  # as with hundreds of friends, whose tags take several steps
        monkeypatch.setattr(introductions, "_COLUMNS_PER_BATCH", 2)
    if carrier == "mailbox":
        disable_links(monkeypatch)
    overrides = {"digest_width": 2, "filters_on_demand": True} if is_truncated else {}
    swarm = await swarm_of(
        build_clustered_graph(7, 2, seed),
        settings=Settings(training_interval=None, **overrides),
        record=False,
        mailbox=carrier != "links",
    )
    simulation = Simulation(swarm, seed, carrier, monkeypatch)
    for _ in range(STEP_COUNT):
        await simulation.run_step()
    await simulation.end_faults()
    return simulation, is_truncated


@pytest.mark.parametrize("seed", range(SEED_COUNT))
async def test_simulation_converges_without_disclosure(seed, swarm_of, caplog, monkeypatch):
    simulation, is_truncated = await run_simulation(seed, swarm_of, monkeypatch)
    await simulation.run_without_faults(DAY + HOUR)
    for _ in range(MAX_CONVERGENCE_DAYS // 4 if simulation.carrier == "mailbox" else 0):
        with suppress(AssertionError, CommonFinderError):
            await simulation.assert_converged(is_truncated)
            break
        await simulation.run_without_faults(4 * DAY)
    await simulation.assert_converged(is_truncated)
    if not is_truncated:
        if simulation.carrier == "mailbox":
            await simulation.run_without_faults(2 * DAY)
        await simulation.assert_requests_delivered()
    assert simulation.watcher.violations == []
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []


@pytest.mark.parametrize(
    "message_type", ["DigestUpdate", "CardResponse", "SampleResponse", "ForwardedAddresses"]
)
async def test_watcher_detects_an_introducer_who_ignores_a_revocation(
    message_type, swarm_of, monkeypatch
):
    settings = Settings(training_interval=None)
    swarm = await swarm_of("ann-bob bob-dee ann-dee cy", settings=settings)
    watcher = DisclosureWatcher(swarm, monkeypatch)
    handlers, ann_id = swarm["bob"]._engine.friend_handlers, swarm["ann"].peer_id
    for ignored_type in (GrantUpdate, CardUpdate):
        handlers[ignored_type] = lambda friend, message, handle=handlers[ignored_type]: (
            friend.peer_id == ann_id or handle(friend, message)
        )
    await swarm["ann"].set_private(swarm["bob"].peer_id)
    await swarm.settle()
    assert watcher.violations == []

    await swarm.befriend("cy", "bob")
    swarm["ann"]._driver.transport.addresses = ["/memory/1"]
    swarm["ann"]._driver.addresses_changed()
    await swarm.train(2)
    assert (message_type, "bob", "ann") in {
        (type_name, sender, subject) for type_name, sender, _, subject in watcher.violations
    }
