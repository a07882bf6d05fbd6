"""The all-threshold loss of maximum-margin matrix factorisation (CommonFinder, section 6.3).

Scores are (batch, n) and thresholds are (batch, levels - 1). The plain hinge has no gradient at
the margin, so this uses Rennie and Srebro's smooth hinge.
"""

import numpy as np
from numpy.typing import NDArray

from .coordinates import Floats, dot

Counts = NDArray[np.integer]

# Every count up to 10, then steps of 15%: the rounding error is far below the estimation error.
LEVELS: Counts = np.rint([*range(1, 10), *(10 * 1.15 ** np.arange(32))]).astype(np.int32)


def compute_boundaries(levels: Counts = LEVELS) -> Floats:
    """Return the midpoints between consecutive `levels`."""
    return np.asarray((levels[:-1] + levels[1:]) / 2, np.float32)


def compute_signs(counts: Counts | Floats, levels: Counts = LEVELS) -> Floats:
    """T of Eq. 11, (batch, n, levels - 1): 1 if a threshold should exceed the score, else -1."""
    return np.where(counts[..., None] <= compute_boundaries(levels), np.float32(1), np.float32(-1))


def compute_loss(scores: Floats, thresholds: Floats, signs: Floats, weights: Floats) -> Floats:
    """The data term of Eq. 11, weighted by pair: the sum of h(T (threshold - score))."""
    slack = _compute_slack(scores, thresholds, signs)
    slope = slack.clip(0, 1)
    # h is 0 beyond the margin, quadratic within it and linear for a misclassified score.
    slack -= slope / 2
    slack *= slope
    return np.asarray((weights[..., None, :] @ slack).sum(axis=(-2, -1)))


def compute_score_gradient(
    scores: Floats, thresholds: Floats, signs: Floats, weights: Floats
) -> Floats:
    """Differentiate the loss by `scores`. The chain rule then gives Eq. 12 for u and v."""
    return weights * dot(np.clip(_compute_slack(scores, thresholds, signs), 0, 1), signs)


def compute_threshold_gradient(
    scores: Floats, thresholds: Floats, signs: Floats, weights: Floats
) -> Floats:
    """Differentiate the loss by `thresholds` (Eq. 12)."""
    slopes: Floats = _compute_slack(scores, thresholds, signs).clip(0, 1)
    slopes *= signs
    return np.asarray(-(weights[..., None, :] @ slopes)[..., 0, :])


def to_counts(scores: Floats, thresholds: Floats, levels: Counts = LEVELS) -> Counts:
    """Algorithm 1: index `levels` by the number of `thresholds` that each score reaches."""
    return np.asarray(levels[(scores[..., None] >= thresholds[..., None, :]).sum(axis=-1)])


def _compute_slack(scores: Floats, thresholds: Floats, signs: Floats) -> Floats:
    slack = scores[..., None] - thresholds[..., None, :]
    slack *= signs
    slack += 1
    return slack
