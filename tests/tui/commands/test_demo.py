import json

import pytest
from click.testing import CliRunner
from support.oracle import Oracle

from commonfinder.sim_harness import karate_club
from commonfinder.tui.cli import main


def run_demo(*arguments):
    return CliRunner().invoke(main, ["demo", *map(str, arguments)], catch_exceptions=False)


def test_default_is_karate_club_over_libp2p():
    report = json.loads(run_demo("--json", "--user", "0", "--rank", "mutual").stdout)
    assert (report["users"], report["links"], report["transport"]) == (34, 78, "libp2p")
    expected = Oracle(karate_club()).get_candidates("0")
    assert {row["user"]: set(row["via"]) for row in report["suggestions"]} == expected
    for row in report["suggestions"]:
        assert row["mutual"] == row["true_mutual"] == len(expected[row["user"]])


def test_labels_are_not_interpreted_as_markup(tmp_path):
    (tmp_path / "g.csv").write_text("me,[red]:smile:\n[red]:smile:,\x1b[2J\u202eevil\n")
    output = run_demo(tmp_path / "g.csv", "--user", "me", "--transport", "memory").stdout
    assert "[red]:smile:" in output
    assert "\ufffd[2J\ufffdevil" in output


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [(["--user", "nobody"], "no user 'nobody'"), (["missing.txt"], "missing.txt")],
)
def test_invalid_argument_prints_one_line_error(arguments, expected_text):
    result = run_demo(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert expected_text in result.stderr


def test_graph_warning_is_one_line(tmp_path):
    (tmp_path / "g.csv").write_text("source,target,weight\na,b,high\nb,c,low\n")
    result = run_demo(tmp_path / "g.csv", "--transport", "memory")
    assert (result.exit_code, result.stderr.count("\n")) == (0, 1)
    assert result.stderr.startswith("Warning: weights are ignored")
