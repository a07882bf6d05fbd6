"""Training of the ranking model, and the baselines that it is compared with."""

import networkx
import numpy as np
import pytest
from click.testing import CliRunner
from support.graphs import build_clustered_graph

from commonfinder.plugin import InvalidInputError
from commonfinder.plugin.algorithms.ranking_model import compute_activations, decode_model
from commonfinder.sim_harness import Graph, karate_club, load_graph
from commonfinder.sim_harness.baselines.link_predictors import (
    compute_low_rank_rows,
    compute_pagerank_rows,
)
from commonfinder.sim_harness.experiments.holdout import hold_out_edges, select_test_users
from commonfinder.sim_harness.experiments.link_prediction import OURS, SHARE_SCORE, count_hits
from commonfinder.sim_harness.ranking_training import Example, fit_model, train_ranking_model
from commonfinder.tui.commands.sim import sim_group


def test_command_writes_the_same_model_for_the_same_seed(tmp_path):
    graph_path = tmp_path / "links.txt"
    links = build_clustered_graph(60, 4, seed=1).links()
    graph_path.write_text("".join(f"{one} {other}\n" for one, other in links))

    def train_model(seed):
        arguments = [str(graph_path), "-o", str(tmp_path / "model.json"), "--users", "8"]
        result = CliRunner().invoke(sim_group, ["train-ranking", *arguments, "--seed", str(seed)])
        assert result.exit_code == 0, result.output
        return (tmp_path / "model.json").read_bytes()

    first = train_model(0)
    assert first == train_model(0)
    assert not np.array_equal(
        decode_model(first)[0].weights, decode_model(train_model(1))[0].weights
    )


def test_graph_without_two_hop_paths_is_rejected():
    with pytest.raises(InvalidInputError, match="no hidden link is two hops away"):
        train_ranking_model([Graph.from_links([("a", "b")])], 10)


def test_training_finds_the_feature_that_determines_the_labels():
    rng = np.random.default_rng(0)
    features = rng.normal(50, 10, (400, 10, 3)).astype(np.float32)
    best_rows = features[:, :, 1].argmax(axis=1)
    labels, log_shares = np.eye(10, dtype=np.float32)[best_rows], np.zeros(10, np.float32)
    model = fit_model([Example(features[n], log_shares, labels[n]) for n in range(300)], rng)
    outputs = compute_activations(model, features[300:])[-1][:, :, 0]
    assert (outputs.argmax(axis=1) == best_rows[300:]).mean() > 0.85


def test_packaged_model_beats_the_share_score_on_a_school_that_did_not_train_it(data):
    rng = np.random.default_rng(0)
    visible, hidden = hold_out_edges(load_graph(data / "facebook100/Haverford76.mat"), 0.1, rng)
    users = select_test_users(visible, hidden, rng, 150)
    hits = count_hits(visible, hidden, users, rng, include_central=False)
    assert hits[OURS].sum() > 1.15 * hits[SHARE_SCORE].sum()


def test_central_baselines_match_networkx_and_the_dense_svd():
    graph = karate_club()
    reference = networkx.pagerank(
        networkx.Graph(graph.links()), personalization={graph.labels[3]: 1}
    )
    (ranks,) = compute_pagerank_rows(graph, [3])
    assert ranks == pytest.approx([reference[label] for label in graph.labels], abs=0.005)
    left, values, right = np.linalg.svd(graph.adjacency().toarray())
    (row,) = compute_low_rank_rows(graph, [3])
    assert row == pytest.approx((left[3, :5] * values[:5]) @ right[:5], abs=1e-6)
