"""Requests the cards for tags from the friends who list them, and caches the cards."""

import numpy as np

from ...algorithms.ranking import assign_columns
from ...crypto import tags
from ...crypto.tags import Tags
from ...delivery.publications import Publication, compute_version
from ...limits import DAY, HOUR
from ...state.records import Contact, SentCardRequest
from ...wire.suggestions import MAX_REQUESTED_CARDS, CardRequest, CardResponse
from ..context import Availability, Component, Context
from ..notifications import CardsChanged, FriendDropped, SessionClosed, SessionOpened
from ..scheduler import Timer
from .card_cache import CardCache
from .digest_store import DigestStore

_LIVE_TIMEOUT_SECONDS = 5
_OFFLINE_TIMEOUT_SECONDS = 2 * DAY
_MAX_FAILURE_COUNT = 12


class CardFetcher(Component):
    """A friend who times out or omits cards is backed off. Tags that only such friends list are
    not shortlisted, because fabricated tags could otherwise displace real people indefinitely."""

    def __init__(self, context: Context, digests: DigestStore, cache: CardCache) -> None:
        super().__init__(context)
        self._cards = self._profile.cards
        self._requests = self._profile.sent_card_requests
        self._digests = digests
        self._cache = cache
        self.search_tags: dict[str, Tags] = {}
        """The tags that each friend has listed in search results, perhaps beyond its digest."""
        self._live_timers: dict[str, Timer] = {}
        self._timed_out_ids: set[str] = set()
        self._failure_counts: dict[str, int] = {}
        self._backoff_timers: dict[str, Timer] = {}

    def get_listed_tags(self) -> dict[str, Tags]:
        counted = self._digests.counted_tags
        extended = {
            k: tags.merge_sets(counted[k], each)
            for k, each in self.search_tags.items()
            if k in counted
        }
        return counted | extended if extended else counted

    def find_unopenable_tags(self) -> Tags:
        """Return the tags whose threshold the friends who list them do not meet."""
        unopenable = []
        for key, lister_ids in self._get_listers_of_reported().items():
            cached = self._cards.get(key)
            if cached is None and not self._cache.count_missing_reports(key, lister_ids):
                unopenable.append(int(key, 16))
            elif cached and cached.threshold > len(lister_ids):
                unopenable.append(cached.tag)
        return np.sort(np.array(unopenable, np.uint64))

    def get_tags_by_friend(self, peer_id: str) -> dict[str, int]:
        """Return the friends who list `peer_id`, each with the tag that they use."""
        matching = [cached.tag for cached in self._cards.values() if cached.card.peer_id == peer_id]
        queries = np.array(matching, np.uint64)
        return {
            friend_id: int(tag)
            for friend_id, listed in self.get_listed_tags().items()
            for tag in queries[tags.contains_each(queries, listed)]
        }

    def is_available(self, peer_id: str) -> bool:
        is_responsive = peer_id not in self._backoff_timers and peer_id not in self._timed_out_ids
        return is_responsive and self._context.can_reach_friend(peer_id)

    def reset_backoff(self) -> None:
        for peer_id in list(self._backoff_timers):
            self._end_backoff(peer_id)

    def request_cards(self, shortlist: Tags) -> None:
        """Request the cards that are missing, or that their provider would no longer renew."""
        tags_by_provider: dict[str, list[int]] = {}
        for cached in self._cards.values():
            tags_by_provider.setdefault(cached.provider_id, []).append(cached.tag)
        counted_tags, sessions = self.get_listed_tags(), self._context.sessions
        shortlist = self._request_further_reports(shortlist)
        for provider_id in tags_by_provider.keys() & counted_tags.keys():
            held = np.sort(np.array(tags_by_provider[provider_id], np.uint64))
            renewed = held[tags.contains_each(held, counted_tags[provider_id])]
            shortlist = tags.subtract_sets(shortlist, renewed)
        pending = {
            peer_id: tags.unpack(request.tags)
            for peer_id, request in self._requests.items()
            if request.tags and self.is_available(peer_id)
        }
        # A request that waits for an offline friend is repeated only to one who is online.
        for is_online in (True, False):
            for peer_id, requested in pending.items():
                if (peer_id in sessions) == is_online:
                    shortlist = tags.subtract_sets(shortlist, requested)
            peer_ids = [
                peer_id
                for peer_id in (counted_tags if len(shortlist) else ())
                if (peer_id in sessions) == is_online and not (is_online and peer_id in pending)
            ]
            for peer_id, assigned in self.assign_tags(shortlist, MAX_REQUESTED_CARDS, peer_ids):
                self._send_request(peer_id, assigned)
                shortlist = tags.subtract_sets(shortlist, assigned)

    def assign_tags(
        self, queries: Tags, max_per_friend: int, peer_ids: list[str]
    ) -> list[tuple[str, Tags]]:
        """Prefer the most available friends. Use few, since each learns part of the shortlist."""
        groups: dict[Availability, list[str]] = {}
        for peer_id in filter(self.is_available, peer_ids):
            groups.setdefault(self._context.get_availability(peer_id), []).append(peer_id)
        counted_tags, assignments = self.get_listed_tags(), []
        for _, group in sorted(groups.items(), reverse=True):
            if len(queries):
                matrix = np.array([tags.contains_each(queries, counted_tags[key]) for key in group])
                rows = assign_columns(matrix, max_per_friend)
                assignments += [(group[row], queries[columns]) for row, columns in rows]
                queries = queries[~matrix.any(axis=0)]
        return assignments

    def build_request(self, friend: Contact) -> Publication | None:
        if (request := self._requests.get(friend.peer_id)) is None:
            return None
        version = compute_version(request.serial)
        return Publication(version, lambda _: CardRequest(request.serial, request.tags))

    def handle_session_opened(self, event: SessionOpened) -> None:
        peer_id = event.friend.peer_id
        if (request := self._requests.get(peer_id)) and request.tags:
            self._start_live_timeout(peer_id)

    def handle_session_closed(self, event: SessionClosed) -> None:
        self._cancel_live_timeout(event.friend.peer_id)

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        self._requests.remove(event.friend.peer_id)
        self._timed_out_ids.discard(event.friend.peer_id)

    def run_maintenance(self) -> None:
        now = self._context.now
        for peer_id, request in self._requests.items():
            if request.tags and now - request.sent_at > _OFFLINE_TIMEOUT_SECONDS:
                self._handle_timeout(peer_id)

    def handle_response(self, friend: Contact, message: CardResponse) -> None:
        peer_id, request = friend.peer_id, self._requests.get(friend.peer_id)
        missing_tags = set(tags.unpack(request.tags).tolist()) if request else set()
        self._release_unlisted_cards(missing_tags)
        stored_tags = [
            self._cache.store_entry(peer_id, entry, missing_tags) for entry in message.cards
        ]
        stored_tags += [
            self._cache.store_sealed(peer_id, each, missing_tags) for each in message.sealed_cards
        ]
        missing_tags.difference_update(stored_tags)
        if request and request.tags:
            missing = np.array(sorted(missing_tags), np.uint64)
            request.tags = b"" if message.serial == request.serial else tags.pack(missing)
            self._requests.mark_dirty(peer_id)
            if not request.tags:
                self._finish_request(peer_id, missing)
        self._context.notify(CardsChanged())

    def _release_unlisted_cards(self, requested_tags: set[int]) -> None:
        """A provider who no longer lists a card would not report its raised threshold."""
        listed_tags = self.get_listed_tags()
        for tag in requested_tags:
            cached = self._cards.get(tags.to_table_key(tag))
            if cached and tag not in listed_tags.get(cached.provider_id, ()):
                cached.provider_id = ""

    def _get_listers_of_reported(self) -> dict[str, list[str]]:
        keys = list(self._profile.card_reports)
        queries = np.array([int(key, 16) for key in keys], np.uint64)
        listers: dict[str, list[str]] = {key: [] for key in keys}
        for peer_id, listed in self.get_listed_tags().items() if keys else ():
            for index in np.flatnonzero(tags.contains_each(queries, listed)).tolist():
                listers[keys[index]].append(peer_id)
        return listers

    def _request_further_reports(self, shortlist: Tags) -> Tags:
        """Ask more friends about the tags that need it. Return the tags that are left."""
        handled, assignments = [], dict[str, list[int]]()
        shortlisted = set(shortlist.tolist()) if self._profile.card_reports else set()
        for key, lister_ids in self._get_listers_of_reported().items():
            if (tag := int(key, 16)) not in shortlisted:
                continue
            missing_count = self._cache.count_missing_reports(key, lister_ids)
            unasked_ids = [
                k
                for k in lister_ids
                if k not in self._profile.card_reports[key] and self.is_available(k)
            ]
            pending_ids = [
                k
                for k in unasked_ids
                if k in self._requests and tag in tags.unpack(self._requests[k].tags)
            ]
            spare_ids = sorted(
                set(unasked_ids) - set(pending_ids),
                key=lambda k: (-self._context.get_availability(k), k not in assignments, k),
            )
            for peer_id in spare_ids[: max(0, missing_count - len(pending_ids))]:
                assignments.setdefault(peer_id, []).append(tag)
            if key not in self._cards or self._cards[key].threshold > 1:
                handled.append(tag)
        for peer_id, assigned in assignments.items():
            self._send_request(peer_id, np.array(sorted(assigned[:MAX_REQUESTED_CARDS]), np.uint64))
        return tags.subtract_sets(shortlist, np.array(sorted(handled), np.uint64))

    def _send_request(self, peer_id: str, requested: Tags) -> None:
        serial, sent_at = 1 + int.from_bytes(self._context.random(3)), self._context.now
        if (earlier := self._requests.get(peer_id)) and earlier.tags:
            spare_count = MAX_REQUESTED_CARDS - len(earlier.tags) // tags.TAG_BYTES
            if not spare_count:
                return
            requested = tags.merge_sets(tags.unpack(earlier.tags), requested[:spare_count])
            sent_at = earlier.sent_at
        self._requests.put(peer_id, SentCardRequest(serial, tags.pack(requested), sent_at))
        self._context.invalidate(peer_id, CardRequest)
        if peer_id in self._context.sessions:
            self._start_live_timeout(peer_id)

    def _finish_request(self, peer_id: str, missing: Tags) -> None:
        self._cancel_live_timeout(peer_id)
        self._timed_out_ids.discard(peer_id)
        listed = self.get_listed_tags().get(peer_id, missing[:0])
        if not tags.contains_each(missing, listed).any():
            self._failure_counts.pop(peer_id, None)
            return
        self._end_backoff(peer_id)
        failure_count = self._failure_counts.get(peer_id, 0)
        self._failure_counts[peer_id] = min(_MAX_FAILURE_COUNT, failure_count + 1)
        self._backoff_timers[peer_id] = self._context.scheduler.call_later(
            min(HOUR, 2**failure_count), lambda: self._end_backoff(peer_id)
        )

    def _start_live_timeout(self, peer_id: str) -> None:
        self._cancel_live_timeout(peer_id)
        self._live_timers[peer_id] = self._context.scheduler.start_timeout(
            _LIVE_TIMEOUT_SECONDS, lambda: self._handle_timeout(peer_id)
        )

    def _cancel_live_timeout(self, peer_id: str) -> None:
        if timer := self._live_timers.pop(peer_id, None):
            timer.cancel()

    def _handle_timeout(self, peer_id: str) -> None:
        if peer_id not in self._timed_out_ids:
            self._timed_out_ids.add(peer_id)
            self._context.notify(CardsChanged())

    def _end_backoff(self, peer_id: str) -> None:
        if timer := self._backoff_timers.pop(peer_id, None):
            timer.cancel()
            self._context.notify(CardsChanged())
