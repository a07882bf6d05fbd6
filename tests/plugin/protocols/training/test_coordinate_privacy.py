"""What strangers and friends' friends receive about a user's coordinate and filter."""

import numpy as np
import pytest
import trio
from msgspec.structs import replace
from support.graphs import build_clustered_graph, format_star, parse_graph
from support.messages import FrameRecorder, inject_messages, rewrite_messages
from support.oracle import Oracle
from support.peers import get_backup_records

from commonfinder.plugin import Consent, Settings, UnknownError
from commonfinder.plugin.algorithms.pick_scores import combine_pick_scores
from commonfinder.plugin.crypto import tags
from commonfinder.plugin.protocols.suggestions.digest_publisher import SCORING_COORDINATE_BURST
from commonfinder.plugin.wire.friendship import FriendshipUpdate, RecoveryRequest
from commonfinder.plugin.wire.suggestions import (
    PICK_DTYPE,
    FilterRequest,
    FilterResponse,
    PickList,
    RerankRequest,
)
from commonfinder.plugin.wire.training import (
    CARD_QUERY_DTYPE,
    CoordinateRequest,
    CoordinateResponse,
    CoordinateUpdate,
    SampleRequest,
)
from commonfinder.sim_harness import open_swarm
from commonfinder.transport import Message

DAY = 86_400
NON_PUBLIC = Consent(discoverable=True, introducer=True, searchable=True)
SETTINGS = Settings(training_interval=None)


def get_groups(peer, provider):
    return [
        set(tags.unpack(each.tags).tolist()) for each in peer._profile.samples[provider.peer_id]
    ]


async def query_as_stranger(swarm, recorder, label):
    stranger, target = swarm["stranger"], swarm[label]
    await stranger._driver.transport.connect(target.peer_id, target.addresses)
    await swarm.settle()
    recorder.clear()
    inject_messages(stranger, target, FilterRequest(), CoordinateRequest())
    await swarm.settle()
    return recorder.get_messages(Message, target, stranger)


async def test_every_refusal_to_stranger_is_identical():
    recorder, frames = FrameRecorder(), FrameRecorder()
    graph = parse_graph("default-f hidden-f blocker-f stranger-f")
    async with open_swarm(graph, consent=NON_PUBLIC, tap=frames, message_tap=recorder) as swarm:
        await swarm["hidden"].set_consent(discoverable=False)
        await swarm["blocker"].set_consent(public=True)
        await swarm["blocker"].block(swarm["stranger"].peer_id)
        sizes = set()
        for label in ("default", "hidden", "blocker"):
            responses = await query_as_stranger(swarm, recorder, label)
            assert responses == [CoordinateResponse(b""), FilterResponse(None, ())]
            pair = swarm[label].peer_id, swarm["stranger"].peer_id
            sizes.add(tuple(len(frame) for *ids, frame in frames if tuple(ids) == pair))
        assert len(sizes) == 1


async def test_successive_public_filters_differ_equally_with_or_without_change():
    recorder = FrameRecorder()
    async with open_swarm(parse_graph("a-f stranger-f new"), message_tap=recorder) as swarm:
        filters = []
        for has_new_friend in (False, False, True):
            if has_new_friend:
                await swarm.befriend("a", "new")
            _, response = await query_as_stranger(swarm, recorder, "a")
            filters.append(int.from_bytes(response.slices[0]))
        # Independent slices differ in half of their 4,096 bits, with a deviation of 32.
        distances = [(filters[1] ^ other).bit_count() for other in filters[::2]]
        assert distances == [pytest.approx(2048, abs=160)] * 2
        assert await swarm["stranger"].mutual_friends(swarm["a"].peer_id) == [swarm["f"].peer_id]


@pytest.mark.parametrize("is_public", [False, True])
async def test_coordinate_reaches_friends_friend_only_if_public(is_public):
    recorder, graph = FrameRecorder(), parse_graph(f"me-hub {format_star('hub', 6)} 0-1 1-2 3-4")
    consent = Consent(True, True, True, is_public)
    async with open_swarm(graph, consent=consent, message_tap=recorder) as swarm:
        me, hub = swarm["me"], swarm["hub"]
        await swarm.train(2)
        queries = [(tag, 0) for tag in me._components.digests.counted_tags[hub.peer_id].tolist()]
        inject_messages(
            me, hub, SampleRequest(1, (), np.array(queries, CARD_QUERY_DTYPE).tobytes())
        )
        await swarm.settle()
        received = b"".join(frame for _, to, frame in recorder if to == me.peer_id)
        assert get_groups(me, hub)
        for label in "012345":
            history = recorder.get_messages(CoordinateUpdate, swarm[label], hub)
            assert any(update.coordinate in received for update in history) == is_public
            assert swarm[label]._components.filter_publisher._filter.slices[0] not in received
        assert [bool(s.coordinate) for s in await me.recommend()] == [is_public] * 6


async def test_turning_public_off_removes_coordinate_from_cached_card():
    async with open_swarm(parse_graph("me-f f-owner")) as swarm:
        await swarm.train(1)
        assert (await swarm["me"].recommend())[0].coordinate
        await swarm["owner"].set_consent(public=False)
        await swarm.train(1)
        assert (await swarm["me"].recommend())[0].coordinate is None
        assert get_groups(swarm["me"], swarm["f"]) == []
        with pytest.raises(UnknownError):
            await swarm["me"].coordinate_of(swarm["owner"].peer_id, swarm["owner"].addresses)


async def test_provider_bounds_samples_and_replaces_them_slowly(autojump_clock):
    graph = parse_graph(f"me-hub {format_star('hub', 40)}")
    settings = Settings(cards=0, training_interval=None)
    async with open_swarm(graph, settings=settings, consent=NON_PUBLIC) as swarm:
        hub = swarm["hub"]

        async def fetch_groups():
            await swarm.settle()
            await swarm["me"].train()
            return get_groups(swarm["me"], swarm["hub"])

        groups = await fetch_groups()
        assert [*map(len, groups)] == [4] * 8
        assert len(set.union(*groups)) == 32
        await swarm["me"].remove_friend(hub.peer_id)
        await swarm.settle()
        await swarm.befriend("me", "hub")
        await swarm.restart("hub")
        assert await fetch_groups() == groups

        member_id = swarm["hub"]._profile.sample_groups[swarm["me"].peer_id][0].member_ids[0]
        await swarm[swarm.label(member_id)].set_consent(discoverable=False)
        assert await fetch_groups() == groups[1:]
        swarm["hub"]._profile.sample_groups[swarm["me"].peer_id][0].created_at -= 30 * DAY
        *retained, replacement = await fetch_groups()
        assert (retained, len(replacement)) == (groups[1:], 4)


async def test_mean_does_not_follow_movement_of_one_member():
    async with open_swarm(
        parse_graph(f"me-hub {format_star('hub', 4)}"), consent=NON_PUBLIC
    ) as swarm:
        means = []
        for label in ("", "0", "1"):
            if label:
                inject_messages(swarm[label], swarm["hub"], CoordinateUpdate(b"\x20" * 32))
            await swarm.settle()
            await swarm["me"].train()
            means.append(swarm["me"]._profile.samples[swarm["hub"].peer_id][0].coordinate)
        assert means[0] == means[1] != means[2]


@pytest.mark.parametrize(("is_public", "expected"), [(True, 12), (False, SCORING_COORDINATE_BURST)])
async def test_chosen_coordinates_reveal_few_dimensions(is_public, expected):
    recorder, consent = FrameRecorder(), Consent(True, True, True, is_public)
    async with open_swarm(
        parse_graph("me-f f-owner"), consent=consent, message_tap=recorder
    ) as swarm:
        await swarm.settle()
        inject_messages(swarm["owner"], swarm["f"], CoordinateUpdate(bytes(range(1, 33))))
        for revision, probe in enumerate(24 * np.eye(32, dtype=np.int8)[:12], 1):
            messages = CoordinateUpdate(probe.tobytes()), RerankRequest(revision, 1)
            inject_messages(swarm["me"], swarm["f"], *messages)
            await swarm.settle()
        picks = b"".join(m.picks for m in recorder.get_messages(PickList, swarm["f"], swarm["me"]))
        revealed = np.rint(24 * np.frombuffer(picks, PICK_DTYPE)["score"])
        assert set(revealed.tolist()) == set(range(1, expected + 1))


@pytest.mark.parametrize(
    ("mutual_count", "reports", "expected"),
    [
        (1, [1.2], 1.2),
        (1, [60_000], 2**0.6),
        (2, [1.7, 60_000], 3**0.6),
        (2, [1.7, -60_000], 1.7),
        (2, [2.5, -60_000], 3**0.6),
        (3, [2.5, 2.5, 60_000], 2.5),
        (3, [2.5, 2.5, -60_000], 2.5),
    ],
)
def test_one_report_moves_score_only_to_limit_of_count(mutual_count, reports, expected):
    queries, counts = np.array([7, 9], np.uint64), np.array([mutual_count, 50])
    picked_tags = np.full(len(reports), 7, np.uint64)
    picked, unpicked = combine_pick_scores(queries, counts, picked_tags, np.array(reports))
    assert picked == pytest.approx(expected, abs=1e-5)
    assert unpicked < 0


async def test_friend_who_inflates_and_repeats_picks_does_not_fill_top_five():
    graph = build_clustered_graph(30, 5, seed=3)
    links = " ".join(f"{a}-{b}" for a, b in graph.links())
    graph = parse_graph(f"{links} 20-liar {format_star('liar', 6, 'fake')}")
    async with open_swarm(graph, consent=NON_PUBLIC) as swarm:

        def inflate_scores(message):
            picks = np.frombuffer(message.picks * 2, PICK_DTYPE).copy()
            picks["score"] = 60_000
            return replace(message, picks=picks.tobytes())

        rewrite_messages(swarm["liar"], PickList, inflate_scores)
        await swarm.train(5)
        assert set(swarm["20"]._profile.picks[swarm["liar"].peer_id].scores) == {60_000}
        candidates = Oracle(graph).get_candidates("20")
        assert all(len(candidates[s.name]) > 1 for s in await swarm["20"].recommend(5, "estimate"))


async def test_restored_backup_discloses_nothing_to_friend_blocked_since(autojump_clock):
    recorder, graph = FrameRecorder(), parse_graph("me-blocked me-a me-b a-x stranger")
    async with open_swarm(graph, settings=SETTINGS, message_tap=recorder) as swarm:
        await swarm.settle()
        backup = get_backup_records(swarm["me"])
        swarm["blocked"].pause()
        await swarm["me"].block(swarm["blocked"].peer_id)
        await swarm.settle()
        for label in "ab":
            swarm[label].pause()
        await swarm.restart("me", backup)
        recorder.clear()
        swarm["blocked"].resume()
        await trio.sleep(600)
        assert swarm["me"].recovering
        assert {*map(type, recorder.get_messages(Message, swarm["me"]))} <= {
            RecoveryRequest,
            FriendshipUpdate,
        }
        responses = await query_as_stranger(swarm, recorder, "me")
        assert responses == [CoordinateResponse(b""), FilterResponse(None, ())]
        for label in "ab":
            swarm[label].resume()
        await trio.sleep(600)
        assert (swarm["me"].recovering, swarm["me"].blocked()) == (
            False,
            [swarm["blocked"].peer_id],
        )
        assert swarm["blocked"].friends() == []
        sent = recorder.get_messages(Message, swarm["me"], swarm["blocked"])
        assert {*map(type, sent)} <= {RecoveryRequest, FriendshipUpdate}
