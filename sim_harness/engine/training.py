"""Synchronous training rounds for all users, using the plugin's learner."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from commonfinder.plugin.algorithms import coordinates, learner, sampling
from commonfinder.plugin.algorithms.coordinates import DIMENSIONS, Coordinates, Floats, quantise

from ..accuracy import Prediction, Predictor
from ..graphs.graph import Graph
from ..graphs.hops import UserIndices
from .faults import NO_FAULTS, EvidenceFaults
from .neighbourhoods import NO_USER, Rows, Sampling, choose_neighbours

# Small enough for a batch's arrays to stay in the processor's cache.
_BATCH_SIZE = 64
_CHUNK_SIZE = 8 * _BATCH_SIZE
# Thresholds dominate a round's cost, never affect a position, and converge in this many rounds.
_THRESHOLD_ROUNDS = 3
# A user has converged after this many rounds in which neither it nor a neighbour has published.
_IDLE_ROUND_LIMIT = 2
_SYBIL_POOL_SIZE = 4096


@dataclass(frozen=True, kw_only=True)
class EngineSettings:
    """The defaults match those of a real peer, except that a sample is a single user."""

    dimensions: int = DIMENSIONS
    ridge: float = learner.RIDGE
    sampling: Sampling = field(default_factory=Sampling)

    def __post_init__(self) -> None:
        if not 1 <= self.dimensions <= DIMENSIONS:
            raise ValueError(f"dimensions is {self.dimensions}; it must be 1 to {DIMENSIONS}")
        if not self.ridge > 0:
            raise ValueError(f"ridge is {self.ridge}; it must be greater than 0")


DEFAULT_SETTINGS = EngineSettings()


class Engine:
    """All users' models. Results depend on `seed`, but not on the number of `workers`."""

    def __init__(
        self,
        graph: Graph,
        seed: int = 0,
        *,
        settings: EngineSettings = DEFAULT_SETTINGS,
        faults: EvidenceFaults = NO_FAULTS,
        workers: int = 1,
    ) -> None:
        self._seed, self._settings, self._faults, self._workers = seed, settings, faults, workers
        self._round_count = 0
        rng = np.random.default_rng([seed, 1])
        model = learner.create_model(rng.random((graph.user_count, DIMENSIONS), np.float32))
        # A fit stays in the span of its neighbours, so dimensions that start at 0 remain 0.
        position = model.position * (DIMENSIONS / settings.dimensions) ** 0.5
        position[:, settings.dimensions :] = 0
        self._model = model._replace(position=position, published=quantise(position))
        self._sybil_pool = _generate_coordinates(settings.dimensions, rng)
        self._select_neighbours(graph)

    @property
    def coordinates(self) -> Coordinates:
        """The published coordinates: one row of `DIMENSIONS` signed bytes per user."""
        return self._model.published

    @property
    def state(self) -> Floats:
        """One row per user: the dequantised coordinate, followed by the thresholds."""
        return np.hstack([coordinates.dequantise(self.coordinates), self._model.thresholds])

    def predictor(self) -> Predictor:
        """Return `Peer.estimate` for any user. Each prediction reads the current models."""

        def predict(user: int, candidates: UserIndices) -> Prediction:
            model = learner.Model._make(part[user : user + 1] for part in self._model)
            counts, scores = learner.estimate_counts(model, self.coordinates[candidates][None])
            return counts[0], scores[0]

        return predict

    def grow(self, graph: Graph) -> None:
        """Switch to the friendships of `graph` (same users), and reset all tolerances."""
        if graph.user_count != (expected := len(self.coordinates)):
            raise ValueError(f"graph must have the same users: {expected}, not {graph.user_count}")
        self._model = learner.reset_tolerance(self._model)
        self._select_neighbours(graph)

    def step(self, *, thresholds: bool = True) -> None:
        """Run one round, in which every user reads the coordinates of the previous round.

        If `thresholds` is false, only positions are trained, and converged users are skipped.
        """
        previous = self._model.published
        self._model = self._model._replace(published=previous.copy())
        self._round_count += 1
        run_worker = partial(self._step_chunks, previous, thresholds)
        with ThreadPoolExecutor(self._workers) as pool:
            list(pool.map(run_worker, range(self._workers)))
        self._has_published[:-1] = (previous != self.coordinates).any(axis=1)

    def _select_neighbours(self, graph: Graph) -> None:
        config = self._settings.sampling
        neighbours = choose_neighbours(graph, config, self._seed, self._workers)
        rng = np.random.default_rng([self._seed, 2])
        counts, is_measured = self._faults.measure_counts(neighbours.counts, rng)
        neighbours.users[~is_measured] = NO_USER
        self._neighbours = neighbours._replace(counts=counts)
        self._idle_rounds = np.zeros(graph.user_count, np.int32)
        # `NO_USER` (-1) indexes the extra last element.
        self._has_published = np.append(np.ones(graph.user_count, np.bool_), False)
        self._is_friend = np.arange(config.friends + config.samples) < config.friends
        is_present = neighbours.users != NO_USER
        friend_counts, totals = is_present[:, : config.friends].sum(axis=1), is_present.sum(axis=1)
        # Batch users with similar neighbour counts, so that a batch can drop its unused columns.
        order = np.lexsort((friend_counts, (totals - friend_counts) // 8))
        self._order = order[totals[order] > 0]

    def _step_chunks(self, previous: Coordinates, thresholds: bool, worker: int) -> None:
        for offset in range(worker * _CHUNK_SIZE, len(self._order), self._workers * _CHUNK_SIZE):
            rows = self._order[offset : offset + _CHUNK_SIZE]
            if not self._faults.sybil:
                is_active = self._has_published.take(self._neighbours.users[rows]).any(axis=1)
                is_active |= self._has_published[rows]
                self._idle_rounds[rows] = np.where(is_active, 0, self._idle_rounds[rows] + 1)
            if not thresholds:
                rows = rows[self._idle_rounds[rows] < _IDLE_ROUND_LIMIT]
            for start in range(0, len(rows), _BATCH_SIZE):
                self._step_batch(previous, thresholds, rows[start : start + _BATCH_SIZE])

    def _step_batch(self, previous: Coordinates, thresholds: bool, rows: Rows) -> None:
        users, counts = self._neighbours.users[rows], self._neighbours.counts[rows]
        is_used = (users != NO_USER).any(axis=0)
        users, counts = users.compress(is_used, 1), counts.compress(is_used, 1)
        received, is_present = previous.take(users, axis=0), users != NO_USER
        if self._faults.sybil:
            rng = np.random.default_rng([self._seed, 3, self._round_count, rows[0]])
            is_sybil = rng.random(users.shape) < self._faults.sybil
            received[is_sybil] = rng.choice(self._sybil_pool, is_sybil.sum())
        model, ridge = learner.Model._make(part[rows] for part in self._model), self._settings.ridge
        is_friend = np.broadcast_to(self._is_friend[is_used], users.shape)
        evidence = received, counts, is_friend, is_present
        if thresholds:
            weights = self._compute_sample_weights(rows)[:, is_used]
            model, _ = learner.update_model(model, *evidence, weights, ridge=ridge)
        else:
            model, _ = learner.update_position(model, *evidence, ridge=ridge)
        for array, part in zip(self._model, model, strict=True):
            array[rows] = part

    def _compute_sample_weights(self, rows: Rows) -> Floats:
        config, indices = self._settings.sampling, self._settings.sampling.sample_indices
        weights = sampling.compute_sample_weights(self._neighbours.candidate_counts[rows])
        weights, is_uniform = weights[:, indices], indices >= sampling.TOP_SAMPLE_COUNT
        default_uniform_count = sampling.SAMPLE_COUNT - sampling.TOP_SAMPLE_COUNT
        weights[:, is_uniform] *= default_uniform_count / max(1, int(is_uniform.sum()))
        return np.hstack([np.zeros((len(rows), config.friends), np.float32), weights])


def train(
    graph: Graph,
    rounds: int = 30,
    seed: int = 0,
    *,
    settings: EngineSettings = DEFAULT_SETTINGS,
    faults: EvidenceFaults = NO_FAULTS,
    workers: int = 1,
) -> Engine:
    """Train all users as `Swarm.train` does, but without sending messages."""
    engine = Engine(graph, seed, settings=settings, faults=faults, workers=workers)
    for remaining in range(rounds, 0, -1):
        engine.step(thresholds=remaining <= _THRESHOLD_ROUNDS)
    return engine


def _generate_coordinates(dimensions: int, rng: np.random.Generator) -> Coordinates:
    """Return random coordinates within `MAX_LENGTH`. Peers would reject uniformly random bytes."""
    points = np.zeros((_SYBIL_POOL_SIZE, DIMENSIONS))
    points[:, :dimensions] = rng.standard_normal((_SYBIL_POOL_SIZE, dimensions))
    lengths = rng.uniform(0, coordinates.MAX_LENGTH, _SYBIL_POOL_SIZE)
    return quantise(points * (lengths / np.sqrt(coordinates.dot(points, points)))[:, None])
