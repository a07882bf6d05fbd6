"""Training of coordinates, and the estimates that they give."""

import math

import numpy as np
import pytest
import trio
from support.graphs import build_clustered_graph, parse_graph
from support.messages import FrameRecorder, build_digest, ignore_messages, inject_messages
from support.oracle import Oracle
from support.peers import get_identity

from commonfinder.plugin import InvalidInputError, Settings, UnknownError
from commonfinder.plugin.algorithms import sampling
from commonfinder.plugin.crypto import tags
from commonfinder.plugin.wire.suggestions import RerankRequest
from commonfinder.plugin.wire.training import (
    CARD_QUERY_DTYPE,
    CoordinateUpdate,
    SampleRequest,
    SampleResponse,
)
from commonfinder.sim_harness import (
    Graph,
    estimate_accuracy,
    karate_club,
    load_graph,
    open_swarm,
    top_ratio,
)
from commonfinder.sim_harness.accuracy import accuracy
from commonfinder.sim_harness.baselines.paper_mmmf import create_paper_predictor

HOUR = 3600


async def test_coordinates_predict_real_school_and_thresholds_are_never_sent(data):
    school = load_graph(data / "facebook100/Caltech36.mat")
    subgraph, recorder = school.subgraph(school.labels[:300]), FrameRecorder()
    async with open_swarm(subgraph, message_tap=recorder) as swarm:
        await swarm.settle()
        assert estimate_accuracy(swarm).top_ratio < 0.7
        learned = {user: [] for user in swarm}
        for rounds in (1, 11):
            await swarm.train(rounds)
            for user in swarm:
                learned[user].append(swarm[user]._components.trainer.model.thresholds[0])
        result = estimate_accuracy(swarm)
        assert result.nmae < min(0.3, accuracy(subgraph, create_paper_predictor(subgraph)).nmae / 4)
        assert result.top_ratio > 0.88
        assert await top_ratio(swarm, "estimate") == pytest.approx(result.top_ratio, abs=0.01)

        sent = {swarm[user].peer_id: [] for user in swarm}
        for sender, _, frame in recorder:
            sent[sender].append(frame)
        changed_count = 0
        for user, (early, late) in learned.items():
            sent_bytes = b"".join(sent[swarm[user].peer_id])
            changed_count += not np.array_equal(early, late)
            for dtype in ("<f4", ">f4", "<f8", ">f8"):
                for thresholds in (early, late):
                    raw, size = thresholds[:4].astype(dtype).tobytes(), int(dtype[2])
                    # Four bytes can match by chance, so match two floats or a msgpack float.
                    assert raw[: 2 * size] not in sent_bytes
                    assert (b"\xca" if size == 4 else b"\xcb") + raw[:size] not in sent_bytes
        assert changed_count > 250


async def test_coordinates_do_not_depend_on_thresholds():
    async def train_with_shift(shift):
        recorder = FrameRecorder()
        async with open_swarm(karate_club(), message_tap=recorder) as swarm:
            await swarm.settle()
            recorder.clear()
            for user in swarm:
                swarm[user]._components.trainer.model.thresholds[:] += shift
            await swarm.train(2)
            published = {message.coordinate for message in recorder.get_messages(CoordinateUpdate)}
            return published, swarm["0"].estimate(swarm["33"].coordinate).mutual

    (first, estimate), (other, shifted) = await train_with_shift(0), await train_with_shift(40)
    assert first == other
    assert estimate != shifted


async def test_coordinate_is_consistent_across_peers_and_restarts():
    async with open_swarm(karate_club()) as swarm:
        await swarm.train(5)
        me = swarm["16"]
        for seen in [*me.friends(), *await me.recommend()]:
            assert seen.coordinate == swarm[swarm.label(seen.peer_id)].coordinate
        for other in ("5", "0", "33"):  # a friend, a suggested person and a stranger
            result = await me.coordinate_of(swarm[other].peer_id, swarm[other].addresses)
            assert result == swarm[other].coordinate

        def get_training_state(peer):
            samples = peer._profile.samples
            return peer.coordinate, peer.estimate(swarm["0"].coordinate), dict(samples)

        before = get_training_state(me), await me.recommend(rank="estimate")
        assert before[0][2]
        await swarm.set_online("16", False)
        await swarm.restart("16")
        assert (
            get_training_state(swarm["16"]),
            await swarm["16"].recommend(rank="estimate"),
        ) == before


async def test_estimate_rank_returns_best_coordinate_scores_within_two_hops():
    graph = build_clustered_graph(120, 5, seed=7)
    async with open_swarm(graph, settings=Settings(cards=12)) as swarm:
        await swarm.train(6)
        for user in list(swarm)[::4]:
            me, candidates = swarm[user], Oracle(graph).get_candidates(user)
            actual = {label: me.estimate(swarm[label].coordinate).score for label in candidates}
            # A score that only one friend reports counts for at most two mutual friends.
            credited = {
                label: score if len(candidates[label]) > 1 else min(score, 2**0.6)
                for label, score in actual.items()
            }
            scores = sorted(credited.values(), reverse=True)
            result = [credited[s.name] for s in await me.recommend(10, "estimate")]
            assert result == pytest.approx(scores[:10], rel=2e-3)


async def test_stranger_who_is_not_public_refuses_coordinate():
    async with open_swarm(parse_graph("a b")) as swarm:
        await swarm["b"].set_consent(public=False)
        with pytest.raises(UnknownError):
            await swarm["a"].coordinate_of(swarm["b"].peer_id, swarm["b"].addresses)


@pytest.mark.parametrize("invalid", [b"", b"\1" * 31, b"\1" * 33, b"\x7f" * 32])
async def test_invalid_coordinate_is_ignored_and_link_stays_open(invalid):
    async with open_swarm(parse_graph("a-b")) as swarm:
        await swarm.settle()
        inject_messages(swarm["b"], swarm["a"], CoordinateUpdate(invalid))
        await swarm.settle()
        (friend,) = swarm["a"].friends()
        assert (friend.online, friend.coordinate) == (True, swarm["b"].coordinate)


async def test_estimate_rejects_invalid_coordinate():
    async with open_swarm(parse_graph("a")) as swarm:
        for invalid in (None, "text", [1.0] * 31, [math.nan] * 32, [math.inf] * 32, [5.0] * 32):
            with pytest.raises(InvalidInputError, match="coordinate"):
                swarm["a"].estimate(invalid)
        assert await swarm["a"].train() == 0


def get_sampled_tags(peer, provider):
    samples = peer._profile.samples.get(provider.peer_id, ())
    return tags.unpack(b"".join(sample.tags for sample in samples)).tolist()


async def test_samples_respect_blocks_consent_and_privacy():
    recorder = FrameRecorder()
    async with open_swarm(
        parse_graph("me-b b-ok b-blocker b-hidden b-private"), message_tap=recorder
    ) as swarm:
        me, b = swarm["me"], swarm["b"]
        await swarm.train(2)
        assert len(get_sampled_tags(me, b)) == 4
        await swarm["blocker"].block(me.peer_id)
        await swarm["hidden"].set_consent(discoverable=False)
        await swarm["private"].set_private(b.peer_id)
        await swarm.train(1)
        assert len(get_sampled_tags(me, b)) == 1
        queries = []
        for label in ("ok", "blocker", "hidden", "private"):
            opening = tags.derive_opening(get_identity(swarm[label]).listing_key, me.peer_id)
            queries.append((tags.compute_tag(opening, swarm[label].peer_id), 0))
        inject_messages(me, b, SampleRequest(99, (), np.array(queries, CARD_QUERY_DTYPE).tobytes()))
        await swarm.settle()
        response = recorder.get_messages(SampleResponse, b, me)[-1]
        assert [*map(bool, response.card_coordinates)] == [True] + [False] * 3
        assert [tags.unpack(sample.tags).item() for sample in response.samples] == [queries[0][0]]
        received = b"".join(frame for _, to, frame in recorder if to == me.peer_id)
        assert get_identity(swarm["ok"]).filter_opening not in received


async def test_samples_from_unresponsive_friend_are_replaced(autojump_clock, monkeypatch):
    monkeypatch.setattr(sampling, "GROUP_COUNT", 16)
    links = [(hub, f"{hub}{n}") for hub in "xyz" for n in range(8)] + [("me", hub) for hub in "xyz"]
    settings = Settings(training_interval=None, cards=0)
    async with open_swarm(Graph.from_links(links), settings=settings) as swarm:
        me = swarm["me"]
        await swarm.settle()
        await me.train()

        def count_samples():
            return {hub: len(get_sampled_tags(me, swarm[hub])) for hub in "xyz"}

        spare, working, unresponsive = sorted("xyz", key=count_samples().get)
        assert count_samples() == {spare: 0, working: 8, unresponsive: 8}
        ignore_messages(swarm[unresponsive], SampleRequest)
        for _ in range(6):
            await me.train()
        assert count_samples() == {spare: 8, working: 8, unresponsive: 0}


async def test_background_training_converges_and_resumes_on_change(autojump_clock):
    recorder = FrameRecorder()
    async with open_swarm(karate_club(), message_tap=recorder) as swarm:
        await swarm.settle()
        assert not recorder.get_messages(SampleRequest)
        await trio.sleep(HOUR)
        assert estimate_accuracy(swarm).top_ratio > 0.9
        await trio.sleep(47 * HOUR)
        recorder.clear()
        await trio.sleep(24 * HOUR)
        assert not recorder
        before = swarm["16"].coordinate
        for other in ("32", "33", "31", "2"):
            await swarm.befriend("16", other)
        await trio.sleep(120)
        assert swarm["16"].coordinate != before


async def test_frequent_digest_changes_do_not_exceed_training_quota(autojump_clock):
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("me-f f-c"), message_tap=recorder) as swarm:
        for minute in range(6 * 60):
            await trio.sleep(60)
            inject_messages(swarm["f"], swarm["me"], build_digest(2 + minute % 2, b""))
            if minute == 4 * 60:
                assert recorder.get_messages(RerankRequest, swarm["me"])
                recorder.clear()
        assert (
            len(recorder.get_messages(SampleRequest, swarm["me"])) < 80
        )  # 120 or more without the quota
