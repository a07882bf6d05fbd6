"""Generated graphs and connected samples."""

import networkx
import numpy as np
import pytest

from commonfinder.sim_harness import Graph, GraphError, generate_graph, sample_connected


def is_connected(graph):
    reference = networkx.Graph(graph.links())
    reference.add_nodes_from(graph.labels)
    return networkx.is_connected(reference)


@pytest.mark.parametrize(
    ("users", "links"), [(1, 0), (2, 1), (50, 10), (50, 49), (500, 3000), (300, 44_850)]
)
def test_size_is_exact(users, links):
    graph = generate_graph(users, links, seed=1)
    assert (graph.user_count, graph.link_count) == (users, links)
    assert is_connected(graph) == (links >= users - 1)


def test_generation_is_deterministic_per_seed():
    def generate_contents(seed):
        graph = generate_graph(200, 900, seed)
        return list(graph.links()), list(map(graph.attributes, graph.labels))

    assert generate_contents(1) == generate_contents(1) != generate_contents(2)


def test_generated_graph_has_clustering_hubs_and_homophily():
    graph = generate_graph(4000, 24_000)
    assert networkx.average_clustering(networkx.Graph(graph.links())) > 0.2
    degrees = np.diff(graph.indptr)
    assert degrees.max() > 15 * np.median(degrees)
    users = np.repeat(np.arange(graph.user_count), degrees)
    shuffled = np.random.default_rng(0).permutation(graph.indices)
    for name in "major", "dorm", "year":
        codes = graph.attribute_table[name].codes
        source_codes = np.where(codes < 0, -2, codes)[users]
        assert (source_codes == codes[graph.indices]).mean() > 2 * (
            source_codes == codes[shuffled]
        ).mean()


@pytest.mark.parametrize("arguments", [(0, 0), (3, 4), (3, -1), (3, 2, -1)])
def test_invalid_arguments_are_rejected(arguments):
    with pytest.raises(GraphError):
        generate_graph(*arguments)


def test_sample_is_connected_seeded_and_still_synthetic():
    graph = generate_graph(1000, 4000)
    sample = sample_connected(graph, 60, seed=3)
    assert sample.user_count == 60
    assert is_connected(sample)
    assert sample.synthetic
    assert "synthetic" in sample.name
    assert all(sample.attributes(user) == graph.attributes(user) for user in sample.labels)
    assert sample_connected(graph, 60, 3).labels == sample.labels
    assert sample_connected(graph, 60, 4).labels != sample.labels


def test_sample_comes_from_a_sufficiently_large_component():
    graph = Graph.from_links(map(tuple, ["ab", "cd", "de"]), "xyz")
    assert {sample_connected(graph, 3, seed).labels for seed in range(9)} == {("c", "d", "e")}
    with pytest.raises(GraphError, match=r"largest connected component .* has 3"):
        sample_connected(graph, 4)
