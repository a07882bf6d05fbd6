"""`commonfinder sim`, and the files that it writes."""

import base64
import csv
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import networkx
import pytest
from click.testing import CliRunner

from commonfinder.sim_harness import karate_club
from commonfinder.sim_harness.evaluation import Plot, evaluate, experiment, write_report
from commonfinder.tui.cli import main


class ReportPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.urls = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def run_sim(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    networkx.write_edgelist(networkx.karate_club_graph(), "club.txt", data=False)

    def run(line):
        runs_experiments = line.startswith(("run", "report"))
        extra_arguments = ["--workers", "1", "--checkpoints", "checkpoints"] * runs_experiments
        return CliRunner().invoke(
            main, ["sim", *line.split(), *extra_arguments], catch_exceptions=False
        )

    return run


def test_info_accepts_graph_loading_options(run_sim, tmp_path):
    summary = json.loads(run_sim("info club.txt --json").stdout)
    assert (summary["users"], summary["links"], summary["most_friends"]) == (34, 78, 17)
    assert json.loads(run_sim("info club.txt --sample 10 --json").stdout)["users"] == 10
    (tmp_path / "timed.csv").write_text("7,1,2\n9,2,3\n")
    (tmp_path / "jobs.csv").write_text("id,job\n1,vet\n")
    output = run_sim("info timed.csv --columns time,source,target --attributes jobs.csv").stdout
    lines = {" ".join(line.split()) for line in output.splitlines()}
    assert {"Users 3", "Links 2", "Attributes job", "Times yes"} <= lines


def test_run_prints_a_listed_experiment(run_sim):
    assert "degrees" in [each["name"] for each in json.loads(run_sim("list --json").stdout)]
    degrees = [degree for _, degree in networkx.karate_club_graph().degree]
    result = run_sim("run degrees club.txt --json")
    assert {r["friends"]: r["share_with_at_least"] for r in json.loads(result.stdout)["rows"]} == {
        min_degree: sum(degree >= min_degree for degree in degrees) / 34
        for min_degree in (1, 2, 4, 8, 16)
    }
    assert "[3/3] degrees" in result.stderr
    assert "0.0588 ± 0" in run_sim("run degrees club.txt").stdout


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("run reachability club.txt", 1, "does not apply to club.txt: it needs users' attributes"),
        ("run unknown club.txt", 1, "choose from degrees"),
        ("info absent.txt", 1, "cannot read absent.txt"),
        ("info club.txt --sample 35", 1, "has 34"),
        ("run degrees --columns source,target", 2, "--columns needs a GRAPH"),
        ("report club.txt --out club.txt/under", 1, "club.txt"),
    ],
)
def test_invalid_arguments_report_the_cause(run_sim, line, status, message):
    result = run_sim(line)
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr


def test_a_report_without_a_graph_is_labelled_synthetic(run_sim, tmp_path):
    tables = tmp_path / "out/tables"
    tables.mkdir(parents=True)
    (tables / "future-links.csv").write_text("from another graph")
    assert run_sim("report --only degrees --only future-links -o out").exit_code == 0
    page = ReportPage(tmp_path / "out/report.html")
    assert "This graph is synthetic" in page.text
    assert "The experiment does not apply: it needs a time for each link" in page.text
    assert {address[:5] for address in page.urls} == {"data:", "#degr", "#futu"}
    assert [file.name for file in tables.iterdir()] == ["degrees.csv"]
    degrees, _ = json.loads((tmp_path / "out/results.json").read_text())["experiments"]
    table = read_csv(tables / "degrees.csv")
    assert all("synthetic" in row["graph"] for row in table)
    assert [float(row["share_with_at_least"]) for row in table] == [
        row["share_with_at_least"] for row in degrees["rows"]
    ]


def test_names_are_escaped_in_html_svg_and_csv(tmp_path):
    label, name = "@<b>$Zoë^$ 名</b>", '=1+1,"<script>x</script>".csv'
    plots = (Plot("label", "value", kind="bar"),)

    @experiment("../up", "Beyond the papers", "Names", keys=("label",), plots=plots)
    def yield_label(graph, seed):
        return [{"label": label, "value": -1.5}]

    page = ReportPage(
        write_report(evaluate(karate_club().with_name(name), [yield_label], workers=1), tmp_path)
    )
    assert not page.tags & {"script", "b"}
    assert name in page.text
    assert label in page.text
    svg = ElementTree.fromstring(base64.b64decode(page.urls[-1].partition(",")[2]))
    assert label in svg.itertext()
    ((row,),) = map(read_csv, (tmp_path / "tables").iterdir())
    assert (row["label"], row["graph"], row["value"]) == (f"'{label}", f"'{name}", "-1.5")
