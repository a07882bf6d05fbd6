"""ARMOR's experiments, the additional ones and the audit, checked against reference results."""

import random
from functools import cache

import networkx
import numpy as np
import pytest
from scipy.stats import mannwhitneyu
from support.oracle import Oracle

from commonfinder.plugin import Trust
from commonfinder.sim_harness import Attribute, Graph, generate_graph, karate_club
from commonfinder.sim_harness.baselines import paper_masking
from commonfinder.sim_harness.baselines.plaintext_search import PlaintextSearch
from commonfinder.sim_harness.ego_networks import EgoNetworkBuilder
from commonfinder.sim_harness.evaluation import EXPERIMENTS, evaluate, find_experiment
from commonfinder.sim_harness.experiments import armor_time, audit_roles, availability
from commonfinder.sim_harness.experiments.audit_coordinates import compute_auc
from commonfinder.sim_harness.experiments.holdout import hold_out_edges
from commonfinder.sim_harness.experiments.link_prediction import score_candidates
from commonfinder.sim_harness.experiments.traffic import compute_baseline_bytes

EXPERIMENT_NAMES = [each.name for each in EXPERIMENTS if each.group != "CommonFinder"]
SMALL_GRAPH = generate_graph(16, 36, seed=2)


@pytest.fixture(autouse=True)
def reduce_trial_counts(monkeypatch):
    overrides = {"_FRIEND_COUNTS": (3,), "_TRIAL_COUNT": 1, "_SEARCH_COUNT": 1, "_BUDGETS": (0, 2)}
    for name, value in overrides.items():
        monkeypatch.setattr(armor_time, name, value)
    monkeypatch.setattr(availability, "DAY_COUNT", 1)
    monkeypatch.setattr(audit_roles, "DAY_COUNT", 1)
    monkeypatch.setattr(audit_roles, "TRAINING_ROUNDS", 1)


@cache
def run_experiment(name, graph=SMALL_GRAPH):
    return list(find_experiment(name).run(graph, 1))


def find_row(name, graph=SMALL_GRAPH, **keys):
    (actual,) = [each for each in run_experiment(name, graph) if keys.items() <= each.items()]
    return actual


def make_graph_with_jobs(text, **jobs):
    graph = Graph.from_text(text)
    column = Attribute.from_texts(jobs.get(label, "") for label in graph.labels)
    return graph.with_attributes({"job": column})


@pytest.mark.parametrize("name", [name for name in EXPERIMENT_NAMES if name != "future-links"])
def test_seed_determines_all_columns_except_timings(name):
    experiment = find_experiment(name)
    first, second = (
        [{key: each[key] for key in each if key not in experiment.timing_columns} for each in run]
        for run in (run_experiment(name), experiment.run(SMALL_GRAPH, 1))
    )
    np.testing.assert_equal(first, second)
    assert len({tuple(each[key] for key in experiment.keys) for each in first}) == len(first) > 0
    assert all({plot.x, plot.y} <= run_experiment(name)[0].keys() for plot in experiment.plots)


@pytest.mark.parametrize("links", ["", "a-b", "a-b b-c", "a-b b-c c-a d-e"])
def test_no_experiment_fails_on_minimal_graphs(links):
    graph = make_graph_with_jobs(links, a="vet") if links else Graph("a", [], [])
    names = [name for name in EXPERIMENT_NAMES if name not in ("audit-queries", "search-stages")]
    for result in evaluate(graph, names, repeats=1, workers=1).results:
        assert result.failure is None, result.experiment.name


def test_scores_match_networkx_and_the_oracle():
    graph = karate_club()
    reference, oracle = networkx.Graph(graph.links()), Oracle(graph)
    builder = EgoNetworkBuilder(graph, np.arange(graph.user_count))
    for user, label in enumerate(graph.labels):
        candidates, scores = score_candidates(builder, user)
        pairs, via = [(label, graph.labels[c]) for c in candidates], oracle.get_candidates(label)
        assert {other for _, other in pairs} == set(via)
        expected = {
            "Share score": [oracle.compute_share_score(label, via[other]) for _, other in pairs],
            "Mutual count": [len(via[other]) for _, other in pairs],
            "Adamic-Adar": [s for *_, s in networkx.adamic_adar_index(reference, pairs)],
            "Resource allocation": [
                s for *_, s in networkx.resource_allocation_index(reference, pairs)
            ],
        }
        for method, values in expected.items():
            assert scores[method] == pytest.approx(values, abs=1e-5)


def test_each_link_is_either_hidden_or_visible():
    visible, hidden = hold_out_edges(karate_club(), 0.5, np.random.default_rng(0))
    assert hidden.link_count == 39
    assert sorted([*visible.links(), *hidden.links()]) == sorted(karate_club().links())


def test_future_links_are_predicted_from_earlier_links_only():
    # A star with nine leaves. The latest link joins two leaves.
    star = Graph("habcdefgij", [0] * 9 + [1], [*range(1, 10), 2], times=range(10))
    actual = [
        find_row("future-links", star, method="Ours", share_known=known) for known in (0.8, 0.9)
    ]
    assert [(each["precision_at_10"], each["recall_at_10"]) for each in actual] == [
        (0, 0),
        (0.1, 1),
    ]


@pytest.mark.parametrize("strategy", ["best-first", "greedy"])
async def test_plaintext_search_matches_real_peers(swarm_of, strategy):
    graph = make_graph_with_jobs("me-a me-b a-c c-d b-e a-b", d="vet", e="vet", c="cook")
    swarm, trust_by_label = await swarm_of(graph), {"a": 0.9, "b": 0.2}
    for label in swarm:
        friends = graph.friends(label)
        trusts = {swarm[f].peer_id: Trust(*[trust_by_label.get(f, 0.6)] * 3) for f in friends}
        await swarm[label].set_trusts(trusts)
    qualities = np.array(
        [[round(1000 * trust_by_label.get(graph.labels[f], 0.6))] * 3 for f in graph.indices]
    )
    plaintext = PlaintextSearch(graph, qualities).search(0, graph.index("d"), ["job"], strategy)
    real = await swarm["me"].search({"job": "vet"}, strategy=strategy)
    actual = [(graph.labels[each.user], each.hops) for each in plaintext.non_friends]
    ranked = sorted(real.matches + real.unnamed_matches, key=lambda each: -each.utility)
    revealed = [await swarm["me"].reveal_match(each.match_id) for each in ranked]
    assert actual == [(each.name, each.hops) for each in revealed]
    assert actual == ([("d", 3), ("e", 2)] if strategy == "best-first" else [])
    assert (plaintext.reached[-1], len(plaintext.recommenders)) == (
        real.asked,
        len(real.recommenders),
    )


def test_chain_lengths_and_reachability_on_a_path_graph():
    path = make_graph_with_jobs("a-b b-c c-d", d="vet")
    # Only a and b have d as a non-friend, and the greedy walk stops at its first recommender.
    assert find_row("search-success", path, method="Ours")["found"] == 1
    assert find_row("search-success", path, method="ARMOR's walk")["found"] <= 0.5
    shares = [
        find_row("chain-lengths", path, method="Ours", hops=hops)["share"] for hops in (2, 3, 4)
    ]
    assert shares == [0.5, 0.5, 0]
    reach = {("Ours", 0): 6 / 12, ("Ours", 8): 1, ("ID-based", 8): 10 / 12}
    for (method, budget), share in reach.items():
        actual = find_row("reachability", path, method=method, recommenders=budget)
        assert actual["share_reached"] == pytest.approx(share)


def test_precision_and_recall_are_one_on_a_clique():
    clique = make_graph_with_jobs(
        " ".join(f"{a}-{b}" for a, b in networkx.complete_graph("abcdefgh").edges),
        **dict.fromkeys("abcdefgh", "vet"),
    )
    actual = find_row("precision-recall", clique, method="Ours", named=50)
    assert (actual["precision"], actual["recall"]) == (1, 1)


def test_baseline_bytes_on_a_star_graph():
    # The hub receives three lists of one id. Each leaf receives three ids and has two candidates.
    assert compute_baseline_bytes(Graph.from_text("h-a h-b h-c")) == {
        "Plain friend lists": (3 + 9) * 38 / 4,
        "PSI with each candidate": 6 * (32 + 32 + 4) / 4,
    }


def test_measured_bytes_include_a_filter_from_each_friend():
    parts = [
        find_row("bytes", method=f"Ours: {p}")["received_kb"]
        for p in ("filters and digests", "cards")
    ]
    assert parts[0] > 0.512 * 2 * 36 / 16
    assert find_row("bytes", method="Ours, in all")["received_kb"] > sum(parts)


def test_only_peers_that_were_never_online_reduce_quality():
    def get_ratio(others, share):
        return find_row("online-share", the_others=others, share_online=share)["top_10_ratio"]

    assert get_ratio("Have never been online", 0.5) < get_ratio("Have never been online", 1) == 1
    assert get_ratio("Were online before", 0.25) == 1


def test_paper_filters_reveal_non_friends_and_ours_only_mutual_friends():
    assert [[*each.values()][1:] for each in run_experiment("audit-filters")] == [
        [1, 1, 0],
        [0, 1, 0],
        [0, 1, 0],
        [1, 0, 0],
    ]


def test_masked_product_is_correct_and_reveals_the_query():
    rng = random.Random(0)
    for _ in range(10):
        query, attributes = ([rng.randrange(4) for _ in range(12)] for _ in range(2))
        message, secret = paper_masking.mask_query(query, rng)
        response = paper_masking.compute_response(message, attributes, rng)
        assert paper_masking.unmask_response(message, secret, response) == np.dot(query, attributes)
        assert paper_masking.recover_query(message) == query
    assert [each["values_read"] for each in run_experiment("audit-queries")] == [1, 0, 1]


def test_auc_matches_mann_whitney_statistic():
    positives, negatives = np.random.default_rng(0).integers(5, size=(2, 30)) + np.array([[1], [0]])
    assert compute_auc(positives, negatives) == pytest.approx(
        mannwhitneyu(positives, negatives).statistic / 900
    )


def test_coordinates_predict_friendships_better_than_chance():
    graph = generate_graph(100, 600)
    chance, angle = (
        find_row("audit-coordinates", graph, evidence=name)["auc"]
        for name in ("Chance", "Coordinates: angle")
    )
    assert chance == pytest.approx(0.5, abs=0.05)
    assert angle > 0.7
