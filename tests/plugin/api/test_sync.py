"""Which dials `Peer.sync` makes, and how long it waits for them."""

import pytest
import trio
from support.mailboxes import set_online_users
from support.peers import get_friend_names

from commonfinder.transport import MemoryNetwork, UnreachableError
from commonfinder.transport.memory import MemoryTransport

DIAL_TIMEOUT_SECONDS = 20


@pytest.mark.parametrize("user_without_mailbox", [None, "ann", "bob"])
async def test_sync_waits_for_a_dial_timeout_only_if_a_mailbox_is_missing(
    user_without_mailbox, swarm_of, monkeypatch
):
    async def time_out(*_):
        await trio.sleep(DIAL_TIMEOUT_SECONDS)
        raise UnreachableError("timed out")

    swarm = await swarm_of("ann-bob", mailbox=True)
    if user_without_mailbox:
        await swarm[user_without_mailbox].set_mailboxes([])
    await swarm.settle()
    await set_online_users(swarm, "ann")
    monkeypatch.setattr(MemoryTransport, "connect", time_out)
    await swarm["ann"].set_name("Anna")
    started_at = trio.current_time()
    await swarm["ann"].sync()
    has_waited = trio.current_time() - started_at >= DIAL_TIMEOUT_SECONDS
    assert has_waited == bool(user_without_mailbox)
    expected_status = "waiting" if user_without_mailbox == "bob" else "sent"
    assert swarm["ann"].get_delivery_status() == expected_status


async def test_sync_dials_a_person_whose_acceptance_it_receives(swarm_of, monkeypatch):
    swarm = await swarm_of("ann-bob bob-cat")
    await swarm.settle()
    ann, cat = swarm["ann"], swarm["cat"]
    await ann.request_friend(cat.peer_id)
    await swarm.settle()
    await set_online_users(swarm, "bob", "cat")
    await cat.accept(ann.peer_id)
    await swarm.settle()
    monkeypatch.setattr(MemoryNetwork, "_queue_dial", lambda *_: None)  # no background dials
    ann.resume()
    await ann.sync()
    assert "cat" in get_friend_names(ann)
