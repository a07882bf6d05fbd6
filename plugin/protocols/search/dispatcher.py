"""Passes each message of a `SearchBatch` to the role that it is for."""

from functools import partial

from ...state.records import Contact
from ...wire.search import (
    ExpandRequest,
    RevealRequest,
    SearchAnswer,
    SearchBatch,
    SearchMessage,
    SearchQuery,
    SearchReport,
)
from ..context import Component, Context, NotApplicableError
from .candidate import Candidate
from .recommender import Recommender
from .reveals import RevealExchange
from .search_queue import SearchQueue, compute_cost
from .searcher import Searcher


class SearchDispatcher(Component):
    def __init__(
        self,
        context: Context,
        queue: SearchQueue,
        candidate: Candidate,
        recommender: Recommender,
        searcher: Searcher,
        reveals: RevealExchange,
    ) -> None:
        super().__init__(context)
        self._queue = queue
        self._candidate = candidate
        self._recommender = recommender
        self._searcher = searcher
        self._reveals = reveals

    def handle_batch(self, friend: Contact, batch: SearchBatch) -> None:
        self._queue.process_new(friend.peer_id, batch.messages, partial(self._dispatch, friend))

    def _dispatch(self, friend: Contact, message: SearchMessage) -> None:
        """Work that cannot be done now stays queued at its sender, who retries."""
        is_own = message.search_id.hex() in self._searcher.searches
        needs_reply = isinstance(message, SearchQuery | ExpandRequest)
        if (
            self._profile.identity.is_recovering
            or (needs_reply and not self._queue.has_reply_capacity(friend.peer_id))
            or not self._queue.received_quota.consume_all(friend.peer_id, compute_cost(message))
        ):
            raise NotApplicableError
        match message:
            case SearchQuery():
                self._candidate.handle_query(friend, message)
            case SearchAnswer():
                (self._searcher if is_own else self._recommender).handle_answer(friend, message)
            case ExpandRequest():
                self._recommender.handle_expand_request(friend, message)
            case SearchReport():
                (self._searcher if is_own else self._recommender).handle_report(friend, message)
            case RevealRequest():
                self._reveals.handle_request(friend, message)
