"""The searcher's role: stored jobs that ask friends, and then recommenders in waves."""

from functools import partial

from msgspec.structs import replace

from ...algorithms import terms, trust, waves
from ...algorithms.waves import MAX_BUDGET, MAX_OFFLINE_WAVE_SIZE, Reach, SearchNode
from ...crypto import tags
from ...errors import InvalidInputError
from ...events import SearchUpdated
from ...limits import HOUR
from ...state.records import Contact
from ...state.search_records import SearchJob, SearchOptions, SentExpansion
from ...wire.search import (
    SEARCH_LIFETIME,
    SEARCH_RETENTION,
    ExpandRequest,
    RevealRequest,
    SearchAnswer,
    SearchReport,
)
from ...wire.search_sealing import KEY_BYTES
from .. import policy
from ..context import Component, Context
from ..suggestions.digest_store import DigestStore
from .match_names import MatchNames
from .search_job import Search, build_query
from .search_profile import SearchProfile
from .search_queue import SearchQueue

MAX_STORED_SEARCHES = 256
_LIVE_TIMEOUT_SECONDS, _LIVE_SECONDS_PER_HOP = 10, 2
_OFFLINE_WAVE_DELAY = 12 * HOUR
"""A wave through offline friends waits this long for the answers to the previous one."""
_MAX_EXPANSIONS = 3 * MAX_BUDGET  # refused and offline requests included


class Searcher(Component):
    def __init__(
        self,
        context: Context,
        search_profile: SearchProfile,
        queue: SearchQueue,
        digests: DigestStore,
        names: MatchNames,
    ) -> None:
        super().__init__(context)
        self.searches = {key: Search(job) for key, job in self._profile.searches.items()}
        self._search_profile = search_profile
        self._queue = queue
        self._digests = digests
        self._names = names
        self._stale_ids: dict[str, None] = {}

    def get_search(self, search_id: str) -> Search:
        if search_id not in self.searches:
            raise InvalidInputError("no search has that id: it may have expired")
        return self.searches[search_id]

    def start_search(self, query: str | dict[str, list[str]], options: SearchOptions) -> Search:
        context, secret = self._context, self._context.random(KEY_BYTES)
        try:
            message = build_query(terms.parse_query(query), secret)
        except ValueError as error:
            raise InvalidInputError(str(error)) from None
        self._free_storage()
        local_ids = self._names.find_by_name(query) if isinstance(query, str) else []
        friends = filter(policy.is_public, self._profile.contacts.values())
        nodes = [self._create_friend_node(friend, options) for friend in friends]
        job = SearchJob(query, options, secret, message, context.now, local_ids, nodes, context.now)
        search = self.searches[message.search_id.hex()] = Search(job)
        for node in nodes:
            self._queue.enqueue(node.first_hop, message)
        self._extend_live_period(search, 0)
        if options.strategy == "best-first":
            self._start_first_wave(search)
        self.save_search(search)
        return search

    def detach_search(self, search: Search) -> None:
        search.job.is_detached = True
        self._profile.searches.mark_dirty(search.search_id)

    def cancel_search(self, search: Search) -> None:
        search.job.is_cancelled |= not search.job.is_finished
        self._finish(search)

    def delete_search(self, search: Search) -> None:
        self._finish(search)
        del self.searches[search.search_id]
        self._profile.searches.remove(search.search_id)

    def save_search(self, search: Search) -> None:
        self._profile.searches.put(search.search_id, search.job)
        self._mark_stale(search.search_id)
        self._context.emit(SearchUpdated(search.search_id))

    def is_settled(self, search: Search) -> bool:
        """Whether nothing more is expected from the people who are online."""
        if search.job.is_finished:
            return True
        is_busy = search.search_id in self._stale_ids or self._has_live_requests(search)
        return not is_busy and not self._names.is_fetching(search, is_live_only=True)

    def handle_answer(self, friend: Contact, message: SearchAnswer) -> None:
        search = self.searches[message.search_id.hex()]
        node = search.friends.get(friend.peer_id)
        if node and not node.has_answered and not search.job.is_finished:
            search.add_friend_answer(node, message.sealed)
            self.save_search(search)

    def handle_report(self, friend: Contact, message: SearchReport) -> None:
        search = self.searches[message.search_id.hex()]
        expansions, serial = search.job.expansions, message.serial
        is_expected = serial < len(expansions) and expansions[serial].first_hop == friend.peer_id
        if is_expected and not search.job.is_finished:
            search.add_report(serial, message.sealed)
            self.save_search(search)

    def invalidate(self, _event: object = None) -> None:
        for search_id, search in self.searches.items():
            if not search.job.is_finished or search.job.pinned_indices:
                self._mark_stale(search_id)

    def run_maintenance(self) -> None:
        for search in list(self.searches.values()):
            age = self._context.now - search.job.started_at
            if age >= SEARCH_RETENTION:
                self.delete_search(search)
            elif age >= SEARCH_LIFETIME and not search.job.is_finished:
                self._finish(search)
            else:
                self._mark_stale(search.search_id)

    def flush_updates(self) -> None:
        for search_id in list(self._stale_ids):
            if search := self.searches.get(search_id):
                self._advance(search)
            else:
                self._names.forget_search(search_id)
            del self._stale_ids[search_id]

    def _advance(self, search: Search) -> None:
        job = search.job
        self._abandon_closed_chains(search)
        is_waiting = not job.is_finished and self._has_live_requests(search)
        if not job.is_finished and not is_waiting and (wave := self._plan_wave(search)):
            self._send_wave(search, wave)
            self.save_search(search)
            is_waiting = True
        if self._names.update_search(search, can_fetch=not is_waiting):
            self._context.emit(SearchUpdated(search.search_id))
        if job.is_finished or is_waiting:
            return
        if not search.count_awaited() and not self._names.is_fetching(search, is_live_only=False):
            self._finish(search)

    def _abandon_closed_chains(self, search: Search) -> None:
        """Nothing more arrives through someone who has ceased to be a friend."""
        for expansion in search.job.expansions:
            if not self._is_usable(expansion.first_hop):
                expansion.is_refused = expansion.progress is None
                expansion.progress = expansion.progress and replace(
                    expansion.progress, awaited_count=0, live_count=0
                )
        for peer_id, node in search.friends.items():
            node.has_answered |= not self._is_usable(peer_id)

    def _is_usable(self, peer_id: str) -> bool:
        friend = self._profile.contacts.get(peer_id)
        return friend is not None and policy.is_public(friend)

    def _has_live_requests(self, search: Search) -> bool:
        if self._context.scheduler.time >= search.live_until:
            return False
        awaited_ids = [key for key, node in search.friends.items() if not node.has_answered]
        awaited_ids += [
            each.first_hop
            for each in search.job.expansions
            if not each.is_refused and (each.progress is None or each.progress.live_count)
        ]
        return any(map(self._queue.is_live, awaited_ids))

    def _get_expandable(self, search: Search) -> list[SearchNode]:
        max_hops = search.job.options.max_hops
        usable_ids = set(filter(self._is_usable, search.friends))
        return [
            node
            for node in search.job.nodes
            if node.can_relay and not node.is_expanded and node.hops < max_hops
            if node.first_hop in usable_ids
        ]

    def _start_first_wave(self, search: Search) -> None:
        sessions, budget = self._context.sessions, search.job.options.budget
        friends = self._get_expandable(search)
        online = [node for node in friends if node.first_hop in sessions]
        offline = [node for node in friends if node.first_hop not in sessions]
        online_wave = self._plan_best_first(search, online)
        self._send_wave(search, online_wave)
        if offline:
            size = MAX_OFFLINE_WAVE_SIZE if budget is None else budget - len(online_wave)
            wave = waves.plan_offline_wave(offline, self._get_reach(), sessions.keys(), size)
            self._send_wave(search, wave, is_offline=True)

    def _plan_wave(self, search: Search) -> list[SearchNode]:
        job, nodes = search.job, self._get_expandable(search)
        is_early = 0 <= self._context.now - job.offline_wave_at < _OFFLINE_WAVE_DELAY
        if is_early and search.count_awaited():
            nodes = [node for node in nodes if self._queue.is_live(node.first_hop)]
        if job.options.strategy == "best-first":
            wave = self._plan_best_first(search, nodes)
        else:
            used = [job.nodes[each.node_index] for each in job.expansions if not each.is_refused]
            answered = [node for node in nodes if node.has_answered]
            wave = waves.plan_greedy_step(answered, used, job.options.budget)
        return wave[: max(0, _MAX_EXPANSIONS - len(job.expansions))]

    def _plan_best_first(self, search: Search, nodes: list[SearchNode]) -> list[SearchNode]:
        if not nodes:
            return []
        job, budget = search.job, search.job.options.budget
        used = [each for each in job.expansions if not each.is_refused]
        # An offline friend may never answer, and so covers nobody until it has reported.
        covering = [
            each for each in used if not each.path and (each.progress or not each.is_offline)
        ]
        if budget is None:  # the offline wave has a budget of its own
            used = [each for each in used if not each.is_offline]
        term_count = len(search.parsed.terms)
        state = waves.SearchState(
            nodes,
            len(used),
            [each.first_hop for each in covering],
            self._get_reach(),
            job.answer_count,
            any(node.path and node.similarity == term_count for node in job.nodes),
            waves.compute_weights(job.nodes, search.get_matched_terms),
        )
        return waves.plan_wave(state, budget)

    def _get_reach(self) -> dict[str, Reach]:
        friend_tags, reach = self._digests.get_friend_tags(), {}
        for peer_id, listed in self._digests.counted_tags.items():
            digest = self._profile.digests[peer_id]
            unlisted_count = max(0, digest.friend_count - 1 - digest.omitted_count - len(listed))
            reach[peer_id] = Reach(tags.subtract_sets(listed, friend_tags), unlisted_count)
        return reach

    def _send_wave(
        self, search: Search, wave: list[SearchNode], *, is_offline: bool = False
    ) -> None:
        job = search.job
        probed_indices = search.select_probed_indices()
        for node in wave:
            node.is_expanded, serial, query = True, len(job.expansions), job.query
            expansion = SentExpansion(job.nodes.index(node), node.first_hop, node.path, node.links)
            expansion.is_offline = is_offline
            job.expansions.append(expansion)
            if node.path:
                expansion.probed_indices = probed_indices
                query = replace(query, probes=search.get_probes(serial).blinded)
            self._queue.enqueue(node.first_hop, ExpandRequest(query, serial, 1, node.path))
            if not self._queue.is_live(node.first_hop):
                job.offline_wave_at = self._context.now
        self._extend_live_period(search, max((len(node.path) for node in wave), default=0))

    def _extend_live_period(self, search: Search, path_length: int) -> None:
        scheduler = self._context.scheduler
        seconds = _LIVE_TIMEOUT_SECONDS + _LIVE_SECONDS_PER_HOP * path_length
        search.live_until = scheduler.time + seconds
        scheduler.call_later(seconds, partial(self._mark_stale, search.search_id))

    def _create_friend_node(self, friend: Contact, options: SearchOptions) -> SearchNode:
        links = (self._search_profile.get_quality(friend.peer_id),)
        utility = trust.compute_utility(links, options.weights)
        return SearchNode(friend.peer_id, (), links, utility, bool(policy.get_witness_key(friend)))

    def _finish(self, search: Search) -> None:
        search.job.is_finished, search_id = True, search.job.query.search_id
        self._queue.remove_where(
            lambda queued: (
                not isinstance(queued.message, RevealRequest | SearchAnswer)
                and queued.message.search_id == search_id
            )
        )
        self.save_search(search)

    def _free_storage(self) -> None:
        if len(self.searches) < MAX_STORED_SEARCHES:
            return
        removable = [e for e in self.searches.values() if e.job.is_finished or e.job.is_detached]
        if not removable:
            raise InvalidInputError(f"{MAX_STORED_SEARCHES} searches are open: cancel one first")
        self.delete_search(min(removable, key=lambda e: (not e.job.is_finished, e.job.started_at)))

    def _mark_stale(self, search_id: str) -> None:
        if search_id not in self._stale_ids:
            self._stale_ids[search_id] = None
            self._context.schedule_flush()
