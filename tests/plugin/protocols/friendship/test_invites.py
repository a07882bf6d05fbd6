"""Creating and accepting invites."""

import re
import textwrap

import pytest
import trio
from support.graphs import parse_graph
from support.messages import FrameRecorder
from support.peers import get_friend_names

from commonfinder.plugin import InvalidInputError, InviteFailed, NetworkError, open_peer, short_id
from commonfinder.plugin.api.labels import build_labels, resolve_peer_id
from commonfinder.plugin.wire.friendship import GrantUpdate
from commonfinder.sim_harness import open_swarm

KEY = bytes(32)


async def test_pasted_invite_creates_friendship_over_libp2p(tmp_path):
    async with (
        open_peer(tmp_path / "a", key=KEY, name="Alice") as alice,
        open_peer(tmp_path / "b", key=KEY, name="Bob", listen=[]) as bob,
    ):
        code = await alice.invite()
        assert re.fullmatch("cf2[a-z2-7]{90,120}", code)
        pasted = '> "' + "-\r\n> \u200b".join(textwrap.wrap(code.upper(), 17)) + '".\n'
        assert await bob.accept_invite(pasted) == alice.peer_id
        assert (get_friend_names(alice), get_friend_names(bob)) == (["Bob"], ["Alice"])
        assert await bob.accept_invite(code) == alice.peer_id
        with pytest.raises(NetworkError, match="no address"):
            await bob.invite()


async def test_invite_is_single_use_and_refused_for_blocked_peer():
    async with open_swarm(parse_graph("a b c d")) as swarm:
        code = await swarm["a"].invite()
        await swarm["a"].block(swarm["d"].peer_id)
        await swarm.restart("a")
        for label in "dbc":
            if label == "b":
                await swarm[label].accept_invite(code, private=True)
            else:
                with pytest.raises(InvalidInputError, match="used"):
                    await swarm[label].accept_invite(code)
            await swarm.settle()
            assert swarm[label].pending() == swarm[label].dismissed() == []
        assert [(friend.name, friend.private) for friend in swarm["a"].friends()] == [("b", True)]


async def test_acceptance_is_retried_until_invite_expires(autojump_clock):
    async with open_swarm(parse_graph("a b c")) as swarm:
        long_lived, short_lived = await swarm["a"].invite(), await swarm["a"].invite(hours=1)
        await swarm.set_online("a", False)
        for label, code in (("b", long_lived), ("c", short_lived)):
            await swarm[label].accept_invite(code)
            await swarm.restart(label)
            assert swarm[label].pending() == [swarm["a"].peer_id]
        await trio.sleep(3601)
        events = swarm["c"].events()
        await swarm.set_online("a", True)
        await swarm.settle()
        assert (get_friend_names(swarm["a"]), swarm["c"].pending()) == (["b"], [])
        with trio.fail_after(1):
            while await anext(events) != InviteFailed(swarm["a"].peer_id):
                pass
        with pytest.raises(InvalidInputError, match="expired"):
            await swarm["c"].accept_invite(short_lived)


@pytest.mark.parametrize("method", ["invite", "join", "request", "accept"])
async def test_either_side_can_create_friendship_as_private(method):
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("doc-f f-pat"), message_tap=recorder) as swarm:
        await swarm.settle()
        doctor, patient = swarm["doc"], swarm["pat"]
        if method in ("invite", "join"):
            code = await doctor.invite(private=method == "invite")
            await swarm.restart("doc")
            await patient.accept_invite(code, private=method == "join")
        else:
            await doctor.request_friend(patient.peer_id, private=method == "request")
            await swarm.settle()
            await patient.accept(doctor.peer_id, private=method == "accept")
        await swarm.settle()
        assert [f.private for f in patient.friends()] == [True, False]
        assert await swarm["f"].mutual_friends(patient.peer_id) == []
        first, other = (doctor, patient) if method in ("invite", "request") else (patient, doctor)
        assert {
            update.grant.is_private for update in recorder.get_messages(GrantUpdate, first, other)
        } == {True}


async def test_private_invite_makes_existing_friendship_private(swarm_of):
    swarm = await swarm_of("a-b")
    await swarm["b"].accept_invite(await swarm["a"].invite(private=True))
    assert [swarm[label].friends()[0].private for label in "ab"] == [True, True]


async def test_code_is_extracted_from_surrounding_text():
    async with open_swarm(parse_graph("a b")) as swarm:
        code = await swarm["a"].invite()
        message = f"Here is my cf2 code:\n{code[:40]}\n{code[40:]}. See you at 8, and bring Bo"
        assert await swarm["b"].accept_invite(message) == swarm["a"].peer_id
        assert get_friend_names(swarm["a"]) == ["b"]


def test_blank_name_is_displayed_as_id():
    assert build_labels({"12D3KooW" + "A" * 44: "\u3164\u2800"}) == {
        "12D3KooW" + "A" * 44: "AAAAAA"
    }


async def test_invalid_code_error_names_cause():
    async with open_swarm(parse_graph("a b")) as swarm:
        code = await swarm["a"].invite()
        changed = code[:20] + ("a" if code[20] != "a" else "b") + code[21:]
        for invalid, cause in [
            ("hello", "starts with cf2"),
            (code[:-9], "truncated"),
            (changed, "damaged"),
            ("cf2", "damaged"),
            (code * 9999, "too long"),
        ]:
            with pytest.raises(InvalidInputError, match=cause):
                await swarm["b"].accept_invite(invalid)
        with pytest.raises(InvalidInputError, match="your own"):
            await swarm["a"].accept_invite(code)


async def test_duplicate_names_get_unique_resolvable_labels():
    async with open_swarm(parse_graph("me-x me-y me-z y-w")) as swarm:
        me, x, y, w = (swarm[label] for label in ("me", "x", "y", "w"))
        await x.set_name("Ren\u00e9e")
        await y.set_name("re\u200bnee")
        await swarm.settle()
        labels = me.labels()
        assert labels[x.peer_id] == f"Ren\u00e9e ({short_id(x.peer_id)})"
        assert (labels[swarm["z"].peer_id], labels[w.peer_id]) == ("z", "w")
        assert all(me.resolve(label) == peer_id for peer_id, label in labels.items())
        for typed in (x.peer_id, x.peer_id[:14], f" {short_id(x.peer_id)[:4]} "):
            assert me.resolve(typed) == x.peer_id
        with pytest.raises(InvalidInputError, match=short_id(y.peer_id)):
            me.resolve("renee")
        with pytest.raises(InvalidInputError, match="nobody"):
            me.resolve("")
        await me.set_nickname(y.peer_id, "Sister")
        await me.block(w.peer_id)
        await w.set_consent(discoverable=False)
        await swarm.settle()
        await swarm.restart("me")
        labels = swarm["me"].labels()
        assert [labels[p.peer_id] for p in (x, y, w)] == ["Ren\u00e9e", "Sister", "w"]
        assert swarm["me"].resolve("SISTER") == y.peer_id


def test_name_imitating_another_label_gets_id_suffix():
    first, second, third = ("12D3KooW" + letter * 44 for letter in "ABC")
    labels = build_labels({first: "Al", second: "Al", third: "Al (AAAAAA)"})
    assert len(set(labels.values())) == 3
    assert "CCCCCC" in labels[third]


async def test_inactive_candidate_ranks_lower(autojump_clock):
    async with open_swarm(parse_graph("a-b b-c b-d")) as swarm:
        await swarm.settle()
        first, second = await swarm["a"].recommend()
        await swarm.set_online(first.name, False)
        await trio.sleep(21 * 24 * 3600)
        active, inactive = await swarm["a"].recommend()
        assert (active.name, active.score) == (second.name, second.score)
        assert first.score / 2 < inactive.score < first.score * 0.8
        (offline_friend,) = [friend for friend in swarm["b"].friends() if not friend.online]
        assert swarm["b"]._driver._get_unix_time() - offline_friend.last_seen == pytest.approx(
            21 * 24 * 3600
        )


async def test_invite_overrides_undelivered_removal():
    async with open_swarm(parse_graph("a-b")) as swarm:
        await swarm.settle()
        await swarm.set_online("a", False)
        await swarm["b"].remove_friend(swarm["a"].peer_id)
        await swarm["a"].accept_invite(await swarm["b"].invite())
        await swarm.set_online("a", True)
        await swarm.settle()
        assert (get_friend_names(swarm["a"]), get_friend_names(swarm["b"])) == (["b"], ["a"])


def test_name_cannot_impersonate_id_or_use_homoglyphs():
    carol, mallory = "12D3KooWQx7abc" + "A" * 38, "12D3KooW" + "B" * 44
    with pytest.raises(InvalidInputError, match="Carol or Qx7abc"):
        resolve_peer_id("Qx7abc", {carol: "Carol", mallory: "Qx7abc"})
    assert build_labels({carol: "Alice", mallory: "\u0410lice"})[mallory].endswith("(BBBBBB)")
