"""Envelopes on the app's own channel."""

import os

import pytest
import trio
from support.accounts import get_friend_accounts, get_mutual_counts
from support.graphs import build_clustered_graph
from support.oracle import Oracle, assert_top_ten_exact

from commonfinder.plugin import EnvelopesReady, InvalidInputError, RequestAccepted
from commonfinder.sim_harness import open_swarm
from commonfinder.transport import open_mailbox_server, open_memory_network


async def take_data(peer):
    (envelope,) = await peer.take_outgoing_envelopes()
    return envelope.data


async def test_swarm_on_app_channel_has_exact_suggestions(autojump_clock):
    graph = build_clustered_graph(14, 2, seed=1)
    async with open_swarm(graph, app_channel=True) as swarm:
        await swarm.settle()
        await assert_top_ten_exact(swarm, Oracle(graph))
        for suggestion in await swarm["0"].recommend():
            assert suggestion.account == swarm[swarm.label(suggestion.peer_id)].account
        assert swarm["0"].bytes_sent == 0


async def test_swarm_delivers_in_background_to_user_who_returns(swarm_of):
    swarm = await swarm_of("a-b c-d", app_channel=True)
    await swarm.set_online("c", False)
    await swarm.befriend("b", "c")
    await swarm.restart("c")
    await trio.sleep(60)
    assert await swarm["a"].recommend() == []
    await swarm.set_online("c", True)
    await trio.sleep(60)
    assert [each.name for each in await swarm["a"].recommend()] == ["c"]


@pytest.mark.parametrize("max_envelope_size", [512, 32_768])
async def test_loss_duplication_and_reordering_converge(users, autojump_clock, max_envelope_size):
    channel = users.channel
    channel.duplication = channel.reordering = 0.5
    edges = "a-b a-c a-d b-e c-e d-e b-f"
    channel.loss = 0.3
    a, *_ = await users.populate(edges, max_envelope_size=max_envelope_size)
    channel.loss = 0
    await users.advance_days(8)
    assert await get_mutual_counts(a) == {"e": 3, "f": 1}
    assert all(each.exact for each in await a.recommend())


async def test_duplication_and_reordering_alone_cause_no_delay(users, autojump_clock):
    users.channel.duplication = users.channel.reordering = 1
    a, *_ = await users.populate("a-b a-c a-d b-e c-e d-e b-f", max_envelope_size=512)
    assert await get_mutual_counts(a) == {"e": 3, "f": 1}


async def test_no_envelope_exceeds_size_limit(users, autojump_clock):
    for account, contacts in {"a": "b", "b": "ac", "c": "b"}.items():
        peer = await users.install(account, max_envelope_size=512)
        await peer.set_contacts(list(contacts))
    sizes, previous_count = [], -1
    while len(sizes) > previous_count:
        previous_count = len(sizes)
        for account, peer in users.items():
            for envelope in await peer.take_outgoing_envelopes():
                sizes.append(len(envelope.data))
                assert await users[envelope.account].receive_envelope(account, envelope.data)
    assert max(sizes) == 512
    assert await get_mutual_counts(users["a"]) == {"c": 1}
    with pytest.raises(InvalidInputError, match=r"max_envelope_size.*512"):
        await users["a"].use_account("a", 511)


async def test_accounts_are_opaque_text(users, autojump_clock):
    accounts = ["@ann:example.org", "npub1" + "q" * 58, "did:plc:z72i7", "Åsa+x@Example.org"]
    hub = await users.install("hub")
    await hub.set_contacts(accounts)
    for account in accounts:
        await (await users.install(account)).set_contacts(["hub"])
    await users.channel.settle()
    assert get_friend_accounts(hub) == sorted(accounts)
    assert await get_mutual_counts(users[accounts[0]]) == dict.fromkeys(accounts[1:], 1)


async def test_methods_that_take_a_person_take_an_account(users, autojump_clock):
    a, b, c = await users.populate("a-b b-c")
    assert await a.mutual_friends("c") == [b.peer_id]
    assert a.resolve("c") == c.peer_id
    await a.set_nickname("b", "Bee")
    await a.set_trust("b", 0.9)
    assert (a.friends()[0].nickname, a.trust(b.peer_id).trust) == ("Bee", 0.9)
    assert a.get_delivery_status("b") == "acknowledged"
    for hide, show in ((a.dismiss, a.undismiss), (a.block, a.unblock)):
        await hide("c")
        await users.channel.settle()
        assert await get_mutual_counts(a) == {}
        await show("c")
        await users.channel.settle()
        assert await get_mutual_counts(a) == {"c": 1}
    await a.remove_friend("b")
    await users.channel.settle()
    assert (a.friends(), get_friend_accounts(b)) == ([], ["c"])
    with pytest.raises(InvalidInputError, match="no single known person"):
        await a.request_friend("nobody")


async def test_avatar_url_is_on_friends_suggestions_and_requests(users, autojump_clock):
    a, b, c = await users.populate("a-b b-c")
    await c.set_avatar_url(url := "mxc://example.org/abc")
    await c.request_friend("a")
    await users.channel.settle()
    assert {each.account: each.avatar_url for each in b.friends()} == {"a": None, "c": url}
    assert [(each.account, each.avatar_url) for each in a.requests()] == [("c", url)]
    await users.populate("d-b b-a b-c")
    assert ("c", url) in [(each.account, each.avatar_url) for each in await users["d"].recommend()]
    for invalid_url in ("http://example.org/a", "javascript:alert(1)", 'https://a/"><b'):
        with pytest.raises(InvalidInputError, match="avatar URL"):
            await c.set_avatar_url(invalid_url)


async def test_match_has_account_and_avatar_url(users, autojump_clock):
    a, _, c = await users.populate("a-b b-c")
    await c.set_consent(searchable=True)
    await c.set_attributes({"job": "vet"})
    await c.set_avatar_url(url := "https://example.org/c.png")
    await users.channel.settle()
    search_id = await a.start_search({"job": "vet"})
    for _ in range(5):
        await trio.sleep(60)
        await users.channel.settle()
    matches = a.get_search(search_id).matches
    assert [(each.account, each.avatar_url) for each in matches] == [("c", url)]


async def test_accepted_request_raises_event_and_survives_stale_contact_list(users, autojump_clock):
    a, _, c = await users.populate("a-b b-c")
    await a.request_friend("c")
    await users.channel.settle()
    await c.accept("a")
    for _ in range(2):
        for peer in (a, c):
            assert (await peer.set_contacts(["b"])).removed == []
        await users.channel.settle()
    assert users.get_events("a", RequestAccepted) == [RequestAccepted(c.peer_id, "c")]
    assert users.get_events("c", RequestAccepted) == [RequestAccepted(a.peer_id, "a")]
    assert (get_friend_accounts(a), get_friend_accounts(c)) == (["b", "c"], ["a", "b"])
    await a.set_contacts(["b", "c"])
    assert (await a.set_contacts(["b"])).removed == ["c"]


async def test_envelopes_ready_is_raised_without_polling(users, autojump_clock):
    a, _ = await users.populate("a-b")
    await trio.sleep(1)
    users.events["a"].clear()
    await trio.sleep(60)
    assert users.get_events("a", EnvelopesReady) == []
    await a.set_name("Ann")
    await trio.sleep(1)
    assert users.get_events("a", EnvelopesReady)
    assert [each.account for each in await a.take_outgoing_envelopes()] == ["b"]


async def test_contact_without_plugin_costs_three_small_envelopes(users, autojump_clock):
    a, *_ = await users.populate("a-b b-c")
    await a.set_contacts(["b", "absent"])
    assert [each.exact for each in await a.recommend()] == [False]
    for index in range(4):
        await users.advance_days(10)
        a = await users.restart("a")
        await a.set_contacts(["b", "absent"])
        await a.set_name(f"Ann {index}")
    await users.channel.settle()
    assert users.channel.envelope_counts["a", "absent"] == 3
    assert users.channel.byte_counts["a", "absent"] == 3 * 105
    assert [each.exact for each in await a.recommend()] == [True]


async def test_contact_who_installs_later_becomes_friend(users, autojump_clock):
    a = await users.install("a")
    await a.set_contacts(["b"])
    users.channel.loss = 1
    await users.advance_days(20)
    users.channel.loss = 0
    await (await users.install("b")).set_contacts(["a"])
    await users.channel.settle()
    assert get_friend_accounts(a) == ["b"]


async def test_unknown_or_damaged_envelope_changes_nothing(users, autojump_clock):
    a, b, _ = await users.populate("a-b a-c")
    stranger, newcomer = await users.install("x"), await users.install("n")
    await a.set_contacts(["b", "c", "n"])
    await a.take_outgoing_envelopes()
    for peer in (stranger, newcomer):
        await peer.set_contacts(["a"])
    await b.set_name("Bea")
    sealed, hello, stranger_hello = [await take_data(peer) for peer in (b, newcomer, stranger)]
    rejected = [("x", stranger_hello), ("x", sealed), ("c", sealed), ("n", stranger_hello)]
    for account, data in (("b", sealed), ("n", hello)):
        rejected += [(account, each) for each in (b"", data[:-1], data + b"\0", os.urandom(300))]
        for index in range(0, len(data), 7):
            rejected.append((account, data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]))
    await trio.sleep(1)
    records = users.stores["a"].dump()
    for account, data in rejected:
        assert not await a.receive_envelope(account, data)
    assert await a.take_outgoing_envelopes() == []
    assert users.stores["a"].dump() == records
    assert await a.receive_envelope("b", sealed)
    assert await a.receive_envelope("n", hello)
    assert users.stores["a"].dump() != records


@pytest.mark.parametrize("is_first_contact", [False, True])
async def test_requeued_envelopes_are_rebuilt_after_restart(
    users, autojump_clock, is_first_contact
):
    a, b = await users.install("a"), await users.install("b")
    await b.set_contacts(["a"])
    await users.channel.settle()
    await a.set_contacts(["b"])
    if not is_first_contact:
        await users.channel.settle()
    await a.set_name("Ann")
    await take_data(a)
    await a.requeue_envelopes(["b", "unknown"])
    await users.restart("a")
    await users.channel.settle()
    assert [friend.name for friend in b.friends()] == ["Ann"]


async def test_channel_mailbox_and_live_link_serve_one_profile(users, autojump_clock):
    async with open_mailbox_server(None) as server, open_memory_network() as network:
        mailboxes = [network.add_mailbox(server)]
        hub, live, away = [
            await users.install(account, opener=network.open) for account in ("hub", "live", "away")
        ]
        for peer in (hub, away):
            await peer.set_mailboxes(mailboxes)
        await trio.sleep(5)
        away.pause()
        await users.populate("hub-app")
        await hub.add_friend(live.peer_id, live.addresses)
        await live.add_friend(hub.peer_id)
        await hub.add_friend(away.peer_id, mailboxes=mailboxes)
        await away.add_friend(hub.peer_id, mailboxes=mailboxes)
        for _ in range(4):
            for online, offline in ((away, hub), (hub, away)):
                offline.pause()
                online.resume()
                await trio.sleep(60)
                await users.channel.settle()
        assert (await hub.set_contacts(["app"])).removed == []
        friends = {friend.name: (friend.online, friend.account) for friend in hub.friends()}
        assert friends == {"live": (True, None), "away": (False, None), "app": (False, "app")}
        for account in friends:
            names = {each.name for each in await users[account].recommend()}
            assert names == friends.keys() - {account}
        assert set(users.channel.envelope_counts) == {("hub", "app"), ("app", "hub")}
        for account in users:
            await users.stop(account)
