"""Stores cards, and what each friend has said about a card that needs several friends' answers.

That applies to a card with a threshold, and to a card that claims an account.
"""

import numpy as np

from ...crypto import tags
from ...crypto.tags import Tags
from ...limits import DAY
from ...state.records import CachedCard, CardReport
from ...wire.cards import Card
from ...wire.threshold_cards import CardEntry, SealedCard, open_card
from .. import policy
from ..context import MAINTENANCE_INTERVAL_SECONDS, Component, Context
from ..notifications import CardReceived, CardsChanged, FriendDropped
from ..training.coordinate_exchange import sanitize_coordinate

_REQUIRED_VOUCHER_COUNT = 2
_SPARE_REPORT_COUNT = 2  # asked for beyond the minimum, in case some friends are dishonest


class CardCache(Component):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cards = self._profile.cards
        self._reports = self._profile.card_reports

    def get_cached_tags(self) -> Tags:
        return np.sort(np.array([cached.tag for cached in self._cards.values()], np.uint64))

    def is_account_verified(self, card: Card) -> bool:
        """Whether two friends vouch for the card's account, and no friend contradicts them."""
        if not card.account:
            return False
        claims = []
        for key, cached in self._cards.items():
            if cached.card.peer_id == card.peer_id:
                claims += [
                    (k, each.account)
                    for k, each in self._reports.get(key, {}).items()
                    if each.account
                ]
            elif cached.card.account == card.account and cached.card.expires > self._context.now:
                return False
        is_unanimous = all(account == card.account for _, account in claims)
        return is_unanimous and len(dict(claims)) >= _REQUIRED_VOUCHER_COUNT

    def count_missing_reports(self, key: str, lister_ids: list[str]) -> int:
        """Return how many more of the friends who list a tag should be asked."""
        reports = {k: self._reports[key][k] for k in lister_ids if k in self._reports[key]}
        lister_count = len(lister_ids)
        if (cached := self._cards.get(key)) and cached.threshold > 1:
            return max(0, min(cached.threshold, lister_count) - len(reports))
        if cached:
            voucher_count = sum(bool(report.account) for report in reports.values())
            required_count = _REQUIRED_VOUCHER_COUNT if voucher_count else 0
            is_missing = voucher_count < required_count and len(reports) <= required_count
            return int(is_missing and len(reports) < lister_count)
        # The highest attainable claim counts, so that a low one cannot end the requests early.
        claims = [each.sealed.threshold if each.sealed else 1 for each in reports.values()]
        threshold = max((claim for claim in claims if claim <= lister_count), default=0)
        if not threshold:  # a second friend confirms it, or one could hide anybody
            return int(len(reports) < min(2, lister_count))
        if len(reports) < threshold:
            return threshold - len(reports)
        return int(len(reports) < min(lister_count, threshold + _SPARE_REPORT_COUNT))

    def store_entry(
        self,
        provider_id: str,
        entry: CardEntry,
        requested_tags: set[int],
        sealed: SealedCard | None = None,
    ) -> int | None:
        """Store a requested or renewed card. Return its tag, or None if it is ignored."""
        opening, card, coordinate = entry
        tag = tags.compute_tag(opening, card.peer_id)
        held = self._cards.get(key := tags.to_table_key(tag))
        is_provider = held is not None and held.provider_id == provider_id
        is_expected = held or tag in requested_tags or provider_id in self._reports.get(key, {})
        # A long-expired card could only serve to hide its owner. A day allows for clock skew.
        if card.expires < self._context.now - DAY or not is_expected:
            return None
        if card.account or sealed or key in self._reports:
            self._put_report(key, provider_id, CardReport(card.account, sealed))
        # The provider may send an earlier expiry, as happens when a wrong clock is corrected.
        is_replaceable = held is None or is_provider or not held.provider_id
        if held and not is_replaceable and held.card.account and not card.account:
            return None
        if is_replaceable or tag in requested_tags or (held and card.expires > held.card.expires):
            threshold = sealed.threshold if sealed else 1
            self._cards.put(
                key, CachedCard(tag, card, provider_id, sanitize_coordinate(coordinate), threshold)
            )
            self._context.notify(CardReceived(card))
        return tag

    def store_sealed(
        self, provider_id: str, sealed: SealedCard, requested_tags: set[int]
    ) -> int | None:
        """Store a share, and open the card if it was the last one needed."""
        tag = tags.unpack(sealed.tag).item()
        key = tags.to_table_key(tag)
        held = self._cards.get(key)
        is_followed = provider_id in self._reports.get(key, {}) or (
            held and held.provider_id == provider_id
        )
        if tag not in requested_tags and not is_followed:
            return None
        self._put_report(key, provider_id, CardReport(sealed=sealed))
        shares = {k: each.sealed for k, each in self._reports[key].items() if each.sealed}
        is_opened = False
        for friend_id, own in shares.items():
            entry = open_card(own, [other for k, other in shares.items() if k != friend_id])
            if entry and tags.compute_tag(entry[0], entry[1].peer_id) == tag:
                is_opened |= (
                    self.store_entry(friend_id, entry, set() if key in self._cards else {tag}, own)
                    is not None
                )
        if held and not is_opened and held.provider_id in (provider_id, ""):
            self._cards.remove(key)  # its owner has raised the threshold
        return tag

    def evict_tags(self, evicted_tags: list[int]) -> None:
        for key in map(tags.to_table_key, evicted_tags):
            cached = self._cards.get(key)
            if cached and policy.is_hidden(self._profile, cached.card.peer_id):
                self._profile.excluded_tags.put(cached.card.peer_id, cached.tag)
            self._cards.remove(key)
            self._reports.remove(key)
        if evicted_tags:
            self._context.notify(CardsChanged())

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        peer_id = event.friend.peer_id
        if tag := self._profile.friend_tags.get(peer_id):
            self._profile.excluded_tags.put(peer_id, tag)
        for key, cached in self._cards.items():
            if cached.provider_id == peer_id:
                cached.provider_id = ""
                self._cards.mark_dirty(key)
        for key, reports in self._reports.items():
            if reports.pop(peer_id, None):
                self._reports.mark_dirty(key)
        self._reports.remove_where(lambda _, reports: not reports)

    def run_maintenance(self) -> None:
        profile, cutoff = self._profile, self._context.now + MAINTENANCE_INTERVAL_SECONDS
        profile.excluded_tags.remove_where(lambda key, _: not policy.is_excluded(profile, key))
        # An excluded person's card outlives its expiry, or it would be requested repeatedly.
        self.evict_tags(
            [
                cached.tag
                for cached in self._cards.values()
                if cached.card.expires <= cutoff
                and not policy.is_card_excluded(profile, cached.card)
            ]
        )

    def _put_report(self, key: str, provider_id: str, report: CardReport) -> None:
        self._reports.put(key, self._reports.get(key, {}) | {provider_id: report})
