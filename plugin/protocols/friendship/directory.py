"""The names of everyone whom the profile knows."""

from ...state.records import CachedCard, MatchRoute
from ...wire.cards import Card
from .. import policy
from ..context import Component
from ..notifications import StateChanged
from ..transitions import Trigger


class NameDirectory(Component):
    def get_names(self) -> dict[str, str]:
        """The name is empty for a peer that is known only by id."""
        profile = self._profile
        tables = profile.blocked, profile.dismissed, profile.contacts, profile.nicknames
        names = {peer_id: "" for table in tables for peer_id in table} | profile.excluded_names
        for table in (profile.match_routes, profile.cards):
            names.update((record.card.peer_id, record.card.name) for record in table.values())
        names.update((key, each.name) for key, each in profile.contacts.items() if each.name)
        names.pop(self._context.peer_id, None)
        for account in names.keys() & profile.accounts.keys():  # a nickname before it is bound
            del names[account]
        return names

    def find_card(self, peer_id: str) -> Card | None:
        records: list[CachedCard | MatchRoute] = [
            *self._profile.cards.values(),
            *self._profile.match_routes.values(),
        ]
        return next((record.card for record in records if record.card.peer_id == peer_id), None)

    def retain_name(self, peer_id: str) -> None:
        """Keep the name of a peer that is about to be blocked or dismissed."""
        if name := self.get_names().get(peer_id):
            self._profile.excluded_names.put(peer_id, name)

    def run_maintenance(self) -> None:
        profile = self._profile
        profile.excluded_names.remove_where(lambda key, _: not policy.is_excluded(profile, key))

    def handle_state_changed(self, event: StateChanged) -> None:
        if event.trigger is Trigger.REMOVE and event.contact.name:
            self._profile.excluded_names.put(event.contact.peer_id, event.contact.name)
