"""Search quality and reach (ARMOR, section 6.1)."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from commonfinder.plugin.algorithms.trust import SCALE
from commonfinder.plugin.algorithms.waves import Strategy
from commonfinder.plugin.wire.search import MAX_HOPS

from ..baselines.plaintext_search import Outcome, PlaintextSearch, Qualities, draw_qualities
from ..graphs.graph import Graph
from ..graphs.hops import get_friends
from .definition import NotApplicableError, Plot, Row, experiment
from .holdout import hold_out_edges, select_test_users

GREEDY, OURS, TRUST_BLIND, ID_BASED = "ARMOR's walk", "Ours", "Ours, trust-blind", "ID-based"
_MAX_SEARCHERS = 200
_BUDGET = 8
_MAX_QUERY_KEYS = 8
_LIST_SIZES = (1, 2, 5, 10, 20, 50)
_PREFERRED_KEYS = ("major", "dorm", "year")


def _get_query_keys(graph: Graph) -> list[str]:
    keys = [key for key, column in graph.attribute_table.items() if (column.codes >= 0).any()]
    if not keys:
        raise NotApplicableError("it needs users' attributes: supply an attribute table")
    return keys[:_MAX_QUERY_KEYS]


def _create_methods(graph: Graph, seed: int) -> dict[str, tuple[PlaintextSearch, Strategy]]:
    qualities = draw_qualities(graph, np.random.default_rng([seed, 1]))
    with_trust = PlaintextSearch(graph, qualities, seed)
    without_trust = PlaintextSearch(graph, np.full_like(qualities, SCALE), seed)
    return {
        OURS: (with_trust, "best-first"),
        GREEDY: (with_trust, "greedy"),
        TRUST_BLIND: (without_trust, "best-first"),
    }


def _compute_overlap_trust(graph: Graph) -> Qualities:
    """Return trust in 0.3..1, by the rank of each link's fraction of mutual friends."""
    friends = [set(get_friends(graph, user).tolist()) for user in range(graph.user_count)]
    pairs = ((friends[a], friends[b]) for a, b in zip(graph.sources, graph.indices, strict=True))
    overlap = np.array([len(a & b) / (len(a) + len(b)) for a, b in pairs])
    rank = np.sort(overlap).searchsorted(overlap) / len(overlap)
    return np.rint((0.3 + 0.7 * rank) * SCALE).astype(np.int64).repeat(3).reshape(-1, 3)


def _run_id_based(graph: Graph, user: int, rng: np.random.Generator) -> tuple[list[int], list[int]]:
    """Return the shuffled friends of random friends, and the reached count after each friend."""
    friends = get_friends(graph, user).tolist()
    reached, counts = {user, *friends}, [len(friends)]
    for friend in rng.permutation(friends)[:_BUDGET].tolist():
        reached.update(get_friends(graph, friend).tolist())
        counts.append(len(reached) - 1)
    return rng.permutation(sorted(reached - {user, *friends})).tolist(), counts


@experiment(
    "precision-recall",
    "ARMOR",
    "Precision and recall with half the links hidden",
    keys=("method", "named"),
    plots=(Plot("recall", "precision", "method"), Plot("named", "precision", "method", log_x=True)),
)
def measure_precision_recall(graph: Graph, seed: int) -> Iterator[Row]:
    """Half of the links are hidden. Up to 200 users each search for their own attributes and list
    the best non-friends (Fig. 6). The plugin's search logic runs in plaintext, without
    peers. ARMOR's walk is its greedy strategy; ours is best-first with 8 recommenders. Trust-blind
    sets all trust to 1. ID-based lists the friends of 8 random friends in random order. Missing
    trust is drawn uniformly from 0.3 to 1, so it carries no information. Trust from ties replaces
    all trust with a value that increases with the fraction of visible mutual friends.
    """
    keys, rng = _get_query_keys(graph), np.random.default_rng(seed)
    visible, hidden = hold_out_edges(graph, 0.5, rng)
    users = select_test_users(visible, hidden, rng, _MAX_SEARCHERS)
    methods = _create_methods(visible, seed)
    overlap_search = PlaintextSearch(visible, _compute_overlap_trust(visible), seed)
    methods["Ours, trust from ties"] = overlap_search, "best-first"
    rankings = {
        method: [
            [each.user for each in searcher.search(user, user, keys, strategy, _BUDGET).non_friends]
            for user in users
        ]
        for method, (searcher, strategy) in methods.items()
    }
    rankings[ID_BASED] = [_run_id_based(visible, user, rng)[0] for user in users]
    expected_sets = [set(get_friends(hidden, user).tolist()) for user in users]
    for method, method_rankings in rankings.items():
        for size in _LIST_SIZES:
            tops = [set(ranking[:size]) for ranking in method_rankings]
            hits = np.array([len(a & b) for a, b in zip(tops, expected_sets, strict=True)])
            yield {
                "method": method,
                "named": size,
                "precision": fmean(hits / [max(1, len(top)) for top in tops]),
                "recall": fmean(hits / hidden.degrees[users]),
            }


@experiment(
    "reachability",
    "ARMOR",
    "Reachability",
    keys=("method", "recommenders"),
    plots=(Plot("recommenders", "share_reached", "method"),),
)
def measure_reachability(graph: Graph, seed: int) -> Iterator[Row]:
    """The fraction of other users who are friends or are reached by one search, by maximum number
    of recommenders (Figs. 7 and 8). Up to 200 users search for their own attributes, using the
    plugin's search logic in plaintext. With no recommender, the result estimates the graph's
    density. The paper instead counts friendships formed over 20,000 searches, by an unspecified
    rule, so only the order of the methods is comparable.
    """
    keys, rng = _get_query_keys(graph), np.random.default_rng(seed)
    if graph.user_count < 2:
        raise NotApplicableError("it needs at least 2 users")
    users = rng.permutation(graph.user_count)[:_MAX_SEARCHERS].tolist()
    counts = {
        method: [searcher.search(user, user, keys, strategy, _BUDGET).reached for user in users]
        for method, (searcher, strategy) in _create_methods(graph, seed).items()
    }
    counts[ID_BASED] = [_run_id_based(graph, user, rng)[1] for user in users]
    for method, runs in counts.items():
        for budget in range(_BUDGET + 1):
            fraction = fmean(run[: budget + 1][-1] for run in runs) / (graph.user_count - 1)
            yield {"method": method, "recommenders": budget, "share_reached": fraction}


def _run_targeted_searches(graph: Graph, seed: int) -> tuple[list[str], dict[str, list[Outcome]]]:
    """Return the query keys and each method's outcomes. Each query fully matches a non-friend."""
    keys, rng = _get_query_keys(graph), np.random.default_rng(seed)
    keys = [*_PREFERRED_KEYS] if set(_PREFERRED_KEYS) <= set(keys) else keys[:3]
    has_all_keys = np.all([graph.attribute_table[key].codes >= 0 for key in keys], axis=0)
    eligible = np.flatnonzero(has_all_keys)
    searches = []
    for user in rng.permutation(np.flatnonzero(graph.degrees))[:_MAX_SEARCHERS].tolist():
        targets = np.setdiff1d(eligible, [user, *get_friends(graph, user)], assume_unique=True)
        if len(targets):
            searches.append((user, int(rng.choice(targets))))
    if not searches:
        raise NotApplicableError(f"no user has a friend and a non-friend with {', '.join(keys)}")
    outcomes = defaultdict(list)
    for method, (searcher, strategy) in _create_methods(graph, seed).items():
        for user, target in searches:
            outcomes[method].append(searcher.search(user, target, keys, strategy))
    return keys, outcomes


@experiment(
    "search-success",
    "ARMOR",
    "Search success rate",
    keys=("method", "searched_by"),
    plots=(Plot("method", "found", kind="bar"), Plot("method", "people_asked", kind="bar")),
)
def measure_search_success(graph: Graph, seed: int) -> Iterator[Row]:
    """Up to 200 users each search for a random non-friend's major, dorm and year (or the graph's
    first three attributes), using the plugin's search logic in plaintext. Found is the fraction of
    searches in which one of the five best non-friends matches every value. Ours uses the default
    budget of up to 64 recommenders; the walk stops when no candidate scores higher.
    """
    keys, outcomes = _run_targeted_searches(graph, seed)
    for method, runs in outcomes.items():
        is_found = [any(m.similarity == len(keys) for m in run.non_friends[:5]) for run in runs]
        yield {
            "method": method,
            "searched_by": ", ".join(keys),
            "found": fmean(is_found),
            "recommenders": fmean(len(run.recommenders) for run in runs),
            "people_asked": fmean(run.reached[-1] for run in runs),
        }


@experiment(
    "chain-lengths",
    "ARMOR",
    "Chain lengths",
    keys=("method", "hops"),
    plots=(Plot("hops", "share", "method"), Plot("hops", "share_at_most", "method")),
)
def measure_chain_lengths(graph: Graph, seed: int) -> Iterator[Row]:
    """The distance in hops to the best non-friend (Fig. 8), over the searches of search-success
    that find a non-friend with any queried value. A friend's friend is two hops away, and the
    maximum is six. The plugin's search logic runs in plaintext.
    """
    for method, runs in _run_targeted_searches(graph, seed)[1].items():
        lengths = [run.non_friends[0].hops for run in runs if run.non_friends]
        for hops in range(2, MAX_HOPS + 1) if lengths else ():
            yield {
                "method": method,
                "hops": hops,
                "share": lengths.count(hops) / len(lengths),
                "share_at_most": fmean(length <= hops for length in lengths),
            }


EXPERIMENTS = [
    measure_precision_recall,
    measure_reachability,
    measure_search_success,
    measure_chain_lengths,
]
