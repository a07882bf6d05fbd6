import math
from dataclasses import replace

import networkx
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from commonfinder.sim_harness import Graph, karate_club
from commonfinder.sim_harness.accuracy import accuracy
from commonfinder.sim_harness.baselines.landmark_mds import compute_triangulation_map
from commonfinder.sim_harness.baselines.paper_mmmf import (
    TABLE_3,
    PaperSettings,
    _build_objective,
    create_paper_predictor,
)
from commonfinder.sim_harness.baselines.proximity_embed import create_proximity_predictor
from commonfinder.sim_harness.baselines.svd_baseline import create_svd_predictor
from commonfinder.sim_harness.baselines.trivial_baselines import create_degree_predictor
from commonfinder.sim_harness.graphs.hops import find_candidates

# User a shares two friends with d and one with e. Its friends b and c share one with it too.
SMALL_GRAPH = Graph.from_links(map(tuple, ["ab", "ac", "bc", "bd", "cd", "ce"]), "abcdez")


def test_candidates_are_the_two_hop_non_friends():
    assert [part.tolist() for part in find_candidates(SMALL_GRAPH, 0)] == [[3, 4], [2, 1]]


def test_ratio_uses_the_true_counts_of_the_highest_scores():
    prediction = np.array([2, 7]), np.array([0, 1])
    assert accuracy(SMALL_GRAPH, lambda *_: prediction, users=[0, 5], k=1) == (2, 0.5)


def test_tie_breaking_is_independent_of_true_count_and_user_order():
    links = [(f"{a}{n}", f"{b}{n}") for n in range(200) for a, b in SMALL_GRAPH.links()]
    copies = Graph.from_links(links)
    users = [copies.index(f"a{n}") for n in range(200)]
    result = accuracy(copies, lambda *_: (np.ones(2), np.zeros(2)), users, k=1)
    assert result == pytest.approx((1 / 3, 0.75), abs=0.05)


@pytest.mark.parametrize("create_predictor", [create_svd_predictor, create_paper_predictor])
def test_accuracy_is_nan_without_candidates(create_predictor):
    graph = Graph.from_links([("a", "b")], map(str, range(70)))
    assert all(map(math.isnan, accuracy(graph, create_predictor(graph))))


def test_svd_is_exact_at_full_rank_and_truncates_the_counts_below_it():
    graph = karate_club()
    assert accuracy(graph, create_svd_predictor(graph, rank=34)) == (0, 1)
    left, values, right = np.linalg.svd((graph.adjacency() @ graph.adjacency()).toarray())
    expected = (left[0, :4] * values[:4]) @ right[:4]
    assert create_svd_predictor(graph, rank=4)(0, np.arange(34))[1] == pytest.approx(expected)


def test_paper_baseline_reduces_error_and_is_deterministic():
    graph = karate_club()
    untrained = accuracy(graph, create_paper_predictor(graph, PaperSettings(rounds=0)))
    trained = accuracy(graph, create_paper_predictor(graph))
    assert trained.nmae < untrained.nmae / 2
    assert trained == accuracy(graph, create_paper_predictor(graph))


def test_triangulation_recovers_euclidean_distances():
    points = np.random.default_rng(0).normal(size=(30, 3))
    squares = cdist(points, points[:8], "sqeuclidean")
    embedded = squares @ compute_triangulation_map(squares[:8], 3)
    assert cdist(embedded, embedded) == pytest.approx(cdist(points, points))


def test_proximity_embed_is_exact_when_every_user_is_a_landmark():
    graph = karate_club()
    assert accuracy(graph, create_proximity_predictor(graph, 34)) == (0, 1)


def test_degree_predictor_matches_mean_count_in_a_random_graph():
    random = networkx.random_regular_graph(20, 400, seed=0)
    graph = Graph.from_links((str(a), str(b)) for a, b in random.edges)
    counts = (graph.adjacency() @ graph.adjacency()).toarray()
    _, expected = create_degree_predictor(graph)(0, np.arange(1, 400))
    assert expected.mean() == pytest.approx(counts[0, 1:].mean(), rel=0.01)


@pytest.mark.parametrize(("open_thresholds", "threshold_count"), [(False, 1), (True, 3)])
def test_paper_baseline_gradient_matches_finite_differences(open_thresholds, threshold_count):
    rng, settings = np.random.default_rng(0), replace(TABLE_3, open_thresholds=open_thresholds)
    cache, counts = rng.normal(size=(1, 6, 10 + threshold_count)), np.array([[1, 2, 4, 3, 1, 0]])
    loss, gradient = _build_objective(cache, counts, np.arange(1, 5), settings)
    point = rng.normal(size=(1, 13))
    slopes = [(loss(point + step) - loss(point - step))[0] / 2e-6 for step in 1e-6 * np.eye(13)]
    assert gradient(point)[0] == pytest.approx(slopes, abs=1e-4)
