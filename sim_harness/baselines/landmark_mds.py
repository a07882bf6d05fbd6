"""LandmarkMDS as CommonFinder applies it (section 9.1.2): counts are treated as distances."""

import numpy as np
from numpy.typing import NDArray

from ..accuracy import Prediction, Predictor
from ..engine.faults import NO_FAULTS, EvidenceFaults
from ..graphs.graph import Graph
from ..graphs.hops import UserIndices
from .landmarks import LANDMARK_COUNT, compute_principal_axes, measure_landmarks


def compute_triangulation_map(squares: NDArray[np.float64], dimensions: int) -> NDArray[np.float64]:
    """Return the linear map from squared landmark distances to a position.

    Classical scaling of the landmarks' `squares` D decomposes -H D H / 2 as V L V^T. Squared
    distances s map to -(s - mean D) V / (2 sqrt L). The mean only translates, so it is omitted.
    """
    centring = np.eye(len(squares)) - 1 / len(squares)
    return -compute_principal_axes(-centring @ squares @ centring / 2, dimensions) / 2


def create_landmark_mds_predictor(
    graph: Graph, dimensions: int = 5, seed: int = 0, faults: EvidenceFaults = NO_FAULTS
) -> Predictor:
    users, counts = measure_landmarks(graph, LANDMARK_COUNT, seed, faults)
    squares = counts.power(2)
    landmark_squares = squares[users].toarray()
    np.fill_diagonal(landmark_squares, 0)
    projection = compute_triangulation_map(landmark_squares, dimensions)
    positions = np.asarray(squares @ projection)
    positions[users] = landmark_squares @ projection

    def predict(user: int, candidates: UserIndices) -> Prediction:
        distances = np.linalg.norm(positions[candidates] - positions[user], axis=1)
        return np.maximum(np.rint(distances), 1), distances

    return predict
