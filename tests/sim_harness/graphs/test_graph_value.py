"""The Graph type, compared with NetworkX."""

import networkx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commonfinder.sim_harness import Graph, GraphError, karate_club

labels_strategy = st.sampled_from("abcdefgh")


@settings(deadline=None)
@given(
    st.lists(st.tuples(labels_strategy, labels_strategy)),
    st.lists(labels_strategy),
    st.sets(labels_strategy),
)
def test_graph_and_subgraph_agree_with_networkx(pairs, isolated, subset):
    expected = networkx.Graph(pairs)
    expected.add_nodes_from(isolated)
    expected.remove_edges_from(list(networkx.selfloop_edges(expected)))
    graph = Graph.from_links(pairs, isolated)
    subset &= set(expected)
    for actual, reference in (graph, expected), (graph.subgraph(subset), expected.subgraph(subset)):
        assert (actual.user_count, actual.link_count) == (
            len(reference),
            reference.number_of_edges(),
        )
        assert sorted(map(sorted, actual.links())) == sorted(map(sorted, reference.edges))
        for user in reference:
            assert actual.friends(user) == sorted(reference[user], key=actual.index)


def test_squared_adjacency_matrix_counts_mutual_friends():
    club = karate_club()
    assert list(club.labels) == [str(n) for n in range(34)]
    assert club.link_count == 78
    matrix = club.adjacency()
    assert matrix.dtype == "int32"
    assert (matrix @ matrix)[0, 33] == 4


def test_graph_is_immutable():
    club = karate_club()
    with pytest.raises(ValueError, match="read-only"):
        club.indices[0] = 5
    club.adjacency().indices[0] = 5
    assert club.friends("0")[0] == "1"


def test_unknown_label_error_lists_example_labels():
    with pytest.raises(GraphError, match=r"no user '34'.*'0', '1'"):
        karate_club().friends("34")


@pytest.mark.parametrize(("labels", "target"), [("aa", 1), ("ab", 2), ("ab", -1)])
def test_duplicate_labels_and_out_of_range_indices_are_rejected(labels, target):
    with pytest.raises(GraphError):
        Graph(labels, [0], [target])


def test_text_label_in_double_quotes_may_contain_separators():
    graph = Graph.from_text('"@ann-marie:x.org"-bob,bob-"xn--c, y" "dee-dee" o\'hara-5"')
    assert list(graph.labels) == ["@ann-marie:x.org", "bob", "xn--c, y", "dee-dee", "o'hara", '5"']
    assert (graph.link_count, list(graph.friends("bob"))) == (3, ["@ann-marie:x.org", "xn--c, y"])


@pytest.mark.parametrize("text", ["a-b-c", "a-", "-a", '"a-b', '""-a', '"a"b'])
def test_malformed_text_word_is_named(text):
    with pytest.raises(GraphError, match=f"'{text}' in text .* two labels .* double quotes"):
        Graph.from_text(f"x-y {text}")
