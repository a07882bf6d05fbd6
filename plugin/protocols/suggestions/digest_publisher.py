"""Publishes digests: complete if they fit, and otherwise truncated by coordinate score.

Truncation and picks are the sender's half of section 7 of the CommonFinder paper.
"""

import numpy as np

from ...algorithms import coordinates
from ...algorithms.coordinates import Coordinates, Floats
from ...crypto import tags
from ...crypto.hashing import compute_fingerprint
from ...crypto.tags import Tags
from ...delivery.publications import Delta, Publication, compute_version, publish_message
from ...state.records import Contact, ScoringCoordinate
from ...wire.suggestions import (
    PICK_DTYPE,
    ConfirmationRequest,
    ConfirmationResponse,
    DigestUpdate,
    FilterUpdate,
    PickList,
    RerankRequest,
    Subscription,
)
from ..context import Component, Context
from ..notifications import FriendDropped, MutualFriendsChanged
from ..quota import DailyQuota
from ..training.coordinate_exchange import CoordinateExchange, stack_coordinates
from .introductions import Indices, Introductions, Subscriber

# A tag in a truncated digest is replaced only by one that scores higher by this factor.
_HYSTERESIS_FACTOR = 1.1
# Scores against 32 different coordinates would determine a candidate's own, so the coordinate by
# which one friend's candidates are scored changes rarely, unless the candidate is public.
SCORING_COORDINATE_BURST = 5
_SCORING_COORDINATES_PER_DAY = 1 / 15
_MAX_UNCHANGED_DISTANCE = 0.1  # between unit vectors


def _select_top_tags(candidates: Tags, scores: Floats, sent: Tags, width: int) -> Tags:
    """Return `width` of `candidates`, favouring those in `sent`. The lower tag wins a tie."""
    bonuses = np.abs(scores) * (_HYSTERESIS_FACTOR - 1)
    rows = np.flatnonzero(scores + bonuses >= np.partition(scores, -width)[-width])
    rows = rows[candidates[rows].argsort()]
    adjusted_scores = scores[rows] + tags.contains_each(candidates[rows], sent) * bonuses[rows]
    selected: Tags = candidates[rows[(-adjusted_scores).argsort(kind="stable")[:width]]]
    return selected


class DigestPublisher(Component):
    def __init__(
        self, context: Context, introductions: Introductions, exchange: CoordinateExchange
    ) -> None:
        super().__init__(context)
        self._introductions = introductions
        self._exchange = exchange
        self.quota = DailyQuota(
            context,
            self._profile.scoring_usage,
            _SCORING_COORDINATES_PER_DAY,
            SCORING_COORDINATE_BURST,
        )

    def build_digest(self, friend: Contact) -> Publication | None:
        """Return None while the subscription, or the filter that truncation needs, is missing."""
        if (subscription := self._profile.subscriptions.get(friend.peer_id)) is None:
            return None
        subscriber, width = self._introductions.get_subscriber(friend), subscription.digest_width
        selected = subscriber.row[subscriber.row != 0]
        omitted_count, is_truncated = 0, False
        if len(selected) > width:
            if (indices := self._introductions.find_non_friends(subscriber)) is None:
                return None
            omitted_count, is_truncated = len(selected) - len(indices), len(indices) > width
            selected = subscriber.row[indices]
            if is_truncated:
                sent = tags.unpack(self._context.get_sent_items(friend.peer_id, DigestUpdate))
                selected = _select_top_tags(
                    selected, self._compute_scores(subscriber, indices), sent, width
                )
        friend_count = self._introductions.count_friends_for(friend)
        is_incomplete = bool(friend_count) and self._introductions.is_incomplete
        header = friend_count.to_bytes(2), omitted_count.to_bytes(2), is_truncated
        items = tags.pack(tags.to_set(selected))
        return Publication(
            compute_version((header, is_incomplete, items)),
            lambda delta: DigestUpdate(*header, *delta, is_incomplete),
            items,
            is_default=not friend_count,
        )

    def build_picks(self, friend: Contact) -> Publication | None:
        if (request := self._profile.rerank_requests.get(friend.peer_id)) is None:
            return None
        subscriber = self._introductions.get_subscriber(friend)
        indices: Indices | None = subscriber.row.nonzero()[0]
        if np.count_nonzero(subscriber.row) > request.pick_count:
            indices = self._introductions.find_non_friends(subscriber)
        if indices is None:
            return None

        def build_message(_: Delta) -> PickList:
            sent = tags.unpack(self._context.get_sent_items(friend.peer_id, DigestUpdate))
            included = indices[tags.contains_each(subscriber.row[indices], sent)]
            scores = self._compute_scores(subscriber, included)
            best = np.lexsort((subscriber.row[included], -scores))[: request.pick_count]
            picks = np.zeros(len(best), PICK_DTYPE)
            picks["tag"], picks["score"] = subscriber.row[included[best]], scores[best]
            return PickList(picks.tobytes())

        return Publication(compute_version(request), build_message, is_urgent=False)

    def build_confirmation(self, friend: Contact) -> Publication | None:
        """Report which tags on the friend's shortlist are listed, despite truncation."""
        if (requested := self._profile.confirmation_requests.get(friend.peer_id)) is None:
            return None
        indices = self._introductions.get_subscriber(friend).find_indices(tags.unpack(requested))
        bits = np.packbits(indices >= 0, bitorder="little").tobytes()
        return publish_message(ConfirmationResponse(compute_fingerprint(requested), bits))

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        profile = self._profile
        for table in (
            profile.subscriptions,
            profile.rerank_requests,
            profile.scoring_coordinates,
            profile.confirmation_requests,
        ):
            table.remove(event.friend.peer_id)

    def handle_mutual_friends_changed(self, event: MutualFriendsChanged) -> None:
        self._context.invalidate(event.peer_id, DigestUpdate, PickList)

    def handle_subscription(self, friend: Contact, message: Subscription) -> None:
        self._profile.subscriptions.put(friend.peer_id, message)
        self._context.invalidate(friend.peer_id, DigestUpdate, FilterUpdate)

    def handle_rerank_request(self, friend: Contact, message: RerankRequest) -> None:
        self._profile.rerank_requests.put(friend.peer_id, message)
        self._context.invalidate(friend.peer_id, DigestUpdate, PickList)

    def handle_confirmation_request(self, friend: Contact, message: ConfirmationRequest) -> None:
        requests = self._profile.confirmation_requests
        base = b"" if message.is_snapshot else requests.get(friend.peer_id, b"")
        requests.put(friend.peer_id, tags.apply_delta(base, message.added, message.removed))
        self._context.invalidate(friend.peer_id, ConfirmationResponse)

    def _compute_scores(self, subscriber: Subscriber, indices: Indices) -> Floats:
        peer_id = subscriber.friend.peer_id
        current = stack_coordinates([self._profile.coordinates.get(peer_id, b"")])[0]
        candidates = self._exchange.get_matrix().take(indices, axis=0)
        scores = coordinates.compute_scores(current, candidates)
        is_restricted = ~self._introductions.is_public[indices]
        if is_restricted.any() and current.any():
            allowed = self._select_scoring_coordinate(peer_id, current)
            scale = np.linalg.norm(current) / max(1, np.linalg.norm(allowed))
            restricted_scores = scale * coordinates.compute_scores(allowed, candidates)
            np.copyto(scores, restricted_scores, where=is_restricted)
        return scores

    def _select_scoring_coordinate(self, peer_id: str, current: Coordinates) -> Coordinates:
        """Adopt `current` on a rerank request, if it has turned and the quota allows it."""
        held = self._profile.scoring_coordinates.get(peer_id) or ScoringCoordinate(b"", -1)
        request = self._profile.rerank_requests.get(peer_id)
        revision = request.revision if request else 0
        previous: Coordinates = stack_coordinates([held.coordinate])[0]
        if revision == held.rerank_revision:
            return previous
        directions = [each / max(1, np.linalg.norm(each)) for each in (previous, current)]
        has_turned = np.linalg.norm(directions[0] - directions[1]) > _MAX_UNCHANGED_DISTANCE
        selected = current if has_turned and self.quota.consume(peer_id) else previous
        self._profile.scoring_coordinates.put(
            peer_id, ScoringCoordinate(coordinates.pack(selected), revision)
        )
        return selected
