"""How a peer learns its coordinate and its hidden thresholds (CommonFinder, section 6.4).

The position is fitted so that its score with each neighbour is their count of mutual friends,
raised to `COUNT_EXPONENT`. The thresholds are then fitted to map scores back to counts.
Every array has a leading batch axis with one independent row per peer.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import coordinates, hinge
from .conjugate import minimise_loss
from .coordinates import DIMENSIONS, Coordinates, Floats, clip_length, dequantise, dot, quantise
from .hinge import Counts

Mask = NDArray[np.bool_]

# Drift is relative to `Model.tolerance`. A peer publishes if and only if drift exceeds this.
DRIFT_THRESHOLD = 1.0

# The neighbour relation is asymmetric, so with a fixed tolerance the embedding rotates forever.
# The tolerance therefore grows with each update during warm-up, and without bound with each
# publication, which guarantees termination.
_INITIAL_TOLERANCE = 0.002
_WARMUP_GROWTH_FACTOR = 1.12
_WARMUP_END_TOLERANCE = 0.1
_TOLERANCE_GROWTH_FACTOR = 1.08
_RESET_TOLERANCE = 0.03

# The variance of a count grows with its size. This exponent approximately stabilises it.
COUNT_EXPONENT = 0.6
RIDGE = 3.0
_FRIEND_WEIGHT = 0.5
# Matters only when no friend is present.
_NON_FRIEND_PRIOR_WEIGHT = np.float32(0.02)
# All peers update simultaneously, so a rate of 1 overshoots and the embedding's scale oscillates.
_LEARNING_RATE = 0.6
_MOMENTUM = 0.3
_INITIAL_STD = 0.1
# A neighbour is ignored at this multiple of the mean error. The floor protects a near-exact fit.
_OUTLIER_FACTOR = 2.5
_ERROR_FLOOR = 0.1
_OVERESTIMATE_WEIGHT = 0.5
# Hinge margins per unit of score.
_SCORE_SCALE = 1.5
_THRESHOLD_RIDGE = 1.5
_ITERATION_COUNT = 2
_EPSILON = 1e-6

_DEFAULT_THRESHOLDS = hinge.compute_boundaries() ** COUNT_EXPONENT
_IDENTITY = np.eye(DIMENSIONS, dtype=np.float32)


class Model(NamedTuple):
    """A peer's state between updates. Only `published` is ever sent to other peers."""

    position: Floats
    velocity: Floats
    published: Coordinates
    thresholds: Floats
    tolerance: Floats


class _Fit(NamedTuple):
    neighbours: Floats
    targets: Floats
    weights: Floats
    normal_matrix: Floats
    position: Floats


def create_model(uniforms: NDArray[np.floating]) -> Model:
    """Initialise from `uniforms`: (batch, DIMENSIONS) random numbers in [0, 1)."""
    # Peers start near one direction; otherwise distant graph regions converge to opposite signs.
    position = (DIMENSIONS**-0.5 + _INITIAL_STD * 12**0.5 * (uniforms - 0.5)).astype(np.float32)
    thresholds = np.tile(_DEFAULT_THRESHOLDS, (len(position), 1))
    tolerance = np.full(len(position), _INITIAL_TOLERANCE, np.float32)
    return Model(position, np.zeros_like(position), quantise(position), thresholds, tolerance)


def reset_tolerance(model: Model) -> Model:
    """Call when the neighbour set or its counts change, but not when only coordinates change."""
    return model._replace(tolerance=np.minimum(model.tolerance, _RESET_TOLERANCE))


def update_model(
    model: Model,
    received: Coordinates,
    counts: Counts | Floats,
    is_friend: Mask,
    is_present: Mask,
    sample_weights: Floats | None = None,
    fit_weights: Floats | float = 1,
    *,
    ridge: float = RIDGE,
) -> tuple[Model, Floats]:
    """Run one training round, and return the new model and its drift.

    `received` (the neighbours' coordinates) is (batch, n, DIMENSIONS); other arrays are (batch, n).
    `is_present` is false for padding. `sample_weights` is from `sampling.compute_sample_weights`;
    None assumes that samples are drawn with a probability proportional to their count.
    `fit_weights` multiplies the weight of each neighbour in the fit of the position.

    Drift is the relative change in the neighbours' scores that publishing the position would
    cause, divided by `Model.tolerance`. `published` changes only if it exceeds `DRIFT_THRESHOLD`.
    """
    fit = _fit_position(model.position, received, counts, is_friend, is_present, ridge, fit_weights)
    weights = 1 / np.maximum(counts, 1) if sample_weights is None else sample_weights
    importance = np.where((fit.weights > 0) & ~is_friend, weights, 0).astype(np.float32)
    # A sample of weight 1 represents only itself and is in the fit, so it is not held out.
    held_out = 1.0 if sample_weights is None else 1 - 1 / np.maximum(importance, 1)
    scores = _compute_held_out_scores(fit, held_out)
    thresholds = _fit_thresholds(model.thresholds, scores, counts, importance)
    return _apply_fit(model._replace(thresholds=thresholds), fit)


def update_position(
    model: Model,
    received: Coordinates,
    counts: Counts,
    is_friend: Mask,
    is_present: Mask,
    *,
    ridge: float = RIDGE,
) -> tuple[Model, Floats]:
    """`update_model` without the thresholds, which dominate its cost and affect no position."""
    fit = _fit_position(model.position, received, counts, is_friend, is_present, ridge)
    return _apply_fit(model, fit)


def estimate_counts(model: Model, received: Coordinates) -> tuple[Counts, Floats]:
    """Return estimated mutual friend counts and ranking scores for (batch, n) two-hop users."""
    scores = coordinates.compute_scores(model.published, received)
    return hinge.to_counts(scores, model.thresholds), scores


def _fit_position(
    position: Floats,
    received: Coordinates,
    counts: Counts | Floats,
    is_friend: Mask,
    is_present: Mask,
    ridge: float,
    fit_weights: Floats | float = 1,
) -> _Fit:
    """Minimise sum w (x . x_j - y_j^COUNT_EXPONENT)^2 + ridge |x - prior|^2 over x."""
    neighbours = dequantise(received)
    targets = counts.astype(np.float32) ** COUNT_EXPONENT
    weights = _compute_robust_weights(_project(position, neighbours), targets, is_present)
    weights *= fit_weights
    weights[is_friend] *= _FRIEND_WEIGHT
    weighted = (neighbours * weights[..., None]).mT
    gram, moment = weighted @ neighbours, _project(targets, weighted)
    # The prior is the mean direction of the peer's friends, scaled by least squares.
    prior = _project(weights * np.where(is_friend, 1, _NON_FRIEND_PRIOR_WEIGHT), neighbours.mT)
    prior *= (dot(prior, moment) / (dot(prior, _project(prior, gram)) + _EPSILON))[:, None]
    gram += ridge * _IDENTITY
    solution = np.linalg.solve(gram, (moment + ridge * prior)[..., None])[..., 0]
    # If all counts are 0 the solution is the origin, a fixed point, so keep the current position.
    has_data = dot(weights, targets) > 0
    solution = np.where(has_data[:, None], clip_length(solution), position)
    return _Fit(neighbours, targets, weights, gram, solution)


def _compute_robust_weights(scores: Floats, targets: Floats, is_present: Mask) -> Floats:
    """Return weights that are near 1 for typical residuals and fall to 0 for outliers."""
    errors = (targets - scores) / (targets + 1) ** 0.75 * is_present
    # A random coordinate scores too low. A score that is too high is more often a local fit error.
    errors = np.maximum(errors, -_OVERESTIMATE_WEIGHT * errors)
    mean_error = errors.sum(axis=1) / np.maximum(is_present.sum(axis=1, dtype=np.float32), 1)
    limit = _OUTLIER_FACTOR * (mean_error[:, None] + _ERROR_FLOOR)
    return np.asarray(np.maximum(1 - np.square((errors / limit) ** 2), 0) ** 2 * is_present)


def _apply_fit(model: Model, fit: _Fit) -> tuple[Model, Floats]:
    velocity = _MOMENTUM * model.velocity + _LEARNING_RATE * (fit.position - model.position)
    position = clip_length(model.position + velocity)
    candidate = quantise(position)
    change = _project(dequantise(candidate) - dequantise(model.published), fit.neighbours)
    drift = np.sqrt(dot(fit.weights, change**2) / (dot(fit.weights, fit.targets**2) + 1))
    drift /= model.tolerance
    should_publish = drift > DRIFT_THRESHOLD
    published = np.where(should_publish[:, None], candidate, model.published)
    tolerance = model.tolerance.copy()
    tolerance[should_publish] *= _TOLERANCE_GROWTH_FACTOR
    tolerance[tolerance < _WARMUP_END_TOLERANCE] *= _WARMUP_GROWTH_FACTOR
    return Model(position, velocity, published, model.thresholds, tolerance), drift


def _compute_held_out_scores(fit: _Fit, held_out: Floats | float) -> Floats:
    """Return scores with fraction `held_out` of each sample left out: e / (1 - held_out * h)."""
    leverage = dot(fit.neighbours @ np.linalg.inv(fit.normal_matrix), fit.neighbours)
    errors = fit.targets - _project(fit.position, fit.neighbours)
    return np.asarray(fit.targets - errors / (1 - held_out * fit.weights * leverage))


def _fit_thresholds(
    thresholds: Floats, scores: Floats, counts: Counts | Floats, importance: Floats
) -> Floats:
    """Minimise Eq. 11 over `thresholds`. Those with few nearby samples stay near their defaults."""
    # Friends and padding have zero weight here, and including them would nearly double the work.
    is_used = importance.any(axis=0)
    scores, counts, importance = scores[:, is_used], counts[:, is_used], importance[:, is_used]
    # Normalise to sum to the effective sample size, for which `_THRESHOLD_RIDGE` is tuned.
    scale = importance.sum(axis=1) / (dot(importance, importance) + _EPSILON)
    weights = importance * scale[:, None]
    scores, defaults = _SCORE_SCALE * scores, _SCORE_SCALE * _DEFAULT_THRESHOLDS
    signs = hinge.compute_signs(counts)

    def compute_loss(point: Floats) -> Floats:
        penalty = _THRESHOLD_RIDGE / 2 * dot(point - defaults, point - defaults)
        return hinge.compute_loss(scores, point, signs, weights) + penalty

    def compute_gradient(point: Floats) -> Floats:
        data_gradient = hinge.compute_threshold_gradient(scores, point, signs, weights)
        return data_gradient + _THRESHOLD_RIDGE * (point - defaults)

    start = _SCORE_SCALE * thresholds
    return minimise_loss(compute_loss, compute_gradient, start, _ITERATION_COUNT) / _SCORE_SCALE


def _project(vector: Floats, rows: Floats) -> Floats:
    return np.asarray((rows @ vector[..., None])[..., 0])
