"""Accuracy with missing or incorrect measurements (CommonFinder, sections 9.4 and 10.3)."""

from collections.abc import Iterator

from ..baselines.paper_mmmf import create_paper_predictor
from ..baselines.proximity_embed import create_proximity_predictor
from ..engine import EvidenceFaults, train
from ..graphs.graph import Graph
from . import scoring
from .definition import Row
from .scoring import OURS, PAPER_REFRESHED, TABLE_3_REFRESHED, define_sweep, measure_accuracy


def _run_sweep(
    graph: Graph, seed: int, key: str, cases: dict[float, EvidenceFaults], *, landmarks: bool = True
) -> Iterator[Row]:
    users = scoring.sample_scored_users(graph, seed)
    for value, faults in cases.items():
        methods = {
            OURS: train(graph, seed=seed, faults=faults).predictor(),
            PAPER_REFRESHED: create_paper_predictor(graph, TABLE_3_REFRESHED, seed, faults),
        }
        if landmarks:
            methods["ProximityEmbed, d = 5"] = create_proximity_predictor(graph, 5, seed, faults)
        for method, predict in methods.items():
            yield {"method": method, key: value, **measure_accuracy(graph, predict, users)}


@define_sweep("missing-counts", "Missing measurements", "missing")
def measure_missing_counts(graph: Graph, seed: int) -> Iterator[Row]:
    """A fraction of each method's training counts is missing (Fig. 10). The coordinate methods
    train on the remaining neighbours and do not replace the missing ones. ProximityEmbed treats a
    missing count as 0.
    """
    cases = {fraction: EvidenceFaults(missing=fraction) for fraction in (0.0, 0.5, 0.8, 0.9)}
    return _run_sweep(graph, seed, "missing", cases)


@define_sweep("wrong-counts", "Wrong measurements", "wrong")
def measure_wrong_counts(graph: Graph, seed: int) -> Iterator[Row]:
    """A fraction of each method's training counts is too high by 2 or by 10, which simulates false
    positives in the filters (Fig. 11).
    """
    for error, fractions in ((2, (0.0, 0.2, 0.5)), (10, (0.2, 0.5))):
        cases = {fraction: EvidenceFaults(wrong=fraction, error=error) for fraction in fractions}
        for row in _run_sweep(graph, seed, "wrong", cases):
            # The run with no wrong counts belongs to both series.
            for offset in (error,) if row["wrong"] else (2, 10):
                yield {**row, "method": f"{row['method']}, off by {offset}"}


@define_sweep("sybil-coordinates", "Sybil coordinates", "random_share")
def measure_sybil_coordinates(graph: Graph, seed: int) -> Iterator[Row]:
    """In each round, a new random fraction of every user's neighbours report random coordinates
    (Fig. 15). For our method these have any direction and any length that a peer accepts; for the
    paper's they are drawn like its initial values. This is the paper's Sybil model: random noise,
    not a targeted attack.
    """
    cases = {fraction: EvidenceFaults(sybil=fraction) for fraction in (0.0, 0.1, 0.3, 0.5)}
    return _run_sweep(graph, seed, "random_share", cases, landmarks=False)


EXPERIMENTS = [measure_missing_counts, measure_wrong_counts, measure_sybil_coordinates]
