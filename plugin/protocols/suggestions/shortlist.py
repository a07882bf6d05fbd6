"""Selects the tags for which cards and confirmations are requested."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from ...algorithms.ranking import CONFIRMED_COUNT, Scores, score_tags, select_top
from ...algorithms.ranking_model import demote_uncorroborated
from ...crypto import tags
from ...crypto.tags import Tags
from ..context import Component, Context
from ..scheduler import Timer
from .card_cache import CardCache
from .card_fetcher import CardFetcher
from .digest_store import PICK_COUNT, DigestStore
from .scorer import CandidateScorer

_CONFIRMATION_TIMEOUT_SECONDS = 5


def _select_best(scores: Scores, is_eligible: NDArray[np.bool_], limit: int) -> Tags:
    rows = np.flatnonzero(is_eligible)
    best = [
        select_top(values, scores.tags, rows, limit) for values in (scores.share, scores.mutual)
    ]
    return tags.to_set(scores.tags[np.concatenate(best)])


class Shortlist(Component):
    def __init__(
        self,
        context: Context,
        digests: DigestStore,
        cards: CardFetcher,
        cache: CardCache,
        scorer: CandidateScorer,
    ) -> None:
        super().__init__(context)
        self._digests = digests
        self._cards = cards
        self._cache = cache
        self._scorer = scorer
        self._sizes = [context.settings.cards]
        self._confirmation_timer: Timer | None = None
        self._has_confirmation_timed_out = False
        self._is_stale = True

    @contextmanager
    def extend_to(self, size: int) -> Iterator[None]:
        """Within the block, request at least `size` cards, from backed-off friends too."""
        self._sizes.append(size)
        self._cards.reset_backoff()
        self.invalidate()
        try:
            yield
        finally:
            self._sizes.remove(size)

    def invalidate(self, _event: object = None) -> None:
        self._is_stale = True
        self._context.schedule_flush()

    def flush_updates(self) -> None:
        if not self._is_stale:
            return
        self._is_stale = False
        digests, size = self._digests, max(self._sizes)
        index = self._scorer.get_index()
        scores = Scores(index.tags, index.mutual_counts, self._scorer.get_share_scores())
        is_available = (
            index.sum_by_tag(np.array([*map(self._cards.is_available, index.digests)], np.float64))
            > 0
        )
        cached = self._cache.get_cached_tags()
        search_tags = tags.to_set(np.concatenate([cached[:0], *self._cards.search_tags.values()]))
        reported = np.array([int(key, 16) for key in self._profile.card_reports], np.uint64)
        unlisted = tags.subtract_sets(tags.merge_sets(cached, reported), scores.tags)
        self._cache.evict_tags(tags.subtract_sets(unlisted, search_tags).tolist())
        friend_tags = digests.get_friend_tags()
        excluded = self._scorer.find_excluded_tags()
        unusable = tags.merge_sets(friend_tags, excluded)
        is_eligible = is_available | tags.contains_each(scores.tags, cached)
        is_eligible &= ~tags.contains_each(scores.tags, unusable)
        picks = digests.merge_picks(scores)
        picks = picks[tags.contains_each(picks, scores.tags[is_eligible])][: min(size, PICK_COUNT)]
        if digests.truncated_tags:
            # A friend omits mutual friends by itself, once it has this peer's filter.
            excluded = tags.subtract_sets(excluded, friend_tags)
            for peer_id, digest_tags in digests.truncated_tags.items():
                digests.widen_digest(peer_id, int(tags.contains_each(digest_tags, excluded).sum()))
            # Without confirmations, whose higher counts would keep new candidates out.
            partial = self._score(digests.counted_tags | digests.truncated_tags)
            is_usable = ~tags.contains_each(partial.tags, unusable)
            candidates = _select_best(partial, is_usable, max(size, CONFIRMED_COUNT))
            # The model's choice is confirmed only through the cached cards, which stay cached.
            # A confirmation can lower its score, so the requested set would otherwise oscillate.
            if self._scorer.can_use_model:
                candidates = tags.merge_sets(candidates, tags.subtract_sets(cached, unusable))
            best = tags.merge_sets(_select_best(scores, is_eligible, size), picks)
            digests.request_confirmations(tags.merge_sets(best, candidates))
        if not self._is_awaiting_confirmations():
            shortlist = tags.merge_sets(self._select_by_model(scores, is_eligible, size), picks)
            self._cards.request_cards(
                tags.merge_sets(shortlist, tags.subtract_sets(search_tags, unusable))
            )

    def _select_by_model(self, scores: Scores, is_eligible: NDArray[np.bool_], limit: int) -> Tags:
        rows = np.flatnonzero(is_eligible)
        if len(rows) <= limit:
            return scores.tags[rows]
        values = scores.share * self._scorer.rerank().factors
        friend_count = len(self._digests.counted_tags)
        values[rows] = demote_uncorroborated(values[rows], scores.mutual[rows], friend_count)
        return _select_best(scores._replace(share=values), is_eligible, limit)

    def _is_awaiting_confirmations(self) -> bool:
        """Cards are requested once the counts are exact, or after a timeout."""
        if not self._digests.is_awaiting_online_confirmation():
            if self._confirmation_timer:
                self._confirmation_timer.cancel()
            self._confirmation_timer, self._has_confirmation_timed_out = None, False
            return False
        self._confirmation_timer = (
            self._confirmation_timer
            or self._context.scheduler.start_timeout(
                _CONFIRMATION_TIMEOUT_SECONDS, self._handle_confirmation_timeout
            )
        )
        return not self._has_confirmation_timed_out

    def _handle_confirmation_timeout(self) -> None:
        self._has_confirmation_timed_out = True
        self.invalidate()

    def _score(self, tags_by_friend: Mapping[str, Tags]) -> Scores:
        weights = [self._digests.weights[peer_id] for peer_id in tags_by_friend]
        return score_tags([*tags_by_friend.values()], weights, [True] * len(weights))[0]
