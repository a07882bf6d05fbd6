"""Split a graph's links into a visible training set and a hidden test set."""

import numpy as np
from numpy.typing import NDArray

from ..graphs.graph import Graph
from .definition import NotApplicableError


def filter_links(graph: Graph, mask: NDArray[np.bool_]) -> Graph:
    """Keep all users, attributes and trust, and the entries of `indices` that `mask` selects."""
    trusts = graph.trusts()
    return Graph(
        graph.labels,
        graph.sources[mask],
        graph.indices[mask],
        weights=None if trusts is None else trusts[mask],
        attributes=graph.attribute_table,
    )


def hold_out_edges(graph: Graph, fraction: float, rng: np.random.Generator) -> tuple[Graph, Graph]:
    """Return the visible and the hidden graph. A random `fraction` of the links is hidden."""
    low, high = np.minimum(graph.sources, graph.indices), np.maximum(graph.sources, graph.indices)
    _, link_ids = np.unique(low * graph.user_count + high, return_inverse=True)
    is_hidden = (rng.permutation(graph.link_count) < round(fraction * graph.link_count))[link_ids]
    return filter_links(graph, ~is_hidden), filter_links(graph, is_hidden)


def split_by_time(graph: Graph, known_tenths: int) -> tuple[Graph, Graph]:
    """Return the oldest `known_tenths` tenths of the links, with their times, and the next tenth.

    Links with equal times are not split. Links without a time count as oldest.
    """
    if graph.times is None or np.isnan(graph.times).all():
        raise NotApplicableError("it needs a time for each link, and this graph has none")
    times = np.nan_to_num(graph.times, nan=-np.inf)
    quantiles = [known_tenths / 10, (known_tenths + 1) / 10]
    start, end = np.nanquantile(graph.times, quantiles, method="lower")
    is_past = times <= start
    past = Graph(
        graph.labels, graph.sources[is_past], graph.indices[is_past], times=graph.times[is_past]
    )
    return past, filter_links(graph, ~is_past & (times <= end))


def select_test_users(
    visible: Graph, hidden: Graph, rng: np.random.Generator, max_count: int
) -> list[int]:
    """Return a random sample of the users who have both a visible and a hidden link."""
    eligible = np.flatnonzero((visible.degrees > 0) & (hidden.degrees > 0))
    if not len(eligible):
        raise NotApplicableError("no user has both a visible and a hidden link")
    return [*map(int, rng.permutation(eligible)[:max_count])]
