"""Weights, times and trust, and the detection of their columns."""

import gzip

import networkx
import numpy as np
import pytest
from scipy.io import mmwrite, savemat
from scipy.sparse import csc_array

from commonfinder.sim_harness import Graph, GraphError, load_graph


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, **options):
        (tmp_path / "links.txt").write_text(text, encoding="utf-8")
        return load_graph(tmp_path / "links.txt", **options)

    return load_text


def test_duplicate_links_keep_latest_weight_and_earliest_time():
    nan = np.nan
    graph = Graph(
        "abc",
        [0, 0, 0, 1, 1, 2],
        [1, 1, 1, 0, 2, 2],
        weights=[0.9, 0.1, nan, 0.5, 0.3, 7],
        times=[8, 6, 9, 4, nan, 1],
    )
    np.testing.assert_equal(graph.weights, [0.9, 0.5, 0.3, nan])
    np.testing.assert_equal(graph.times, [4, 4, nan, nan])
    assert [graph.trust(user) for user in "abc"] == [{"b": 0.9}, {"a": 0.5, "c": 0.3}, {}]


def test_subgraph_preserves_trust_scale():
    graph = Graph("abcd", [0, 1, 2], [1, 2, 3], weights=[-10, 5, 10], times=[1, 2, 3])
    subgraph = graph.subgraph("cb")
    assert (subgraph.trust("b"), subgraph.trust("c")) == ({"c": 0.75}, {})
    np.testing.assert_equal(subgraph.trusts(), [np.nan, 0.75])
    assert subgraph.times.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("text", "weight", "time"),
    [
        ("1 2 .8\n2 3 1\n", 0.8, None),
        ("1;2;0,8\n2;3;\n3;4;1\n", 0.8, None),
        ("1,2,4,1407470400\n2,3,-1,1307470400\n", 4, 1407470400),
        ("1,2,1407470400,4\n2,3,1307470400,-1\n", 4, 1407470400),
        ("1,2,1970-01-02\n2,3,2001-02-03T04:05\n", None, 86400),
        ("% sym posweighted\n1 2 3 7\n2 3 4 8\n", 3, 7),
        ("% asym positive\n1 2 1 7\n2 3 1 8\n", None, 7),
        ("month,from,to,Rating\n7,1,2,3\n8,2,3,4\n", 3, 7),
        ("# from to month\n1 2 .5\n2 3 .25\n", None, 0.5),
        ("from,to,ratingTime\n1,2,3\n2,3,4\n", None, 3),
        ("from,to,distance\n1,2,.5\n2,3,.25\n", None, None),
        ("from,to,weight\n1,2,1407470400\n2,3,1307470400\n", None, None),
        ("from,to,date\n1,2,02/01/1970\n2,3,13/02/2024\n", None, 86400),
        ("from,to,date\n1,2,02.01.1970 00:01\n", None, 86460),
        ("Our club,,\n1,2,.8\n2,3,1\n", 0.8, None),
        ("1 2 3\n2 3 12\n", None, None),
        ("1 2 2006.5\n2 3 2004\n", None, None),
        ("1 2 0\n2 3 1\n", None, None),
        ("1 2 \\N\n2 3 \\N\n", None, None),
        ("".join(f"{n} {n + 1} {n / 20}\n" for n in range(1, 20)), None, None),
    ],
)
def test_only_unambiguous_columns_are_used(load_text, text, weight, time):
    graph = load_text(text)
    assert (None if graph.weights is None else graph.weights[0]) == weight
    assert (None if graph.times is None else graph.times[0]) == time


def test_ambiguous_dates_are_ignored_with_warning(load_text):
    with pytest.warns(UserWarning, match="line 2 has '01/02/2024'.*YYYY-MM-DD"):
        assert load_text("from,to,date\n1,2,01/02/2024\n").times is None


@pytest.mark.parametrize("header", ["to,from,trust", "# to,from,trust", "trustee,truster,trust"])
def test_header_determines_link_direction(load_text, header):
    graph = load_text(f"{header}\n1,2,.5\n")
    assert (graph.trust("1"), graph.trust("2")) == ({}, {"1": 0.5})


def test_columns_option_overrides_detection(load_text):
    graph = load_text(
        "x 2 1 5 3\nx 3 2 6 4\n", columns="-,target,source,time,weight", directed=True
    )
    assert (graph.trust("2"), graph.times.tolist()) == ({"3": 1}, [5, 5, 6, 6])
    assert load_text("1 2 .5\n2 3 .2\n", columns=["source", "target"]).weights is None


@pytest.mark.parametrize(
    ("text", "is_symmetric"),
    [
        ("1 2 .5\n2 3 .2\n", True),
        ("1 2 .5\n2 3 .2\n3 2 .1\n", False),
        ("% asym posweighted\n1 2 .5\n2 3 .2\n", False),
        ("% sym posweighted\n1 2 .5\n2 3 .2\n3 2 .2\n", True),
        ("from,to,trust\n1,2,.5\n2,3,.2\n", False),
    ],
)
def test_weight_is_symmetric_only_in_undirected_file(load_text, text, is_symmetric):
    assert load_text(text).trust("2").get("1") == (0.5 if is_symmetric else None)


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("from,to,trust\n1,2,.5\n2,3,.2\n3,4,high\n", None, "line 4 has 'high' as its weight"),
        ("1;2;1,234\n", "source,target,weight", "line 1 has '1,234'"),
        ("1,2,2020-01-01\n", "source,target,weight", "column 3 contains no weights"),
        ("1 2\n", "source,target,time", "2 columns"),
        ("1 2 3\n", "weight", "must name source and target"),
    ],
)
def test_invalid_column_error_names_the_cause(load_text, text, columns, message):
    with pytest.raises(GraphError, match=message):
        load_text(text, columns=columns)


@pytest.mark.parametrize("file_format", ["gml", "graphml"])
@pytest.mark.parametrize("graph_type", [networkx.Graph, networkx.DiGraph])
def test_networkx_files_load_weights_times_and_attributes(tmp_path, file_format, graph_type):
    original = graph_type([("a", "b", {"weight": 0.25, "year": 2006}), ("b", "c", {})])
    original.add_node("a", job="cook", floor=0)
    getattr(networkx, f"write_{file_format}")(original, tmp_path / f"g.{file_format}.gz")
    graph = load_graph(tmp_path / f"g.{file_format}.gz")
    assert graph.trust("a") == {"b": 0.25}
    assert graph.trust("b") == ({} if original.is_directed() else {"a": 0.25})
    np.testing.assert_equal(graph.times, [2006, 2006, np.nan, np.nan])
    assert (graph.attributes("a"), graph.attributes("b")) == ({"job": "cook", "floor": "0"}, {})


@pytest.mark.parametrize(
    ("rows", "weights"),
    [
        ([[0, 2, 0], [3, 0, 0], [0, 4, 0]], [2, 3, np.nan, 4]),
        ([[0, 2, 0], [0, 0, 4], [0, 0, 0]], [2, 2, 4, 4]),
        ([[0, 1, 0], [1, 0, 1], [0, 1, 0]], None),
        ([[0, 1.2e9, 0], [0, 0, 1.3e9], [0, 0, 0]], None),
    ],
)
def test_gzipped_matrices_load_weights(tmp_path, rows, weights):
    savemat(tmp_path / "g.mat", {"A": csc_array(np.array(rows))})
    mmwrite(tmp_path / "g.mtx", csc_array(np.array(rows)))
    for name in "g.mat", "g.mtx":
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes()))
        graph = load_graph(tmp_path / f"{name}.gz")
        np.testing.assert_equal(graph.weights, weights)
        assert graph.name == f"{name}.gz"
        assert not graph.synthetic


@pytest.mark.parametrize("separator", [" ", ",", ", ", "\t"])
@pytest.mark.parametrize("label", ["5", "0", "007", "00", "-3", "8.0", str(2**40), str(2**70)])
@pytest.mark.parametrize("weight", [".5", "\\N", "50%"])
def test_bulk_and_row_by_row_reading_agree(load_text, separator, label, weight):
    rows = [
        ("7", "2", ".2"),
        ("2", label, weight),
        (label, "1", "1"),
        ("1", "0", ".1"),
        ("2", "7", "1"),
    ]
    text = "".join(separator.join(row) + "\n" for row in rows)
    bulk, row_by_row = load_text(text), load_text(text + "# forces the row-by-row reader\n")
    assert (bulk.labels, list(bulk.links())) == (row_by_row.labels, list(row_by_row.links()))
    assert bulk.trust("7") == {"2": 0.2}
    np.testing.assert_equal(bulk.weights, row_by_row.weights)


def test_real_data_sets_load_weights_and_times(data):
    advogato = load_graph(data / "trust/out.advogato")
    assert set(advogato.trusts()[~np.isnan(advogato.weights)]) == {0.6, 0.8, 1}
    bitcoin = load_graph(data / "trust/soc-sign-bitcoinalpha.csv")
    assert (bitcoin.trust("7188"), bitcoin.times[0]) == ({"1": 1}, 1407470400)
    assert "7188" not in bitcoin.trust("1")
    orleans = load_graph(data / "large/facebook-neworleans-monthly.txt.gz")
    assert (orleans.weights, len(np.unique(orleans.times))) == (None, 27)


def test_partial_date_or_rate_is_not_a_time_column(load_text):
    with pytest.warns(UserWarning, match="'month' and 'year'"):
        assert load_text("source,target,month,year\n1,2,12,2019\n2,3,1,2020\n").times is None
    assert load_text("source,target,messages_per_day\n1,2,12\n2,3,1\n").times is None
    dated = load_text("source,target,time,date\n1,2,9,20200101\n2,3,8,2020-01-02\n")
    assert dated.times[-1] - dated.times[0] == 86_400


def test_gephi_type_column_sets_direction(load_text):
    graph = load_text("Source,Target,Type,Weight\n1,2,Directed,0.5\n2,3,Directed,1\n")
    assert (graph.trust("1"), graph.trust("3")) == ({"2": 0.5}, {})
