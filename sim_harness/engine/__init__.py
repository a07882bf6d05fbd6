"""Vectorised training of all users, for graphs too large to run one `Peer` per user."""

from .faults import EvidenceFaults
from .metered import metered_predictor
from .neighbourhoods import Choice, Sampling
from .training import Engine, EngineSettings, train

__all__ = [
    "Choice",
    "Engine",
    "EngineSettings",
    "EvidenceFaults",
    "Sampling",
    "metered_predictor",
    "train",
]
