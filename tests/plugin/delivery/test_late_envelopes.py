"""Envelopes that are delayed, reordered or replayed."""

import pytest
from support.mailboxes import (
    DAY,
    EnvelopeRecorder,
    FaultyMailbox,
    advance_clock,
    deliver_envelopes,
)
from support.peers import get_friend_names, get_suggested_labels


async def replay_all(swarm, recorder):
    for sender_id, receiver_id, data in [*recorder, *reversed(recorder)]:
        sender, receiver = swarm[swarm.label(sender_id)], swarm[swarm.label(receiver_id)]
        assert deliver_envelopes(sender, receiver, [data]) == [True]
    await swarm.settle()


@pytest.mark.parametrize("restarts", [False, True])
async def test_replay_does_not_undo_a_block(restarts, mailbox_swarm_of, monkeypatch):
    recorder = EnvelopeRecorder(monkeypatch)
    swarm = await mailbox_swarm_of("ann-bob bob-cy")
    assert await get_suggested_labels(swarm, "cy") == {"ann": {"bob"}}
    await swarm["ann"].block(swarm["cy"].peer_id)
    await swarm.settle()
    for user in swarm if restarts else ():
        await swarm.restart(user)
    await replay_all(swarm, recorder)
    assert await get_suggested_labels(swarm, "cy") == {}


async def test_replay_does_not_resume_an_ended_friendship(mailbox_swarm_of, monkeypatch):
    recorder = EnvelopeRecorder(monkeypatch)
    swarm = await mailbox_swarm_of("ann-bob")
    await swarm["ann"].block(swarm["bob"].peer_id)
    await swarm.settle()
    await replay_all(swarm, recorder)
    assert swarm["ann"].friends() == swarm["bob"].friends() == swarm["bob"].pending() == []


@pytest.mark.parametrize("is_first_delivery", [False, True])
async def test_late_unfriending_does_not_end_a_renewed_friendship(
    is_first_delivery, mailbox_swarm_of, monkeypatch
):
    swarm = await mailbox_swarm_of("ann-bob")
    recorder, mailbox = EnvelopeRecorder(monkeypatch), FaultyMailbox(swarm._network.mailbox_server)
    mailbox.loss = is_first_delivery
    await swarm["ann"].remove_friend(swarm["bob"].peer_id)
    await swarm.settle()
    assert get_friend_names(swarm["bob"]) == ["ann"] * is_first_delivery
    mailbox.loss = 0
    await swarm.befriend("ann", "bob")
    await advance_clock(swarm, 29 * DAY, 10 * DAY)
    await replay_all(swarm, recorder)
    assert (get_friend_names(swarm["ann"]), get_friend_names(swarm["bob"])) == (["bob"], ["ann"])


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0), (0, 2), (2,)])
async def test_reordered_digests_lose_no_suggestion(order, mailbox_swarm_of, monkeypatch):
    swarm = await mailbox_swarm_of("ann-bob bob-cy bob-dee bob-eve fay gus")
    recorder, envelopes = EnvelopeRecorder(monkeypatch), []
    ann, bob = swarm["ann"], swarm["bob"]
    ann.pause()
    for change in (
        lambda: swarm.befriend("bob", "fay"),
        lambda: bob.remove_friend(swarm["cy"].peer_id),
        lambda: swarm.befriend("bob", "gus"),
    ):
        await change()
        await swarm.settle()
        envelopes.append(recorder.get_envelopes(bob, ann)[-1])
    assert len(set(envelopes)) == 3
    deliver_envelopes(bob, ann, [envelopes[index] for index in order])
    ann.resume()
    await swarm.settle()
    assert set(await get_suggested_labels(swarm, "ann")) == {"dee", "eve", "fay", "gus"}


async def test_lost_unfriending_is_detected_from_refusals(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob")
    mailbox = FaultyMailbox(swarm._network.mailbox_server)
    mailbox.loss = 1
    await swarm["ann"].block(swarm["bob"].peer_id)
    await advance_clock(swarm, 28 * DAY, 7 * DAY)
    assert get_friend_names(swarm["bob"]) == ["ann"]
    await advance_clock(swarm, 4 * DAY)
    assert swarm["bob"].friends() == []


async def test_friendship_resumes_after_a_long_absence_and_an_expired_registration(
    mailbox_swarm_of,
):
    swarm = await mailbox_swarm_of("ann-bob bob-cy")
    swarm["ann"].pause()
    await advance_clock(swarm, 110 * DAY, 10 * DAY)
    assert swarm["bob"].pending() == [swarm["ann"].peer_id]
    swarm["ann"].resume()
    await advance_clock(swarm, 2 * DAY)
    assert get_friend_names(swarm["bob"]) == ["ann", "cy"]
    assert await get_suggested_labels(swarm, "ann") == {"cy": {"bob"}}
