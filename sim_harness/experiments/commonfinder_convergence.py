"""Accuracy by training round (CommonFinder, sections 9.3 and 9.5)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..baselines.paper_mmmf import TABLE_3, PaperModel
from ..engine import Engine
from ..graphs.graph import Graph
from .definition import Plot, Row, experiment
from .holdout import filter_links
from .scoring import (
    OURS,
    PAPER,
    PAPER_REFRESHED,
    SWEEP_USERS,
    TABLE_3_REFRESHED,
    measure_accuracy,
    sample_scored_users,
)

_REPORTED_ROUNDS = (0, 2, 5, 10, 20, 30, 60, 120, 240)
_ROUNDS_PER_STAGE = 40
_PLOTS = (Plot("round", "nmae", "method", log_y=True), Plot("round", "top_10_ratio", "method"))
_PAPER_VARIANTS = {
    PAPER_REFRESHED: TABLE_3_REFRESHED,
    "Table 3, open thresholds": replace(TABLE_3, open_thresholds=True),
    "Table 3, three steps a round": replace(TABLE_3, iterations=3),
    "Table 3, small start": replace(TABLE_3, start_range=0.1),
}


@experiment(
    "convergence",
    "CommonFinder",
    "Convergence",
    keys=("method", "round"),
    plots=_PLOTS,
    max_users=SWEEP_USERS,
)
def measure_convergence(graph: Graph, seed: int) -> Iterator[Row]:
    """Accuracy by number of rounds (Fig. 8). The paper reports convergence within 20. However, it
    initialises with random values of up to 10 and refreshes one of 20 neighbours per round, so
    after 20 rounds a third of a user's cache still holds initial values, and Table 3 can rank worse
    than random even at 60. Four variants isolate the cause. Two test our interpretation of the
    paper: open thresholds uses its gradient for v, which requires the neighbours' secrets, and
    three steps a round compensates for any weakness in our line search. Two deviate from the paper:
    refreshing all neighbours each round, and initialising within 0.1 of zero.
    """
    users = sample_scored_users(graph, seed, 100)

    def train_and_measure(method: str, model: Engine | PaperModel, rounds: int) -> Iterator[Row]:
        for round_number in range(rounds + 1):
            if round_number:
                model.step()
            if round_number in _REPORTED_ROUNDS:
                measures = measure_accuracy(graph, model.predictor(), users)
                yield {"method": method, "round": round_number, **measures}

    yield from train_and_measure(OURS, Engine(graph, seed), 30)
    yield from train_and_measure(PAPER, PaperModel(graph, TABLE_3, seed), _REPORTED_ROUNDS[-1])
    for method, settings in _PAPER_VARIANTS.items():
        yield from train_and_measure(method, PaperModel(graph, settings, seed), settings.rounds)


@experiment(
    "late-joiners",
    "CommonFinder",
    "Late joiners and drift",
    keys=("method", "round"),
    plots=(*_PLOTS, Plot("round", "drift", "method")),
    max_users=SWEEP_USERS,
)
def measure_late_joiners(graph: Graph, seed: int) -> Iterator[Row]:
    """A random half of the users train for 40 rounds, and then the rest join (Fig. 13). Accuracy is
    measured on the users present. Drift is Eq. 22: the L1 change in a user's coordinate and
    thresholds in one round, averaged over users who have a friend. Each method has its own scale,
    so compare the shapes of the drift curves, not their magnitudes.
    """
    is_early = np.random.default_rng(seed).permutation(graph.user_count) % 2 == 0
    early_graph = filter_links(graph, is_early[graph.sources] & is_early[graph.indices])
    stages = [(stage, sample_scored_users(stage, seed, 100)) for stage in (early_graph, graph)]
    models: dict[str, Engine | PaperModel] = {
        OURS: Engine(early_graph, seed),
        PAPER_REFRESHED: PaperModel(early_graph, TABLE_3_REFRESHED, seed),
    }
    for method, model in models.items():
        for stage_index, (stage, users) in enumerate(stages):
            if stage_index:
                model.grow(stage)
            for round_number in range(1, _ROUNDS_PER_STAGE + 1):
                previous_state = model.state
                model.step()
                if round_number in (1, 2) or round_number % 5 == 0:
                    drifts = np.abs(model.state - previous_state).sum(axis=1)
                    yield {
                        "method": method,
                        "round": stage_index * _ROUNDS_PER_STAGE + round_number,
                        **measure_accuracy(stage, model.predictor(), users),
                        "drift": float(drifts[stage.degrees > 0].mean()),
                    }


EXPERIMENTS = [measure_convergence, measure_late_joiners]
