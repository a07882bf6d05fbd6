"""Choosing mailboxes, and mailboxes that fail or are full."""

import os
from contextlib import AsyncExitStack

import pytest
import trio
from support.mailboxes import DAY, FaultyMailbox, advance_clock, run_sessions, set_online_users
from support.peers import get_friend_names
from support.waiting import wait_until

from commonfinder.plugin import Settings, open_peer
from commonfinder.sim_harness.member import get_unix_time
from commonfinder.transport import Deposit, open_mailbox_server, open_relay
from commonfinder.transport.mailbox import limits


@pytest.mark.parametrize("failed_index", [0, 1])
@pytest.mark.parametrize("failure", ["stops", "loses_disk"])
async def test_delivery_recovers_when_one_of_two_mailboxes_fails(
    failure, failed_index, mailbox_swarm_of
):
    swarm = await mailbox_swarm_of("ann-bob")
    memory = swarm._network.memory
    async with AsyncExitStack() as stack:
        *servers, empty_server = [
            await stack.enter_async_context(open_mailbox_server(None, now=get_unix_time))
            for _ in range(3)
        ]
        addresses = [*map(memory.add_mailbox, servers)]
        for user in swarm:
            await swarm[user].set_mailboxes(addresses)
        await swarm.settle()
        memory.remove_mailbox(swarm._network.mailboxes[0])
        await set_online_users(swarm, "bob")
        await swarm["bob"].set_name("Robert")
        await swarm.settle()

        memory.remove_mailbox(addresses[failed_index])
        if failure == "loses_disk":
            memory.add_mailbox(empty_server, addresses[failed_index])
        await run_sessions(swarm, 4, interval_seconds=DAY)
        assert get_friend_names(swarm["ann"]) == ["Robert"]
        assert swarm["bob"].get_delivery_status() == "acknowledged"
        assert empty_server.get_status().owner_count == 2 * (failure == "loses_disk")


@pytest.mark.parametrize("cause", ["too_many_capabilities", "no_disk_space", "read_only"])
async def test_owner_receives_from_a_mailbox_that_refuses_new_capabilities(
    cause, mailbox_swarm_of, monkeypatch
):
    swarm = await mailbox_swarm_of("ann-bob cy")
    ann, server = swarm["ann"], swarm._network.mailbox_server
    await set_online_users(swarm, "bob")
    await swarm["bob"].set_name("Robert")
    await swarm.settle()
    await ann.add_friend(swarm["cy"].peer_id)
    with monkeypatch.context() as patch:
        if cause == "too_many_capabilities":
            patch.setattr(limits, "MAX_CAPABILITIES", 1)
        elif cause == "no_disk_space":
            patch.setattr(server._storage, "_get_free_disk_bytes", lambda: 0)
        else:
            server._database.execute("PRAGMA query_only = ON")
        await set_online_users(swarm, "ann")
        assert get_friend_names(ann) == ["Robert"]
        assert ann.mailboxes[0].error
    server._database.execute("PRAGMA query_only = OFF")
    await advance_clock(swarm, 600)
    assert ann.mailboxes[0].error == ""


async def test_always_on_peer_is_a_mailbox_for_its_friends_only(swarm_of, tmp_path):
    swarm = await swarm_of("host-ann host-bob ann-bob bob-eve", settings=Settings())
    clock = trio.lowlevel.current_clock()
    clock.autojump_threshold = 0.5  # the server commits in a thread
    addresses = await swarm["host"].serve_mailbox(tmp_path / "mailbox")
    for user in ("ann", "bob", "eve"):
        await swarm[user].set_mailboxes(addresses)
    await swarm.settle()
    assert [swarm[user].mailboxes[0].error for user in ("ann", "bob")] == ["", ""]
    assert "admission" in swarm["eve"].mailboxes[0].error

    await set_online_users(swarm, "host", "bob")
    await swarm["bob"].set_name("Robert")
    await swarm.settle()
    await set_online_users(swarm, "host", "ann")
    assert "Robert" in get_friend_names(swarm["ann"])

    await swarm["host"].remove_friend(swarm["ann"].peer_id)
    await swarm["ann"].sync()
    assert "admission" in swarm["ann"].mailboxes[0].error


async def test_relay_that_offers_a_mailbox_is_adopted(tmp_path):
    listen = ["/ip4/127.0.0.1/tcp/0"]
    async with (
        open_mailbox_server(None) as server,
        open_relay(os.urandom(32), listen, server) as mailbox_relay,
        open_relay(os.urandom(32), listen) as plain_relay,
    ):
        relays = [plain_relay.addresses[0], mailbox_relay.addresses[0]]

        def open_user(name):
            return open_peer(tmp_path / name, key=bytes(32), name=name, relays=relays)

        async with open_user("ann") as ann:
            code = await ann.invite()
            await wait_until(lambda: ann.mailboxes, 60)
            assert [mailbox.address for mailbox in ann.mailboxes] == relays[1:]
        async with open_user("bob") as bob:
            await bob.accept_invite(code)
            await wait_until(lambda: bob.get_delivery_status() == "sent", 60)
        async with open_user("ann") as ann:
            await wait_until(lambda: get_friend_names(ann) == ["bob"], 60)


async def test_invalid_deposits_are_deleted_and_delay_no_valid_one(mailbox_swarm_of, monkeypatch):
    swarm = await mailbox_swarm_of("ann bob")
    mailbox = FaultyMailbox(swarm._network.mailbox_server)
    invalid_parts = [bytes([2]) * length for length in (0, 1, 15, 16, 17, 48, 49, 300)]
    monkeypatch.setattr(
        mailbox, "_apply_faults", lambda each, _: Deposit(each.token, (*invalid_parts, *each.parts))
    )
    await swarm["bob"].accept_invite(await swarm["ann"].invite())
    await swarm.settle()
    assert (get_friend_names(swarm["ann"]), get_friend_names(swarm["bob"])) == (["bob"], ["ann"])
    assert swarm._network.mailbox_server.get_status().envelope_count == 0


@pytest.mark.parametrize(("action", "is_used"), [("remove_friend", True), ("block", False)])
async def test_mailbox_hosted_by_blocked_person_is_not_dialled(swarm_of, tmp_path, action, is_used):
    swarm = await swarm_of("host-ann", settings=Settings())
    trio.lowlevel.current_clock().autojump_threshold = 0.5  # the server commits in a thread
    host, ann = swarm["host"], swarm["ann"]
    await host.set_mailboxes(await host.serve_mailbox(tmp_path / "mailbox"))
    await swarm.settle()
    ann.pause()
    await getattr(ann, action)(host.peer_id)
    assert bool(ann._context.channels[host.peer_id].mailboxes) == is_used
