"""ProximityEmbed (CommonFinder, section 9.1.2), in the form of a Nyström factorisation."""

import numpy as np

from ..accuracy import Predictor, create_dot_predictor
from ..engine.faults import NO_FAULTS, EvidenceFaults
from ..graphs.graph import Graph
from .landmarks import LANDMARK_COUNT, compute_principal_axes, measure_landmarks


def create_proximity_predictor(
    graph: Graph, dimensions: int = 5, seed: int = 0, faults: EvidenceFaults = NO_FAULTS
) -> Predictor:
    """Low-rank Y = C W^+ C^T, where C is user-landmark counts and W is landmark-landmark counts."""
    users, counts = measure_landmarks(graph, LANDMARK_COUNT, seed, faults)
    positions = np.asarray(counts @ compute_principal_axes(counts[users].toarray(), dimensions))
    return create_dot_predictor(positions)
