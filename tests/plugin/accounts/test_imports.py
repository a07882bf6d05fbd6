"""`set_contacts` and `set_friends` give the same guarantees."""

import pytest
import trio
from support.graphs import format_star
from support.peers import get_friend_names

from commonfinder.plugin import ImportReport


def get_key(peer):
    return peer.account or peer.peer_id


async def import_list(peer, friends, extra_entries=(), private=()):
    private_keys = list(map(get_key, private))
    if peer.account:
        return await peer.set_contacts(
            [*map(get_key, friends), *extra_entries], private=private_keys
        )
    entries = {each.peer_id: each.addresses for each in friends} | dict.fromkeys(extra_entries, ())
    return await peer.set_friends(entries, private=private_keys)


pytestmark = pytest.mark.parametrize(
    "options", [{}, {"mailbox": True}, {"app_channel": True}], ids=["live", "mailbox", "app"]
)


@pytest.mark.parametrize("delay_seconds", [0, 5, 86_400])
async def test_friendships_resume_after_empty_import(swarm_of, options, delay_seconds):
    swarm = await swarm_of(format_star("hub", 5), **options)
    hub, leaves = swarm["hub"], [swarm[str(index)] for index in range(5)]
    assert sorted((await import_list(hub, [])).removed) == sorted(map(get_key, leaves))
    if delay_seconds:
        await trio.sleep(delay_seconds)
        await swarm.settle()
        assert [peer.friends() for peer in (hub, *leaves)] == [[]] * 6
        await swarm.restart("hub")
        hub = swarm["hub"]
    assert await import_list(hub, leaves) == ImportReport(list(map(get_key, leaves)), [], {})
    await trio.sleep(120)
    await swarm.settle()
    assert get_friend_names(hub) == list("01234")
    assert [len(await leaf.recommend()) for leaf in leaves] == [4] * 5


async def test_local_decisions_survive_dropping_and_listing_again(swarm_of, options):
    swarm = await swarm_of("a-hub hub-z", **options)
    a, hub, z = swarm["a"], swarm["hub"], swarm["z"]
    await hub.set_private(get_key(z))
    await hub.set_trust(get_key(z), 0.123)
    await hub.set_nickname(get_key(z), "Zed")
    for friends in ([a], [a, z]):
        await import_list(hub, friends)
        await trio.sleep(120)
        await swarm.settle()
        assert (await a.recommend(), await z.recommend()) == ([], [])
    assert [(each.private, each.nickname) for each in hub.friends()] == [
        (False, None),
        (True, "Zed"),
    ]
    assert hub.trust(get_key(z)).trust == pytest.approx(0.123, abs=0.01)


async def test_import_marks_friend_private_from_start(swarm_of, options):
    swarm = await swarm_of("a-hub y-z", **options)
    a, hub, y, z = (swarm[label] for label in ("a", "hub", "y", "z"))
    received_count = len(swarm.received("a"))
    await import_list(z, [y, hub])
    await import_list(hub, [a, z], private=[z])
    await trio.sleep(120)
    await swarm.settle()
    assert [(each.name, each.private) for each in hub.friends()] == [("a", False), ("z", True)]
    assert (await a.recommend(), await z.recommend()) == ([], [])
    digests = [each.message for each in swarm.received("a")[received_count:]]
    assert not any(getattr(message, "added", b"") for message in digests)


async def test_blocked_and_invalid_entries_are_skipped_and_reported(swarm_of, options):
    swarm = await swarm_of("a-hub hub-z y-z", **options)
    a, hub, y, z = (swarm[label] for label in ("a", "hub", "y", "z"))
    await hub.block(get_key(z))
    report = await import_list(hub, [a, y, z, hub], ["", "\x1b[2J", 5])
    assert (report.added, report.removed) == ([get_key(y)], [])
    assert report.skipped.keys() == {get_key(z), get_key(hub), "", "\x1b[2J", "5"}
    assert "blocked" in report.skipped[get_key(z)]
    assert (get_friend_names(hub), hub.blocked()) == (["a"], [z.peer_id])
