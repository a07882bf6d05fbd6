"""Which key an account has: false claims, reinstalls and blocks."""

import os

from support.accounts import get_friend_accounts, get_mutual_counts
from support.peers import get_identity

from commonfinder.plugin import AccountKeyChanged
from commonfinder.plugin.protocols import policy
from commonfinder.plugin.wire.cards import issue_card


async def claim_account(peer, account):
    """Make `peer` publish a card with `account`, while the channel still uses its own."""
    identity = get_identity(peer)
    expires = identity.card.expires + 1
    identity.account_card = issue_card(identity.seed, identity.name, expires, account)
    peer._context.notify_identity_changed()
    await peer.set_preference("commit", True)


async def get_verified_flags(peer):
    return sorted((each.account, each.account_verified) for each in await peer.recommend())


async def test_card_with_false_account_is_not_passed_on(users, autojump_clock):
    liar, hub = await users.install("liar"), await users.install("hub")
    await claim_account(liar, "celebrity")
    await users.populate("a-hub hub-liar hub-c")
    assert hub._profile.contacts[liar.peer_id].card.account == "celebrity"
    assert get_friend_accounts(hub) == ["a", "c", "liar"]
    assert await get_mutual_counts(users["a"]) == {"c": 1}


async def test_account_is_verified_only_with_two_introducers(users, autojump_clock):
    a, *_ = await users.populate("a-b a-c b-d c-d b-e")
    assert await get_verified_flags(a) == [("d", True), ("e", False)]


async def test_contradicting_introducer_leaves_both_claims_unverified(
    users, autojump_clock, monkeypatch
):
    is_listable = policy.is_listable
    monkeypatch.setattr(
        policy, "is_listable", lambda each, now: each.name == "liar" or is_listable(each, now)
    )
    await claim_account(await users.install("liar"), "d")
    a, *_ = await users.populate("a-b a-c b-d c-d a-x x-liar")
    assert await get_verified_flags(a) == [("d", False), ("d", False)]


async def test_reinstalled_contact_resumes_with_local_decisions(users, autojump_clock):
    a, hub, old = await users.populate("a-hub hub-z")
    await hub.set_private("z")
    await hub.set_trust("z", 0.9)
    await hub.set_nickname("z", "Zed")
    new = await users.install("z")
    await new.set_contacts(["hub"])
    await users.channel.settle()
    assert users.get_events("hub", AccountKeyChanged) == [AccountKeyChanged("z", new.peer_id)]
    friends = {each.peer_id: (each.account, each.private, each.nickname) for each in hub.friends()}
    assert friends == {a.peer_id: ("a", False, None), new.peer_id: ("z", True, "Zed")}
    assert old.peer_id != new.peer_id
    assert (hub.trust("z").trust, hub.pending(), hub.unacknowledged()) == (0.9, [], [])
    assert (get_friend_accounts(new), await get_mutual_counts(a)) == (["hub"], {})


async def test_reinstalled_contact_is_suggested_once(users, autojump_clock):
    a, *_ = await users.populate("a-hub hub-z")
    new = await users.install("z")
    await new.set_contacts(["hub"])
    await users.channel.settle()
    assert [(each.peer_id, each.account) for each in await a.recommend()] == [(new.peer_id, "z")]
    await a.request_friend("z")
    await users.channel.settle()
    assert [each.account for each in new.requests()] == ["a"]


async def test_delayed_hello_of_old_key_is_refused(users, autojump_clock):
    a, old = await users.install("a"), await users.install("z")
    await a.set_contacts(["z"])
    await old.set_contacts(["a"])
    (old_hello,) = await old.take_outgoing_envelopes()
    await users.advance_days(1)
    new = await users.install("z")
    await new.set_contacts(["a"])
    await users.channel.settle()
    assert not await a.receive_envelope("z", old_hello.data)
    assert [friend.peer_id for friend in a.friends()] == [new.peer_id]


async def test_reinstall_with_same_identity_key_resumes(users, autojump_clock):
    seed = os.urandom(32)
    await users.install("z", seed)
    a, hub, _ = await users.populate("a-hub hub-z")
    await users.advance_days(1)
    new = await users.install("z", seed)
    await new.set_contacts(["hub"])
    await users.channel.settle()
    assert users.get_events("hub", AccountKeyChanged) == []
    assert get_friend_accounts(hub) == ["a", "z"]
    assert (await get_mutual_counts(new), await get_mutual_counts(a)) == ({"a": 1}, {"z": 1})


async def test_block_applies_to_later_keys_of_account(users, autojump_clock):
    a, *_ = await users.populate("a-hub hub-z a-z")
    await a.block("z")
    await users.channel.settle()
    new = await users.install("z")
    await new.set_contacts(["a", "hub"])
    await users.channel.settle()
    assert get_friend_accounts(a) == ["hub"]
    assert new.peer_id in a.blocked()
    assert (await get_mutual_counts(a), await get_mutual_counts(new)) == ({}, {})


async def test_account_can_be_blocked_before_its_key_is_known(users, autojump_clock):
    a = await users.install("a")
    await a.block("z")
    assert a.blocked() == ["z"]
    assert [each["peer_id"] for each in a.export()["blocked"]] == ["z"]
    await users.populate("a-hub hub-z")
    assert (await get_mutual_counts(a), await get_mutual_counts(users["z"])) == ({}, {})
