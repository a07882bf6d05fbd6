"""Connected samples of a graph."""

import numpy as np

from .graph import Graph, GraphError


def limit_graph_size(graph: Graph, max_users: int | None, seed: int) -> Graph:
    """Return `graph`, or a connected sample if it has more than `max_users` users."""
    if max_users is None or graph.user_count <= max_users:
        return graph
    from scipy.sparse.csgraph import connected_components

    _, component = connected_components(graph.adjacency(), directed=False)
    return sample_connected(graph, min(max_users, int(np.bincount(component).max())), seed)


def sample_connected(graph: Graph, users: int, seed: int = 0) -> Graph:
    """Return the subgraph of the first `users` users in breadth-first order from a random user.

    Unlike independent sampling, this preserves mutual friends.
    """
    from scipy.sparse.csgraph import breadth_first_order, connected_components

    if seed < 0:
        raise GraphError(f"seed must be >= 0, got {seed}")
    matrix = graph.adjacency()
    _, component = connected_components(matrix, directed=False)
    sizes = np.bincount(component, minlength=1)
    if not 1 <= users <= sizes.max():
        raise GraphError(
            f"cannot sample {users:,} connected users: the largest connected component of "
            f"{graph.name} has {sizes.max():,}"
        )
    start = int(np.random.default_rng(seed).choice(np.flatnonzero(sizes[component] >= users)))
    nearest = breadth_first_order(matrix, start, return_predecessors=False)[:users]
    sample = graph.subgraph(graph.labels[user] for user in np.sort(nearest).tolist())
    return sample.with_name(f"{users:,} users of {graph.name}")
