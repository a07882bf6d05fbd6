"""The delivery status of decisions, and what a block revokes."""

import pytest
from support.mailboxes import DAY, advance_clock, run_sessions, set_online_users
from support.peers import get_friend_names

from commonfinder.plugin.wire.friendship import AddressUpdate, ForwardedAddresses
from commonfinder.transport import MemoryNetwork


async def collect_statuses(swarm, get_status, users):
    """Return the status now, and after each of `users` has been online alone."""
    statuses = [get_status()]
    for user in users:
        await set_online_users(swarm, user)
        statuses.append(get_status())
    return statuses


@pytest.mark.parametrize("decision", ["block", "consent", "private"])
async def test_status_of_a_revocation(decision, mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob bob-cy")
    ann = swarm["ann"]
    await set_online_users(swarm)
    assert ann.get_delivery_status() == "acknowledged"
    await {
        "block": lambda: ann.block(swarm["cy"].peer_id),
        "consent": lambda: ann.set_consent(discoverable=False),
        "private": lambda: ann.set_private(swarm["bob"].peer_id),
    }[decision]()
    assert ann.unacknowledged() == [swarm["bob"].peer_id]
    statuses = await collect_statuses(swarm, ann.get_delivery_status, ["ann", "bob", "ann"])
    assert statuses == ["waiting", "sent", "sent", "acknowledged"]
    assert ann.unacknowledged() == []


async def test_status_of_an_unfriending_survives_restarts(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob")
    await set_online_users(swarm)
    await swarm["ann"].remove_friend(swarm["bob"].peer_id)
    statuses = []
    for users in ((), ["ann"], ["bob"], ["ann"]):
        await set_online_users(swarm, *users)
        await set_online_users(swarm)
        await swarm.restart("ann")
        statuses.append(swarm["ann"].get_delivery_status(swarm["bob"].peer_id))
    assert statuses == ["waiting", "sent", "sent", "acknowledged"]


async def test_status_of_an_accepted_invite(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann bob")
    code, bob = await swarm["ann"].invite(), swarm["bob"]
    await set_online_users(swarm)
    await bob.accept_invite(code)
    statuses = await collect_statuses(swarm, bob.get_delivery_status, ["bob", "ann", "bob"])
    assert statuses == ["waiting", "sent", "sent", "acknowledged"]
    assert get_friend_names(bob) == ["ann"]


async def test_status_of_a_request(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob bob-cy")
    ann = swarm["ann"]
    await set_online_users(swarm)
    await ann.request_friend(swarm["cy"].peer_id)
    statuses = await collect_statuses(
        swarm, lambda: ann.sent_requests()[0].delivery, ["ann", "bob", "ann", "cy", "bob", "ann"]
    )
    assert statuses == ["waiting", *["sent"] * 5, "acknowledged"]


async def test_blocked_person_is_never_dialled(swarm_of, monkeypatch):
    swarm = await swarm_of("ann-bob ann-cy")
    ann_id, dialled_ids, establish_link = swarm["ann"].peer_id, set(), MemoryNetwork._establish_link

    def record_dial(network, source_id, target_id):
        if source_id == ann_id:
            dialled_ids.add(target_id)
        establish_link(network, source_id, target_id)

    await set_online_users(swarm)
    await swarm["ann"].block(swarm["bob"].peer_id)
    monkeypatch.setattr(MemoryNetwork, "_establish_link", record_dial)
    await set_online_users(swarm, "ann")
    await swarm.restart("ann")
    await advance_clock(swarm, 2 * DAY)
    await set_online_users(swarm, *swarm)
    assert dialled_ids == {swarm["cy"].peer_id}
    assert swarm["bob"].friends() == []


async def test_blocked_person_loses_the_capability(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob ann-cy")
    server, bob = swarm._network.mailbox_server, swarm["bob"]
    await set_online_users(swarm, "ann")
    await swarm["ann"].block(bob.peer_id)
    await run_sessions(swarm, 1, ["ann"])
    await bob.set_mailboxes([])
    bob._profile.identity.retired_mailboxes.clear()  # so that he does not learn of the block
    envelope_count = server.get_status().envelope_count
    await run_sessions(swarm, 1, ["bob"])
    assert get_friend_names(bob) == ["ann"]
    assert server.get_status().envelope_count == envelope_count
    await bob.set_name("Robert")
    await run_sessions(swarm, 1, ["bob"])
    assert bob.get_delivery_status() == "waiting"


@pytest.mark.parametrize("has_mailbox", [False, True])
async def test_blocked_person_never_learns_a_new_address(has_mailbox, swarm_of):
    swarm = await swarm_of("ann-bob ann-cy bob-cy ann-dee cy-dee", mailbox=has_mailbox)
    ann, memory = swarm["ann"], swarm._network.memory
    await set_online_users(swarm, "ann", "cy", "dee")
    await ann.block(swarm["bob"].peer_id)
    await swarm.settle()
    await set_online_users(swarm, "ann", "cy")
    ann._driver.transport.addresses = ["/memory/new"]
    ann._driver.addresses_changed()
    if has_mailbox:
        await ann.set_mailboxes([memory.add_mailbox(swarm._network.mailbox_server)])
    await swarm.settle()
    for users in (["cy", "bob", "dee"], swarm):
        await set_online_users(swarm, *users)
        await advance_clock(swarm, 2 * DAY)

    def get_address_message_types(user):
        messages = [received.message for received in swarm.received(user)]
        return {type(message) for message in messages if "/memory/new" in repr(message)}

    assert get_address_message_types("bob") == set()
    assert get_address_message_types("dee") == {AddressUpdate, ForwardedAddresses}


async def test_overall_status_does_not_wait_for_a_blocked_friend(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob ann-cy")
    ann, bob_id = swarm["ann"], swarm["bob"].peer_id
    await set_online_users(swarm)
    await ann.block(bob_id)
    statuses = await collect_statuses(swarm, ann.get_delivery_status, ["ann", "bob", "cy", "ann"])
    assert statuses == ["waiting", "sent", "sent", "sent", "acknowledged"]
    assert (ann.get_delivery_status(bob_id), ann.unacknowledged()) == ("sent", [bob_id])
