"""The local inputs of a search: the user's attributes, and trust in each friend."""

from ...algorithms import terms
from ...algorithms.trust import SCALE, Quality
from ...delivery.publications import compute_version
from ...state.records import State
from ...state.table import SINGLETON_KEY
from ..context import Component
from ..notifications import FriendDropped, SearchProfileChanged

DEFAULT_QUALITY = Quality(SCALE // 2, SCALE // 2, SCALE // 2)


def group_attributes(pairs: list[str]) -> dict[str, list[str]]:
    """Convert `key=value` strings, as they are stored, to a mapping."""
    groups: dict[str, list[str]] = {}
    for pair in pairs:
        key, _, value = pair.partition("=")
        groups.setdefault(key, []).append(value)
    return groups


class SearchProfile(Component):
    def get_attributes(self) -> dict[str, list[str]]:
        return group_attributes(self._profile.attributes.get(SINGLETON_KEY, []))

    def set_attributes(self, pairs: list[str]) -> None:
        self._profile.attributes.put(SINGLETON_KEY, pairs)
        self._context.notify(SearchProfileChanged())

    def compute_version(self) -> int:
        """Return a hash of everything that an answer depends on."""
        identity = self._profile.identity
        name = identity.name if identity.is_name_searchable else ""
        switches = identity.consent.searchable, identity.consent.introducer
        return compute_version((switches, name, self._profile.attributes.get(SINGLETON_KEY)))

    def build_tokens(self, *, is_text: bool) -> list[str]:
        identity = self._profile.identity
        name = identity.name if identity.is_name_searchable else ""
        return terms.build_profile_tokens(name, self.get_attributes(), is_text=is_text)

    def get_quality(self, peer_id: str) -> Quality:
        return self._profile.trust_values.get(peer_id, DEFAULT_QUALITY)

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        peer_id = event.friend.peer_id
        if event.friend.state is not State.OFFERED and peer_id not in self._profile.suspended:
            self._profile.trust_values.remove(peer_id)
