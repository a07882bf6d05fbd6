from functools import partial

import networkx
import numpy as np
import pytest

from commonfinder.plugin.algorithms import learner, sampling
from commonfinder.plugin.algorithms.coordinates import DIMENSIONS, is_in_range, quantise
from commonfinder.sim_harness import Graph, karate_club
from commonfinder.sim_harness.accuracy import accuracy

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def generate_partition_graph():
    graph = networkx.random_partition_graph([20, 30, 40, 60], 0.45, 0.03, seed=0)
    return Graph(map(str, range(150)), *np.transpose(graph.edges))


def select_rows(model, rows):
    return learner.Model(*(part[rows] for part in model))


class Population:
    """The models of all users of a graph, trained in synchronous rounds."""

    def __init__(self, graph):
        self.graph, self.rng = graph, np.random.default_rng(0)
        adjacency = graph.adjacency().toarray()
        mutual_counts = adjacency @ adjacency
        two_hop_counts = mutual_counts * (1 - adjacency - np.eye(len(adjacency), dtype=int))
        samples = sampling.choose_samples(two_hop_counts, self.rng.random(adjacency.shape))
        friends = np.argsort(-adjacency)[:, :32]
        self.neighbours = np.hstack([friends, samples])
        self.counts = np.take_along_axis(mutual_counts, self.neighbours, 1)
        self.is_friend = np.take_along_axis(adjacency, self.neighbours, 1) > 0
        self.is_present = np.hstack(
            [self.is_friend[:, :32], np.take_along_axis(two_hop_counts, samples, 1) > 0]
        )
        self.weights = np.ones(self.counts.shape, np.float32)
        sample_weights = sampling.compute_sample_weights((two_hop_counts > 0).sum(1))
        self.weights[:, 32:] = sample_weights[:, : len(adjacency)]
        self.model = learner.create_model(self.rng.random((len(adjacency), DIMENSIONS)))

    def get_inputs(self):
        return self.model.published[self.neighbours], self.counts, self.is_friend, self.is_present

    def train(self, rounds, thresholds=False):
        update_model = partial(learner.update_model, sample_weights=self.weights)
        step = update_model if thresholds else learner.update_position
        for _ in range(rounds):
            self.model, _ = step(self.model, *self.get_inputs())
        return self

    def measure_accuracy(self):
        def predict(user, candidates):
            coordinates = self.model.published[None, candidates]
            counts, scores = learner.estimate_counts(select_rows(self.model, [user]), coordinates)
            return counts[0], scores[0]

        return accuracy(self.graph, predict)


@pytest.mark.parametrize("graph", [karate_club, generate_partition_graph])
def test_training_improves_accuracy_and_converges(graph):
    population = Population(graph())
    untrained = population.measure_accuracy()
    trained = population.train(28).train(2, thresholds=True).measure_accuracy()
    assert trained.nmae < min(0.25, untrained.nmae / 2)
    assert trained.top_ratio > 0.92 > untrained.top_ratio
    published = population.train(10).model.published
    assert (population.train(20).model.published == published).all()


def test_position_is_robust_to_random_neighbour_coordinates():
    population = Population(generate_partition_graph()).train(20)
    coordinates, *labels = population.get_inputs()
    is_sybil = population.rng.random(population.counts.shape) < 0.2
    model = population.model
    for _ in range(5):
        noise = quantise(population.rng.normal(0, 0.4, coordinates.shape).astype(np.float32))
        received = np.where(is_sybil[..., None], noise, coordinates)
        model, _ = learner.update_position(model, received, *labels)
    baseline_nmae = population.measure_accuracy().nmae
    population.model = model._replace(published=quantise(model.position))
    assert population.measure_accuracy().nmae < baseline_nmae + 0.04


def test_thresholds_recover_from_an_offset():
    population = Population(generate_partition_graph()).train(20)
    population.model = population.model._replace(thresholds=population.model.thresholds + 1)
    assert population.measure_accuracy().nmae > 0.4
    assert population.train(4, thresholds=True).measure_accuracy().nmae < 0.25


def test_thresholds_follow_sample_weights():
    coordinates = quantise(np.full((1, 40, DIMENSIONS), 0.25, np.float32))
    counts, mask = np.tile([2, 5], (1, 20)), np.ones((1, 40), bool)
    estimates = []
    for dominant_count in (2, 5):
        model = learner.create_model(np.full((1, DIMENSIONS), 0.5))
        weights = np.where(counts == dominant_count, 50, 1).astype(np.float32)
        for _ in range(15):
            model, _ = learner.update_model(model, coordinates, counts, ~mask, mask, weights)
        estimates.append(learner.estimate_counts(model, coordinates)[0][0, 0])
    assert estimates == [2, 5]


def test_peer_publishes_again_after_tolerance_reset():
    population = Population(karate_club()).train(30)
    converged = population.model._replace(tolerance=np.ones(34, np.float32))
    population.counts = 2 * population.counts
    inputs = population.get_inputs()
    assert (learner.update_position(converged, *inputs)[0].published == converged.published).all()
    reset, drift = learner.update_position(learner.reset_tolerance(converged), *inputs)
    changed = (reset.published != converged.published).any(axis=1)
    assert changed.mean() > 0.9
    assert (changed == (drift > learner.DRIFT_THRESHOLD)).all()


def test_batched_update_equals_unpadded_single_row_updates():
    population = Population(karate_club()).train(3)
    batched, drift = learner.update_model(population.model, *population.get_inputs())
    for user in range(34):
        inputs = [part[[user]][:, population.is_present[user]] for part in population.get_inputs()]
        single, single_drift = learner.update_model(select_rows(population.model, [user]), *inputs)
        assert single.position[0] == pytest.approx(batched.position[user], abs=1e-4)
        assert single.thresholds[0] == pytest.approx(batched.thresholds[user], abs=1e-2)
        assert single_drift[0] == pytest.approx(drift[user], rel=0.05)


def test_update_position_equals_update_model_except_for_thresholds():
    population = Population(karate_club()).train(3)
    position_only, _ = learner.update_position(population.model, *population.get_inputs())
    updated, _ = learner.update_model(population.model, *population.get_inputs())
    assert (position_only.position == updated.position).all()
    assert (position_only.thresholds != updated.thresholds).any()
    assert [part.dtype for part in updated] == [part.dtype for part in population.model]


@pytest.mark.parametrize("is_friend", [True, False])
@pytest.mark.parametrize(("size", "count"), [(0, 0), (1, 0), (1, 1), (1, 2), (3, 5000)])
def test_peer_with_few_neighbours_stays_in_range_and_converges(size, count, is_friend):
    rng = np.random.default_rng(0)
    model = initial = learner.create_model(rng.random((1, DIMENSIONS)))
    coordinates = learner.create_model(rng.random((size, DIMENSIONS))).published[None]
    labels = [np.full((1, size), value) for value in (count, is_friend, True)]
    for _ in range(25):
        model, drift = learner.update_model(model, coordinates, *labels)
    assert all(np.isfinite(part).all() for part in model)
    assert is_in_range(model.published).all()
    assert drift < learner.DRIFT_THRESHOLD
    if not count:
        assert (model.published == initial.published).all()
    elif count < 10:
        assert (learner.estimate_counts(model, coordinates)[0] == count).all()
