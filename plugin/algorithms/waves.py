"""Selects the recommenders of a search, several at a time.

Friends are selected by how many new people their digests list. The search then goes deeper, to the
trusted people who match its rarest terms, since they tend to know others who do.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from math import fsum, log
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from ..crypto import tags
from ..crypto.tags import Tags
from . import trust
from .trust import Quality

Strategy = Literal["best-first", "greedy"]
STRATEGIES: tuple[Strategy, ...] = ("best-first", "greedy")
TermGetter = Callable[[int], Collection[Hashable]]
"""Converts `SearchNode.matched_bits` to the matched terms."""

MAX_BUDGET = 64
MAX_OFFLINE_WAVE_SIZE = 32
_MIN_WAVE_SIZE = 4
_MAX_COVERING_FRIENDS = 12  # the rest of the budget is for deeper waves
# With a full match, the default budget ends at either of these.
_SUFFICIENT_RECOMMENDERS, _SUFFICIENT_ANSWERS = 8, 400


class SearchNode(msgspec.Struct, array_like=True, eq=False, gc=False):
    """A person whom a search has reached, with the best chain to them."""

    first_hop: str
    path: tuple[int, ...]
    """Its index among each recommender's candidates. Empty for a friend."""
    links: tuple[Quality, ...]
    utility: float
    can_relay: bool = False
    has_answered: bool = False
    is_expanded: bool = False
    similarity: int = 0
    matched_bits: int = 0
    """Bit i is set if token i of the query matched."""
    link_token: bytes = b""
    """Identifies the person within one search."""
    tag: int = 0
    """As in the first hop's digest, or 0 if the person is not listed there."""
    public_key: bytes = b""
    """The one-time key of their answer on this chain."""

    @property
    def hops(self) -> int:
        return 1 + len(self.path)

    @property
    def score(self) -> float:
        return trust.compute_score(self.utility, self.similarity)

    def get_sort_key(self) -> tuple[float, float]:
        return self.score, self.utility

    def adopt_better_chain(self, other: SearchNode) -> None:
        """`other` is the same person on another chain."""
        if other.utility > self.utility:
            self.first_hop, self.path, self.links = other.first_hop, other.path, other.links
            self.utility, self.public_key = other.utility, other.public_key
            if other.hops == 2:  # so that one friend cannot rename the match of another
                self.tag = other.tag


class Reach(NamedTuple):
    """The people who are not the searcher's friends, and whom one friend can ask."""

    listed_tags: Tags
    unlisted_count: int


class SearchState[Node: SearchNode](NamedTuple):
    """The inputs of `plan_wave`."""

    nodes: Sequence[Node]
    """Those who may become recommenders now."""
    used_count: int
    """The recommenders who count towards the budget."""
    asked_friend_ids: Collection[str]
    reach: Mapping[str, Reach]
    answer_count: int
    has_full_match: bool
    weights: Mapping[int, float]
    """From `compute_weights`."""


def compute_weights(nodes: Collection[SearchNode], get_terms: TermGetter) -> dict[int, float]:
    """For each value of `matched_bits`, sum its terms' inverse frequencies among `nodes`."""
    node_counts = Counter(node.matched_bits for node in nodes)
    term_counts: Counter[Hashable] = Counter()
    for bits, node_count in node_counts.items():
        term_counts.update(dict.fromkeys(get_terms(bits), node_count))
    term_weights = {term: log((len(nodes) + 1) / count) for term, count in term_counts.items()}
    return {bits: fsum(term_weights[term] for term in get_terms(bits)) for bits in node_counts}


def rank_matches(nodes: Sequence[SearchNode], get_terms: TermGetter) -> list[int]:
    """Return the matches' indices: more terms first, then rarer terms, then the better chain."""
    weights = compute_weights(nodes, get_terms)

    def get_key(index: int) -> tuple[int, float, float]:
        node = nodes[index]
        return node.similarity, weights[node.matched_bits], node.utility

    matches = [index for index, node in enumerate(nodes) if node.similarity]
    return sorted(matches, key=get_key, reverse=True)


def plan_wave[Node: SearchNode](state: SearchState[Node], budget: int | None) -> list[Node]:
    """Return the next recommenders of a best-first search. None is the default budget."""
    asked_ids = state.asked_friend_ids
    if budget is None:
        is_sufficient = (
            max(state.used_count, len(asked_ids)) >= _SUFFICIENT_RECOMMENDERS
            or state.answer_count >= _SUFFICIENT_ANSWERS
        )
        budget = 0 if state.has_full_match and is_sufficient else MAX_BUDGET
    # Later waves are larger, because each wave costs a round trip.
    size = min(max(_MIN_WAVE_SIZE, state.used_count // 3), budget - state.used_count)
    if size <= 0:
        return []
    friends = [node for node in state.nodes if not node.path]
    wave = []
    if len(asked_ids) < _MAX_COVERING_FRIENDS:
        wave = select_covering(friends, state.reach, asked_ids, size)
    if not wave:
        wave = _select_deeper(state, size)
    # Other friends reach nobody new, but may have a better chain to someone.
    others = sorted(_exclude_nodes(friends, wave), key=lambda node: -node.utility)
    return (wave + others)[:size]


def plan_offline_wave(
    friends: Sequence[SearchNode],
    reach: Mapping[str, Reach],
    online_ids: Collection[str],
    size: int,
) -> list[SearchNode]:
    """Select among offline `friends`. Each trip takes hours, so they are all asked at once.

    The people whom no online friend reaches are covered twice if `size` allows.
    """
    first = select_covering(friends, reach, online_ids, size)
    return first + select_covering(
        _exclude_nodes(friends, first), reach, online_ids, size - len(first)
    )


def plan_greedy_step[Node: SearchNode](
    nodes: Sequence[Node], recommenders: Sequence[Node], budget: int | None
) -> list[Node]:
    """ARMOR's walk continues to a friend of the last recommender only if they score higher."""
    if len(recommenders) >= (MAX_BUDGET if budget is None else budget):
        return []
    if recommenders:
        recommender = recommenders[-1]
        parent = recommender.first_hop, recommender.path
        children = [
            each for each in nodes if each.path and (each.first_hop, each.path[:-1]) == parent
        ]
        nodes = [each for each in children if each.score > recommender.score]
    return heapq.nlargest(1, nodes, key=SearchNode.get_sort_key)


def select_covering[Node: SearchNode](
    friends: Sequence[Node], reach: Mapping[str, Reach], asked_ids: Collection[str], size: int
) -> list[Node]:
    """Greedily maximise the new people reached, weighted by trust in the friend."""
    no_tags = np.zeros(0, np.uint64)
    asked_tags = [reach[key].listed_tags for key in asked_ids if key in reach]
    covered = tags.to_set(np.concatenate([no_tags, *asked_tags]))

    def compute_gain(node: SearchNode, covered_tags: Tags) -> float:
        listed_tags, unlisted_count = reach.get(node.first_hop, Reach(no_tags, 1))
        new_count = len(tags.subtract_sets(listed_tags, covered_tags)) + unlisted_count / 2
        return new_count * trust.apply_gompertz(node.utility)

    # A gain can only fall, so a stale one is an upper bound.
    heap = [(-compute_gain(node, no_tags), index) for index, node in enumerate(friends)]
    heapq.heapify(heap)
    selected: list[Node] = []
    while heap and len(selected) < size:
        index = heapq.heappop(heap)[1]
        gain = compute_gain(node := friends[index], covered)
        if gain and heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, index))
        elif gain:
            selected.append(node)
            if node.first_hop in reach:
                covered = tags.merge_sets(covered, reach[node.first_hop].listed_tags)
    return selected


def _exclude_nodes[Node](nodes: Sequence[Node], excluded: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if node not in excluded]


def _select_deeper[Node: SearchNode](state: SearchState[Node], size: int) -> list[Node]:
    """A dishonest friend can fabricate good candidates, so a branch gets half of a wave first."""

    def get_key(node: SearchNode) -> tuple[float, float]:
        return state.weights[node.matched_bits] * trust.apply_gompertz(node.utility), node.utility

    ranked = sorted((node for node in state.nodes if node.path), key=get_key, reverse=True)
    branch_counts: Counter[str] = Counter()
    preferred: list[Node] = []
    others: list[Node] = []
    for node in ranked:
        branch_counts[node.first_hop] += 1
        is_preferred = branch_counts[node.first_hop] <= max(1, size // 2)
        (preferred if is_preferred else others).append(node)
    return (preferred + others)[:size]
