"""No two users are ever online together."""

import pytest
import trio
from support.graphs import build_clustered_graph
from support.mailboxes import HOUR, run_sessions, set_online_users
from support.oracle import Oracle, assert_top_ten_exact
from support.peers import get_friend_names, get_suggested_labels

from commonfinder.plugin import Settings
from commonfinder.sim_harness import Graph


async def accept_invite_offline(swarm, inviter, invitee):
    await set_online_users(swarm, inviter)
    code = await swarm[inviter].invite()
    await set_online_users(swarm, invitee)
    await swarm[invitee].accept_invite(code)
    await swarm.settle()
    return code


async def start_unacquainted(mailbox_swarm_of, graph, **options):
    """Return an offline swarm whose users have added their friends, and have sent nothing."""
    swarm = await mailbox_swarm_of(Graph.from_links([], graph.labels), **options)
    await set_online_users(swarm)
    await swarm.grow(graph)
    return swarm


async def test_invites_lead_to_a_suggestion_a_request_and_a_friendship(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann bob cy")
    await accept_invite_offline(swarm, "bob", "ann")
    await accept_invite_offline(swarm, "bob", "cy")
    await run_sessions(swarm, 4)
    assert await get_suggested_labels(swarm, "ann") == {"cy": {"bob"}}
    await swarm["ann"].request_friend(swarm["cy"].peer_id, "hello")
    await run_sessions(swarm, 1)
    assert [(each.name, each.note) for each in swarm["cy"].requests()] == [("ann", "hello")]
    await swarm["cy"].accept(swarm["ann"].peer_id)
    await run_sessions(swarm, 4)
    assert get_friend_names(swarm["ann"]) == ["bob", "cy"]
    assert get_friend_names(swarm["cy"]) == ["ann", "bob"]


async def test_second_user_of_an_invite_is_refused(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann bob cy")
    code = await accept_invite_offline(swarm, "ann", "bob")
    await run_sessions(swarm, 2)
    await swarm["cy"].accept_invite(code)
    assert swarm["cy"].pending() == [swarm["ann"].peer_id]
    await run_sessions(swarm, 3)
    assert swarm["cy"].pending() == swarm["cy"].friends() == []
    assert get_friend_names(swarm["ann"]) == ["bob"]


@pytest.mark.parametrize("settings", [Settings(), Settings.metered()], ids=["default", "metered"])
async def test_counts_become_exact(settings, mailbox_swarm_of):
    graph = build_clustered_graph(10, 2, 1)
    swarm = await start_unacquainted(mailbox_swarm_of, graph, settings=settings)
    await run_sessions(swarm, 7, interval_seconds=8 * HOUR)
    await assert_top_ten_exact(swarm, Oracle(graph))


async def test_truncated_digests_give_exact_counts(mailbox_swarm_of):
    leaves = " ".join(f"bob-b{index} cy-c{index}" for index in range(11))
    graph = Graph.from_text(f"ann-bob ann-cy bob-dee cy-dee {leaves}")
    swarm = await start_unacquainted(mailbox_swarm_of, graph, settings=Settings.metered())
    await run_sessions(swarm, 3, interval_seconds=8 * HOUR)
    await run_sessions(swarm, 5, ["ann", "bob", "cy"], interval_seconds=8 * HOUR)
    assert all(digest.is_truncated for digest in swarm["ann"]._profile.digests.values())
    expected = Oracle(graph).get_candidates("ann")
    actual = await get_suggested_labels(swarm, "ann")
    assert len(actual) >= 10
    assert actual.items() <= expected.items()
    assert all(suggestion.exact for suggestion in await swarm["ann"].recommend())


async def test_training_uses_samples_and_publishes_coordinates(mailbox_swarm_of):
    swarm = await start_unacquainted(mailbox_swarm_of, build_clustered_graph(8, 2, 1))
    initial_coordinates = {user: swarm[user].coordinate for user in swarm}
    for _ in range(8):
        for user in swarm:
            await set_online_users(swarm, user)
            await trio.sleep(120)
        await run_sessions(swarm, 1, interval_seconds=8 * HOUR)
    for user in swarm:
        peer = swarm[user]
        assert peer.coordinate != initial_coordinates[user]
        assert any(each.coordinate for held in peer._profile.samples.values() for each in held)
        for friend in peer.friends():
            assert friend.coordinate not in (None, initial_coordinates[swarm.label(friend.peer_id)])


async def test_both_friends_change_mailboxes_at_once(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob")
    network = swarm._network
    await set_online_users(swarm)
    for user in swarm:
        await swarm[user].set_mailboxes([network.memory.add_mailbox(network.mailbox_server)])
    await run_sessions(swarm, 2)
    network.memory.remove_mailbox(network.mailboxes[0])
    for user in swarm:
        await swarm[user].set_name(user.upper())
    await run_sessions(swarm, 2)
    assert (get_friend_names(swarm["ann"]), get_friend_names(swarm["bob"])) == (["BOB"], ["ANN"])


async def test_new_direct_address_reaches_a_friend(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob")
    await set_online_users(swarm)
    swarm["ann"]._driver.transport.addresses = ["/memory/new"]
    swarm["ann"]._driver.addresses_changed()
    await run_sessions(swarm, 2, interval_seconds=8 * HOUR)
    record = swarm["bob"]._profile.contacts[swarm["ann"].peer_id].address_record
    assert record.addresses == ("/memory/new",)


async def test_delivered_request_is_rerouted_when_its_only_route_closes(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob bob-cy ann-dee")
    await swarm["ann"].set_consent(discoverable=False)
    await swarm["ann"].request_friend(swarm["cy"].peer_id)
    await swarm.settle()
    await swarm["cy"].remove_friend(swarm["bob"].peer_id)
    await swarm.befriend("cy", "dee")
    await run_sessions(swarm, 6)
    await swarm["cy"].accept(swarm["ann"].peer_id)
    await run_sessions(swarm, 4)
    assert get_friend_names(swarm["cy"]) == ["ann", "dee"]
