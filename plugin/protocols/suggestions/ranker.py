"""Ranks the people whose cards are cached, from local state alone."""

from math import inf

import numpy as np
from numpy.typing import NDArray

from ...algorithms.ranking import Rank, Rows, select_top
from ...algorithms.ranking_model import demote_uncorroborated
from ...events import SuggestionsChanged
from ...limits import DAY, HOUR
from ...models import Reason, Suggestion
from ...state.records import CachedCard
from .. import policy
from ..context import Component, Context
from ..training.coordinate_exchange import decode_coordinate
from .card_cache import CardCache
from .digest_store import DigestStore
from .reasons import find_close_friends, select_reason
from .scorer import CandidateScorer

_FULL_SCORE_DAYS = 16


class _ScoreTable:
    """A snapshot of which friend lists which cached card."""

    def __init__(
        self,
        cards: list[CachedCard],
        scorer: CandidateScorer,
        digests: DigestStore,
        now: float,
    ) -> None:
        self.cards = cards
        self.tags = np.array([cached.tag for cached in cards], np.uint64)
        index, model_result = scorer.get_index(), scorer.get_last_result()
        self.friend_ids = list(index.digests)
        weights, self.evidence = scorer.get_weights(), model_result.evidence
        self.is_close = find_close_friends(weights, scorer.get_friend_counts())
        self.matrix = index.build_membership(self.tags).T
        self.columns: dict[str, int] = {}
        # A dishonest friend can list one person under several tags, but counts only once.
        counts = self.matrix.sum(axis=0)
        for column in select_top(counts, self.tags, counts.nonzero()[0], len(cards)).tolist():
            first = self.columns.setdefault(cards[column].card.peer_id, column)
            if first != column:
                self.matrix[:, first] |= self.matrix[:, column]
        self.mutual_counts = self.matrix.sum(axis=0)
        # A card is reissued every ten days and forwarded within four, unless its owner is inactive.
        remaining_days = np.array([(cached.card.expires - now) // DAY for cached in cards])
        decay = np.interp(remaining_days, (0, _FULL_SCORE_DAYS), (0.5, 1))
        self.scores = np.einsum("f,fk->k", weights, self.matrix) * decay
        self.scores *= model_result.get_factors(self.tags)
        self.is_exact = digests.are_exact(self.tags)
        self._explanations: dict[int, tuple[list[str], Reason]] = {}

    def protect_top(self, columns: Rows) -> None:
        """Keep people whom only one friend lists from the top of the suggestable `columns`."""
        self.scores[columns] = demote_uncorroborated(
            self.scores[columns], self.mutual_counts[columns], len(self.friend_ids)
        )

    def select_best(self, rank: Rank, columns: Rows, limit: int, digests: DigestStore) -> Rows:
        values: NDArray[np.number] = self.scores if rank == "best" else self.mutual_counts
        if rank == "estimate":
            values = digests.estimate_scores(self.tags, self.mutual_counts)
        return select_top(values, self.tags, columns, limit)

    def build_suggestion(self, column: int, cache: CardCache) -> Suggestion:
        cached = self.cards[column]
        via, reason = self._explain(column)
        return Suggestion(
            peer_id=cached.card.peer_id,
            name=cached.card.name,
            mutual=len(via),
            exact=bool(self.is_exact[column]),
            via=list(via),
            score=float(self.scores[column]),
            reason=reason,
            coordinate=decode_coordinate(cached.coordinate),
            account=cached.card.account or None,
            avatar_url=cached.card.avatar_url or None,
            account_verified=cache.is_account_verified(cached.card),
        )

    def _explain(self, column: int) -> tuple[list[str], Reason]:
        """Return the mutual friends' ids and the reason, which are cached for later reads."""
        if column not in self._explanations:
            friends = np.flatnonzero(self.matrix[:, column])
            via = [self.friend_ids[friend] for friend in friends.tolist()]
            evidence = self.evidence.get(self.cards[column].tag)
            self._explanations[column] = via, select_reason(self.is_close[friends], evidence)
        return self._explanations[column]


class SuggestionRanker(Component):
    def __init__(
        self, context: Context, digests: DigestStore, cache: CardCache, scorer: CandidateScorer
    ) -> None:
        super().__init__(context)
        self._cache = cache
        self._digests = digests
        self._scorer = scorer
        self._has_been_read = False
        self._table: _ScoreTable | None = None
        self._columns: dict[str, int] = {}
        self._valid_from = self._valid_until = inf
        self._last_reported: list[Suggestion] | None = None
        self._has_changed = False

    def get_best(self, limit: int, rank: Rank) -> list[Suggestion]:
        table = self._get_table()
        best = table.select_best(rank, self._find_suggestable(table), limit, self._digests)
        return [table.build_suggestion(column, self._cache) for column in best.tolist()]

    def get_suggestion(self, peer_id: str) -> Suggestion | None:
        table = self._get_table()
        return (
            table.build_suggestion(self._columns[peer_id], self._cache)
            if peer_id in self._columns
            else None
        )

    def start_reporting(self) -> None:
        """Emit `SuggestionsChanged` when the suggestions next differ from the current ones."""
        if self._last_reported is None:
            self._last_reported = self._get_all()

    def invalidate(self, _event: object = None) -> None:
        self._table, self._has_changed = None, True
        if self._has_been_read:
            self._context.schedule_flush()

    def flush_updates(self) -> None:
        """Rerank in the background, so that a reader does not have to."""
        if self._has_changed and self._has_been_read:
            self._scorer.rerank()
            self._table = None
            self._get_table()
        if not self._context.has_event_readers:
            self._last_reported = None
        elif self._has_changed and (suggestions := self._get_all()) != self._last_reported:
            self._last_reported = suggestions
            self._context.emit(SuggestionsChanged())
        self._has_changed = False

    def _get_all(self) -> list[Suggestion]:
        return self.get_best(len(self._profile.cards), "best")

    def _find_suggestable(self, table: _ScoreTable) -> Rows:
        columns = [
            column
            for column in self._columns.values()
            if not policy.is_card_excluded(self._profile, table.cards[column].card)
        ]
        return np.array(columns, np.intp)

    def _get_table(self) -> _ScoreTable:
        """Between a change and its flush, counts are current but the model's factors are not."""
        if not self._has_been_read:
            self._has_been_read = True
            self._scorer.rerank()
        now = self._context.now
        if self._table is None or not self._valid_from <= now < self._valid_until:
            cards = list(self._profile.cards.values())
            self._table = _ScoreTable(cards, self._scorer, self._digests, now)
            self._columns = {
                peer_id: column
                for peer_id, column in self._table.columns.items()
                if cards[column].card.expires > now and peer_id != self._context.peer_id
                if self._table.mutual_counts[column] >= cards[column].threshold
            }
            self._table.protect_top(self._find_suggestable(self._table))
            expiries = (cards[column].card.expires for column in self._columns.values())
            self._valid_from, self._valid_until = now, min([now + HOUR, *expiries])
        return self._table
