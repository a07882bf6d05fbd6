"""Suggestions from digests that are truncated to `digest_width` tags."""

import pytest
import trio
from support.graphs import build_clustered_graph, format_star, parse_graph
from support.messages import FrameRecorder, ignore_messages
from support.oracle import Oracle
from support.peers import get_suggested_labels

from commonfinder.plugin import Settings, wire_codec
from commonfinder.plugin.wire.suggestions import ConfirmationRequest, DigestUpdate, FilterUpdate
from commonfinder.sim_harness import open_swarm, top_ratio


async def count_inexact_suggestions(swarm, oracle):
    """Also assert that an exact count equals the oracle's, and that no count exceeds it."""
    inexact_count = 0
    for user in swarm:
        expected = oracle.get_candidates(user)
        for suggestion in await swarm[user].recommend(10, "mutual"):
            via, true_via = (
                set(map(swarm.label, suggestion.via)),
                expected[swarm.label(suggestion.peer_id)],
            )
            assert via == true_via if suggestion.exact else via <= true_via
            inexact_count += not suggestion.exact
    return inexact_count


async def test_metered_counts_stay_exact_after_changes():
    graph = build_clustered_graph(120, 8, seed=8)
    oracle, recorder = Oracle(graph), FrameRecorder()
    async with open_swarm(graph, settings=Settings.metered(), message_tap=recorder) as swarm:
        await swarm.train(8)
        assert max(len(update.added) for update in recorder.get_messages(DigestUpdate)) == 80
        assert await top_ratio(swarm) > 0.98
        assert await count_inexact_suggestions(swarm, oracle) == 0
        for user in ("0", "1", "2"):
            removed = graph.friends(user)[-1]
            await swarm[user].remove_friend(swarm[removed].peer_id)
            oracle.remove_friendship(user, removed)
            await swarm.befriend(user, "119")
            oracle.add_friendship(user, "119")
            await swarm.restart(user)
        await swarm.settle()
        assert await count_inexact_suggestions(swarm, oracle) == 0
        for suggestion in await swarm["50"].recommend():
            expected = oracle.compute_share_score(
                "50", oracle.get_candidates("50")[swarm.label(suggestion.peer_id)]
            )
            assert suggestion.score == pytest.approx(expected, 1e-4)


async def test_count_is_inexact_until_offline_friend_confirms():
    graph = parse_graph(f"me-hub me-f f hub-c {format_star('hub', 200, 'hub')}")
    async with open_swarm(graph, settings=Settings(digest_width=1)) as swarm:
        await swarm.settle()
        assert "c" not in await get_suggested_labels(swarm, "me")
        await swarm.set_online("hub", False)
        await swarm.befriend("f", "c")
        await swarm.settle()

        async def get_count_for_c():
            (suggestion,) = [item for item in await swarm["me"].recommend() if item.name == "c"]
            return suggestion.mutual, suggestion.exact

        assert await get_count_for_c() == (1, False)
        await swarm.set_online("hub", True)
        await swarm.settle()
        assert await get_count_for_c() == (2, True)
        await swarm["c"].remove_friend(swarm["hub"].peer_id)
        await swarm.settle()
        assert await get_count_for_c() == (1, True)


async def test_missing_confirmation_does_not_delay_cards(autojump_clock):
    graph = parse_graph(f"me-hub me-f f-c {format_star('hub', 30, 'hub')}")
    async with open_swarm(graph, settings=Settings(digest_width=5)) as swarm:
        ignore_messages(swarm["hub"], ConfirmationRequest)
        await trio.sleep(10)
        assert [s.exact for s in await swarm["me"].recommend() if s.name == "c"] == [False]


async def test_digest_size_is_independent_of_friend_count():
    recorder = FrameRecorder()
    graph = parse_graph(
        f"me-few me-many {format_star('few', 20, 'few')} {format_star('many', 300, 'many')}"
    )
    async with open_swarm(graph, settings=Settings.metered(), message_tap=recorder) as swarm:
        await swarm.settle()
        me = swarm["me"]
        digests = [*map(wire_codec().frame, recorder.get_messages(DigestUpdate, receiver=me))]
        assert len(digests) == 2
        assert len(digests[0]) == len(digests[1]) < 110
        assert not recorder.get_messages(FilterUpdate, receiver=me)
        assert await me.mutual_friends(swarm["many"].peer_id) == []


async def test_dismissals_page_through_truncated_digest():
    async with open_swarm(
        parse_graph(f"me-hub {format_star('hub', 35, 'hub')}"), settings=Settings.metered()
    ) as swarm:
        seen = []
        for _ in range(6):
            await swarm.settle()
            for suggestion in await swarm["me"].recommend(10):
                seen.append(suggestion.name)
                await swarm["me"].dismiss(suggestion.peer_id)
        assert sorted(seen) == sorted(f"hub{n}" for n in range(35))


async def test_coordinate_drift_rarely_changes_digests():
    recorder = FrameRecorder()
    async with open_swarm(
        build_clustered_graph(80, 8, seed=9), settings=Settings.metered(), message_tap=recorder
    ) as swarm:
        await swarm.train(4)
        initial_update_count, before = (
            len(recorder.get_messages(DigestUpdate)),
            swarm["0"].coordinate,
        )
        recorder.clear()
        for _ in range(4):
            for user in swarm:
                await swarm[user].train()
        assert swarm["0"].coordinate != before
        assert not recorder.get_messages(DigestUpdate)
        await swarm.train(8)
        recorder.clear()
        await swarm.train(3)
        assert len(recorder.get_messages(DigestUpdate)) < initial_update_count / 100
