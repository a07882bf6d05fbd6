"""A centralised baseline: coordinates computed from the complete friendship graph."""

import numpy as np

from commonfinder.plugin.algorithms.coordinates import DIMENSIONS

from ..accuracy import Predictor, create_dot_predictor
from ..graphs.graph import Floats, Graph


def decompose_adjacency(graph: Graph, rank: int, seed: int = 0) -> tuple[Floats, Floats]:
    """Return the `rank` eigenvalues of greatest magnitude, and their eigenvectors as columns."""
    from scipy.sparse.linalg import eigsh

    adjacency = graph.adjacency().astype(np.float64)
    # ARPACK rejects a rank close to the matrix's size.
    if graph.user_count <= 2 * rank:
        values, vectors = np.linalg.eigh(adjacency.toarray())
    elif graph.link_count:
        start = np.random.default_rng(seed).random(graph.user_count)
        values, vectors = eigsh(adjacency, k=rank, v0=start)
    else:
        values, vectors = np.zeros(rank), np.zeros((graph.user_count, rank))
    order = np.argsort(-np.abs(values))[:rank]
    return values[order], vectors[:, order]


def create_svd_predictor(graph: Graph, rank: int = DIMENSIONS, seed: int = 0) -> Predictor:
    """Use the truncated SVD of the count matrix A^2, computed from the sparse adjacency A."""
    values, vectors = decompose_adjacency(graph, rank, seed)
    return create_dot_predictor(vectors * values)
