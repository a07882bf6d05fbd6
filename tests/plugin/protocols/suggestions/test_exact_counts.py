"""Mutual friend counts and scores, compared with the oracle."""

import os

import pytest
import trio
from support.graphs import build_clustered_graph, parse_graph
from support.messages import FrameRecorder
from support.oracle import Oracle, assert_top_ten_exact
from support.peers import get_suggested_labels

from commonfinder.plugin import Settings
from commonfinder.sim_harness import karate_club, load_graph, open_swarm

long_test = pytest.mark.skipif(
    not os.environ.get("COMMONFINDER_LONG"), reason="slow: set COMMONFINDER_LONG=1"
)


@pytest.mark.parametrize(
    ("name", "user_count"),
    [
        ("Caltech36", 400),
        pytest.param("Caltech36", None, marks=long_test),
        pytest.param("Reed98", None, marks=long_test),
        pytest.param("Haverford76", None, marks=long_test),
    ],
)
async def test_top_ten_is_exact_for_every_user_of_real_school(data, name, user_count):
    school = load_graph(data / "facebook100" / f"{name}.mat")
    school = school.subgraph(school.labels[:user_count])
    async with open_swarm(school) as swarm:
        await swarm.settle()
        await assert_top_ten_exact(swarm, Oracle(school))


async def test_top_ten_is_exact_for_sixty_libp2p_peers():
    graph = build_clustered_graph(60, 3, seed=1)
    async with open_swarm(graph, "libp2p") as swarm:
        await swarm.settle()
        await assert_top_ten_exact(swarm, Oracle(graph))
        await swarm.set_online("0", False)
        await swarm.restart("1")
        await swarm.set_online("0", True)
        await swarm.settle()
        await assert_top_ten_exact(swarm, Oracle(graph))
        assert all(friend.online for user in "01" for friend in swarm[user].friends())


async def test_results_are_unchanged_offline_and_after_restart():
    graph = build_clustered_graph(80, 4, seed=3)
    async with open_swarm(graph) as swarm:

        async def collect_results():
            return {
                user: [await swarm[user].recommend(20, rank) for rank in ("best", "mutual")]
                + [await swarm[user].mutual_friends(f.peer_id) for f in swarm[user].friends()]
                for user in swarm
            }

        await swarm.settle()
        before = await collect_results()
        for user in swarm:
            await swarm.set_online(user, False)
        await swarm.settle()
        assert not any(friend.online for user in swarm for friend in swarm[user].friends())
        assert await collect_results() == before
        for user in swarm:
            await swarm.restart(user)
        assert await collect_results() == before
        await assert_top_ten_exact(swarm, Oracle(graph))


async def test_mutual_friends_is_exact_for_friends_suggestions_and_strangers():
    graph = karate_club()
    oracle = Oracle(graph)
    async with open_swarm(graph, settings=Settings(cards=3)) as swarm:
        await swarm.settle()
        for user in ("0", "16", "33"):
            for other in set(swarm) - {user}:
                result = await swarm[user].mutual_friends(
                    swarm[other].peer_id, swarm[other].addresses
                )
                assert set(map(swarm.label, result)) == oracle.get_mutual_friends(user, other)


async def test_multi_slice_filter_stays_exact_after_removals():
    shared = [f"s{n}" for n in range(205)]
    async with open_swarm(parse_graph("a-b " + " ".join(f"a-{s} b-{s}" for s in shared))) as swarm:
        await swarm.settle()
        for removed in shared[:7]:
            await swarm["b"].remove_friend(swarm[removed].peer_id)
        await swarm.settle()
        result = await swarm["a"].mutual_friends(swarm["b"].peer_id)
        assert set(map(swarm.label, result)) == set(shared[7:])


async def test_sync_fetches_requested_card_count():
    graph = parse_graph(" ".join(f"hub-{n}" for n in range(150)))
    async with open_swarm(graph, settings=Settings(cards=5)) as swarm:
        await swarm.settle()
        assert len(await get_suggested_labels(swarm, "0")) == 5
        await swarm["0"].sync(cards=140)
        assert len(await get_suggested_labels(swarm, "0")) == 140


async def test_dismissals_refill_shortlist():
    graph = parse_graph(" ".join(f"hub-{n}" for n in range(10)))
    async with open_swarm(graph, settings=Settings(cards=3)) as swarm:
        seen = []
        for _ in range(4):
            await swarm.settle()
            for suggestion in await swarm["0"].recommend(10):
                seen.append(suggestion.name)
                await swarm["0"].dismiss(suggestion.peer_id)
        assert sorted(seen) == list("123456789")


async def test_same_seed_gives_same_suggestions():
    async def collect_suggestions(seed):
        async with open_swarm(karate_club(), seed=seed) as swarm:
            await swarm.settle()
            return [await swarm[user].recommend(5) for user in swarm]

    assert (
        await collect_suggestions(4) == await collect_suggestions(4) != await collect_suggestions(5)
    )


async def test_idle_peers_send_no_messages(autojump_clock):
    recorder = FrameRecorder()
    async with open_swarm(
        karate_club(), settings=Settings(training_interval=None), message_tap=recorder
    ) as swarm:
        await swarm.settle()
        recorder.clear()
        await trio.sleep(5 * 24 * 3600)
        await swarm.settle()
        assert not recorder
