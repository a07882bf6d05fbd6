import math
from itertools import islice, permutations
from statistics import fmean

import networkx
import numpy as np
import pytest

from commonfinder.sim_harness import Graph, generate_graph, karate_club
from commonfinder.sim_harness.experiments import (
    commonfinder_accuracy,
    commonfinder_convergence,
    commonfinder_distributions,
    commonfinder_faults,
    commonfinder_filters,
    commonfinder_sensitivity,
)
from commonfinder.sim_harness.experiments.definition import NotApplicableError

MODULES = (
    commonfinder_accuracy,
    commonfinder_convergence,
    commonfinder_distributions,
    commonfinder_faults,
    commonfinder_filters,
    commonfinder_sensitivity,
)
for_each_experiment = pytest.mark.parametrize(
    "experiment", [each for module in MODULES for each in module.EXPERIMENTS], ids=lambda e: e.name
)
KARATE_GRAPH, KARATE_NETWORKX = karate_club(), networkx.karate_club_graph()


def count_mutual(user, other):
    return len(set(KARATE_NETWORKX[user]) & set(KARATE_NETWORKX[other]))


@for_each_experiment
def test_rows_are_finite_distinct_and_deterministic(experiment):
    rows = list(experiment.run(KARATE_GRAPH, 3))
    assert rows[:9] == list(islice(experiment.run(KARATE_GRAPH, 3), 9))
    assert len({tuple(row[key] for key in experiment.keys) for row in rows}) == len(rows) > 1
    for row in rows:
        assert all(math.isfinite(row[name]) for name in row.keys() - set(experiment.keys))
        assert all({plot.x, plot.y, plot.series or plot.x} <= set(row) for plot in experiment.plots)


@for_each_experiment
def test_graph_without_links_is_not_applicable(experiment):
    with pytest.raises(NotApplicableError):
        list(experiment.run(Graph.from_links([], "abc"), 0))


def test_distributions_match_brute_force_counts():
    for row in commonfinder_distributions.measure_degrees.run(KARATE_GRAPH, 0):
        expected = fmean(degree >= row["friends"] for _, degree in KARATE_NETWORKX.degree)
        assert row["share_with_at_least"] == pytest.approx(expected)
    counts = {
        "friends": [count_mutual(*pair) for pair in KARATE_NETWORKX.edges],
        "two hops apart": [
            n for pair in networkx.non_edges(KARATE_NETWORKX) if (n := count_mutual(*pair))
        ],
    }
    for row in commonfinder_distributions.measure_mutual_counts.run(KARATE_GRAPH, 0):
        expected = fmean(count >= row["mutual"] for count in counts[row["pairs"]])
        assert row["share_with_at_least"] == pytest.approx(expected)


def test_sampled_triangle_violations_match_all_triples():
    two_hop_users = {
        j: [i for i in KARATE_NETWORKX if i != j and count_mutual(i, j)] for j in KARATE_NETWORKX
    }
    ratios = [
        np.array(
            [
                count_mutual(i, q) / (count_mutual(i, j) + count_mutual(j, q))
                for i, q in permutations(others, 2)
            ]
        )
        for j, others in two_hop_users.items()
    ]
    for row in commonfinder_distributions.measure_triangle_violations.run(KARATE_GRAPH, 0):
        expected = fmean(np.mean(each > row["ratio"]) for each in ratios)
        assert row["share_above"] == pytest.approx(expected, abs=0.03)


def test_false_positive_rate_matches_theory():
    rows = commonfinder_filters.measure_filters.run(generate_graph(400, 16_000), 0)
    rows = {(row["filter"], row["bits"]): row for row in rows}
    for name in ("c = 50", "c = 100", "c = 200"):
        row = rows[name, 500]
        assert row["false_positives"] == pytest.approx(row["expected_false_positives"], rel=0.2)
        assert row["wrong_counts"] > row["false_positives"] > 0
    assert rows["Ours", 4096]["wrong_counts"] == 0
