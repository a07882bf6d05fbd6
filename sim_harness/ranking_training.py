"""Trains the model behind `rank="best"`. The graphs and the seed determine the result."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from commonfinder.plugin import InvalidInputError
from commonfinder.plugin.algorithms.ranking_features import Floats, compute_features, select_pool
from commonfinder.plugin.algorithms.ranking_model import (
    Layer,
    Model,
    ModelFile,
    compute_activations,
)

from .ego_networks import EgoNetworkBuilder, get_tagged_users
from .experiments.holdout import hold_out_edges, split_by_time
from .graphs.graph import Graph
from .graphs.hops import get_friends

_HIDDEN_FRACTIONS = 0.1, 0.1, 0.2, 0.5, 0.85
_KNOWN_TENTHS = 2, 3, 4, 5
"""A graph with times is used only up to 60% of its links. `future-links` starts at 70%."""
_HISTORY_DAYS = 0, 100, np.inf, np.inf, np.inf, np.inf

_HIDDEN_SIZES = 64, 32
_EPOCH_COUNT, _BATCH_SIZE = 10, 32
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.3
_SHARPNESS = 1.5
"""The loss takes the probability of a link as proportional to this power of the score."""


class Example(NamedTuple):
    """One user's pool of candidates."""

    features: Floats
    log_shares: Floats
    labels: Floats
    """1 for a hidden or future friend."""


def train_ranking_model(graphs: Sequence[Graph], user_count: int, seed: int = 0) -> bytes:
    """Return the model file, trained on up to `user_count` users of each split of each graph."""
    rng = np.random.default_rng(seed)
    with threadpool_limits(1):  # the order of floating-point sums depends on the thread count
        examples = [each for graph in graphs for each in collect_examples(graph, rng, user_count)]
        if not examples:
            names = ", ".join(graph.name for graph in graphs)
            raise InvalidInputError(f"no hidden link is two hops away in the graphs: {names}")
        model = fit_model(examples, rng)
    layers = [
        (weights.astype(float).round(5).tolist(), biases.astype(float).round(5).tolist())
        for weights, biases in model
    ]
    return msgspec.json.encode(ModelFile([graph.name for graph in graphs], seed, layers)) + b"\n"


def collect_examples(graph: Graph, rng: np.random.Generator, user_count: int) -> Iterator[Example]:
    for visible, hidden in _split_graph(graph, rng):
        builder = EgoNetworkBuilder(visible, rng.permutation(visible.user_count))
        eligible = np.flatnonzero((visible.degrees > 0) & (hidden.degrees > 0))
        # Fewer than half of the users of a graph with times gain a friend from their pool.
        sample_size = user_count * (1 if visible.times is None else 3)
        for user in rng.permutation(eligible)[:sample_size].tolist():
            ego, is_candidate = builder.build_network(user, rng.choice(_HISTORY_DAYS))
            pool = select_pool(ego, ego.tag_index.sum_by_tag(ego.weights), is_candidate)
            labels = np.isin(
                get_tagged_users(ego.tag_index.tags[pool.rows]), get_friends(hidden, user)
            )
            if labels.any() and not labels.all():
                log_shares = np.log(pool.share_scores[pool.rows], dtype=np.float32)
                yield Example(compute_features(ego, pool), log_shares, labels.astype(np.float32))


def fit_model(examples: Sequence[Example], rng: np.random.Generator) -> Model:
    """Minimise a listwise softmax loss with AdamW and a linearly decaying learning rate."""
    sample = np.concatenate([example.features[::8] for example in examples])
    mean, deviation = sample.mean(axis=0), sample.std(axis=0) + np.float32(0.05)
    model = _initialize_model(len(mean), rng)
    parameters = [array for layer in model for array in layer]
    moments = [(np.zeros_like(array), np.zeros_like(array)) for array in parameters]
    batches = [
        batch
        for _ in range(_EPOCH_COUNT)
        for batch in np.array_split(
            rng.permutation(len(examples)), -(-len(examples) // _BATCH_SIZE)
        )
    ]
    for step, batch in enumerate(batches, 1):
        selected = [examples[int(index)] for index in batch]
        features = (np.concatenate([each.features for each in selected]) - mean) / deviation
        gradients = compute_gradients(model, features, selected)
        rate = _LEARNING_RATE * (1 - (step - 1) / len(batches))
        for array, gradient, (first, second) in zip(parameters, gradients, moments, strict=True):
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 - second)
            update = first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.99**step)) + 1e-8)
            array -= rate * (update + _WEIGHT_DECAY * array)
    # Fold the standardisation into the first layer.
    weights = model[0].weights / deviation[:, None]
    return [Layer(weights, model[0].biases - mean @ weights), *model[1:]]


def compute_gradients(model: Model, features: Floats, examples: Sequence[Example]) -> list[Floats]:
    """Return the loss's gradient for the weights and then the biases of each layer."""
    *inputs, outputs = compute_activations(model, features)
    ends = np.cumsum([len(example.labels) for example in examples])
    errors = []
    for example, log_factors in zip(examples, np.split(outputs[:, 0], ends[:-1]), strict=True):
        probabilities = softmax(_SHARPNESS * (example.log_shares + log_factors))
        errors.append(probabilities * example.labels.sum() - example.labels)
    error = np.concatenate(errors)[:, None] * (_SHARPNESS / len(examples))
    gradients: list[Floats] = []
    for layer, layer_input in zip(model[::-1], inputs[::-1], strict=True):
        gradients = [layer_input.T @ error, error.sum(axis=0), *gradients]
        if layer is not model[0]:
            error = (error @ layer.weights.T) * (layer_input > 0)
    return gradients


def _initialize_model(feature_count: int, rng: np.random.Generator) -> Model:
    model = [
        Layer(
            rng.normal(0, input_size**-0.5, (input_size, output_size)).astype(np.float32),
            np.zeros(output_size, np.float32),
        )
        for input_size, output_size in pairwise((feature_count, *_HIDDEN_SIZES, 1))
    ]
    model[-1].weights[:] = 0  # training starts from the share score
    return model


def _split_graph(graph: Graph, rng: np.random.Generator) -> Iterator[tuple[Graph, Graph]]:
    if graph.times is not None and np.isfinite(graph.times).any():
        yield from (split_by_time(graph, tenths) for tenths in _KNOWN_TENTHS)
    else:
        yield from (hold_out_edges(graph, fraction, rng) for fraction in _HIDDEN_FRACTIONS)
