"""Synthetic social graphs: circles nested in dorms and schools, with Pareto-distributed degrees."""

import math

import numpy as np
from numpy.typing import NDArray

from .attributes import Attribute
from .graph import Graph, GraphError

_Ints = NDArray[np.int64]

_LEVEL_PROBABILITIES = (0.62, 0.2, 0.1, 0.08)  # Within a circle, a dorm, a school, the graph.
_CIRCLES_PER_DORM = 5
_DORMS_PER_SCHOOL = 40
_PARETO_SHAPE = 1.8  # Of the degree distribution. Social network crawls give 1 to 2.5.
_MAX_DEGREE = 5000  # Facebook's limit.
_MAJOR_COUNT = 60


def generate_graph(users: int, links: int, seed: int = 0) -> Graph:
    """Return a graph of exactly this size, which is connected if `links >= users - 1`."""
    if users < 1 or seed < 0:
        raise GraphError(f"users must be >= 1 and seed >= 0, got users={users}, seed={seed}")
    max_links = math.comb(users, 2)
    if not 0 <= links <= max_links:
        raise GraphError(f"{users:,} users can have from 0 to {max_links:,} links, not {links:,}")
    rng = np.random.default_rng(seed)
    # Each group is a contiguous index range, so sampling within it takes one random integer.
    circle = _assign_groups(users, max(8, 2.5 * links / users), rng)
    dorm = _assign_groups(circle[-1] + 1, _CIRCLES_PER_DORM, rng)[circle]
    school = _assign_groups(dorm[-1] + 1, _DORMS_PER_SCHOOL, rng)[dorm]
    a, b = np.divmod(_draw_links([circle, dorm, school, np.zeros_like(school)], links, rng), users)
    # Shuffle the users, so that an index does not reveal the user's circle.
    new_indices = rng.permutation(users)
    order = np.argsort(new_indices)
    attributes = _draw_attributes(circle[order], dorm[order], school[order], rng)
    return Graph(
        map(str, range(users)),
        new_indices[a],
        new_indices[b],
        attributes={name: Attribute.from_numbers(values) for name, values in attributes.items()},
        name=f"synthetic ({users:,} users, {links:,} links, seed {seed})",
        synthetic=True,
    )


def _assign_groups(count: int, mean_size: float, rng: np.random.Generator) -> _Ints:
    """Partition `count` items into contiguous groups of random size. Return each item's group."""
    min_size = math.ceil(mean_size / 2)
    sizes = rng.integers(min_size, 3 * min_size, count // min_size + 1, endpoint=True)
    return np.searchsorted(np.cumsum(sizes), np.arange(count), side="right")


def _draw_links(levels: list[_Ints], link_count: int, rng: np.random.Generator) -> _Ints:
    """Return distinct links, each encoded as `lower_index * user_count + higher_index`."""
    user_count = len(levels[0])
    weights = rng.pareto(_PARETO_SHAPE, user_count) + 0.4
    degrees = np.ceil(weights * 2 * max(link_count, user_count) / weights.sum())
    degrees = np.minimum(degrees, min(_MAX_DEGREE, user_count)).astype(np.int64)
    # Each user has one stub (half-link) per expected friend, so sampling is proportional to degree.
    stub_users = np.repeat(np.arange(user_count), np.asarray(degrees, np.int64))
    offsets = np.concatenate([[0], np.cumsum(degrees)])
    starts = np.array([offsets[np.searchsorted(level, level)] for level in levels])
    stops = np.array([offsets[np.searchsorted(level, level, side="right")] for level in levels])

    # A spanning tree: link each user to a lower index, in the smallest group that contains one.
    children = np.arange(1, user_count)
    level = (starts[:, children] < offsets[children]).argmax(axis=0)
    parents = stub_users[rng.integers(starts[level, children], offsets[children])]
    cells = (parents * user_count + children)[:link_count]

    while missing_count := link_count - len(cells):
        draw_count = missing_count + missing_count // 2 + 100
        a = stub_users[rng.integers(len(stub_users), size=draw_count)]
        level = rng.choice(len(levels), draw_count, p=_LEVEL_PROBABILITIES)
        b = stub_users[rng.integers(starts[level, a], stops[level, a])]
        drawn_cells = np.minimum(a, b) * user_count + np.maximum(a, b)
        new_cells = _select_new_links(drawn_cells[a != b], cells)
        if 100 * len(new_cells) < draw_count and 4 * len(cells) > math.comb(user_count, 2):
            # Rejection sampling is too slow at this density, so enumerate all pairs.
            a, b = np.triu_indices(user_count, 1)
            new_cells = _select_new_links(a * user_count + b, cells)
        cells = np.concatenate([cells, rng.permutation(new_cells)[:missing_count]])
    return cells


def _select_new_links(drawn: _Ints, existing: _Ints) -> _Ints:
    drawn, existing = np.sort(drawn), np.sort(existing)
    drawn = drawn[np.diff(drawn, prepend=-1) != 0]
    result: _Ints = drawn[np.append(existing, -1)[np.searchsorted(existing, drawn)] != drawn]
    return result


def _draw_attributes(
    circle: _Ints, dorm: _Ints, school: _Ints, rng: np.random.Generator
) -> dict[str, _Ints]:
    """Return the seven Facebook100 attributes, with 0 for a missing value."""
    user_count = len(circle)

    def draw_values(group: _Ints, value_count: int, group_probability: float) -> _Ints:
        group_values = rng.integers(value_count, size=group.max() + 1)[group]
        inherits = rng.random(user_count) < group_probability
        return 1 + np.where(inherits, group_values, rng.integers(value_count, size=user_count))

    def mask_values(values: _Ints, present_probability: float) -> _Ints:
        return np.where(rng.random(user_count) < present_probability, values, 0)

    return {
        "status": draw_values(dorm, 2, 0.9),
        "gender": mask_values(draw_values(circle, 2, 0.3), 0.92),
        "major": mask_values(draw_values(circle, _MAJOR_COUNT, 0.55), 0.88),
        "minor": mask_values(draw_values(circle, _MAJOR_COUNT, 0.2), 0.35),
        "dorm": mask_values(dorm + 1, 0.75),
        "year": mask_values(2003 + draw_values(circle, 6, 0.8), 0.88),
        "school": school + 1,
    }
