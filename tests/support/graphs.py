"""Small test graphs."""

import networkx

from commonfinder.sim_harness import Graph

parse_graph = Graph.from_text


def build_clustered_graph(user_count, edges_per_user, seed):
    graph = networkx.powerlaw_cluster_graph(user_count, edges_per_user, 0.6, seed=seed)
    return Graph.from_links((str(a), str(b)) for a, b in graph.edges)


def format_star(hub, leaf_count, leaf_prefix=""):
    """Return the edges from `hub` to numbered leaves, as input for `parse_graph`."""
    return " ".join(f"{hub}-{leaf_prefix}{index}" for index in range(leaf_count))
