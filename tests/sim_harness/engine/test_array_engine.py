import tracemalloc

import networkx
import numpy as np
import pytest

from commonfinder.plugin import Settings
from commonfinder.plugin.algorithms.coordinates import STEPS_PER_UNIT, is_in_range
from commonfinder.sim_harness import (
    Graph,
    estimate_accuracy,
    generate_graph,
    karate_club,
    open_swarm,
    top_ratio,
)
from commonfinder.sim_harness.accuracy import accuracy
from commonfinder.sim_harness.engine import (
    Engine,
    EngineSettings,
    EvidenceFaults,
    Sampling,
    metered_predictor,
    train,
)
from commonfinder.sim_harness.engine.neighbourhoods import NO_USER, choose_neighbours, rank_friends

GRAPH = generate_graph(90, 400, seed=1)


def get_friend_sets(graph):
    return [{graph.index(friend) for friend in graph.friends(user)} for user in graph.labels]


async def test_engine_does_not_overstate_the_accuracy_of_real_peers():
    # Real peers weight their samples more heavily, which fits a graph this small more closely.
    async with open_swarm(GRAPH) as swarm:
        await swarm.settle()
        await swarm.train(12)
        measured = estimate_accuracy(swarm)
    simulated = accuracy(GRAPH, train(GRAPH, 12).predictor())
    assert measured.nmae - 0.015 < simulated.nmae < 0.2
    assert measured.top_ratio + 0.015 > simulated.top_ratio > 0.93
    assert accuracy(GRAPH, train(GRAPH, 0).predictor()).top_ratio < measured.top_ratio - 0.2


async def test_metered_predictor_matches_metered_swarm():
    # Use untrained coordinates and a dense graph; otherwise both ratios are trivially 1.
    graph = generate_graph(110, 1300, seed=2)
    async with open_swarm(graph, settings=Settings.metered()) as swarm:
        await swarm.settle()
        measured = await top_ratio(swarm)
        coordinates = np.rint(STEPS_PER_UNIT * np.array([swarm[user].coordinate for user in swarm]))
    modelled = accuracy(graph, metered_predictor(graph, coordinates.astype(np.int8))).top_ratio
    assert modelled == pytest.approx(measured, abs=(1 - measured) / 2)
    assert measured < 0.995


def test_neighbours_are_friends_then_top_non_friends_with_true_counts():
    graph = generate_graph(300, 6000, seed=1)
    friends, chosen = get_friend_sets(graph), choose_neighbours(graph, Sampling(), seed=0)
    assert max(map(len, friends)) > 64
    for user, own_friends in enumerate(friends):
        true_counts = [len(own_friends & others) for others in friends]
        non_friends = (
            {other for other, count in enumerate(true_counts) if count} - own_friends - {user}
        )
        row = chosen.users[user]
        for slots, pool in ((row[:64], own_friends), (row[64:], non_friends)):
            selected = slots[slots != NO_USER].tolist()
            assert set(selected) <= pool
            assert len(set(selected)) == len(selected) == min(len(slots), len(pool))
        assert chosen.counts[user].tolist() == [0 if n == NO_USER else true_counts[n] for n in row]
        top_counts = sorted((true_counts[other] for other in non_friends), reverse=True)[:24]
        assert chosen.counts[user, 64 : 64 + len(top_counts)].tolist() == top_counts
        assert chosen.candidate_counts[user] == len(non_friends)


def test_star_graph_is_sampled_uniformly_in_bounded_memory():
    leaf_count = 3200
    star = Graph.from_links(("hub", str(leaf)) for leaf in range(leaf_count))
    tracemalloc.start()
    samples = choose_neighbours(star, Sampling(), seed=0).users[1:, 64:]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * leaf_count**2
    # Binomial, with a mean of 96.
    assert np.bincount(samples.ravel())[1:].std() == pytest.approx(96**0.5, rel=0.2)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [("lowest", [0, 2, 5, 7]), ("highest", [9, 7, 5, 2]), ("hybrid", [0, 9, 2, 7])],
)
def test_friends_can_be_chosen_by_count(choice, expected):
    counts = np.array([5, 9, -1, 0, 7, 2], np.int32)
    assert counts[rank_friends(choice, counts, np.linspace(0, 0.9, 6))[:4]].tolist() == expected


def test_result_depends_on_seed_but_not_on_worker_count():
    graph, faults = generate_graph(1200, 3000), EvidenceFaults(sybil=0.1, missing=0.1)
    one_worker, three_workers, other_seed = (
        train(graph, 2, seed, faults=faults, workers=workers)
        for seed, workers in ((0, 1), (0, 3), (1, 1))
    )
    assert np.array_equal(one_worker.state, three_workers.state)
    assert not np.array_equal(one_worker.coordinates, other_seed.coordinates)
    assert one_worker.coordinates.dtype == np.int8
    assert is_in_range(one_worker.coordinates).all()


def test_skipping_converged_users_and_early_thresholds_preserves_accuracy():
    reference = Engine(GRAPH)
    for _ in range(30):
        reference.step()
    expected = accuracy(GRAPH, reference.predictor())
    assert accuracy(GRAPH, train(GRAPH).predictor()) == pytest.approx(expected, abs=0.005)


def test_dimensions_and_ridge_settings_take_effect():
    graph = karate_club()
    coordinates = train(graph, settings=EngineSettings(dimensions=3)).coordinates
    assert coordinates.any(axis=0).tolist() == [True] * 3 + [False] * 29
    regularised = accuracy(graph, train(graph, settings=EngineSettings(ridge=3000)).predictor())
    assert regularised.nmae > 1.2 * accuracy(graph, train(graph).predictor()).nmae


def test_isolated_users_train_after_graph_grows():
    engine = train(Graph.from_links([], GRAPH.labels))
    assert np.array_equal(engine.coordinates, Engine(GRAPH).coordinates)
    engine.grow(GRAPH)
    for _ in range(15):
        engine.step()
    expected = accuracy(GRAPH, train(GRAPH).predictor())
    assert accuracy(GRAPH, engine.predictor()) == pytest.approx(expected, abs=0.03)


def test_faults_affect_the_configured_fraction_of_counts():
    faults = EvidenceFaults(missing=0.3, wrong=0.2, error=5)
    counts, is_measured = faults.measure_counts(
        np.full(20_000, 2, np.int32), np.random.default_rng(0)
    )
    assert set(counts.tolist()) == {2, 7}
    assert (is_measured.mean(), np.mean(counts[is_measured] == 7)) == pytest.approx(
        (0.7, 0.2), abs=0.01
    )


@pytest.mark.parametrize(
    "faults",
    [EvidenceFaults(missing=0.9), EvidenceFaults(wrong=1, error=3), EvidenceFaults(sybil=1)],
)
def test_faults_increase_estimation_error(faults):
    fault_free = accuracy(GRAPH, train(GRAPH, 10).predictor())
    assert accuracy(GRAPH, train(GRAPH, 10, faults=faults).predictor()).nmae > 1.5 * fault_free.nmae


def test_metered_counts_are_exact_when_no_digest_is_truncated():
    ring = networkx.circulant_graph(30, [1, 2, 5])
    graph = Graph.from_links((str(a), str(b)) for a, b in ring.edges)
    assert accuracy(graph, metered_predictor(graph, Engine(graph).coordinates)) == (0, 1)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: EngineSettings(dimensions=33), "dimensions"),
        (lambda: EngineSettings(ridge=0), "ridge"),
        (lambda: Sampling(samples=97), "samples"),
        (lambda: Sampling(friends=-1), "friends is -1"),
        (lambda: EvidenceFaults(error=-1), "error is -1"),
        (lambda: Sampling(choice="nearest"), "hybrid"),
        (lambda: EvidenceFaults(missing=2), "between 0 and 1"),
        (lambda: Engine(GRAPH).grow(karate_club()), "same users"),
    ],
)
def test_invalid_settings_are_rejected(action, message):
    with pytest.raises(ValueError, match=message):
        action()
