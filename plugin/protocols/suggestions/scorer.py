"""Runs the ranking model over every tag, for both the shortlist and the ranker."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...algorithms.ranking_ages import compute_link_ages, mask_initial_ages
from ...algorithms.ranking_features import EgoNetwork, Evidence, collect_evidence, select_pool
from ...algorithms.ranking_index import TagIndex
from ...algorithms.ranking_model import compute_factors
from ...crypto import tags
from ...crypto.tags import Tags
from ...limits import DAY
from .. import policy
from ..context import Component, Context
from .card_fetcher import CardFetcher
from .digest_store import DigestStore

# The model was trained on complete digests. Beyond this, the share score is used by itself.
_MAX_TRUNCATED_FRACTION = 0.25


class ModelResult(NamedTuple):
    tags: Tags
    factors: NDArray[np.float64]
    """For each of `tags`, the factor on its share score."""
    evidence: dict[int, Evidence]
    """By tag, for the candidates that the model scored."""

    def get_factors(self, queries: Tags) -> NDArray[np.float64]:
        """A tag that appeared after the model ran gets the lowest factor."""
        factors = np.full(len(queries), self.factors.min(initial=1))
        is_known = tags.contains_each(queries, self.tags)
        factors[is_known] = self.factors[self.tags.searchsorted(queries[is_known])]
        return factors


class CandidateScorer(Component):
    def __init__(self, context: Context, digests: DigestStore, cards: CardFetcher) -> None:
        super().__init__(context)
        self._digests = digests
        self._cards = cards
        self._index = TagIndex({})
        self._weights = self._share_scores = np.zeros(0)
        self._friend_counts = np.zeros(0, np.intp)
        self._is_index_stale = True
        self._result = ModelResult(self._index.tags, np.zeros(0), {})
        self._result_inputs: tuple[int, bytes] | None = None

    @property
    def can_use_model(self) -> bool:
        """Without friends' filters, this peer does not know which of them know each other."""
        max_truncated_count = _MAX_TRUNCATED_FRACTION * len(self._digests.counted_tags)
        return (
            not self._context.settings.filters_on_demand
            and len(self._digests.truncated_tags) <= max_truncated_count
        )

    def invalidate(self, _event: object = None) -> None:
        self._is_index_stale, self._result_inputs = True, None

    def get_index(self) -> TagIndex:
        """Return the index of the counted tags, with the friends sorted by id."""
        self._update_index()
        return self._index

    def get_weights(self) -> NDArray[np.float64]:
        self._update_index()
        return self._weights

    def get_friend_counts(self) -> NDArray[np.intp]:
        self._update_index()
        return self._friend_counts

    def get_share_scores(self) -> NDArray[np.float64]:
        self._update_index()
        return self._share_scores

    def get_last_result(self) -> ModelResult:
        return self._result

    def rerank(self) -> ModelResult:
        """Run the model, unless its inputs are unchanged. The result is aligned with the index."""
        unusable = tags.merge_sets(self._digests.get_friend_tags(), self.find_excluded_tags())
        inputs = int(self._context.now // DAY), tags.pack(unusable)
        if inputs != self._result_inputs:
            ego = self.build_ego_network()
            index = ego.tag_index
            is_candidate = ~tags.contains_each(index.tags, unusable)
            pool = select_pool(ego, self.get_share_scores(), is_candidate)
            factors = compute_factors(ego, pool) if self.can_use_model else np.ones(len(index.tags))
            evidence = zip(index.tags[pool.rows].tolist(), collect_evidence(ego, pool), strict=True)
            self._result = ModelResult(index.tags, factors, dict(evidence))
            self._result_inputs = inputs
        return self._result

    def build_ego_network(self) -> EgoNetwork:
        profile, index, today = self._profile, self.get_index(), int(self._context.now // DAY)
        friends = [profile.contacts[peer_id] for peer_id in index.digests]
        seen_days = [profile.digests[peer_id].seen_days for peer_id in index.digests]
        start_days = np.array([friend.state_changed_at for friend in friends]) // DAY
        return EgoNetwork(
            index,
            self.get_weights(),
            self.get_friend_counts(),
            [profile.mutual_bits.get(peer_id, b"") for peer_id in index.digests],
            np.array([friend.index for friend in friends], np.intp),
            mask_initial_ages(np.maximum(today - start_days, 0).astype(np.float32)),
            compute_link_ages(seen_days, index.sizes.tolist(), today),
        )

    def find_excluded_tags(self) -> Tags:
        """Return the tags that cannot be suggested, other than those in `get_friend_tags`."""
        excluded = [
            cached.tag
            for cached in self._profile.cards.values()
            if cached.card.expires <= self._context.now
            or cached.card.peer_id == self._context.peer_id
            or policy.is_card_excluded(self._profile, cached.card)
        ]
        former = self._profile.excluded_tags.items()
        excluded += [
            tag
            for key, tag in former
            if key in self._profile.dismissed or key in self._profile.blocked
        ]
        return tags.merge_sets(np.array(excluded, np.uint64), self._cards.find_unopenable_tags())

    def _update_index(self) -> None:
        if self._is_index_stale:
            counted, weights = self._digests.counted_tags, self._digests.weights
            self._index = TagIndex({key: counted[key] for key in sorted(counted)}, self._index)
            self._weights = np.array([weights[peer_id] for peer_id in self._index.digests])
            counts = [self._profile.digests[key].friend_count for key in self._index.digests]
            self._friend_counts = np.array(counts, np.intp)
            self._share_scores = self._index.sum_by_tag(self._weights)
            self._is_index_stale = False
