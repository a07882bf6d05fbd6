"""A cache of the peer's state. Screens render from it, so rendering never blocks on the peer."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from commonfinder.plugin import (
    Consent,
    DeliveryStatus,
    Found,
    Friend,
    Mailbox,
    Rank,
    Request,
    SentInvite,
    Suggestion,
    plain,
    short_id,
)

PAGE_SIZE = 50


@dataclass
class ViewModel:
    """Each field before `suggestions` caches the `Peer` member of the same name."""

    peer_id: str = ""
    name: str = ""
    addresses: list[str] = field(default_factory=list)
    mailboxes: list[Mailbox] = field(default_factory=list)
    online: bool = False
    recovering: bool = False
    consent: Consent = field(default_factory=Consent)
    attributes: dict[str, list[str]] = field(default_factory=dict)
    preferences: dict[str, object] = field(default_factory=dict)
    name_searchable: bool | None = False
    friends: list[Friend] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    sent_requests: list[Request] = field(default_factory=list)
    unacknowledged: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    dismissed: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    drift_history: list[float] = field(default_factory=list)
    bytes_sent: int = 0
    bytes_received: int = 0

    suggestions: list[Suggestion] = field(default_factory=list)
    searches: list[Found] = field(default_factory=list)
    invites: list[SentInvite] = field(default_factory=list)
    pending_deliveries: dict[str, DeliveryStatus] = field(default_factory=dict)
    rank: Rank = "best"
    limit: int = PAGE_SIZE
    connecting: bool = False
    network_error: str = ""

    def get_label(self, peer_id: str, name: str = "") -> str:
        """Return a display name. `name` is the fallback if `labels` has no entry for `peer_id`."""
        if label := self.labels.get(peer_id):
            return plain(label)
        return plain(f"{name} ({short_id(peer_id)})" if name else short_id(peer_id))

    def get_sorted_labels(self, peer_ids: Iterable[str]) -> list[str]:
        return sorted(map(self.get_label, peer_ids), key=str.casefold)

    @property
    def online_friend_count(self) -> int:
        return sum(friend.online for friend in self.friends)
