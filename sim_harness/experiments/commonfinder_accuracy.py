"""Coordinates compared with other mutual-friend count estimators (CommonFinder, section 9.4)."""

from collections.abc import Iterator

from ..accuracy import Prediction, Predictor, accuracy
from ..baselines.landmark_mds import create_landmark_mds_predictor
from ..baselines.paper_mmmf import create_paper_predictor
from ..baselines.proximity_embed import create_proximity_predictor
from ..baselines.svd_baseline import create_svd_predictor
from ..baselines.trivial_baselines import create_degree_predictor, predict_one
from ..engine import metered_predictor, train
from ..graphs.graph import Graph
from ..graphs.hops import UserIndices
from .definition import Plot, Row, experiment
from .scoring import OURS, PAPER, PAPER_REFRESHED, TABLE_3_REFRESHED, sample_scored_users

_TOP_K_VALUES = (1, 5, 10, 20, 50)


def _create_predictors(graph: Graph, seed: int) -> Iterator[tuple[str, Predictor]]:
    engine = train(graph, seed=seed)
    yield OURS, engine.predictor()
    yield "Ours, metered", metered_predictor(graph, engine.coordinates, seed)
    yield PAPER, create_paper_predictor(graph, seed=seed)
    yield PAPER_REFRESHED, create_paper_predictor(graph, TABLE_3_REFRESHED, seed)
    yield "LandmarkMDS, d = 5", create_landmark_mds_predictor(graph, 5, seed)
    for dimensions in (5, 32):
        name = f"ProximityEmbed, d = {dimensions}"
        yield name, create_proximity_predictor(graph, dimensions, seed)
    yield "Central SVD, d = 32", create_svd_predictor(graph, seed=seed)
    yield "Product of degrees", create_degree_predictor(graph)
    yield "Always 1", predict_one


def _memoise(predict: Predictor) -> Predictor:
    predictions: dict[int, Prediction] = {}

    def predict_cached(user: int, candidates: UserIndices) -> Prediction:
        if user not in predictions:
            predictions[user] = predict(user, candidates)
        return predictions[user]

    return predict_cached


@experiment(
    "accuracy",
    "CommonFinder",
    "Estimating counts, and finding the highest",
    keys=("method",),
    plots=(Plot("method", "nmae", kind="bar"), Plot("method", "top_10_ratio", kind="bar")),
)
def compare_predictors(graph: Graph, seed: int) -> Iterator[Row]:
    """Each method trains on the whole graph and is scored on all two-hop non-friends of up to 200
    users (Figs. 9 and 12). NMAE is Eq. 20. The top-k ratio is the total true count of the selected
    k divided by that of the best k; the paper's numerator is the predicted count, which rewards
    overestimation. Table 3 is the paper's method and settings, which usually have not converged
    after its 60 rounds: see the convergence experiment. Metered selects ten users per friend by
    coordinate and verifies the best, so its NMAE includes users it never receives. The landmark
    methods use 100 landmarks. Always 1 ranks randomly.
    """
    users = sample_scored_users(graph, seed)
    for method, predict in _create_predictors(graph, seed):
        predict_cached = _memoise(predict)
        results = {k: accuracy(graph, predict_cached, users, k) for k in _TOP_K_VALUES}
        ratios = {f"top_{k}_ratio": each.top_ratio for k, each in results.items()}
        yield {"method": method, "nmae": results[10].nmae, **ratios}


EXPERIMENTS = [compare_predictors]
