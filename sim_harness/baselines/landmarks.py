"""The input of the landmark methods: each user's mutual friend count with a few landmarks."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..engine.faults import EvidenceFaults
from ..graphs.graph import Graph

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LANDMARK_COUNT = 100


class Landmarks(NamedTuple):
    users: NDArray[np.intp]
    counts: csr_array[np.float64]
    """Shape (users, landmarks). A landmark's count with itself is its degree."""


def measure_landmarks(graph: Graph, limit: int, seed: int, faults: EvidenceFaults) -> Landmarks:
    """Sample `limit` landmarks, weighted by degree. A missing count is 0 (CommonFinder, 9.4.1)."""
    rng = np.random.default_rng(seed)
    degrees = graph.degrees
    sort_keys = rng.exponential(size=graph.user_count) / np.maximum(degrees, 1e-9)
    users = sort_keys.argsort()[:limit]
    adjacency = graph.adjacency()
    counts = (adjacency[users] @ adjacency).T.tocsr()
    measured, mask = faults.measure_counts(counts.data, rng)
    counts.data = measured * mask
    return Landmarks(users, counts.astype(np.float64))


def compute_principal_axes(matrix: NDArray[np.float64], dimensions: int) -> NDArray[np.float64]:
    """Return V / sqrt(eigenvalue) for at most `dimensions` of the largest positive eigenvalues."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    mask = np.flatnonzero(values > 1e-9 * np.abs(values).max(initial=1))[-dimensions:]
    return np.asarray(vectors[:, mask] / np.sqrt(values[mask]))
