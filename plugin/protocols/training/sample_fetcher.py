"""Requests samples and the coordinates on cards, and stores them whenever the responses arrive."""

from collections.abc import Iterable, Mapping

import numpy as np

from ...crypto import tags
from ...crypto.hashing import compute_checksum
from ...crypto.tags import Tags
from ...delivery.publications import Publication, publish_message
from ...limits import DAY
from ...state.records import Contact, SentSampleRequest
from ...wire.training import CARD_QUERY_DTYPE, Sample, SampleRequest, SampleResponse
from ..context import Component, Context
from ..notifications import CardsChanged, FriendDropped, SampleTagsChanged, SessionClosed
from ..scheduler import PendingReplies, Steps
from .coordinate_exchange import sanitize_coordinate
from .sample_provider import compute_sample_checksum

_OFFLINE_TIMEOUT_SECONDS = 2 * DAY


class SampleFetcher(Component):
    """A friend answers only the latest request, so callers must not overlap."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._requests = self._profile.sent_sample_requests
        self._samples = self._profile.samples
        self._responses: PendingReplies[bool] = PendingReplies(context.scheduler)

    def fetch_samples(self, peer_ids: Iterable[str]) -> Steps[set[str]]:
        """Wait for the online friends. Return those who are overdue."""
        requests = {}
        for peer_id in peer_ids:
            checksums = tuple(map(compute_sample_checksum, self._samples.get(peer_id, ())))
            requests[peer_id] = SampleRequest(self._create_serial(), checksums, b"")
        return self._fetch(requests)

    def fetch_card_coordinates(self, assignments: Iterable[tuple[str, Tags]]) -> Steps[set[str]]:
        """Ask each friend for the coordinates on the cached cards with the given tags."""
        requests, cards = {}, self._profile.cards
        for peer_id, assigned in assignments:
            queries = [
                (tag, compute_checksum(cards[tags.to_table_key(tag)].coordinate))
                for tag in assigned.tolist()
            ]
            packed = np.array(queries, CARD_QUERY_DTYPE).tobytes()
            requests[peer_id] = SampleRequest(self._create_serial(), None, packed)
        return self._fetch(requests)

    def build_request(self, friend: Contact) -> Publication | None:
        pending = self._requests.get(friend.peer_id)
        return publish_message(pending.request, is_urgent=False) if pending else None

    def run_maintenance(self) -> None:
        cutoff = self._context.now - 2 * _OFFLINE_TIMEOUT_SECONDS
        self._requests.remove_where(lambda _, pending: pending.sent_at < cutoff)

    def handle_session_closed(self, event: SessionClosed) -> None:
        self._responses.remove_peer(event.friend.peer_id)

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        self._requests.remove(event.friend.peer_id)
        self._samples.remove(event.friend.peer_id)

    def handle_response(self, friend: Contact, message: SampleResponse) -> None:
        peer_id = friend.peer_id
        pending = self._requests.get(peer_id)
        if pending is None or pending.request.serial != message.serial:
            return
        if pending.request.held_checksums is not None:
            self._store_samples(peer_id, message.samples)
        self._store_card_coordinates(pending.request, message.card_coordinates)
        self._requests.remove(peer_id)
        self._context.invalidate(peer_id, SampleRequest)
        self._responses.resolve(peer_id, True)

    def _create_serial(self) -> int:
        return int.from_bytes(self._context.random(2))

    def _fetch(self, requests: Mapping[str, SampleRequest]) -> Steps[set[str]]:
        context, overdue_ids = self._context, set()
        for peer_id, request in requests.items():
            pending = self._requests.get(peer_id)
            if pending is None or peer_id in context.sessions:
                self._requests.put_deferred(peer_id, SentSampleRequest(request, context.now))
                context.invalidate(peer_id, SampleRequest)
            elif context.now - pending.sent_at > _OFFLINE_TIMEOUT_SECONDS:
                overdue_ids.add(peer_id)
        online_ids = [peer_id for peer_id in requests if peer_id in context.sessions]
        responses = yield from self._responses.collect(online_ids).wait()
        return overdue_ids | (set(online_ids) - responses.keys())

    def _store_samples(self, peer_id: str, received: list[Sample | None]) -> None:
        held, samples = self._samples.get(peer_id, []), []
        for index, sample in enumerate(received):
            if sample:
                samples.append(Sample(sample.tags, sanitize_coordinate(sample.coordinate)))
            else:
                samples += held[index : index + 1]
        if samples != self._samples.get(peer_id):
            self._samples.put_deferred(peer_id, samples)
        if [each.tags for each in samples] != [each.tags for each in held]:
            self._context.notify(SampleTagsChanged())

    def _store_card_coordinates(self, request: SampleRequest, received: list[bytes | None]) -> None:
        queried_tags = np.frombuffer(request.card_queries, CARD_QUERY_DTYPE)["tag"].tolist()
        cards, has_changed = self._profile.cards, False
        for tag, coordinate in zip(queried_tags, received, strict=False):
            if coordinate is not None and (key := tags.to_table_key(tag)) in cards:
                cards[key].coordinate, has_changed = sanitize_coordinate(coordinate), True
                cards.mark_dirty(key)
        if has_changed:
            self._context.notify(CardsChanged())
