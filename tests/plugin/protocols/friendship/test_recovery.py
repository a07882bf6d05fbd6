"""Backups, passphrase changes, copies of a profile and address changes."""

import json
import subprocess
import sys

import pytest
import trio
from support.graphs import parse_graph
from support.messages import FrameRecorder, inject_messages
from support.peers import get_backup_records, get_friend_names, get_identity, get_suggested_labels
from support.waiting import wait_until

from commonfinder.plugin import (
    Consent,
    InvalidInputError,
    ProfileError,
    WrongPassphraseError,
    open_peer,
    restore_backup,
)
from commonfinder.plugin.wire.friendship import ForwardedAddresses, FriendshipUpdate
from commonfinder.plugin.wire.grants import sign_address_record
from commonfinder.plugin.wire.suggestions import DigestUpdate
from commonfinder.sim_harness import open_swarm
from commonfinder.transport import public_key_of

KEY = bytes(32)


async def test_backup_restores_all_data_and_passphrase_changes(tmp_path):
    async with (
        open_peer(tmp_path / "a", passphrase="old", name="Alice") as alice,
        open_peer(tmp_path / "b", key=KEY, name="Bob") as bob,
    ):
        await bob.accept_invite(await alice.invite())
        await alice.set_trust(bob.peer_id, 0.9)
        await alice.set_nickname(bob.peer_id, "Bobby")
        await alice.set_attributes({"job": "vet"})
        await alice.set_preference("theme", {"dark": True})
        await alice.backup(tmp_path / "copy", passphrase="kept")
        with pytest.raises(ProfileError, match="exists"):
            await alice.backup(tmp_path / "b", passphrase="kept")
        await alice.change_passphrase("new")
        await alice.set_preference("after", 1)
        exported = json.loads(json.dumps(alice.export()))
    (friend,) = exported["friends"]
    assert (friend["name"], friend["nickname"], friend["trust"]) == ("Bob", "Bobby", 0.9)
    assert b"Alice" not in (tmp_path / "copy").read_bytes()
    with pytest.raises(WrongPassphraseError):
        async with open_peer(tmp_path / "a", passphrase="old"):
            pass
    with pytest.raises(ProfileError, match="exists"):
        await restore_backup(tmp_path / "copy", tmp_path / "a", passphrase="kept")
    await restore_backup(tmp_path / "copy", tmp_path / "again", passphrase="kept")
    for path, passphrase, extra in (("a", "new", {"after": 1}), ("again", "kept", {})):
        async with open_peer(tmp_path / path, passphrase=passphrase, online=False) as me:
            result = me.export()
            result["friends"][0]["last_seen"] = None
            assert result == exported | {"preferences": {"theme": {"dark": True}} | extra}


@pytest.mark.parametrize("is_marked", [True, False], ids=["a backup", "a plain copy of the file"])
async def test_old_backup_recovers_decisions_from_friends(is_marked):
    graph = parse_graph("me-f me-ex me-foe f-pest f-pardoned f-other new secret secret-z foe-f")
    async with open_swarm(graph) as swarm:
        ids = {label: swarm[label].peer_id for label in swarm}
        await swarm["me"].block(ids["pardoned"])
        await swarm.settle()
        me = swarm["me"]
        backup = get_backup_records(me) if is_marked else swarm.snapshot("me")
        await swarm.befriend("me", "new")
        await me.add_friend(ids["secret"], swarm["secret"].addresses, private=True)
        await swarm["secret"].add_friend(ids["me"])
        await me.remove_friend(ids["ex"])
        await me.block(ids["foe"])
        await me.block(ids["pest"])
        await me.unblock(ids["pardoned"])
        await me.set_consent(searchable=False)
        await me.set_name("renamed")
        await swarm.settle()

        async def collect_other_views():
            others = [label for label in swarm if label != "me"]
            return {
                label: (get_friend_names(swarm[label]), await get_suggested_labels(swarm, label))
                for label in others
            }

        before = await collect_other_views()
        await swarm.restart("me", backup)
        await swarm.settle()
        me = swarm["me"]
        assert await collect_other_views() == before
        assert (me.name, me.consent) == ("renamed", Consent(True, True, False, public=True))
        friends = [(friend.name, friend.private) for friend in me.friends()]
        assert friends == [("f", False), ("new", False), ("secret", True)]
        assert set(await get_suggested_labels(swarm, "me")) == {"pardoned", "other"}
        assert me.blocked() == sorted([ids["foe"], ids["pest"]])
        assert me.unacknowledged() == me.pending() == []


async def test_decision_after_restore_is_preserved():
    async with open_swarm(parse_graph("me-f f-pest")) as swarm:
        await swarm.settle()
        backup = swarm.snapshot("me")
        await swarm["me"].block(swarm["pest"].peer_id)
        await swarm["me"].set_consent(searchable=False)
        await swarm.settle()
        await swarm.set_online("me", False)
        await swarm.restart("me", backup)
        await trio.sleep(0.05)
        await swarm["me"].set_consent(introducer=False)
        await swarm.set_online("me", True)
        await swarm.settle()
        assert swarm["me"].consent == Consent(True, False, False, public=True)
        assert await get_suggested_labels(swarm, "pest") == {}


@pytest.mark.parametrize("restored", ["a", "doc"])
async def test_restore_does_not_disclose_newly_private_friendship(restored):
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("a-doc a-b doc-x"), message_tap=recorder) as swarm:
        await swarm.settle()
        backup, other = (
            get_backup_records(swarm[restored]),
            {"a": "doc", "doc": "a"}[restored],
        )
        await swarm["a"].set_private(swarm["doc"].peer_id)
        await swarm.settle()
        await swarm.set_online(other, False)
        recorder.clear()
        await swarm.restart(restored, backup)
        await swarm.settle()
        await swarm.restart(restored)
        await swarm.set_online(other, True)
        await swarm.settle()
        assert not any(update.added for update in recorder.get_messages(DigestUpdate))
        assert [f.private for f in swarm[restored].friends() if f.name == other] == [True]


async def test_removal_and_used_invite_are_preserved_after_restore():
    async with open_swarm(parse_graph("me new thief")) as swarm:
        code = await swarm["me"].invite()
        backup = get_backup_records(swarm["me"])
        await swarm["new"].accept_invite(code)
        await swarm.set_online("new", False)
        await swarm.restart("me", backup)
        await trio.sleep(0.05)
        await swarm["me"].remove_friend(swarm["new"].peer_id)
        await swarm.set_online("new", True)
        with pytest.raises(InvalidInputError, match="used"):
            await swarm["thief"].accept_invite(code)
        await swarm.settle()
        assert swarm["me"].friends() == swarm["new"].friends() == []


@pytest.mark.parametrize("remover", ["me", "ex"])
async def test_old_version_token_does_not_restore_former_friend(remover):
    async with open_swarm(parse_graph("me-ex other")) as swarm:
        me, former_friend = swarm["me"], swarm["ex"]
        await swarm.settle()
        token = former_friend._profile.contacts[me.peer_id].grant_token
        await swarm[remover].remove_friend((former_friend if remover == "me" else me).peer_id)
        await swarm.settle()
        for sender in (former_friend, swarm["other"]):
            await sender._driver.transport.connect(me.peer_id, me.addresses)
            inject_messages(sender, me, FriendshipUpdate(1, 0, token))
        await swarm.settle()
        assert me.friends() == me.pending() == []


async def test_mutual_friend_forwards_addresses_when_both_change(tmp_path):
    def open_listening_peer(label, ip):
        return open_peer(tmp_path / label, key=KEY, name=label, listen=[f"/ip4/{ip}/tcp/0"])

    async def wait_for_online_friends(peer, count):
        await wait_until(lambda: sum(friend.online for friend in peer.friends()) >= count, 30)

    async with open_listening_peer("b", "127.0.0.1") as b:
        async with (
            open_listening_peer("a", "127.0.0.1") as a,
            open_listening_peer("c", "127.0.0.1") as c,
        ):
            for first, other in ((a, b), (b, c), (a, c)):
                await first.set_consent(introducer=True)
                await other.set_consent(introducer=True)
                await other.accept_invite(await first.invite())
            for peer in (a, b, c, a):
                await peer.sync()
        async with open_peer(tmp_path / "c", key=KEY, listen=["/ip4/127.0.0.1/tcp/0/ws"]) as c:
            await wait_for_online_friends(c, 1)
            async with open_peer(tmp_path / "a", key=KEY, listen=[]) as a:
                await wait_for_online_friends(a, 2)


async def test_address_records_reach_only_friends_and_must_be_signed_and_newer():
    recorder = FrameRecorder()
    async with open_swarm(
        parse_graph("a-b b-c a-c b-other b-foe foe-c"), message_tap=recorder
    ) as swarm:
        a, b, c = (swarm[label] for label in "abc")
        await swarm.settle()
        old = get_identity(c).address_record
        for label in ("a", "foe"):
            await swarm.set_online(label, False)
        await c.block(swarm["foe"].peer_id)
        await swarm.set_online("a", True)
        await swarm.settle()
        c._driver.transport.addresses = ["/memory/1"]
        await c.connect()
        await swarm.settle()
        await swarm.set_online("c", False)
        await swarm.set_online("foe", True)
        await swarm.settle()
        recipient_ids = {
            peer.peer_id
            for peer in map(swarm.__getitem__, swarm)
            if any(
                update.records
                for update in recorder.get_messages(ForwardedAddresses, receiver=peer)
            )
        }
        assert recipient_ids == {a.peer_id, b.peer_id}

        forged = sign_address_record(get_identity(b).seed, old.revision * 2, ("/memory/2",))
        inject_messages(
            b, a, ForwardedAddresses([(public_key_of(c.peer_id), item) for item in (old, forged)])
        )
        await swarm.settle()
        assert a._profile.contacts[c.peer_id].address_record.addresses == ("/memory/1",)


def test_offline_peer_imports_libp2p_only_on_connect(tmp_path):
    code = f"""
import sys, trio
from commonfinder.plugin import open_peer
async def main():
    async with open_peer({str(tmp_path / "p")!r}, key=bytes(32), name="A", online=False) as me:
        await me.recommend(), await me.sync()
        print(me.online, me.addresses, "libp2p" in sys.modules)
        await me.connect()
        print(me.online, len(me.addresses))
trio.run(main)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=90)
    assert (run.stdout, run.stderr) == ("False [] False\nTrue 1\n", "")


async def test_suggestions_return_when_clock_is_corrected(swarm_of):
    swarm = await swarm_of("a-b b-c")
    swarm.set_clock("a", 40 * 24 * 3600)
    assert await swarm["a"].recommend() == []
    swarm.set_clock("a", 0)
    assert [suggestion.name for suggestion in await swarm["a"].recommend()] == ["c"]


@pytest.mark.parametrize("decision", ["block", "opt out", "private"])
async def test_offline_decision_survives_later_change_on_second_copy(swarm_of, decision):
    swarm = await swarm_of("me-f f-other")
    backup = get_backup_records(swarm["me"])
    await swarm.set_online("me", False)
    await trio.sleep(1)
    match decision:
        case "block":
            await swarm["me"].block(swarm["other"].peer_id)
        case "opt out":
            await swarm["me"].set_consent(discoverable=False)
        case "private":
            await swarm["me"].set_private(swarm["f"].peer_id)
    first_copy = swarm.snapshot("me")
    await swarm.restart("me", backup)
    await trio.sleep(1)
    await swarm["me"].set_name("renamed")
    await swarm.set_online("me", True)
    await swarm.settle()
    await trio.sleep(1)
    await swarm.restart("me", first_copy)
    await swarm.settle()
    assert swarm["me"].name == "renamed"
    assert await get_suggested_labels(swarm, "other") == {}
    assert len(swarm["me"].blocked()) == (decision == "block")


async def test_blocks_from_two_copies_merge_and_later_unblock_wins(swarm_of):
    swarm = await swarm_of("me-f f-x f-y f-z")
    x, y, z = (swarm[label].peer_id for label in "xyz")
    await swarm["me"].block(z)
    await swarm.settle()
    backup = get_backup_records(swarm["me"])
    await swarm.set_online("me", False)
    await swarm["me"].block(x)
    first_copy = swarm.snapshot("me")
    await swarm.restart("me", backup)
    await trio.sleep(1)
    await swarm["me"].block(y)
    await swarm["me"].unblock(z)
    await swarm.set_online("me", True)
    await swarm.settle()
    await trio.sleep(1)
    await swarm.restart("me", first_copy)
    await swarm.settle()
    assert [label for label in "xyz" if "me" in await get_suggested_labels(swarm, label)] == ["z"]
    assert set(await get_suggested_labels(swarm, "me")) == {"z"}
