"""Messages that are merged, deferred or not repeated."""

from collections import Counter

from support.mailboxes import DAY, HOUR, EnvelopeRecorder, advance_clock, run_sessions

from commonfinder.plugin.core import publisher
from commonfinder.plugin.delivery import outbox
from commonfinder.plugin.wire.friendship import GrantUpdate
from commonfinder.plugin.wire.suggestions import DigestUpdate
from commonfinder.sim_harness import Graph


def count_sealed_messages(monkeypatch):
    counts, encode_payload = Counter(), outbox.encode_payload

    def count_and_encode(payload):
        counts.update(type(entry.message) for entry in payload.entries)
        return encode_payload(payload)

    monkeypatch.setattr(outbox, "encode_payload", count_and_encode)
    return counts


def get_cached_expiry(peer):
    (cached,) = peer._profile.cards.values()
    return cached.card.expires


async def test_offer_is_sent_once_on_a_link(swarm_of, monkeypatch):
    counts = count_sealed_messages(monkeypatch)
    swarm = await swarm_of("a-b")
    await swarm.settle()
    assert [len(swarm[user].friends()) for user in "ab"] == [1, 1]
    assert counts[GrantUpdate] == 2


async def test_digests_wait_for_a_backlog_of_offers(swarm_of, monkeypatch):
    monkeypatch.setattr(publisher, "_MAX_PEERS_PER_STEP", 2)
    counts, leaf_count = count_sealed_messages(monkeypatch), 20
    swarm = await swarm_of(Graph.from_links(("hub", str(leaf)) for leaf in range(leaf_count)))
    await swarm.settle()
    assert len(await swarm["0"].recommend(leaf_count)) == leaf_count - 1
    assert 2 * leaf_count <= counts[DigestUpdate] < 3 * leaf_count


async def test_card_renewal_is_deferred_and_a_rename_is_not(mailbox_swarm_of, monkeypatch):
    swarm = await mailbox_swarm_of("a-b b-c")
    await run_sessions(swarm, 6)
    expiry, recorder = get_cached_expiry(swarm["a"]), EnvelopeRecorder(monkeypatch)
    await swarm["c"].set_name("c")  # issues a card that differs only in its expiry
    await run_sessions(swarm, 2, interval_seconds=12 * HOUR)
    assert recorder.get_envelopes(swarm["b"], swarm["a"]) == []
    await advance_clock(swarm, 3 * DAY)
    await run_sessions(swarm, 2)
    assert get_cached_expiry(swarm["a"]) > expiry

    await swarm["c"].set_name("renamed")
    await run_sessions(swarm, 1, ["c", "b", "a"])
    assert [each.name for each in await swarm["a"].recommend()] == ["renamed"]
