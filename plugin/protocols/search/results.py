"""Builds the `Found` of a search from its current state."""

from ...algorithms import trust
from ...algorithms.waves import SearchNode
from ...models import Found, Match, Step, UnnamedMatch
from ...state.records import State
from ...wire.cards import Card
from ...wire.search import SEARCH_LIFETIME
from ..context import Component, Context
from ..suggestions.card_cache import CardCache
from ..suggestions.card_fetcher import CardFetcher
from .match_names import MatchNames, build_match_id
from .search_job import Search
from .search_profile import DEFAULT_QUALITY, SearchProfile

MAX_UNNAMED_MATCHES = 100


def _get_step_fields(node: SearchNode) -> tuple[int, float, float, int, str]:
    return node.similarity, node.utility, node.score, node.hops, node.first_hop


class ResultBuilder(Component):
    def __init__(
        self,
        context: Context,
        search_profile: SearchProfile,
        names: MatchNames,
        cards: CardFetcher,
        cache: CardCache,
    ) -> None:
        super().__init__(context)
        self._search_profile = search_profile
        self._names = names
        self._cards = cards
        self._cache = cache

    def build_result(self, search: Search) -> Found:
        job, unopenable_tags = search.job, self._names.get_unopenable_tags()
        excluded_tags = self._names.get_excluded_tags()
        named = {match.peer_id: match for match in self._build_local_matches(search)}
        requested_ids, hidden, unnamed_indices = set(), set(), []
        for index in search.rank_matches():
            node = job.nodes[index]
            card = self._names.find_card(search, index, unopenable_tags) if node.path else None
            if (card and self._names.is_hidden(card)) or node.tag in excluded_tags:
                hidden.add(card.peer_id if card else str(node.tag))
            elif node.path and not card:
                unnamed_indices.append(index)
            elif match := self.build_match(search, index, card):
                named.setdefault(match.peer_id, match)
                if index in job.pinned_indices or match.match_id in self._profile.reveals:
                    requested_ids.add(match.peer_id)
        strangers = [match for match in named.values() if not self._is_friend(match.peer_id)]
        matches = [
            match
            for rank, match in enumerate(strangers)
            if rank < job.options.limit or match.peer_id in requested_ids
        ]
        reported = [each for each in job.expansions if each.progress]
        refused_count = job.refused_count + sum(each.is_refused for each in job.expansions)
        refused_count += sum(each.progress.refused_count for each in reported if each.progress)
        awaited_count = search.count_awaited()
        return Found(
            matches=matches,
            friends=[match for match in named.values() if self._is_friend(match.peer_id)],
            asked=job.answer_count,
            unreachable=awaited_count + refused_count,
            hidden=len(hidden),
            unnamed=len(unnamed_indices) + len(strangers) - len(matches),
            recommenders=[Step(*_get_step_fields(job.nodes[each.node_index])) for each in reported],
            unnamed_matches=[
                self._build_unnamed(search, index, unopenable_tags)
                for index in unnamed_indices[:MAX_UNNAMED_MATCHES]
            ],
            search_id=search.search_id,
            query=job.typed_query,
            terms=[term.text for term in search.parsed.terms],
            awaited=0 if job.is_finished else awaited_count,
            refused=refused_count,
            is_finished=job.is_finished,
            is_cancelled=job.is_cancelled,
            started_at=job.started_at,
            expires=job.started_at + SEARCH_LIFETIME,
        )

    def build_match(self, search: Search, index: int, card: Card | None) -> Match | None:
        """`card` is None for a friend."""
        node = search.job.nodes[index]
        matched_terms = search.get_matched_terms(node.matched_bits)
        return self._create_match(
            node, card, matched_terms, build_match_id(search.search_id, index)
        )

    def _create_match(
        self,
        node: SearchNode,
        card: Card | None,
        matched_terms: tuple[str, ...],
        match_id: str = "",
    ) -> Match | None:
        contact = self._profile.contacts.get(card.peer_id if card else node.first_hop)
        person = card or (contact if self._is_friend(node.first_hop) else None)
        if person is None:
            return None
        is_bound = bool(contact and contact.is_account_bound)
        account = contact.account if contact and is_bound else card.account if card else ""
        return Match(
            *_get_step_fields(node),
            peer_id=person.peer_id,
            name=person.name,
            matched_terms=list(matched_terms),
            match_id=match_id,
            is_requested=bool(contact and contact.state in (State.REQUEST_SENT, State.OFFERED)),
            account=account or None,
            avatar_url=person.avatar_url or None,
            account_verified=is_bound or bool(card and self._cache.is_account_verified(card)),
        )

    def _build_unnamed(self, search: Search, index: int, unopenable_tags: set[int]) -> UnnamedMatch:
        node, match_id = search.job.nodes[index], build_match_id(search.search_id, index)
        is_pinned = index in search.job.pinned_indices and node.tag not in unopenable_tags
        is_requested = is_pinned or match_id in self._profile.reveals
        matched_terms = list(search.get_matched_terms(node.matched_bits))
        return UnnamedMatch(*_get_step_fields(node), match_id, matched_terms, is_requested)

    def _build_local_matches(self, search: Search) -> list[Match]:
        """For the names that matched on this device, best chain first."""
        if not search.job.local_ids:
            return []
        unopenable_tags = self._names.get_unopenable_tags()
        get_quality = self._search_profile.get_quality
        cards = {
            cached.card.peer_id: cached.card
            for cached in self._profile.cards.values()
            if cached.tag not in unopenable_tags
        }
        all_terms, matches = tuple(term.text for term in search.parsed.terms), []
        for peer_id in search.job.local_ids:
            card = None if self._is_friend(peer_id) else cards.get(peer_id)
            if card is None:
                node = SearchNode(peer_id, (), (get_quality(peer_id),), 0)
            elif not self._names.is_hidden(card) and (
                via := self._cards.get_tags_by_friend(peer_id)
            ):
                first_hop = max(sorted(via), key=lambda key: sum(get_quality(key)))
                node = SearchNode(first_hop, (0,), (get_quality(first_hop), DEFAULT_QUALITY), 0)
            else:
                continue
            node.utility = trust.compute_utility(node.links, search.job.options.weights)
            node.similarity = len(all_terms)
            matches.append(self._create_match(node, card, all_terms))
        return sorted(filter(None, matches), key=lambda match: (-match.utility, match.name))

    def _is_friend(self, peer_id: str) -> bool:
        contact = self._profile.contacts.get(peer_id)
        return contact is not None and contact.state is State.FRIENDS
