"""The model behind `rank="best"`: a multilayer perceptron that scales each share score."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from .ranking_features import EgoNetwork, Floats, Pool, compute_features

MODEL_FILE_NAME = "ranking_model.json"
MIN_ESTABLISHED_FRIENDS = 5
PROTECTED_COUNT = 3
"""How many of an established user's first suggestions have several mutual friends, if any do."""
_MAX_LOG_FACTOR = 8


class Layer(NamedTuple):
    weights: Floats
    biases: Floats


Model = list[Layer]


class ModelFile(msgspec.Struct):
    graphs: list[str]
    """The names of the training graphs."""
    seed: int
    layers: list[tuple[list[list[float]], list[float]]]


def decode_model(data: bytes) -> Model:
    return [
        Layer(np.array(weights, np.float32), np.array(biases, np.float32))
        for weights, biases in msgspec.json.decode(data, type=ModelFile).layers
    ]


@cache
def load_packaged_model() -> Model:
    return decode_model(files(__package__).joinpath(MODEL_FILE_NAME).read_bytes())


def compute_activations(model: Model, features: Floats) -> list[Floats]:
    """Return the input and each layer's output. The last is the logarithm of the factor."""
    activations = [features]
    for layer in model:
        output = activations[-1] @ layer.weights + layer.biases
        activations.append(output if layer is model[-1] else np.maximum(output, 0))
    return activations


def is_model_applicable(ego: EgoNetwork) -> bool:
    """With few friends and no ages, the model is no better than the share score."""
    return ego.has_ages or len(ego.weights) >= MIN_ESTABLISHED_FRIENDS


def compute_factors(ego: EgoNetwork, pool: Pool, model: Model | None = None) -> NDArray[np.float64]:
    """Return the factor, in (0, 1], by which to multiply the share score of each tag in the index.

    A tag outside `pool` gets the pool's lowest factor.
    """
    if len(pool.rows) < 2 or not is_model_applicable(ego):
        return np.ones(len(ego.tag_index.tags))
    features = compute_features(ego, pool)
    outputs = compute_activations(model or load_packaged_model(), features)[-1][:, 0]
    outputs = outputs.clip(-_MAX_LOG_FACTOR, _MAX_LOG_FACTOR).astype(np.float64)
    pool_factors = np.exp(outputs - outputs.max())
    factors = np.full(len(ego.tag_index.tags), pool_factors.min(), np.float64)
    factors[pool.rows] = pool_factors
    return factors


def demote_uncorroborated(
    scores: NDArray[np.float64], mutual_counts: NDArray[np.intp], friend_count: int
) -> NDArray[np.float64]:
    """Scale the scores of candidates with one mutual friend, who may have fabricated them, to
    below the `PROTECTED_COUNT` best of the others. Every entry must be a candidate."""
    is_corroborated = mutual_counts > 1
    if friend_count < MIN_ESTABLISHED_FRIENDS or not is_corroborated.any():
        return scores
    ceiling = 0.99 * np.sort(scores[is_corroborated])[-PROTECTED_COUNT:][0]
    is_demoted = ~is_corroborated & (scores > ceiling)
    # Map them into the last 1% below the protected scores, in the same order.
    demoted = ceiling * (1 + 0.01 * (1 - ceiling / scores[is_demoted]))
    result = scores.copy()
    result[is_demoted] = demoted
    return result
