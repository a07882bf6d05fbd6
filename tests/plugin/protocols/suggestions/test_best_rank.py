"""`rank="best"` on real peers: the model, the ages of links, reasons, and a lying friend."""

import numpy as np
import pytest
import trio
from support.graphs import build_clustered_graph, format_star, parse_graph
from support.oracle import Oracle
from support.peers import get_identity

from commonfinder.plugin import Reason, Settings
from commonfinder.plugin.algorithms.ranking_features import compute_features, select_pool
from commonfinder.plugin.algorithms.ranking_model import PROTECTED_COUNT
from commonfinder.plugin.crypto import tags
from commonfinder.plugin.limits import DAY
from commonfinder.plugin.protocols.suggestions import scorer
from commonfinder.sim_harness import Graph, open_swarm
from commonfinder.sim_harness.ego_networks import EgoNetworkBuilder
from commonfinder.sim_harness.experiments.link_prediction import OURS, score_candidates


def create_builder(swarm, graph, user):
    """Return a builder that breaks ties in the order of the tags that `user` receives."""
    user_tags = [
        tags.compute_tag(
            tags.derive_opening(get_identity(swarm[label]).listing_key, swarm[user].peer_id),
            swarm[label].peer_id,
        )
        for label in graph.labels
    ]
    return EgoNetworkBuilder(graph, np.array(user_tags, np.uint64).argsort().argsort())


def compute_pool_features(ego, is_candidate):
    return compute_features(
        ego, select_pool(ego, ego.tag_index.sum_by_tag(ego.weights), is_candidate)
    )


async def assert_peer_matches_experiment(swarm, graph, user):
    peer, builder = swarm[user], create_builder(swarm, graph, user)
    ego = peer._components.scorer.build_ego_network()
    is_candidate = ~tags.contains_each(
        ego.tag_index.tags, peer._components.digests.get_friend_tags()
    )
    np.testing.assert_allclose(
        compute_pool_features(ego, is_candidate),
        compute_pool_features(*builder.build_network(graph.index(user))),
        atol=1e-3,
    )
    candidates, scores = score_candidates(builder, graph.index(user))
    expected = dict(zip((graph.labels[each] for each in candidates), scores[OURS], strict=True))
    top_scores = pytest.approx(sorted(expected.values(), reverse=True)[:10], 1e-3)
    result = await peer.recommend(10)
    assert [expected[swarm.label(item.peer_id)] for item in result] == top_scores
    assert [item.score for item in result] == top_scores


async def get_reasons(peer):
    return {item.name: item.reason for item in await peer.recommend(50)}


async def test_features_and_top_ten_equal_the_experiments():
    graph = build_clustered_graph(150, 5, seed=2)
    async with open_swarm(graph, settings=Settings(cards=10)) as swarm:
        await swarm.settle()
        for user in swarm:
            await assert_peer_matches_experiment(swarm, graph, user)


async def test_observed_ages_equal_the_experiments_after_restart(autojump_clock):
    whole = build_clustered_graph(24, 4, seed=4)
    links = [(whole.index(one), whole.index(other)) for one, other in whole.links()]
    stages = np.random.default_rng(0).choice([0, 0, 0, 1, 2], len(links))

    def build_graph(last_stage):
        sources, targets = np.array(links)[stages <= last_stage].T
        return Graph(whole.labels, sources, targets, times=stages[stages <= last_stage] * 5 * DAY)

    async with open_swarm(build_graph(0)) as swarm:
        await swarm.settle()
        for stage in (1, 2):
            await trio.sleep(5 * DAY)
            for one, other in np.array(links)[stages == stage]:
                await swarm.befriend(whole.labels[one], whole.labels[other])
            await swarm.settle()
        assert (
            sum(
                swarm[u]._components.scorer.build_ego_network().link_ages is not None for u in swarm
            )
            > 12
        )
        for user in swarm:
            await swarm.restart(user)
        await swarm.settle()
        for user in swarm:
            await assert_peer_matches_experiment(swarm, build_graph(2), user)


async def test_user_with_few_friends_gets_the_share_score():
    graph = parse_graph("me-a me-b me-c a-b a-x b-x c-x a-y c-z c-y")
    oracle = Oracle(graph)
    async with open_swarm(graph) as swarm:
        await swarm.settle()
        assert {item.name: item.score for item in await swarm["me"].recommend()} == pytest.approx(
            {
                label: oracle.compute_share_score("me", via)
                for label, via in oracle.get_candidates("me").items()
            }
        )


async def test_reasons_state_the_structure_of_the_mutual_friends():
    graph = parse_graph(
        "me-a me-b me-c a-b b-c a-c a-x b-x c-x me-hub hub-y hub-z a-z me-d d-a d-w "
        + format_star("hub", 6, "other")
    )
    async with open_swarm(graph) as swarm:
        await swarm.settle()
        reasons = await get_reasons(swarm["me"])
        assert reasons["x"] == Reason("connected", 3, 3)
        assert reasons["z"] == Reason("close_friends", 2, 1)
        assert reasons["w"] == Reason("mutual_friends", 1, 1)  # d shares only one friend
        assert reasons["y"] == Reason("mutual_friends", 1, 1)


async def test_only_links_observed_after_the_first_days_are_recent(autojump_clock):
    async with open_swarm(parse_graph("me-a a-old early late b-other")) as swarm:
        await swarm.settle()
        await trio.sleep(DAY)
        await swarm.befriend("a", "early")
        await trio.sleep(5 * DAY)
        await swarm.befriend("a", "late")
        await swarm.befriend("me", "b")
        await swarm.settle()
        assert {name: reason.kind for name, reason in (await get_reasons(swarm["me"])).items()} == {
            "old": "mutual_friends",
            "early": "mutual_friends",
            "late": "recent_links",
            "other": "new_friends",
        }
        names = [item.name for item in await swarm["me"].recommend()]
        assert names.index("late") < names.index("old")
        await trio.sleep(31 * DAY)
        assert (await get_reasons(swarm["me"]))["late"].kind == "mutual_friends"


@pytest.mark.parametrize("settings", [Settings(cards=10), Settings.metered()])
async def test_lying_friend_cannot_put_fabricated_person_first(settings, autojump_clock):
    """The liar is a friend of all of the user's friends, claims a friend count of 1, and lists
    40 accounts of their own as new friends. That is the most favourable evidence for them."""
    honest = build_clustered_graph(30, 4, seed=5)
    user = next(label for label in honest.labels if len(honest.friends(label)) == 5)
    fakes = [f"fake{number}" for number in range(40)]
    liar_links = [("liar", label) for label in (user, *honest.friends(user))]
    graph = Graph.from_links([*honest.links(), *liar_links], fakes)
    async with open_swarm(graph, settings=settings) as swarm:
        await swarm.settle()
        swarm.set_clock(user, 5 * DAY)
        swarm["liar"]._components.introductions.count_friends_for = lambda friend: 1
        for fake in fakes:
            await swarm.befriend("liar", fake)
        await swarm.settle()
        assert swarm[user]._components.digests.weights[swarm["liar"].peer_id] == 1
        result = await swarm[user].recommend(100)
        if not settings.filters_on_demand:
            assert "recent_links" in {item.reason.kind for item in result if item.name in fakes}
        assert any(item.name in fakes for item in result)
        assert all(item.name not in fakes for item in result[:PROTECTED_COUNT])
        assert all(item.score <= item.mutual for item in result)


async def test_model_runs_after_a_change_and_never_in_recommend(monkeypatch):
    graph = build_clustered_graph(40, 5, seed=6)
    stranger = next(label for label in graph.labels[1:] if label not in graph.friends("0"))
    async with open_swarm(graph) as swarm:
        await swarm.settle()
        before = await swarm["0"].recommend()
        await swarm.befriend("0", stranger)
        await swarm.settle()
        monkeypatch.setattr(scorer, "select_pool", lambda *_: pytest.fail("the model ran"))
        after = await swarm["0"].recommend()
        monkeypatch.undo()
        await swarm.restart("0")
        assert before != after == await swarm["0"].recommend()
