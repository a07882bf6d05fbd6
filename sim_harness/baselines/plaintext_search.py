"""The plugin's selection of recommenders, run without peers or encryption."""

from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from commonfinder.plugin.algorithms import trust, waves
from commonfinder.plugin.algorithms.trust import SCALE, Quality
from commonfinder.plugin.algorithms.waves import Reach, SearchNode, Strategy
from commonfinder.plugin.wire.search import MAX_HOPS, MAX_PROBES

from ..graphs.graph import Graph
from ..graphs.hops import get_friends

Qualities = NDArray[np.int64]
"""Aligned with `Graph.indices`: trust, intimacy and role, in thousandths."""

_EQUAL_WEIGHTS = Quality(1, 1, 1)


class ReachedUser(SearchNode):
    user: int = 0


class Outcome(NamedTuple):
    matches: list[ReachedUser]
    """Friends and non-friends with at least one queried value, best first."""
    recommenders: list[ReachedUser]
    reached: list[int]
    """Element i is the number of users reached after querying i recommenders."""

    @property
    def non_friends(self) -> list[ReachedUser]:
        return [match for match in self.matches if match.path]


def draw_qualities(graph: Graph, rng: np.random.Generator) -> Qualities:
    """As in a swarm, use the graph's trust where present. Other values are uniform in [0.3, 1]."""
    values = rng.uniform(0.3, 1, (len(graph.indices), 3))
    if (trusts := graph.trusts()) is not None:
        values[:, 0] = np.where(np.isnan(trusts), values[:, 0], trusts)
    return np.rint(values * SCALE).astype(np.int64)


class PlaintextSearch:
    def __init__(self, graph: Graph, qualities: Qualities, seed: int = 0) -> None:
        self._graph, self._qualities, self._seed = graph, qualities, seed
        self._link_cache: dict[int, list[tuple[int, Quality]]] = {}

    def get_links(self, user: int) -> list[tuple[int, Quality]]:
        """Shuffle the links as a recommender does, so that file order does not break ties."""
        if user not in self._link_cache:
            start, end = self._graph.indptr[user : user + 2]
            order = start + np.random.default_rng([self._seed, user]).permutation(end - start)
            friends = self._graph.indices[order].tolist()
            qualities = map(Quality._make, self._qualities[order].tolist())
            self._link_cache[user] = [*zip(friends, qualities, strict=True)]
        return self._link_cache[user]

    def search(
        self,
        user: int,
        target: int,
        keys: Sequence[str],
        strategy: Strategy = "best-first",
        budget: int | None = None,
    ) -> Outcome:
        """Search from `user` for the values that user `target` has for the attributes `keys`."""
        columns = [self._graph.attribute_table[key].codes for key in keys]
        matches_target = [codes == codes[target] for codes in columns if codes[target] >= 0]
        matched_bits = np.zeros(self._graph.user_count, np.int64)
        for index, is_match in enumerate(matches_target):
            matched_bits[is_match] |= 1 << index
        run = _SearchRun(self, user, matched_bits.tolist(), len(matches_target))
        reach = self._compute_reach(user)
        while wave := run.plan_wave(strategy, budget, reach):
            run.expand_wave(wave)
        return Outcome(run.rank_matches(), run.recommenders, run.reached_counts)

    def _compute_reach(self, user: int) -> dict[str, Reach]:
        """Return what complete digests tell `user`. A user's index serves as their tag."""
        friends = get_friends(self._graph, user)
        known = [*friends.tolist(), user]
        return {
            str(friend): Reach(
                np.setdiff1d(get_friends(self._graph, friend), known).astype(np.uint64), 0
            )
            for friend in friends.tolist()
        }


class _SearchRun:
    def __init__(
        self, search: PlaintextSearch, user: int, matched_bits: list[int], term_count: int
    ) -> None:
        self._get_links = search.get_links
        self._user, self._matched_bits, self._term_count = user, matched_bits, term_count
        self._nodes = {
            friend: self._create_node(friend, str(friend), (), (link,))
            for friend, link in search.get_links(user)
        }
        self.recommenders: list[ReachedUser] = []
        self.reached_counts = [len(self._nodes)]

    def rank_matches(self) -> list[ReachedUser]:
        nodes = list(self._nodes.values())
        return [nodes[index] for index in waves.rank_matches(nodes, self._get_terms)]

    def plan_wave(
        self, strategy: Strategy, budget: int | None, reach: dict[str, Reach]
    ) -> list[ReachedUser]:
        nodes = self._nodes.values()
        expandable = [node for node in nodes if not node.is_expanded and node.hops < MAX_HOPS]
        if strategy == "greedy":
            return waves.plan_greedy_step(expandable, self.recommenders, budget)
        state = waves.SearchState(
            expandable,
            len(self.recommenders),
            [node.first_hop for node in self.recommenders if not node.path],
            reach,
            len(nodes),
            any(node.path and node.similarity == self._term_count for node in nodes),
            waves.compute_weights(nodes, self._get_terms),
        )
        return waves.plan_wave(state, budget)

    def expand_wave(self, wave: list[ReachedUser]) -> None:
        probed = [node for node in self.rank_matches() if node.path][:MAX_PROBES]
        # The requests of a wave are sent together, on the chains that are best at that time.
        for recommender in [*map(copy, wave)]:
            self._nodes[recommender.user].is_expanded = True
            self._expand_node(recommender, probed)
            self.recommenders.append(recommender)
            self.reached_counts.append(len(self._nodes))

    def _expand_node(self, recommender: ReachedUser, probed: list[ReachedUser]) -> None:
        for slot, (user, link) in enumerate(self._get_links(recommender.user)):
            known = self._nodes.get(user)
            is_linkable = known is None or (
                known.path and (recommender.hops == 1 or known in probed)
            )
            if user == self._user or not is_linkable:
                continue
            links = *recommender.links, trust.dequantize_quality(trust.quantize_quality(link))
            node = self._create_node(user, recommender.first_hop, (*recommender.path, slot), links)
            self._nodes.setdefault(user, node).adopt_better_chain(node)

    def _create_node(
        self, user: int, first_hop: str, path: tuple[int, ...], links: tuple[Quality, ...]
    ) -> ReachedUser:
        utility = trust.compute_utility(links, _EQUAL_WEIGHTS)
        bits = self._matched_bits[user]
        return ReachedUser(
            first_hop,
            path,
            links,
            utility,
            similarity=bits.bit_count(),
            matched_bits=bits,
            user=user,
        )

    def _get_terms(self, bits: int) -> list[int]:
        return [index for index in range(self._term_count) if bits >> index & 1]
