"""Two copies of one profile, and restored backups."""

from contextlib import AsyncExitStack, nullcontext

import pytest
import trio
from support.mailboxes import (
    DAY,
    HOUR,
    FaultyMailbox,
    advance_clock,
    deliver_envelopes,
    disable_links,
    set_online_users,
)
from support.peers import (
    get_backup_records,
    get_friend_names,
    get_held_grant,
    get_identity,
    get_suggested_labels,
)
from support.waiting import wait_until

from commonfinder.plugin import ProfileSuperseded, Settings, open_peer, run_peer
from commonfinder.plugin.delivery.envelope import RUN_BYTES
from commonfinder.plugin.wire.friendship import RecoveryRequest
from commonfinder.sim_harness.member import Member
from commonfinder.store import Store
from commonfinder.transport import peer_id_of_seed
from commonfinder.transport.memory import MemoryTransport


async def wait_for_event(events, event_type):
    with trio.fail_after(HOUR):
        async for event in events:
            if isinstance(event, event_type):
                return


async def start_copy(swarm, user, nursery):
    """Run a plain copy of the profile of `user`, on a transport that opens no link."""
    network = swarm._network.memory
    environment = Member("copy", 0, None, None, None)._environment

    def open_transport(seed, codec, _previous):
        return nullcontext(MemoryTransport(network, peer_id_of_seed(seed), codec))

    async def run_copy(task_status):
        with Store.in_memory(swarm.snapshot(user)) as store:
            async with run_peer(store, open_transport, environment=environment) as peer:
                task_status.started(peer)
                await trio.sleep_forever()

    return await nursery.start(run_copy)


async def test_later_copy_continues_through_a_mailbox(mailbox_swarm_of, nursery):
    swarm = await mailbox_swarm_of("ann-bob bob-cy bob-dee")
    first = swarm["ann"]
    events = first.events()
    await trio.sleep(60)
    second = await start_copy(swarm, "ann", nursery)
    await second.block(swarm["cy"].peer_id)
    await wait_for_event(events, ProfileSuperseded)
    await first.block(swarm["dee"].peer_id)
    await advance_clock(swarm, 2 * DAY)
    assert (first.online, second.online) == (False, True)
    assert set(await get_suggested_labels(swarm, "cy")) == {"dee"}

    events = second.events()
    first.resume()
    await wait_for_event(events, ProfileSuperseded)
    await advance_clock(swarm, 2 * DAY)
    assert (first.online, second.online) == (True, False)
    assert first.blocked() == sorted(swarm[user].peer_id for user in ("cy", "dee"))
    assert set(await get_suggested_labels(swarm, "cy")) == {"dee"}
    assert set(await get_suggested_labels(swarm, "dee")) == {"cy"}


async def test_later_copy_continues_over_libp2p_links(tmp_path):
    options = {"key": bytes(32), "settings": Settings(training_interval=None)}
    async with AsyncExitStack() as stack:

        async def start_peer(name, **extra):
            manager = open_peer(tmp_path / name, name=name, **options, **extra)
            return await stack.enter_async_context(manager)

        bob, first = await start_peer("bob"), await start_peer("ann")
        await first.set_consent(discoverable=True, searchable=True)
        await first.accept_invite(await bob.invite())
        await wait_until(lambda: first.get_delivery_status() == "acknowledged", 60)
        await first.backup(tmp_path / "copy", key=options["key"])
        await first.set_consent(discoverable=False)
        await wait_until(lambda: first.get_delivery_status() == "acknowledged", 60)
        events = first.events()

        second = await start_peer("copy", online=False)
        await second.set_consent(searchable=False)
        await second.connect()
        with trio.fail_after(60):
            await wait_for_event(events, ProfileSuperseded)
        await wait_until(lambda: second.get_delivery_status() == "acknowledged", 60)
        assert (first.online, second.online) == (False, True)
        grant = get_held_grant(bob, second)
        assert (grant.is_listed, grant.is_searchable) == (False, False)


@pytest.mark.parametrize("has_links", [False, True])
async def test_restored_backup_discloses_nothing_while_recovering(has_links, swarm_of, monkeypatch):
    if not has_links:
        disable_links(monkeypatch)
    swarm = await swarm_of("ann-bob ann-cy ann-dee ann-eve", mailbox=not has_links)
    backup = get_backup_records(swarm["ann"])
    await swarm["ann"].set_consent(introducer=False)
    await swarm.settle()
    await set_online_users(swarm, "ann", "bob")
    await trio.sleep(60)
    message_count = len(swarm.received("bob"))
    await swarm.restart("ann", backup)
    await advance_clock(swarm, 2 * DAY)
    assert swarm["ann"].recovering
    messages = [received.message for received in swarm.received("bob")[message_count:]]
    assert {*map(type, messages)} == {RecoveryRequest}

    await set_online_users(swarm, *swarm)
    assert not swarm["ann"].recovering
    assert not swarm["ann"].consent.introducer
    assert await get_suggested_labels(swarm, "bob") == {}


@pytest.mark.parametrize("is_marked", [False, True])
async def test_restored_backup_finds_later_friends_through_the_mailbox(is_marked, mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob cy dee")
    backup = get_backup_records(swarm["ann"]) if is_marked else swarm.snapshot("ann")
    await trio.sleep(60)
    await swarm.befriend("ann", "cy")
    await swarm.befriend("ann", "dee")
    await swarm["ann"].set_private(swarm["dee"].peer_id)
    await advance_clock(swarm, 60)
    await swarm.restart("ann", backup)
    await advance_clock(swarm, HOUR)
    is_private = {friend.name: friend.private for friend in swarm["ann"].friends()}
    assert is_private == {"bob": False, "cy": False, "dee": True}
    assert get_friend_names(swarm["cy"]) == ["ann"]
    assert await get_suggested_labels(swarm, "bob") == {"cy": {"ann"}}


async def test_invitee_reaches_a_restored_inviter_who_lacks_the_invite(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann bob")
    backup, code = get_backup_records(swarm["ann"]), await swarm["ann"].invite()
    mailbox = FaultyMailbox(swarm._network.mailbox_server)
    await set_online_users(swarm, "bob")
    await swarm["bob"].accept_invite(code)
    mailbox.loss = 1
    await set_online_users(swarm, "ann")
    assert get_friend_names(swarm["ann"]) == ["bob"]
    mailbox.loss = 0
    await swarm.restart("ann", backup)
    await swarm.settle()
    await set_online_users(swarm, "ann", "bob")
    await advance_clock(swarm, 4 * DAY)
    assert (get_friend_names(swarm["ann"]), get_friend_names(swarm["bob"])) == (["bob"], ["ann"])


async def test_acceptance_passes_a_restored_hop_that_lacks_the_route(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob bob-cy")
    backup = get_backup_records(swarm["bob"])
    await swarm["ann"].request_friend(swarm["cy"].peer_id)
    await advance_clock(swarm, 60)
    await swarm.restart("bob", backup)
    await advance_clock(swarm, 60)
    await swarm["cy"].accept(swarm["ann"].peer_id)
    await advance_clock(swarm, 2 * DAY)
    assert get_friend_names(swarm["ann"]) == ["bob", "cy"]


@pytest.mark.parametrize("is_blocked", [False, True])
@pytest.mark.parametrize("forgery", ["later_run", "last_run", "later_counter"])
async def test_forged_acknowledgement_neither_pauses_a_peer_nor_changes_its_run(
    forgery, is_blocked, mailbox_swarm_of
):
    swarm = await mailbox_swarm_of("ann-bob")
    ann, bob = swarm["ann"], swarm["bob"]
    await set_online_users(swarm, "ann")
    if is_blocked:
        await ann.block(bob.peer_id)
    await advance_clock(swarm, 60)
    run_id, inbound = get_identity(ann).run_id, bob._context.channels[ann.peer_id].inbound
    prefix = {
        "later_run": (run_id + 30_000).to_bytes(RUN_BYTES),
        "last_run": b"\xff" * RUN_BYTES,
        "later_counter": run_id.to_bytes(RUN_BYTES) + b"\xff",
    }[forgery]
    inbound.sequence = prefix + inbound.sequence[len(prefix) :]
    envelopes = bob._context.seal_envelopes(ann.peer_id, 1 << 20).envelopes
    assert deliver_envelopes(bob, ann, envelopes) == [True]
    await swarm.settle()
    assert ann.online
    assert get_identity(ann).run_id == run_id
