"""Predictors that use no coordinates. Any trained method must outperform them."""

import numpy as np

from ..accuracy import Prediction, Predictor
from ..graphs.graph import Graph
from ..graphs.hops import UserIndices


def predict_one(user: int, candidates: UserIndices) -> Prediction:
    """Predict 1, the minimum count at two hops. All scores tie, so the ranking is random."""
    return np.ones(len(candidates)), np.zeros(len(candidates))


def create_degree_predictor(graph: Graph) -> Predictor:
    """Predict the configuration model's expected count: k_i k_j sum k (k - 1) / (sum k)^2."""
    degrees = graph.degrees.astype(np.float64)
    scale = degrees @ (degrees - 1) / max(1, degrees.sum()) ** 2

    def predict(user: int, candidates: UserIndices) -> Prediction:
        expected = scale * degrees[user] * degrees[candidates]
        return np.maximum(np.rint(expected), 1), expected

    return predict
