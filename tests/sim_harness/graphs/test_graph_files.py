"""Loading graph files: real data sets, irregular layouts and invalid input."""

import gzip

import networkx
import numpy as np
import pytest
from scipy.io import mmwrite, savemat
from scipy.sparse import csc_array

from commonfinder.sim_harness.graphs.graph import GraphError
from commonfinder.sim_harness.graphs.graph_files import load_graph

PUBLISHED_SIZES = {
    "facebook100/Caltech36.mat": (769, 16_656),
    "facebook100/Reed98.mat": (962, 18_812),
    "facebook100/Haverford76.mat": (1_446, 59_589),
    "facebook100/Amherst41.mat": (2_235, 90_954),
    "facebook100/MIT8.mat": (6_440, 251_252),
    "facebook100/Cornell5.mat": (18_660, 790_777),
    "large/facebook-neworleans-monthly.txt.gz": (60_730, 606_175),
    "large/youtube.mat": (77_381, 391_179),
    "large/flickr-7575.txt.gz": (7_575, 239_738),
    "trust/out.advogato": (6_539, 39_285),
    "trust/soc-sign-bitcoinalpha.csv": (3_783, 14_124),
    "formats/facebook_combined.txt": (4_039, 88_234),
    "formats/Email-Enron.txt.gz": (36_692, 183_831),
    "formats/out.opsahl-ucsocial": (1_899, 13_838),
    "formats/socfb-Caltech36.mtx": (769, 16_656),
    "formats/lastfm_asia_edges.csv": (7_624, 27_806),
    "formats/copenhagen_fb_friends.csv": (800, 6_418),
    "formats/facebook-links-small.txt": (1_362, 1_494),
    "formats/dolphins.gml": (62, 159),
    "formats/quakers-network.graphml": (96, 162),
}


@pytest.fixture
def load_content(tmp_path):
    def load_content(content, name="graph.txt"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_graph(path)

    return load_content


def assert_path_graph(graph, *users):
    assert list(graph.labels) == list(users)
    assert list(graph.links()) == [users[i : i + 2] for i in range(len(users) - 1)]


@pytest.mark.parametrize("name", PUBLISHED_SIZES)
def test_real_graph_has_its_published_size(data, name):
    graph = load_graph(data / name)
    assert (graph.user_count, graph.link_count) == PUBLISHED_SIZES[name]


@pytest.mark.parametrize(
    "content",
    [
        "1 2\n2 3",
        "  1   2 \n2\t3\n3 2\n3 3\n",
        "1\t2\t\\N\r\n2\t3\t7\r\n",
        "1,2\r2,3\r",
        "1;2;0,5\n2;3;0,7\n",
        "1 2 0,5\n2 3 0,7\n",
        "1 , 2\n\n,,\n2, 3 # close\n",
        '"1","2"\n"2","3"\n',
        '# a "comment\n% another\n1 2\n  # more\n2 3\n',
        "\ufeff1,2\n2,3\n",
        "1\t2\n2\t3\n".encode("utf-16"),
        gzip.compress(b"1 2\n2 3\n", mtime=0),
        "hvem,kjenner\n1,2\nhvem,kjenner\n2,3\n",
        "Our club\nas of last May\n\nnode_1,node_2\n1,2\n2,3\n",
        "Our club\nwho whom\n1 2\n2 3\n",
        "sep=;\n1;2\n2;3\n",
        ",1,2\n,2,3\n",
        ",who,whom\n0,1,2\n1,2,3\n",
        "id,source,source_name,target\n7,1,Al,2\n8,2,Bo,3\n",
        "1,2.0\n2,3.0\n",
        "1,2e+00\n2,3E+00\n",
        f"{1:.18e} {2:.18e}\n{2:.18e} {3:.18e}\n",
        '1,2,"met\nat work"\n2,3,\n',
    ],
)
def test_integer_labels_load_in_every_layout(load_content, content):
    assert_path_graph(load_content(content), "1", "2", "3")


@pytest.mark.parametrize(
    "content",
    [
        "Ann Lee,Zoë Li\nZoë Li,Bo\n",
        "Ann Lee\tZoë Li\nZoe\u0308 Li\tBo\n",
        '"Ann Lee" "Zoë Li"\n"Zoë Li"   Bo\n',
        "Ann Lee,Zoë Li,work;golf\nZoë Li,Bo,school;golf\n",
        "Source;Target\nAnn Lee;Zoë Li\nZoë Li;Bo\n",
        "Our club,\n,\nPerson A,Person B\nAnn Lee,Zoë Li\nPerson A,Person B\nZoë Li,Bo\n",
        "hvem,kjenner,vekt\nAnn Lee,Zoë Li,1\nZoë Li,Bo,0.5\n",
        "Ann Lee,Zoë Li\nZoë\u00a0Li,Bo\n",
        "Club\nAnn Lee,Zoë Li\nZoë Li,Bo\n",
    ],
)
def test_text_labels_load_in_every_layout(load_content, content):
    assert_path_graph(load_content(content), "Ann Lee", "Zoë Li", "Bo")


@pytest.mark.parametrize(
    "content",
    [
        "u1,u2\nu3,u4\n",
        "from,to\nuser1,user2\nuser3,user4\n",
        "from,to\nann,bo\ncy,di\n",
        "# from to\nann bo\ncy di\n",
        "007 7\n8 9\n",
        f"{'a' * 20} {'b' * 20}\n{'c' * 20} {'d' * 20}\n",
    ],
)
def test_isolated_first_link_is_not_treated_as_header(load_content, content):
    graph = load_content(content)
    assert (graph.user_count, graph.link_count) == (4, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no users"),
        ("# nothing\nsource,target\n", "no users"),
        ("1 2\n\n3\n4 5\n", "line 3 does not name two users"),
        ("1,2\n2,3\n3,\n", "line 3 does not name two users"),
        ("1,2\n2,3\n3,4\nTotal,3\n", "line 4 has 'Total'"),
        (",2,9\n2,3,9\n3,4,9\n", "line 1 does not name two users"),
        ("a,b\n#N/A,a\nb,c\n", "line 2 does not name two users"),
        ("user1,user2\nuser3,user4\n", "line 1 may be a header"),
        ("ann,2\n2,3\n3,4\n", "line 1 has 'ann'"),
        ("\nhvem,kjenner\nann,bo\nbo,cy\n", "line 2 may be a header.*'source,target'"),
        ('a,b\nb,c,"open\nc,d\n', "line 2 has a misplaced or unclosed quote"),
        ('a,b\nb,"c\nc",d\n', "line 2 has a quote"),
        ("a,b\nb,Zoë\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("0,1,0\n1,0,1\n0,1,0\n", "adjacency matrix"),
        (
            "source,weight,date\nann,0.5,2020-01-02\nbo,0.5,2020-01-03\n",
            "expected a user column, found column 'weight'",
        ),
        (bytes(100), "not UTF-8"),
        (b"PK\x03\x04", "workbook"),
        (gzip.compress(b"1 2\n" * 99, mtime=0)[:-9], "truncated"),
    ],
)
def test_invalid_edge_list_error_names_the_cause(load_content, content, message):
    with pytest.raises(GraphError, match=rf"graph\.txt: .*{message}"):
        load_content(content)


def test_missing_path_or_directory_is_rejected(tmp_path):
    with pytest.raises(GraphError, match="No such file"):
        load_graph(tmp_path / "absent")
    with pytest.raises(GraphError, match="cannot read"):
        load_graph(tmp_path)


@pytest.mark.parametrize("matrix_type", [np.array, csc_array])
def test_matrix_labels_use_the_index_base_of_the_format(tmp_path, matrix_type):
    matrix = matrix_type(np.array([[1, 1, 0], [0, 0, 0], [0, 2, 0]]))
    savemat(tmp_path / "g.mat", {"A": matrix})
    mmwrite(tmp_path / "g.mtx", matrix)
    assert_path_graph(load_graph(tmp_path / "g.mat"), "0", "1", "2")
    assert_path_graph(load_graph(tmp_path / "g.mtx"), "1", "2", "3")


@pytest.mark.parametrize(
    ("variables", "message"), [({"B": np.eye(2)}, "named A"), ({"A": np.ones((2, 3))}, "2 by 3")]
)
def test_mat_file_without_adjacency_matrix_is_rejected(tmp_path, variables, message):
    savemat(tmp_path / "g.mat", variables)
    with pytest.raises(GraphError, match=message):
        load_graph(tmp_path / "g.mat")


@pytest.mark.parametrize("file_format", ["gml", "graphml"])
def test_networkx_files_preserve_labels(tmp_path, file_format):
    graph = networkx.MultiDiGraph([("Ann Lee", "Zoë"), ("Ann Lee", "Zoë"), ("Bo", "Zoë")])
    getattr(networkx, f"write_{file_format}")(graph, tmp_path / f"g.{file_format}.gz")
    assert_path_graph(load_graph(tmp_path / f"g.{file_format}.gz"), "Ann Lee", "Zoë", "Bo")


def test_gml_with_duplicate_labels_uses_ids(load_content):
    text = 'graph [ node [ id 4 label "A" ] node [ id 5 label "A" ] edge [ source 4 target 5 ] ]'
    assert_path_graph(load_content(text, "g.gml"), "4", "5")


@pytest.mark.parametrize("name", ["g.mat", "g.mtx", "g.gml", "g.graphml", "g.json"])
def test_content_that_does_not_match_the_extension_is_rejected(load_content, name):
    with pytest.raises(GraphError, match=r"not valid|not supported"):
        load_content("one two\n", name)


KARATE_LINKS = [(a + 100, b + 100) for a, b in networkx.karate_club_graph().edges]


def format_karate_club(header, row):
    return header + "".join(
        row.format(n=n, sparse_id=3 * n, a=a, b=b) for n, (a, b) in enumerate(KARATE_LINKS, 1)
    )


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ('"from" "to"\n', '"{n}" {a} {b}\n'),
        ('"V1" "V2"\n', '"{n}" "p{a}" "p{b}"\n'),
        ("id,follower_id,followed_id\n", "{n},{a},{b}\n"),
        ("id,u,v\n", "{sparse_id},{a},{b}\n"),
        ("edge_id,student,classmate\n", "e{n},p{a},p{b}\n"),
        (",u,v\n", "{sparse_id},{a},{b}\n"),
        (",0,1\n", "{n},{a},{b}\n"),
        ("", "p{a} - p{b}\n"),
        ("", "{a} -> {b}\n"),
        ("", "p{a} pp p{b}\n"),
        ("", "Ann {a}|Ann {b}\n"),
    ],
)
def test_row_numbers_and_connectors_are_not_users(load_content, header, row):
    graph = load_content(format_karate_club(header, row))
    assert {frozenset(int(user[-3:]) for user in link) for link in graph.links()} == set(
        map(frozenset, KARATE_LINKS)
    )
    assert graph.user_count == 34


def format_matrix(size, header=False, labels=False):
    cells = networkx.to_numpy_array(networkx.gnm_random_graph(size, 3 * size, seed=1)) * 3
    rows = [[f"p{n}"] * labels + [*map(str, row)] for n, row in enumerate(cells.astype(int))]
    header_rows = [[""] * labels + [f"p{n}" for n in range(size)]] * header
    return "\n".join(map(",".join, header_rows + rows))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_karate_club("0,1\n", "{a},{b}\n"), "may be a header"),
        (format_karate_club("34 78\n", "{a} {b}\n"), "may be a header"),
        (format_karate_club("", "{n} {a} {b}\n"), "may be a row index"),
        (format_karate_club("", "A{a} Lee{a} - A{b} Lee{b}\n"), "names with spaces"),
        (format_karate_club("", "A{a} Lee{a} A{b} Lee{b}\n"), "names with spaces"),
        (format_matrix(300), "adjacency matrix"),
        (format_matrix(34, header=True), "adjacency matrix"),
        (format_matrix(34, header=True, labels=True), "adjacency matrix"),
        ("1 2 3 4 5\n2 1 3\n3 1 2 4\n4 1\n", "adjacency list"),
    ],
    ids=lambda value: value[:12],
)
def test_ambiguous_or_unsupported_layout_is_rejected(load_content, content, message):
    with pytest.raises(GraphError, match=message):
        load_content(content)


def test_three_weighted_links_are_not_treated_as_matrix(load_content):
    assert load_content("1 2 1\n2 1 1\n1 2 3\n").link_count == 1


@pytest.mark.parametrize("links", ["a,b\nb,c\nb, a\n\nc ,d\n", "Zoë,b\nb,Zoe\u0308\n7.0,b\nb,7\n"])
def test_bulk_and_row_by_row_readers_produce_same_labels(load_content, links):
    bulk, row_by_row = load_content(links), load_content(links + "# a comment\n")
    assert (bulk.labels, list(bulk.links())) == (row_by_row.labels, list(row_by_row.links()))


def test_gml_accepts_duplicate_links_and_nan(load_content):
    link = "edge [ source 4 target 5 ]"
    graph = load_content(
        f"graph [ node [ id 4\n age NaN\n ] node [ id 5 age 3 ] {link} {link} ]", "g.gml"
    )
    assert (graph.link_count, graph.attributes("4"), graph.attributes("5")) == (1, {}, {"age": "3"})


@pytest.mark.parametrize(
    ("content", "labels", "link_count"),
    [
        ("id,friend_id,messages\n1,2,3\n2,3,1\n3,4,2\n4,1,7\n", "1234", 4),
        ("id,friend,name\n1,2,Ann\n2,3,Bo\n3,1,Cy\n", "123", 3),
        ("a b work|gym\na c gym|school\na d work|gym\n", "abcd", 3),
        ("a b - 2020\nb c 0.5 2021\nc a 0.2 2022\n", "abc", 3),
        ("0 1\n3 4\n", "0134", 2),
        ("".join(f"{n} {n + 1} {n % 25}\n" for n in range(50)), map(str, range(51)), 50),
        ("".join(f"{n} {n // 2} {n % 5}\n" for n in range(1, 50)), map(str, range(50)), 49),
    ],
    ids=range(7),
)
def test_valid_file_that_resembles_a_rejected_layout_loads(
    load_content, content, labels, link_count
):
    graph = load_content(content)
    assert (set(graph.labels), graph.link_count) == (set(labels), link_count)


def test_ambiguous_id_column_is_rejected(load_content):
    with pytest.raises(GraphError, match="may be a row index"):
        load_content("id,parent,level\n2,1,1\n3,1,1\n4,2,2\n")


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize("make_label", [int, "user{}".format])
@pytest.mark.parametrize("graph", [networkx.karate_club_graph(), networkx.cycle_graph(30)])
def test_multiline_adjacency_list_is_rejected(tmp_path, graph, make_label, delimiter):
    networkx.write_multiline_adjlist(
        networkx.relabel_nodes(graph, make_label), tmp_path / "g", delimiter=delimiter
    )
    with pytest.raises(GraphError, match="adjacency list"):
        load_graph(tmp_path / "g")
