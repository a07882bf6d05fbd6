"""The candidate's role: answering a query without learning it, or whether it matched."""

from contextlib import suppress

from ...crypto import similarity
from ...state.records import Contact
from ...state.search_records import SearchVisit
from ...wire.search import DEEP_HOP_CLASS, SEARCH_RETENTION, SearchAnswer, SearchQuery
from ...wire.search_sealing import KEY_BYTES, LINK_TOKEN_BYTES, Answer, AnswerFlags, seal_answer
from .. import policy
from ..context import Component, Context
from ..quota import DailyQuota
from .search_profile import SearchProfile
from .search_queue import SearchQueue

_CACHED_ANSWER_COUNT = 8
_NO_TOKEN = bytes(LINK_TOKEN_BYTES)


class Candidate(Component):
    """Answers that reach the searcher by several chains must not reveal who knows whom.

    So only answers at two hops share a link token, and they ignore any deeper arrival. A deeper
    repeat is linked only through the few probes of the query.
    """

    def __init__(self, context: Context, search_profile: SearchProfile, queue: SearchQueue) -> None:
        super().__init__(context)
        self.quota = DailyQuota(
            context, self._profile.query_usage, context.settings.searches_per_day
        )
        self._search_profile = search_profile
        self._queue = queue
        self._intersections: dict[tuple[bytes, tuple[str, ...]], bytes] = {}

    def get_visit(self, query: SearchQuery) -> SearchVisit:
        """The caller may modify the record."""
        key, visits = query.search_id.hex(), self._profile.search_visits
        expires = self._context.now + SEARCH_RETENTION
        visits.put(key, visit := visits.get(key) or SearchVisit(expires))
        return visit

    def handle_query(self, friend: Contact, query: SearchQuery) -> None:
        earlier = self._profile.search_visits.get(query.search_id.hex())
        if earlier and friend.peer_id in earlier.private_keys:
            return
        sealed = b""
        if policy.is_public(friend) and self.quota.consume(friend.peer_id):
            # A point of low order gets a refusal: `friend` may only have forwarded it.
            with suppress(ValueError):
                sealed = self._seal_answer(friend.peer_id, query)
        self._queue.enqueue(friend.peer_id, SearchAnswer(query.search_id, sealed))

    def withdraw_stale_answers(self, _event: object = None) -> None:
        """A queued answer must not outlive an opt-out or an edit, so it becomes a refusal."""
        for queued in list(self._queue):
            message = queued.message
            if isinstance(message, SearchAnswer) and message.sealed:
                visit = self._profile.search_visits.get(message.search_id.hex())
                if visit and visit.profile_version != self._search_profile.compute_version():
                    self._queue.remove_message(queued)
                    self._queue.enqueue(queued.recipient_id, SearchAnswer(message.search_id, b""))

    def _seal_answer(self, peer_id: str, query: SearchQuery) -> bytes:
        is_own = query.search_id.hex() in self._profile.searches
        visit = SearchVisit(0, is_direct=True) if is_own else self.get_visit(query)
        private_key = self._context.random(KEY_BYTES)
        sealed = seal_answer(self._build_answer(visit, query), private_key, query.public_key)
        visit.private_keys[peer_id] = private_key
        visit.profile_version = self._search_profile.compute_version()
        return sealed

    def _build_answer(self, visit: SearchVisit, query: SearchQuery) -> Answer:
        """Every kind of answer has the same size."""
        consent, random = self._profile.identity.consent, self._context.random
        tokens = []
        if consent.searchable:
            tokens = self._search_profile.build_tokens(is_text=query.is_text)
        size = similarity.get_answer_size(query.blinded, len(tokens))
        if self._is_repeat(visit, query.hop_class):
            link_tokens = [token.hex() for token in visit.link_tokens.values()]
            can_probe = query.probes and consent.searchable and not visit.is_direct
            probed = (
                similarity.answer_query(query.probes, link_tokens, random) if can_probe else b""
            )
            return Answer(AnswerFlags.REPEAT, _NO_TOKEN, probed.ljust(size, b"\0"))
        visit.is_direct |= query.hop_class == 1
        link_token = visit.link_tokens.setdefault(query.hop_class, random(LINK_TOKEN_BYTES))
        flags = AnswerFlags.RELAY if consent.introducer else AnswerFlags(0)
        if not consent.searchable:
            return Answer(flags, _NO_TOKEN, bytes(size))
        return Answer(flags | AnswerFlags.MATCH, link_token, self._intersect(query, tokens))

    def _is_repeat(self, visit: SearchVisit, hop_class: int) -> bool:
        if hop_class == DEEP_HOP_CLASS:
            return visit.is_direct or bool(visit.link_tokens)
        # At two hops each chain gets a full answer, because any of them may be the fastest.
        is_needless = (
            hop_class in visit.link_tokens and not self._profile.identity.consent.searchable
        )
        return hop_class == 2 and (visit.is_direct or is_needless)

    def _intersect(self, query: SearchQuery, tokens: list[str]) -> bytes:
        """Only the answers that share a link token may share an intersection."""
        if query.hop_class != 2:
            return similarity.answer_query(query.blinded, tokens, self._context.random)
        cache, key = self._intersections, (query.search_id, tuple(tokens))
        if key not in cache:
            if len(cache) == _CACHED_ANSWER_COUNT:
                del cache[next(iter(cache))]
            cache[key] = similarity.answer_query(query.blinded, tokens, self._context.random)
        return cache[key]
