"""Coordinates that real peers learn in 30 rounds: accuracy, time and bytes."""

import os
from collections.abc import AsyncIterator
from statistics import fmean

from measure import SCHOOLS, Row, build_duration_row, load_school, measure_call

from commonfinder.plugin import Peer
from commonfinder.plugin.algorithms import learner
from commonfinder.sim_harness import Accuracy, Swarm, estimate_accuracy, open_swarm, top_ratio
from commonfinder.sim_harness.accuracy import accuracy
from commonfinder.sim_harness.baselines.paper_mmmf import create_paper_predictor
from commonfinder.sim_harness.baselines.svd_baseline import create_svd_predictor

_MAX_TRAINING_BYTES = 250_000


def format_accuracy(result: Accuracy) -> str:
    return f"{result.nmae:.3f} / {result.top_ratio:.3f}"


def _measure_accuracy(name: str, swarm: Swarm) -> Row:
    graph, result = swarm.graph, estimate_accuracy(swarm)
    paper = format_accuracy(accuracy(graph, create_paper_predictor(graph)))
    svd = format_accuracy(accuracy(graph, create_svd_predictor(graph)))
    return Row(
        f"{name}: NMAE / top-10 ratio from coordinates alone",
        f"{format_accuracy(result)}; Table 3 {paper}; central SVD {svd}",
        "0.30 / 0.88",
        result.nmae <= 0.30 and result.top_ratio >= 0.88,
    )


async def _measure_model_update(name: str, peer: Peer) -> Row:
    task = peer._context.scheduler.start_task(peer._components.training_set.refresh())
    batch, model = await peer._driver.wait_for(task), peer._components.trainer.model
    duration = measure_call(lambda: learner.update_model(model, *batch), 301)
    return build_duration_row(
        f"{name}: one update, {batch.counts.size} neighbours", duration, 0.001
    )


async def measure() -> AsyncIterator[Row]:
    for name in os.environ.get("SCHOOLS", " ".join([*SCHOOLS, "Amherst41"])).split():
        graph = load_school(name)
        async with open_swarm(graph) as swarm:
            await swarm.settle()
            first_sync_bytes = fmean(map(swarm.bytes_received, swarm))
            await swarm.train(30)
            training_bytes = fmean(map(swarm.bytes_received, swarm)) - first_sync_bytes
            yield _measure_accuracy(name, swarm)
            ratio = await top_ratio(swarm, "estimate")
            yield Row(f'{name}: top-10 ratio of `rank="estimate"`', f"{ratio:.3f}")
            yield Row(
                f"{name}: bytes received to train",
                f"{training_bytes:,.0f}",
                f"{_MAX_TRAINING_BYTES:,}",
                training_bytes < _MAX_TRAINING_BYTES,
            )
            busiest_user = max(swarm, key=lambda user: len(graph.friends(user)))
            yield await _measure_model_update(name, swarm[busiest_user])
