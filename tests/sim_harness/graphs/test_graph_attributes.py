"""Attributes from tables and from MATLAB files."""

import gzip

import numpy as np
import pytest
from scipy.io import savemat

from commonfinder.sim_harness import GraphError, load_graph


@pytest.fixture
def load_table(tmp_path):
    def load_table(table, links="1 2\n2 3\n"):
        (tmp_path / "links").write_text(links, encoding="utf-8")
        (tmp_path / "table").write_bytes(table.encode() if isinstance(table, str) else table)
        return load_graph(tmp_path / "links", attributes=tmp_path / "table")

    return load_table


@pytest.mark.parametrize(
    "table",
    [
        "id,job,floor\n2,,4\n1,head cook,0\n9,clerk,1\n",
        "\ufeffid;job;floor\r\n1; head cook ;0\r\n\r\n;;\r\n2;\\N;4.0\r\n3;;NA\r\n",
        "Our staff\nMade:,last May\nwho,job,floor\n9,clerk,1\n1,head cook,0\n2,,4\n",
        "job,floor,User ID\nhead cook,0,1\n,4,2\n",
        ",id,job,floor\n0,2,,4\n1,1,head cook,0\n2,2,,4\n",
        ",job,floor\n1,head cook,0\n2,,4\n",
        '# id job floor\n1 "head cook" 0\n2 "" 4\n',
        "id,job,floor\n1,head cook,0\nid,job,floor\n2,,4\n3\n",
        gzip.compress("id\tjob\tfloor\n1\thead cook\t0\n2\t\t4\n".encode("utf-16"), mtime=0),
    ],
)
def test_table_loads_in_every_layout(load_table, table):
    graph = load_table(table)
    expected = [{"job": "head cook", "floor": "0"}, {"floor": "4"}, {}]
    assert [graph.attributes(user) for user in graph.labels] == expected


def test_name_column_is_preferred_to_serial_id_column(load_table):
    graph = load_table("id,name,land\n1,Zoe\u0308 Li,NA\n2,Bo,NO\n", "Zoë Li,Bo\nBo,Cy\n")
    assert graph.attributes("Zoë Li") == {"id": "1", "land": "NA"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "no rows"),
        ("1,cook\n2,clerk\n", "line 1 is not a header"),
        ("id,floor\nann,1\nbo,2\n", "'id' names none of the graph's users.*'1', '2'"),
        ("id,job\n1,cook\n1,clerk\n", "lines 2 and 3 disagree about user '1'"),
        ("id,job\n1,cook,head\n", "line 2 has more cells"),
        ("id,job,job\n1,a,b\n", "'job' twice"),
    ],
)
def test_invalid_table_error_names_the_cause(load_table, table, message):
    with pytest.raises(GraphError, match=f"table: .*{message}"):
        load_table(table)


def test_subgraph_preserves_matlab_attributes(tmp_path):
    info = [[1, 2, 30, 0, 5, 2008, 7], [0] * 7, [2, 0, 0, 0, 0, 0, 0]]
    jobs = np.array(["cook", "", "clerk"], dtype=object)
    variables = {"A": np.ones((3, 3)), "local_info": info, "club": [0.0, np.nan, 1], "job": jobs}
    savemat(tmp_path / "g.mat", variables)
    graph = load_graph(tmp_path / "g.mat").subgraph("210")
    assert graph.attributes("2") == {"club": "1", "job": "clerk", "status": "2"}
    assert graph.attributes("1") == {}
    assert graph.attributes("0")["year"] == "2008"
    codes, values = graph.attribute_table["status"]
    assert (codes.tolist(), values) == ([1, -1, 0], ("1", "2"))


def test_real_data_sets_load_with_attributes(data):
    formats = data / "formats"
    graph = load_graph(
        formats / "lastfm_asia_edges.csv", attributes=formats / "lastfm_asia_target.csv"
    )
    assert graph.attributes("1") == {"target": "17"}
    assert graph.attribute_table["target"].codes.min() == 0
    assert len(load_graph(data / "facebook100/Caltech36.mat").attribute_table["dorm"].values) == 8


@pytest.mark.parametrize("key", ["uid", "student_id", "StudentID"])
def test_row_index_is_not_treated_as_user_column(load_table, key):
    graph = load_table(f",{key},club\n1,3,golf\n2,1,chess\n3,2,choir\n")
    assert graph.attributes("1") == {"club": "chess"}


def test_ambiguous_user_column_is_rejected(load_table):
    with pytest.raises(GraphError, match="rename the user column to 'user'"):
        load_table(",pupil,club\n1,3,golf\n2,1,chess\n3,2,choir\n")
    assert (
        load_table("id,user,club\n1,3,golf\n2,1,chess\n3,2,choir\n").attributes("1")["club"]
        == "chess"
    )


def test_first_row_with_recurring_values_is_not_a_header(load_table):
    with pytest.raises(GraphError, match="line 1 is not a header"):
        load_table("Dee,Bern\nAnn,Oslo\nBo,Bern\n", "Ann,Bo\nBo,Cy\n")


def test_pipe_is_a_separator_only_if_every_row_has_one(load_table):
    assert load_table("id speaks\n1 nb|en\n2 en|fr\n3 nb|de\n").attributes("1") == {
        "speaks": "nb|en"
    }
    assert load_table("id|full name\n1|Ann Lee\n2|Bo Li\n").attributes("1") == {
        "full name": "Ann Lee"
    }
