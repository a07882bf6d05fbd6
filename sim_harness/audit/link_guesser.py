"""A classifier that infers friendships from one observer's digests, with or without coordinates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from commonfinder.plugin.algorithms.coordinates import DIMENSIONS

from .observer import Observer, Vector

Matrix = NDArray[np.float64]

_PRIOR_WEIGHT = 0.05
_RIDGE = 1.0
_NEWTON_STEP_COUNT = 8


class Task(NamedTuple):
    """One observer's evidence about each pair of the users whose tags it holds."""

    features: NDArray[np.float64]
    """Of shape (users, users, features)."""
    is_link: NDArray[np.bool_]
    is_hidden: NDArray[np.bool_]
    """The pairs about which the digests do not tell."""


def normalize_rows(matrix: Matrix) -> Matrix:
    return np.asarray(matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-9))


def _compute_pair_features(vectors: Matrix) -> list[Matrix]:
    lengths = np.log1p(np.linalg.norm(vectors, axis=1))
    unit, centred = normalize_rows(vectors), normalize_rows(vectors - vectors.mean(axis=0))
    return [
        np.arcsinh(vectors @ vectors.T),
        unit @ unit.T,
        centred @ centred.T,
        np.add.outer(lengths, lengths),
        np.multiply.outer(lengths, lengths),
    ]


def build_membership(observer: Observer, user_tags: Sequence[int]) -> Matrix:
    """Return which of the observer's friends (columns) lists which of `user_tags` (rows)."""
    rows = [[tag in listed for listed in observer.digests.values()] for tag in user_tags]
    return np.array(rows, np.float64)


def compute_features(membership: Matrix, vectors: Matrix | None) -> NDArray[np.float64]:
    """The digests give common friends, resource allocation and paths of length four."""
    weighted = membership / np.sqrt(np.maximum(membership.sum(axis=0), 1))
    features = _compute_pair_features(membership) + _compute_pair_features(weighted)
    features += _compute_pair_features(weighted @ (weighted.T @ weighted))
    if vectors is not None:
        features += _compute_pair_features(vectors)
    return np.stack(features, axis=-1)


def solve_coordinates(
    observer: Observer,
    user_tags: Sequence[int],
    membership: Matrix,
    known: Mapping[int, Vector],
    scores: Sequence[tuple[int, Vector, float]],
) -> Matrix:
    """Return the least-squares solution of every linear equation that the observer holds.

    The prior for each user is the mean coordinate of the friends who list them, scaled by count.
    """
    from scipy.sparse import coo_array, eye_array, kron, vstack
    from scipy.sparse.linalg import lsqr

    rows, origin = {tag: row for row, tag in enumerate(user_tags)}, np.zeros(DIMENSIONS)
    listers = np.array([observer.friend_coordinates.get(key, origin) for key in observer.digests])
    counts = np.maximum(membership.sum(axis=1, keepdims=True), 1)
    prior = membership @ listers / counts * (counts / counts.max()) ** 0.3
    means = observer.means | {(tag,): vector for tag, vector in known.items()}
    averaging = np.zeros((len(means), len(rows)))
    for index, group in enumerate(means):
        averaging[index, [rows[tag] for tag in group]] = 1 / len(group)
    unique = {(rows[tag], vector.tobytes()): score for tag, vector, score in scores}
    directions = np.frombuffer(b"".join(key[1] for key in unique)).reshape(-1, DIMENSIONS)
    lengths = np.maximum(np.linalg.norm(directions, axis=1), 1e-9)
    columns = np.array([key[0] for key in unique], np.intp)[:, None] * DIMENSIONS
    positions = np.arange(len(unique)).repeat(DIMENSIONS), (columns + np.arange(DIMENSIONS)).ravel()
    projection = coo_array(
        ((directions / lengths[:, None]).ravel(), positions), shape=(len(unique), prior.size)
    )
    group_rows = coo_array(kron(coo_array(averaging), eye_array(DIMENSIONS)))
    system = vstack([group_rows, projection], format="csr")
    values = np.concatenate([*means.values(), np.array([*unique.values()]) / lengths])
    correction = lsqr(system, values - system @ prior.ravel(), damp=_PRIOR_WEIGHT)[0]
    return np.asarray(prior + correction.reshape(prior.shape))


def _fit_classifier(features: Matrix, labels: NDArray[np.bool_]) -> Vector:
    """Logistic regression by Newton's method. The intercept is fitted and then dropped."""
    from scipy.special import expit

    design = np.column_stack([features, np.ones(len(features))])
    weights, penalty = np.zeros(design.shape[1]), _RIDGE * np.eye(design.shape[1])
    for _ in range(_NEWTON_STEP_COUNT):
        predicted = expit(design @ weights)
        hessian = (design.T * (predicted * (1 - predicted))) @ design + penalty
        weights += np.linalg.solve(hessian, design.T @ (labels - predicted) - penalty @ weights)
    return weights[:-1]


def guess_links(task: Task) -> Matrix:
    """Return a score for each pair.

    The classifier is trained on the true links of the hidden pairs, which favours the guesser.
    """
    if not task.is_hidden.any():
        return np.zeros(task.is_link.shape)
    weights = _fit_classifier(task.features[task.is_hidden], task.is_link[task.is_hidden])
    return np.asarray(task.features @ weights)


def compute_precisions(
    scores: Matrix, is_link: NDArray[np.bool_], is_hidden: NDArray[np.bool_]
) -> list[float]:
    """For each row with k hidden links, return the expected share of links in the k best guesses.

    Ties are broken uniformly, so equal scores give the precision of chance.
    """
    precisions = []
    for row_scores, row_links, row_mask in zip(scores, is_link, is_hidden, strict=True):
        values, links = row_scores[row_mask], row_links[row_mask]
        if link_count := int(links.sum()):
            cutoff = np.sort(values)[-link_count]
            is_above = values > cutoff
            tied_hits = (link_count - is_above.sum()) * links[values == cutoff].mean()
            precisions.append(float(links[is_above].sum() + tied_hits) / link_count)
    return precisions
