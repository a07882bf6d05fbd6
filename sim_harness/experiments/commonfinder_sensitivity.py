"""Accuracy as one parameter at a time is varied (CommonFinder, section 9.6)."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from commonfinder.plugin.algorithms.sampling import MAX_FRIEND_NEIGHBOURS, SAMPLE_COUNT

from ..baselines.paper_mmmf import PaperSettings, create_paper_predictor
from ..engine import EngineSettings, Sampling, train
from ..engine.neighbourhoods import CHOICES
from ..graphs.graph import Graph
from . import scoring
from .definition import Row
from .scoring import OURS, PAPER_REFRESHED, TABLE_3_REFRESHED, define_sweep, measure_accuracy


def _run_sweep[Value: (str, int, float)](
    graph: Graph,
    seed: int,
    key: str,
    our_settings: Mapping[Value, EngineSettings],
    paper_settings: Mapping[Value, PaperSettings],
) -> Iterator[Row]:
    users = scoring.sample_scored_users(graph, seed)
    for value, settings in our_settings.items():
        predict = train(graph, seed=seed, settings=settings).predictor()
        yield {"method": OURS, key: value, **measure_accuracy(graph, predict, users)}
    for value, variant in paper_settings.items():
        predict = create_paper_predictor(graph, variant, seed)
        yield {"method": PAPER_REFRESHED, key: value, **measure_accuracy(graph, predict, users)}


@define_sweep("dimensions", "Sensitivity to the dimension", "dimensions", log_x=True)
def sweep_dimensions(graph: Graph, seed: int) -> Iterator[Row]:
    """The number of dimensions of a coordinate (Fig. 14a). The paper uses 5 and peers use 32."""
    our_settings = {d: EngineSettings(dimensions=d) for d in (2, 5, 16, 32)}
    paper_settings = {d: replace(TABLE_3_REFRESHED, dimensions=d) for d in (2, 5, 16)}
    return _run_sweep(graph, seed, "dimensions", our_settings, paper_settings)


@define_sweep("neighbours", "Sensitivity to the number of neighbours", "neighbours", log_x=True)
def sweep_neighbours(graph: Graph, seed: int) -> Iterator[Row]:
    """The maximum number of neighbours that a user trains on (Fig. 14b). The paper uses 20, friends
    first. Peers use 160, and our sweep keeps their ratio of two friends to three non-friends.
    """
    samplings = [
        Sampling(friends=MAX_FRIEND_NEIGHBOURS // n, samples=SAMPLE_COUNT // n)
        for n in (8, 4, 2, 1)
    ]
    our_settings = {s.friends + s.samples: EngineSettings(sampling=s) for s in samplings}
    paper_settings = {n: replace(TABLE_3_REFRESHED, neighbours=n) for n in (10, 20, 40)}
    return _run_sweep(graph, seed, "neighbours", our_settings, paper_settings)


@define_sweep("regularisation", "Sensitivity to lambda", "lambda", log_x=True)
def sweep_regularisation(graph: Graph, seed: int) -> Iterator[Row]:
    """The regularisation weight of a coordinate (Fig. 14c). The paper uses 0.3 with a hinge loss,
    and peers use 3 with a squared loss.
    """
    our_settings = {ridge: EngineSettings(ridge=ridge) for ridge in (0.3, 3.0, 30.0)}
    paper_settings = {r: replace(TABLE_3_REFRESHED, regularisation=r) for r in (0.03, 0.3, 3.0)}
    return _run_sweep(graph, seed, "lambda", our_settings, paper_settings)


@define_sweep("neighbour-choice", "Sensitivity to the choice of neighbours", "choice", "bar")
def sweep_neighbour_choice(graph: Graph, seed: int) -> Iterator[Row]:
    """Which friends a user trains on (Fig. 14d): random ones, those with the lowest counts (the
    paper's Closest), the highest (its Farthest), or half of each. It affects only users with more
    friends than the limit: 20 in the paper and 64 in ours. Non-friend neighbours do not vary.
    """
    our_settings = {str(c): EngineSettings(sampling=Sampling(choice=c)) for c in CHOICES}
    paper_settings = {str(c): replace(TABLE_3_REFRESHED, choice=c) for c in CHOICES}
    return _run_sweep(graph, seed, "choice", our_settings, paper_settings)


EXPERIMENTS = [sweep_dimensions, sweep_neighbours, sweep_regularisation, sweep_neighbour_choice]
