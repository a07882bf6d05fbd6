"""How well suggestions predict hidden links and future links."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from commonfinder.plugin.algorithms.ranking_features import select_pool
from commonfinder.plugin.algorithms.ranking_model import compute_factors, demote_uncorroborated

from ..baselines.link_predictors import compute_low_rank_rows, compute_pagerank_rows
from ..ego_networks import EgoNetworkBuilder, get_tagged_users
from ..graphs.graph import Floats, Graph
from ..graphs.hops import UserIndices, get_friends
from .definition import Plot, Row, experiment
from .holdout import hold_out_edges, select_test_users, split_by_time

OURS, SHARE_SCORE, MUTUAL_COUNT = "Ours", "Share score", "Mutual count"
CENTRAL_METHODS = {
    "Personalised PageRank": compute_pagerank_rows,
    "Low-rank factorisation": compute_low_rank_rows,
}
_MAX_TEST_USERS = 2000
_TOP_K = 10


def score_candidates(
    builder: EgoNetworkBuilder, user: int, history_days: float = np.inf
) -> tuple[UserIndices, dict[str, Floats]]:
    """Return the two-hop non-friends of `user`, ordered by tag, and each local method's scores."""
    ego, is_candidate = builder.build_network(user, history_days)
    index, degrees = ego.tag_index, ego.friend_counts
    share_scores, mutual_counts = index.sum_by_tag(ego.weights), index.mutual_counts[is_candidate]
    factors = compute_factors(ego, select_pool(ego, share_scores, is_candidate))
    ours = (share_scores * factors)[is_candidate]
    return get_tagged_users(index.tags[is_candidate]), {
        OURS: demote_uncorroborated(ours, mutual_counts, len(degrees)),
        SHARE_SCORE: share_scores[is_candidate],
        MUTUAL_COUNT: mutual_counts.astype(np.float64),
        "Adamic-Adar": index.sum_by_tag(1 / np.log(np.maximum(degrees, 2)))[is_candidate],
        "Resource allocation": index.sum_by_tag(1 / degrees)[is_candidate],
        "Random, two hops away": np.zeros(len(ours)),
    }


def count_hits(
    visible: Graph,
    hidden: Graph,
    users: Sequence[int],
    rng: np.random.Generator,
    *,
    include_central: bool = True,
    history_days: float = np.inf,
) -> dict[str, NDArray[np.intp]]:
    """Return, by method, how many of the ten suggestions for each of `users` are in `hidden`."""
    builder = EgoNetworkBuilder(visible, rng.permutation(visible.user_count))
    central = CENTRAL_METHODS if include_central else {}
    central_rows = {method: compute(visible, users) for method, compute in central.items()}
    hits: dict[str, list[int]] = {}
    for user in users:
        candidates, scores = score_candidates(builder, user, history_days)
        scores |= {method: next(rows)[candidates] for method, rows in central_rows.items()}
        is_hit = np.isin(candidates, get_friends(hidden, user))
        tie_breakers = rng.permutation(len(candidates))
        for method, score in scores.items():
            top = tie_breakers[np.argsort(-score[tie_breakers], kind="stable")[:_TOP_K]]
            hits.setdefault(method, []).append(int(is_hit[top].sum()))
    return {method: np.array(counts) for method, counts in hits.items()}


def _score_methods(visible: Graph, hidden: Graph, rng: np.random.Generator) -> Iterator[Row]:
    users = select_test_users(visible, hidden, rng, _MAX_TEST_USERS)
    hits = count_hits(visible, hidden, users, rng)
    baseline_hits = int(hits[MUTUAL_COUNT].sum())
    for method, hit_counts in hits.items():
        total = int(hit_counts.sum())
        yield {
            "method": method,
            "precision_at_10": total / len(users) / _TOP_K,
            "recall_at_10": fmean(hit_counts / hidden.degrees[users]),
            "times_mutual_count": total / baseline_hits if baseline_hits else np.nan,
        }


def _make_plots(series: str) -> tuple[Plot, ...]:
    columns = "precision_at_10", "times_mutual_count"
    return tuple(Plot("method", column, series, "bar") for column in columns)


@experiment(
    "hidden-links",
    "Beyond the papers",
    "Predicting hidden links",
    keys=("share_hidden", "method"),
    plots=_make_plots("share_hidden"),
)
def predict_hidden_links(graph: Graph, seed: int) -> Iterator[Row]:
    """A fraction of the links is hidden, and up to 2,000 users with a hidden link get ten
    suggestions from the remaining graph. Ours is a peer's default ranking, computed with the
    plugin's features and model, which was trained on Amherst41, MIT8 and early New Orleans. The
    share score is the model's starting point. PageRank and the factorisation use the whole
    remaining graph. Every method ranks the people two hops away.
    Ties are broken randomly. Precision is also given relative to the
    mutual count's.
    """
    rng = np.random.default_rng(seed)
    for fraction in (0.1, 0.5):
        for row in _score_methods(*hold_out_edges(graph, fraction, rng), rng):
            yield {"share_hidden": fraction, **row}


@experiment(
    "future-links",
    "Beyond the papers",
    "Predicting the next links",
    keys=("share_known", "method"),
    plots=_make_plots("share_known"),
)
def predict_future_links(graph: Graph, seed: int) -> Iterator[Row]:
    """The methods of hidden-links are given the oldest 70, 80 or 90% of the links and scored on the
    next 10%, for up to 2,000 users who had a friend and gained one. Links with equal times are not
    split, so the fractions are approximate, and a split with nothing to predict is skipped. Links
    without a time count as oldest. Times are in seconds, and ours gets only the ages that a peer
    running since its user's first friendship would have observed.
    """
    rng = np.random.default_rng(seed)
    for tenths in (7, 8, 9):
        past, future = split_by_time(graph, tenths)
        if (past.degrees.astype(np.bool_) & future.degrees.astype(np.bool_)).any():
            for row in _score_methods(past, future, rng):
                yield {"share_known": tenths / 10, **row}


EXPERIMENTS = [predict_hidden_links, predict_future_links]
