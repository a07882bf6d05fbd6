"""The recommender's role: querying its friends, and forwarding along a chain."""

from itertools import batched

from msgspec.structs import replace

from ...algorithms.trust import quantize_quality
from ...state.records import Contact
from ...state.search_records import Expansion
from ...wire import search_sealing
from ...wire.search import DEEP_HOP_CLASS, ExpandRequest, SearchAnswer, SearchReport
from ...wire.search_sealing import KEY_BYTES, MAX_CANDIDATES, Progress, Report, ReportEntry
from .. import policy
from ..context import Component, Context, NotApplicableError
from ..notifications import FriendDropped
from ..quota import DailyQuota
from ..suggestions.filter_matcher import FilterMatcher
from ..suggestions.introductions import Introductions
from .candidate import Candidate
from .search_profile import SearchProfile
from .search_queue import SearchQueue, compute_cost

MAX_FORWARDED_REQUESTS = 96
"""Requests of any type that one recommender forwards in one search."""
_FORWARDED_EXPANSION_BYTES = 32_000  # an estimate of the reports that follow
_BATCHING_SECONDS = 3
_ENTRY_OVERHEAD_BYTES = 32
_ALL_FRIENDS_KEY = "everyone"


def _is_searchable(friend: Contact) -> bool:
    return friend.grant is not None and friend.grant.is_searchable


class Recommender(Component):
    def __init__(
        self,
        context: Context,
        search_profile: SearchProfile,
        queue: SearchQueue,
        candidate: Candidate,
        introductions: Introductions,
        matcher: FilterMatcher,
    ) -> None:
        super().__init__(context)
        self._search_profile = search_profile
        self._queue = queue
        self._candidate = candidate
        self._introductions = introductions
        self._matcher = matcher
        self._visits = self._profile.search_visits
        # Forwarded queries use up this peer's quota at its friends, so a quarter is reserved.
        limit, profile = context.settings.searches_per_day, self._profile
        self._friend_quota = DailyQuota(context, profile.expansion_usage, -(-limit // 4))
        self._total_quota = DailyQuota(context, profile.total_expansion_usage, 3 * limit // 4)
        self._report_times = {
            key: 0.0
            for key, visit in self._visits.items()
            if visit.expansion and visit.expansion.is_report_due
        }
        """When each report that waits for online candidates is sent without them."""

    def handle_expand_request(self, friend: Contact, message: ExpandRequest) -> None:
        if message.path:
            cost = compute_cost(message) + _FORWARDED_EXPANSION_BYTES
            if next_hop := self.admit_request(friend, message.search_id, message.path[0], cost):
                forwarded = replace(message, hop_count=message.hop_count + 1, path=message.path[1:])
                self._queue.enqueue(next_hop, forwarded)
                return
        elif self._expand(friend, message):
            return
        self._queue.enqueue(friend.peer_id, SearchReport(message.search_id, message.serial, b""))

    def admit_request(self, friend: Contact, search_id: bytes, slot: int, cost: int) -> str | None:
        """Return the candidate in `slot`, if a request from `friend` may be forwarded to them."""
        expansion = self._get_expansion(search_id)
        if not expansion or expansion.previous_hop != friend.peer_id:
            return None
        if slot >= len(expansion.candidate_ids):
            return None
        next_hop = expansion.candidate_ids[slot]
        if (
            expansion.forwarded_count >= MAX_FORWARDED_REQUESTS
            or not policy.can_relay(self._profile, friend, self._profile.contacts.get(next_hop))
            or not self._queue.has_capacity(next_hop)
            or not self._queue.sent_quota.consume_all(friend.peer_id, cost)
        ):
            return None
        expansion.forwarded_count += 1
        expansion.forwarded_ids.add(next_hop)
        self._visits.mark_dirty(search_id.hex())
        return next_hop

    def handle_answer(self, friend: Contact, message: SearchAnswer) -> None:
        expansion = self._get_expansion(message.search_id)
        if expansion and friend.peer_id in expansion.awaited_ids:
            expansion.awaited_ids.remove(friend.peer_id)
            if message.sealed:
                expansion.unreported_answers[friend.peer_id] = message.sealed
                if _is_searchable(friend):
                    expansion.searchable_ids.add(friend.peer_id)
            else:
                expansion.refused_count += 1
            self._schedule_report(message.search_id.hex(), expansion)

    def handle_report(self, friend: Contact, message: SearchReport) -> None:
        expansion = self._get_expansion(message.search_id)
        if expansion and friend.peer_id in expansion.forwarded_ids:
            if not self._queue.has_capacity(expansion.previous_hop):
                raise NotApplicableError  # the sender retries
            previous = self._profile.contacts.get(expansion.previous_hop)
            if policy.can_relay(self._profile, friend, previous):
                self._queue.enqueue(expansion.previous_hop, message)

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        """Stop awaiting their answers."""
        for key in list(self._visits):
            self.handle_answer(event.friend, SearchAnswer(bytes.fromhex(key), b""))

    def invalidate(self, _event: object = None) -> None:
        if self._report_times:
            self._context.schedule_flush()

    def run_maintenance(self) -> None:
        self._friend_quota.remove_expired()
        self._total_quota.remove_expired()
        self._visits.remove_where(lambda _, visit: visit.expires <= self._context.now)
        self.invalidate()

    def flush_updates(self) -> None:
        for key, report_at in list(self._report_times.items()):
            expansion = self._get_expansion(search_id := bytes.fromhex(key))
            if expansion is None or expansion.previous_hop not in self._profile.contacts:
                del self._report_times[key]
            elif self._is_report_ready(expansion, report_at):
                del self._report_times[key]
                self._send_reports(search_id, expansion)

    def _is_report_ready(self, expansion: Expansion, report_at: float) -> bool:
        """A report is sealed only when it can leave, so that it reflects the latest consent."""
        context = self._context
        if not context.can_reach_friend(expansion.previous_hop):
            return False
        is_overdue = report_at <= context.scheduler.time
        return is_overdue or expansion.awaited_ids.isdisjoint(context.sessions)

    def _get_expansion(self, search_id: bytes) -> Expansion | None:
        visit = self._visits.get(search_id.hex())
        return visit.expansion if visit else None

    def _expand(self, friend: Contact, message: ExpandRequest) -> bool:
        """Send the query to the candidates. Return False if the request is refused."""
        peer_id, search_id = friend.peer_id, message.search_id
        if (
            not policy.can_relay(self._profile, friend)
            or self._get_expansion(search_id)
            or search_id.hex() in self._profile.searches
        ):
            return False
        try:
            search_sealing.validate_public_key(message.query.public_key)
        except ValueError:
            return False  # not a protocol error: `friend` may only have forwarded it
        query = replace(message.query, hop_class=min(DEEP_HOP_CLASS, message.hop_count + 1))
        candidate_ids = self._select_candidates(friend, message.hop_count)
        # Each query is followed by an answer of about its size, which is reported.
        cost = 2 * compute_cost(query) * len(candidate_ids)
        if not (
            self._friend_quota.consume(peer_id)
            and self._queue.sent_quota.consume_all(peer_id, cost)
            and self._total_quota.consume(_ALL_FRIENDS_KEY)
        ):
            return False
        awaited_ids = set(filter(self._queue.has_capacity, candidate_ids))
        expansion = Expansion(
            peer_id, message.serial, message.hop_count, query.public_key, candidate_ids, awaited_ids
        )
        expansion.refused_count = len(candidate_ids) - len(awaited_ids)
        self._candidate.get_visit(query).expansion = expansion
        for candidate_id in filter(awaited_ids.__contains__, candidate_ids):
            self._queue.enqueue(candidate_id, query)
        self._schedule_report(search_id.hex(), expansion)
        return True

    def _select_candidates(self, previous_hop: Contact, hop_count: int) -> list[str]:
        """Return them in random order. The searcher asks its own friends directly."""
        friends = policy.select_search_candidates(self._profile, previous_hop, hop_count)
        mutual_bits = self._matcher.get_mutual_bits(previous_hop.peer_id) if hop_count == 1 else 0
        peer_ids = [each.peer_id for each in friends if not (mutual_bits or 0) >> each.index & 1]
        if len(peer_ids) > MAX_CANDIDATES:
            get_quality = self._search_profile.get_quality
            peer_ids.sort(
                key=lambda key: (self._context.get_availability(key), sum(get_quality(key)))
            )
        return sorted(peer_ids[-MAX_CANDIDATES:], key=lambda _: self._context.random(4))

    def _schedule_report(self, key: str, expansion: Expansion) -> None:
        scheduler, expansion.is_report_due = self._context.scheduler, True
        self._visits.mark_dirty(key)
        if key not in self._report_times:
            self._report_times[key] = scheduler.time + _BATCHING_SECONDS
            scheduler.call_later(_BATCHING_SECONDS, self.invalidate)
        self._context.schedule_flush()

    def _send_reports(self, search_id: bytes, expansion: Expansion) -> None:
        previous = self._profile.contacts[expansion.previous_hop]
        entries = self._build_entries(previous, expansion)
        expansion.unreported_answers, expansion.searchable_ids = {}, set()
        expansion.is_report_due = False
        self._visits.mark_dirty(search_id.hex())
        entry_size = max((len(each.sealed_answer) for each in entries), default=0)
        batch_size = search_sealing.MAX_REPORT_BYTES // (entry_size + _ENTRY_OVERHEAD_BYTES) - 1
        live_count = sum(map(self._queue.is_live, expansion.awaited_ids))
        unsent_count = len(entries)
        for batch in batched(entries, batch_size, strict=False) if entries else [()]:
            unsent_count -= len(batch)
            expansion.report_count += 1
            progress = Progress(
                report_number=expansion.report_count,
                awaited_count=len(expansion.awaited_ids) + unsent_count,
                live_count=live_count + unsent_count,
                refused_count=expansion.refused_count,
            )
            report = Report(progress, list(batch))
            one_time_key = self._context.random(KEY_BYTES)
            sealed = search_sealing.seal_report(report, one_time_key, expansion.searcher_key)
            self._queue.enqueue(previous.peer_id, SearchReport(search_id, expansion.serial, sealed))

    def _build_entries(self, previous: Contact, expansion: Expansion) -> list[ReportEntry]:
        """Consent is checked again, since it may have changed while the answers arrived."""
        answers = expansion.unreported_answers
        allowed = policy.select_search_candidates(self._profile, previous, expansion.hop_count)
        friends = {
            each.peer_id: each
            for each in allowed
            if each.peer_id in answers
            if _is_searchable(each) or each.peer_id not in expansion.searchable_ids
        }
        tag_by_id = {}
        if expansion.hop_count == 1:
            tag_by_id = self._introductions.compute_tags(previous, friends.values())
        return [
            ReportEntry(
                slot,
                quantize_quality(self._search_profile.get_quality(peer_id)),
                tag_by_id.get(peer_id, 0).to_bytes(8, "little"),
                answers[peer_id],
            )
            for slot, peer_id in enumerate(expansion.candidate_ids)
            if peer_id in friends
        ]
