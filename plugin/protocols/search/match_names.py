"""Names the matches whom the user could be suggested anyway. They are not told."""

import numpy as np

from ...algorithms import terms
from ...crypto import tags
from ...state.records import State
from ...wire.cards import Card
from .. import policy
from ..context import Component, Context
from ..suggestions.card_fetcher import CardFetcher
from ..suggestions.digest_store import DigestStore
from ..suggestions.shortlist import Shortlist
from .search_job import Search


def build_match_id(search_id: str, node_index: int) -> str:
    return f"{search_id}-{node_index}"


class MatchNames(Component):
    def __init__(
        self, context: Context, digests: DigestStore, cards: CardFetcher, shortlist: Shortlist
    ) -> None:
        super().__init__(context)
        self._digests = digests
        self._cards = cards
        self._shortlist = shortlist
        self._selected: dict[str, dict[int, str]] = {}
        """By search: the tags whose cards are needed, each with a friend who lists it."""
        self._named_counts: dict[str, int] = {}

    def find_by_name(self, query: str) -> list[str]:
        """Return the friends and suggested people whose name or nickname `query` begins."""
        profile = self._profile
        names = {each.card.peer_id: each.card.name for each in profile.cards.values()}
        names |= {
            key: each.name for key, each in profile.contacts.items() if each.state is State.FRIENDS
        }
        return [
            peer_id
            for peer_id, name in names.items()
            if terms.matches_name_prefix(query, name)
            or (
                peer_id in profile.nicknames
                and terms.matches_name_prefix(query, profile.nicknames[peer_id])
            )
        ]

    def get_unopenable_tags(self) -> set[int]:
        return set(self._cards.find_unopenable_tags().tolist())

    def find_card(self, search: Search, index: int, unopenable_tags: set[int]) -> Card | None:
        reveal = self._profile.reveals.get(build_match_id(search.search_id, index))
        if reveal and (match := self._profile.match_routes.get(reveal.peer_id)):
            return match.card
        tag = search.job.nodes[index].tag
        cached = self._profile.cards.get(tags.to_table_key(tag)) if tag else None
        return cached.card if cached and tag not in unopenable_tags else None

    def find_lister(self, search: Search, index: int, unopenable_tags: set[int]) -> str | None:
        """Return a friend from whom the match's card can be requested."""
        node, digests = search.job.nodes[index], self._digests
        if not node.tag or node.tag in unopenable_tags:
            return None
        query = np.array([node.tag], np.uint64)
        for peer_id in (node.first_hop, *digests.counted_tags):
            listed = digests.counted_tags.get(peer_id)
            if listed is not None and tags.contains_each(query, listed)[0]:
                return peer_id
        return node.first_hop if node.first_hop in digests.truncated_tags else None

    def get_excluded_tags(self) -> set[int]:
        """Of the dismissed and blocked people whose cards are not cached."""
        profile = self._profile
        return {
            tag
            for key, tag in profile.excluded_tags.items()
            if key in profile.dismissed or key in profile.blocked
        }

    def is_hidden(self, card: Card) -> bool:
        contact = self._profile.contacts.get(card.peer_id)
        if contact and contact.state is not State.LEAVING:
            return False
        return card.peer_id == self._context.peer_id or policy.is_card_excluded(self._profile, card)

    def update_search(self, search: Search, *, can_fetch: bool) -> bool:
        """Request the cards of the best matches. Return whether more of them are named now."""
        if can_fetch:
            selected = self._select_tags(search)
            if selected != self._selected.get(search.search_id, {}):
                self._selected[search.search_id] = selected
                self._publish_tags()
        selected = self._selected.get(search.search_id, {})
        count = sum(tags.to_table_key(tag) in self._profile.cards for tag in selected)
        has_changed = count != self._named_counts.get(search.search_id, 0)
        self._named_counts[search.search_id] = count
        return has_changed

    def forget_search(self, search_id: str) -> None:
        self._named_counts.pop(search_id, None)
        if self._selected.pop(search_id, None):
            self._publish_tags()

    def is_fetching(self, search: Search, *, is_live_only: bool) -> bool:
        sessions = self._context.sessions
        return any(
            self._cards.is_available(peer_id) and (peer_id in sessions or not is_live_only)
            for tag, peer_id in self._selected.get(search.search_id, {}).items()
            if tags.to_table_key(tag) not in self._profile.cards
        )

    def _select_tags(self, search: Search) -> dict[int, str]:
        job, selected = search.job, dict[int, str]()
        unopenable_tags = self.get_unopenable_tags() | self.get_excluded_tags()
        for index in [*job.pinned_indices, *search.rank_matches()]:
            if len(selected) >= job.options.limit + len(job.pinned_indices):
                break
            card = self.find_card(search, index, unopenable_tags)
            lister_id = self.find_lister(search, index, unopenable_tags)
            if lister_id and not (card and self.is_hidden(card)):
                selected[job.nodes[index].tag] = lister_id
        return selected

    def _publish_tags(self) -> None:
        by_friend: dict[str, set[int]] = {}
        for selected in self._selected.values():
            for tag, peer_id in selected.items():
                by_friend.setdefault(peer_id, set()).add(tag)
        self._cards.search_tags = {
            peer_id: np.array(sorted(each), np.uint64) for peer_id, each in by_friend.items()
        }
        self._shortlist.invalidate()
