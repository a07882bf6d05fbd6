"""CommonFinder's decentralised MMMF with the settings of its Table 3, on a whole graph at once.

Eq. 11 has no data term for v, and the gradient given for it needs the neighbour's hidden
thresholds. By default the neighbour sends a target instead: the midpoint of its own interval for
the pair's count. v is fitted to that target by squared loss.
"""

from dataclasses import dataclass

import numpy as np

from commonfinder.plugin.algorithms import conjugate, hinge
from commonfinder.plugin.algorithms.coordinates import Floats, dot
from commonfinder.plugin.algorithms.hinge import Counts

from ..accuracy import Prediction, Predictor
from ..engine.faults import NO_FAULTS, EvidenceFaults
from ..engine.neighbourhoods import Choice, Sampling, choose_neighbours
from ..graphs.graph import Graph
from ..graphs.hops import UserIndices, get_friends

_BATCH_SIZE = 256
# Bounds the random draws per neighbour slot, because there may be too few users to fill them.
_DRAWS_PER_SLOT = 3


@dataclass(frozen=True)
class PaperSettings:
    dimensions: int = 5
    neighbours: int = 20
    regularisation: float = 0.3
    rounds: int = 60
    choice: Choice = "random"
    start_range: float = 10
    iterations: int = 1
    """Conjugate gradient (PR-CG) iterations per round."""
    refresh_all: bool = False
    """Refresh every neighbour in each round, instead of one as in section 6.4.2."""
    open_thresholds: bool = False
    """Use the paper's gradient for v. It reads hidden thresholds, so only a simulation can."""


TABLE_3 = PaperSettings()


class PaperModel:
    """Each user's row is [u; v; thresholds], as in section 6.4.1."""

    def __init__(
        self,
        graph: Graph,
        settings: PaperSettings = TABLE_3,
        seed: int = 0,
        faults: EvidenceFaults = NO_FAULTS,
    ) -> None:
        self._settings, self._faults, self._seed = settings, faults, seed
        self._rng = np.random.default_rng(seed)
        self._levels = hinge.LEVELS[:1]
        points = self._draw_uniform(graph.user_count, 2 * settings.dimensions)
        self._state = conjugate.start_search(points)
        self.grow(graph)

    @property
    def state(self) -> Floats:
        """A copy of every user's row."""
        return self._state.point.copy()

    def predictor(self) -> Predictor:
        def predict(user: int, candidates: UserIndices) -> Prediction:
            points, d = self._state.point, self._settings.dimensions
            scores = points[candidates, d : 2 * d] @ points[user, :d]
            return hinge.to_counts(scores, points[user, 2 * d :], self._levels), scores

        return predict

    def grow(self, graph: Graph) -> None:
        """Choose neighbours in `graph`, and add thresholds for any new count levels."""
        self._neighbours, counts = _choose_neighbours(graph, self._settings, self._seed, self._rng)
        measured, is_measured = self._faults.measure_counts(counts, self._rng)
        # A count of 0 has no level, so it marks an empty slot. Sort those last.
        counts = measured * (is_measured & (counts > 0))
        order = np.argsort(counts == 0, axis=1, kind="stable")
        self._neighbours = np.take_along_axis(self._neighbours, order, axis=1)
        self._counts = np.take_along_axis(counts, order, axis=1)
        old_count = len(self._levels)
        required_count = int(np.searchsorted(hinge.LEVELS, counts.max(initial=0))) + 1
        self._levels = hinge.LEVELS[: max(required_count, old_count, 2)]
        added = self._draw_uniform(graph.user_count, len(self._levels) - old_count)
        points = np.hstack([self._state.point, added])
        points[:, 2 * self._settings.dimensions :].sort(axis=1)
        self._state = conjugate.start_search(points)
        self._cache = self._fetch_replies(self._neighbours, self._counts)

    def step(self) -> None:
        """Each user refreshes its cache of neighbours and takes one step of PR-CG."""
        neighbour_counts = np.count_nonzero(self._counts, axis=1)
        active = neighbour_counts.nonzero()[0]
        if self._settings.refresh_all:
            self._cache = self._fetch_replies(self._neighbours, self._counts)
        else:
            slot = active, self._rng.integers(neighbour_counts[active])
            self._cache[slot] = self._fetch_replies(self._neighbours[slot], self._counts[slot])
        for start in range(0, len(active), _BATCH_SIZE):
            rows = active[start : start + _BATCH_SIZE]
            state = conjugate.SearchState(*(part[rows] for part in self._state))
            cache, counts = self._cache[rows], self._counts[rows]
            objective = _build_objective(cache, counts, self._levels, self._settings)
            for _ in range(self._settings.iterations):
                state = conjugate.step_search(*objective, state)
            for array, part in zip(self._state, state, strict=True):
                array[rows] = part

    def _draw_uniform(self, *shape: int) -> Floats:
        limit = self._settings.start_range
        return self._rng.uniform(-limit, limit, shape).astype(np.float32)

    def _fetch_replies(self, users: UserIndices, counts: Counts) -> Floats:
        """Return the reply of each of `users`: u and v, then its thresholds or its target."""
        points, width = self._state.point, 2 * self._settings.dimensions
        if self._settings.open_thresholds:
            replies = points[users]
        else:
            level = np.searchsorted(hinge.compute_boundaries(self._levels), counts)
            targets = _compute_midpoints(points[:, width:])[users, level]
            replies = np.concatenate([points[users, :width], targets[..., None]], axis=-1)
        if self._faults.sybil:
            is_sybil = self._rng.random(users.shape) < self._faults.sybil
            replies[is_sybil, :width] = self._draw_uniform(int(is_sybil.sum()), width)
        return replies


def create_paper_predictor(
    graph: Graph,
    settings: PaperSettings = TABLE_3,
    seed: int = 0,
    faults: EvidenceFaults = NO_FAULTS,
) -> Predictor:
    model = PaperModel(graph, settings, seed, faults)
    for _ in range(settings.rounds):
        model.step()
    return model.predictor()


def _choose_neighbours(
    graph: Graph, settings: PaperSettings, seed: int, rng: np.random.Generator
) -> tuple[UserIndices, UserIndices]:
    """Section 6.2: friends first, then random friends of random friends."""
    size = settings.neighbours
    config = Sampling(friends=size, samples=0, choice=settings.choice, min_mutual_count=1)
    neighbours, counts, _ = choose_neighbours(graph, config, seed)
    neighbour_counts = np.count_nonzero(counts, axis=1)
    for user in np.flatnonzero((neighbour_counts < size) & (graph.degrees > 0)).tolist():
        friends, filled = get_friends(graph, user), int(neighbour_counts[user])
        via = rng.choice(friends, _DRAWS_PER_SLOT * size)
        two_hop = graph.indices[rng.integers(graph.indptr[via], graph.indptr[via + 1])]
        friend_set = set(friends.tolist())
        for other in dict.fromkeys(two_hop.tolist()):
            if other != user and other not in friend_set and filled < size:
                mutual = friend_set.intersection(get_friends(graph, other).tolist())
                neighbours[user, filled], counts[user, filled] = other, len(mutual)
                filled += 1
    return neighbours, counts


def _compute_midpoints(thresholds: Floats) -> Floats:
    """Return a score per level. The two unbounded intervals use one margin past their bound."""
    bounds = np.sort(thresholds, axis=1)
    bounds = np.hstack([bounds[:, :1] - 2, bounds, bounds[:, -1:] + 2])
    return np.asarray((bounds[:, :-1] + bounds[:, 1:]) / 2)


def _build_objective(
    cache: Floats, counts: Counts, levels: Counts, settings: PaperSettings
) -> tuple[conjugate.Function, conjugate.Function]:
    """Return the loss (Eq. 11 plus a term for v) and its gradient (Eq. 12)."""
    d, ridge = settings.dimensions, settings.regularisation
    peer_u, peer_v, targets = (part.copy() for part in np.split(cache, [d, 2 * d], axis=-1))
    signs, weights = hinge.compute_signs(counts, levels), (counts > 0).astype(np.float32)
    pair_labels = targets, signs[:, :, None], weights[..., None]

    def compute_scores(point: Floats) -> tuple[Floats, Floats]:
        return (peer_v @ point[:, :d, None])[..., 0], peer_u @ point[:, d : 2 * d, None]

    def compute_loss(point: Floats) -> Floats:
        outgoing, incoming = compute_scores(point)
        if settings.open_thresholds:
            v_loss = hinge.compute_loss(incoming, *pair_labels).sum(axis=1)
        else:
            v_loss = dot(weights, (incoming - targets)[..., 0] ** 2) / 2
        penalty = ridge / 2 * dot(point[:, : 2 * d], point[:, : 2 * d])
        u_loss = hinge.compute_loss(outgoing, point[:, 2 * d :], signs, weights)
        return np.asarray(u_loss + v_loss + penalty)

    def compute_gradient(point: Floats) -> Floats:
        outgoing, incoming = compute_scores(point)
        if settings.open_thresholds:
            v_slope = hinge.compute_score_gradient(incoming, *pair_labels)
        else:
            v_slope = weights[..., None] * (incoming - targets)
        arguments = outgoing, point[:, 2 * d :], signs, weights
        u_gradient = (hinge.compute_score_gradient(*arguments)[:, None] @ peer_v)[:, 0]
        v_gradient = (v_slope.mT @ peer_u)[:, 0]
        uv_gradient = np.hstack([u_gradient, v_gradient]) + ridge * point[:, : 2 * d]
        return np.hstack([uv_gradient, hinge.compute_threshold_gradient(*arguments)])

    return compute_loss, compute_gradient
