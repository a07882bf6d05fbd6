"""Aggregation of repeats, resumption from checkpoints, and equal results on every executor."""

import socket
import sys
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from commonfinder.plugin import InvalidInputError
from commonfinder.sim_harness import Attribute, Graph, generate_graph, karate_club
from commonfinder.sim_harness.evaluation import (
    ClusterError,
    NotApplicableError,
    checkpoints,
    evaluate,
    experiment,
    pools,
)

PATH_GRAPH = Graph("abc", [0, 1], [1, 2])


def make_experiment(run, name="example"):
    return experiment(name, "Beyond the papers", "Example", keys=("case",))(run)


def make_recording_experiment(seeds, stop_at=None):
    def run(graph, seed):
        if len(seeds) == stop_at:
            raise KeyboardInterrupt
        seeds.append(seed)
        return [{"case": "x", "value": seed % 1000 / 7}]

    return make_experiment(run)


def run_until_interrupted(directory):
    with pytest.raises(KeyboardInterrupt):
        evaluate(
            PATH_GRAPH, [make_recording_experiment([], stop_at=2)], workers=1, checkpoints=directory
        )


def test_rows_with_equal_keys_aggregate_to_mean_and_sample_deviation():
    values = iter([1, 2, 6])

    def run(graph, seed):
        value = next(values)
        yield {"case": "all", "value": np.int64(value), "gap": np.nan if value == 1 else value}
        if value == 6:
            yield {"case": "once", "value": 5, "gap": np.inf}

    common_row, single_row = evaluate(PATH_GRAPH, [make_experiment(run)], workers=1)["example"].rows
    assert common_row == pytest.approx(
        {"case": "all", "value": 3, "value_sd": 7**0.5, "gap": 4, "gap_sd": 8**0.5, "repeats": 3}
    )
    assert (
        single_row["value"],
        single_row["value_sd"],
        single_row["gap"],
        single_row["repeats"],
    ) == (5, None, None, 1)


def test_resumed_run_executes_only_pending_repeats(tmp_path):
    all_seeds, resumed_seeds, progress_calls = [], [], []
    uninterrupted = evaluate(PATH_GRAPH, [make_recording_experiment(all_seeds)], workers=1)
    run_until_interrupted(tmp_path)
    resumed = evaluate(
        PATH_GRAPH,
        [make_recording_experiment(resumed_seeds)],
        workers=1,
        checkpoints=tmp_path,
        progress=lambda *a: progress_calls.append(a),
    )
    assert len(set(all_seeds)) == 3
    assert resumed_seeds == all_seeds[2:]
    assert resumed.as_json() == uninterrupted.as_json()
    assert progress_calls == [("Resuming", 2, 3), ("example", 3, 3)]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "change", ["links", "trust", "times", "attributes", "seed", "version", "name", "corruption"]
)
def test_checkpoint_is_not_reused_if_inputs_change_or_it_is_corrupt(tmp_path, monkeypatch, change):
    run_until_interrupted(tmp_path)
    graph = {
        "links": Graph("abc", [0, 0], [1, 2]),
        "trust": Graph("abc", [0, 1], [1, 2], weights=[0.5, 0.5]),
        "times": Graph("abc", [0, 1], [1, 2], times=[1, 2]),
        "attributes": PATH_GRAPH.with_attributes({"job": Attribute.from_texts("xyz")}),
    }.get(change, PATH_GRAPH)
    if change == "version":
        monkeypatch.setattr(checkpoints, "get_code_version", lambda: "another")
    if change == "corruption":
        for file in tmp_path.iterdir():
            file.write_bytes(file.read_bytes()[:-3])
    seeds = []
    variant = replace(
        make_recording_experiment(seeds), name="other" if change == "name" else "example"
    )
    evaluate(graph, [variant], workers=1, seed=int(change == "seed"), checkpoints=tmp_path)
    assert len(seeds) == 3


def test_failed_or_inapplicable_experiment_reports_reason_and_others_still_run(tmp_path):
    def raise_not_applicable(graph, seed):
        raise NotApplicableError("no dorms")

    seeds = []
    experiments = [
        make_experiment(lambda *_: 1 / 0, "failing"),
        make_experiment(raise_not_applicable, "inapplicable"),
        make_recording_experiment(seeds),
    ]
    for _ in range(2):
        failed, inapplicable, succeeded = evaluate(
            PATH_GRAPH, experiments, workers=1, checkpoints=tmp_path
        ).results
        assert "ZeroDivisionError" in failed.failure
        assert (inapplicable.not_applicable, inapplicable.failure) == ("no dorms", None)
        assert succeeded.rows[0]["repeats"] == len(seeds) == 3


@pytest.mark.parametrize(
    "options", [{"repeats": 0}, {"seed": -1}, {"workers": 0}, {"experiments": "unknown"}]
)
def test_invalid_options_are_rejected(options):
    with pytest.raises(InvalidInputError):
        evaluate(PATH_GRAPH, **options)


@pytest.fixture(scope="module")
def cluster():
    from distributed import LocalCluster

    # The scheduler opens a port for health checks even with no dashboard.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"dashboard_address": None, "scheduler_kwargs": scheduler}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", **options
    ) as local_cluster:
        yield local_cluster.scheduler_address


def test_inline_process_pool_and_cluster_results_are_equal(cluster):
    def count_threads(graph, seed):
        return [
            {"case": "blas", "max_threads": max(pool["num_threads"] for pool in threadpool_info())}
        ]

    graph, experiments = (
        generate_graph(16, 40),
        ["hidden-links", "bytes", "reachability", make_experiment(count_threads)],
    )
    inline, pooled, remote = (
        evaluate(graph, experiments, repeats=2, seed=4, **options)
        for options in ({"workers": 1}, {"workers": 2}, {"scheduler": cluster})
    )
    assert all(result.rows for result in inline.results)
    assert inline["example"].rows[0]["max_threads"] == 1
    assert inline.as_json() == pooled.as_json() == remote.as_json()


def test_worker_with_different_code_version_is_rejected(cluster, monkeypatch):
    monkeypatch.setattr(pools, "get_code_version", lambda: "0.0.1")
    with pytest.raises(ClusterError, match=r"this machine 0\.0\.1"):
        evaluate(karate_club(), "degrees", scheduler=cluster)


def test_unreachable_scheduler_error_names_the_address(monkeypatch):
    monkeypatch.setattr(pools, "_CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"no Dask scheduler answers at {address}"):
            evaluate(PATH_GRAPH, "degrees", scheduler=address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(ClusterError, match="cluster extra"):
            evaluate(PATH_GRAPH, "degrees", scheduler=address)


def test_sampling_is_reported_and_disabled_by_whole():
    @experiment("size", "ARMOR", "Size", keys=(), max_users=10)
    def measure_size(graph, seed):
        yield {"users": graph.user_count}

    sampled, whole = (
        evaluate(karate_club(), [measure_size], whole=w, workers=1) for w in (False, True)
    )
    assert (sampled["size"].rows[0]["users"], whole["size"].rows[0]["users"]) == (10, 34)
    assert sampled.get_graph_name(sampled["size"]) == "10 users of karate club"
    assert whole["size"].sample_warning == ""
