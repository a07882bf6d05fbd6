"""Managing invites, the mailbox that an invite offers, and undoing a decline."""

import pytest
import trio
from support.mailboxes import DAY, advance_clock, disable_links, run_sessions, set_online_users
from support.peers import get_friend_names

from commonfinder.plugin import InvalidInputError


def forget_mailbox_choice(peer):
    """A swarm chooses every member's mailboxes, and a newcomer has not chosen."""
    peer._profile.identity.has_chosen_mailboxes = False
    peer._profile.identity.retired_mailboxes = {}


async def test_invite_is_listed_until_it_is_used_cancelled_or_expired(swarm_of):
    swarm = await swarm_of("ann-x bob-y")
    ann, bob = swarm["ann"], swarm["bob"]
    codes = [await ann.invite(), await ann.invite(private=True), await ann.invite(hours=1)]
    used, cancelled, expired = map(bob.inspect_invite, codes)
    assert (used.peer_id, used.name, used.offered_mailbox) == (ann.peer_id, "ann", None)
    assert [(each.invite_id, each.expires, each.private) for each in ann.list_invites()] == [
        (each.invite_id, each.expires, each is cancelled) for each in (used, cancelled, expired)
    ]

    await ann.cancel_invite(cancelled.invite_id)
    await swarm.restart("ann")
    with pytest.raises(InvalidInputError, match="cancelled"):
        await bob.accept_invite(codes[1])
    await bob.accept_invite(codes[0])
    await advance_clock(swarm, DAY)
    assert [bob.inspect_invite(code).is_expired for code in codes] == [False, False, True]
    assert swarm["ann"].list_invites() == []
    with pytest.raises(InvalidInputError, match="no open invite"):
        await swarm["ann"].cancel_invite(used.invite_id)


async def test_newcomer_adopts_offered_mailbox_and_is_never_online_with_inviter(
    swarm_of, monkeypatch
):
    disable_links(monkeypatch)
    swarm = await swarm_of("ann-x bob-y", mailbox=True)
    ann, bob = swarm["ann"], swarm["bob"]
    await bob.set_mailboxes([])
    code = await ann.invite()
    assert not bob.inspect_invite(code).adopts_mailbox
    forget_mailbox_choice(bob)
    assert bob.inspect_invite(code).adopts_mailbox

    await set_online_users(swarm, "bob")
    await bob.accept_invite(code)
    await run_sessions(swarm, 2, ["bob", "ann"])
    assert bob.mailboxes == ann.mailboxes != []
    assert "ann" in get_friend_names(bob)
    assert "bob" in get_friend_names(ann)


async def test_mailbox_with_admission_token_is_not_offered(swarm_of):
    ann = (await swarm_of("ann-x", mailbox=True))["ann"]
    await ann.set_mailboxes([f"{ann.mailboxes[0].address}#secret"])
    assert ann.inspect_invite(await ann.invite()).offered_mailbox is None


async def test_hosted_mailbox_is_offered_only_by_its_host(swarm_of, tmp_path):
    swarm = await swarm_of("host-x ann-y bob-z")
    trio.lowlevel.current_clock().autojump_threshold = 0.5  # the server commits in a thread
    host, ann, bob = swarm["host"], swarm["ann"], swarm["bob"]
    addresses = await host.serve_mailbox(tmp_path / "mailbox")
    code = await host.invite()
    for newcomer in (ann, bob):
        forget_mailbox_choice(newcomer)
    await ann.accept_invite(code)
    assert [(each.address, each.error) for each in ann.mailboxes] == [(addresses[0], "")]
    assert bob.inspect_invite(await ann.invite()).offered_mailbox is None
    with pytest.raises(InvalidInputError, match="used"):
        await bob.accept_invite(code)
    assert bob.mailboxes == []


@pytest.mark.parametrize("is_withdrawn", [False, True])
async def test_undoing_a_decline_restores_the_request_unless_withdrawn(is_withdrawn, swarm_of):
    swarm = await swarm_of("ann-bob bob-cat")
    await swarm.settle()
    ann, cat = swarm["ann"], swarm["cat"]
    await ann.request_friend(cat.peer_id, "hello")
    await swarm.settle()
    requests = cat.requests()
    await cat.decline(ann.peer_id)
    assert cat.list_declined() == cat.dismissed() == [ann.peer_id]
    if is_withdrawn:
        await ann.remove_friend(cat.peer_id)
    await advance_clock(swarm, 2 * DAY)
    await swarm.restart("cat")
    cat = swarm["cat"]

    await cat.undo_decline(cat.resolve("ann"))
    assert cat.list_declined() == cat.dismissed() == []
    assert cat.requests() == ([] if is_withdrawn else requests)
    with pytest.raises(InvalidInputError, match="was declined"):
        await cat.undo_decline(ann.peer_id)
    if not is_withdrawn:
        await cat.accept(ann.peer_id)
        await swarm.settle()
        assert "cat" in get_friend_names(ann)
