"""The types of stored records.

A record is encoded as a map, so a new field needs only a default. `field(name=...)` fixes the
stored name of a field: a field whose stored name changes silently loads as its default.
"""

from enum import Enum

import msgspec
from msgspec import field

from ..models import Consent
from ..wire.cards import Card
from ..wire.grants import Grant, GrantVersionToken, SignedAddressRecord
from ..wire.threshold_cards import SealedCard
from ..wire.training import SampleRequest


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    pass


class LocalIdentity(Record):
    seed: bytes
    name: str
    witness_key: bytes
    listing_key: bytes
    pad_key: bytes
    """Never sent. Padding, MACs and other stable secrets derive from it."""
    filter_opening: bytes
    prekey_secret: bytes
    """The oldest retained link of the prekey hash chain."""
    oldest_prekey_index: int = 1
    prekey_retirements: tuple[float, ...] = ()
    """When each retained prekey before the current one was replaced."""
    run_id: int = 0
    consent: Consent = Consent()
    card: Card | None = None
    rotate_at: float | None = None
    """When the witness key is next replaced, if a former friend holds it."""
    address_record: SignedAddressRecord | None = field(default=None, name="whereabouts")
    setting_revisions: dict[str, int] = field(default_factory=dict, name="decided")
    """The revision of the name, of the block list and of each consent switch."""
    unidentified_blocks: bytes = field(default=b"", name="inherited_deny")
    """Deny tags recovered from another copy of the profile, whose peer ids are not known."""
    is_recovering: bool = False
    """Restored from a backup, and waiting for friends to return newer decisions."""
    mailboxes: tuple[str, ...] = ()
    """Each may end in `#` and an admission token."""
    has_chosen_mailboxes: bool = False
    mailboxes_changed_at: float = 0
    retired_mailboxes: dict[str, float] = field(default_factory=dict)
    """Former mailboxes that are still polled, each with when it was replaced."""
    rerank_revision: int = 0
    account: str = ""
    avatar_url: str = ""
    account_card: Card | None = None
    """`card` with the account, for the friends who can check it."""
    hello_revision: int = 0
    is_name_searchable: bool | None = True
    """None if the user turned `searchable` on when it covered only attributes."""

    def __repr__(self) -> str:
        return "LocalIdentity(...)"


class State(Enum):
    NONE = "none"
    REQUEST_SENT = "asking"
    REQUEST_RECEIVED = "asked"
    OFFERED = "offered"
    """The user has added the contact, who has not added the user."""
    FRIENDS = "friends"
    LEAVING = "leaving"
    """The user has ended the friendship, and the contact has not acknowledged that."""


ADDED_STATES = State.OFFERED, State.FRIENDS
REQUEST_STATES = State.REQUEST_SENT, State.REQUEST_RECEIVED


class Contact(Record):
    """A peer whose state is not `NONE`."""

    peer_id: str
    index: int = field(name="number")
    """Position in arrays and bit sets. It is reused after the contact is deleted."""
    state: State
    state_changed_at: float = field(name="since")
    is_private: bool = field(default=False, name="private")
    """The user's own mark. The contact's is in `grant`."""
    manual_addresses: tuple[str, ...] = field(default=(), name="given_addresses")
    """Supplied by the user. They supplement the contact's own, which may be behind a NAT."""
    name: str = ""
    address_record: SignedAddressRecord | None = field(default=None, name="whereabouts")
    address_changed_at: float = field(default=0, name="moved_at")
    card: Card | None = None
    grant: Grant | None = None
    grant_token: GrantVersionToken | None = field(default=None, name="stamp")
    old_witness_keys: tuple[tuple[bytes, float], ...] = ()
    """Each with its expiry. Filters built before a rotation still contain them."""
    epoch: int = 0
    """Identifies the user's current offer of friendship."""
    remote_epoch: int = 0
    has_declined: bool = False
    """Whether the contact has answered the current offer without making one."""
    manual_mailboxes: tuple[str, ...] = ()
    """Supplied by the user or an invite, and used until the next address record."""
    privacy_revision: int = 0
    grant_lineage: tuple[bytes, ...] = ()
    """Fingerprints of the user's grants that the contact may hold, the latest last."""
    recovery_nonce: int = 0
    account: str = ""
    is_account_bound: bool = False
    """Whether an envelope has arrived from `account`. Otherwise it is only the contact's claim."""
    avatar_url: str = ""
    is_grant_stale: bool = False
    """Whether the contact may have issued a grant that restricts more than `grant`."""
    sent_revision: int = field(default=0, name="revision")
    """The revision of the last grant sent to the contact."""
    is_unconfirmed: bool = field(default=False, name="unconfirmed")
    """Restored from a backup and not heard from since, so it may have become private."""
    invite_token: bytes = field(default=b"", name="token")
    """From the contact's invite, until it is redeemed."""
    is_privacy_unknown: bool = field(default=False, name="forgotten")
    """Recognised only by its version token, so `is_private` is provisional."""

    def get_mailboxes(self) -> tuple[str, ...]:
        advertised = self.address_record.mailboxes if self.address_record else ()
        return tuple(dict.fromkeys(self.manual_mailboxes + advertised))


class Account(Record):
    """An account on the app's channel."""

    peer_id: str = ""
    retired_ids: tuple[str, ...] = ()
    is_listed: bool = False
    is_requested: bool = False
    """Listed by an accepted friend request, and not yet by the app's contact list."""
    listed_at: float = 0
    hello_count: int = 0
    hello_revision: int = 0
    has_confirmed_key: bool = False
    """Whether the account is known to hold this peer's key."""
    is_private: bool = False
    is_dismissed: bool = False
    is_blocked: bool = False
    blocked_ids: tuple[str, ...] = ()
    """Keys that were blocked because their cards claim the account."""


class InboundState(Record):
    """What this peer has accepted from another."""

    sequence: bytes = b""
    held_versions: dict[int, int] = field(default_factory=dict)
    """By topic."""
    needs_ack: bool = False
    prekey: bytes = b""
    prekey_index: int = 0
    partial_sequence: bytes = b""
    """Of the payload whose fragments are stored."""
    partial_size: int = 0


class SentTopic(msgspec.Struct, array_like=True, gc=False):
    """The last value of one topic that was sent to one peer."""

    version: int = 0
    sequence: bytes = b""
    """Of the first envelope with this version. Empty once it is acknowledged."""
    is_urgent: bool = False
    is_lost: bool = False
    items: bytes = b""
    bases: tuple[int, ...] = ()
    """The earlier versions that the receiver may hold."""
    changed_items: bytes | None = None
    """The items that differ from any of `bases`, or None if only a snapshot is safe."""

    def is_held(self, version: int) -> bool:
        return self.version == version and not self.sequence and not self.is_lost


class OutboundState(Record):
    topics: dict[int, SentTopic] = field(default_factory=dict)
    stored_sequence: bytes = b""
    """Of the last envelope that a store-and-forward carrier accepted."""
    sent_at: float = 0
    retry_at: float = 0
    retry_count: int = 0
    has_left_device: bool = False


class OpenInvite(Record):
    expires: int
    is_private: bool = field(default=False, name="private")
    is_closed: bool = False
    """Used or cancelled."""
    created_at: float = 0


class PendingRequest(Record):
    """A friend request in either direction."""

    request_id: bytes = field(name="request")
    note: str
    expires: int
    routes: dict[str, int] = field(default_factory=dict)
    """By route id: the recipient's tag if this peer created the route, and otherwise 0."""
    is_delivered: bool = False
    tried_friend_ids: list[str] = field(default_factory=list, name="tried")
    sent_at: float = 0
    remote_accepted: bool = field(default=False, name="they_agree")
    sent_addresses: tuple[str, ...] | None = field(default=None, name="told")


class DeclinedRequest(Record):
    """Kept while it can be answered, so that the decline can be undone."""

    request: PendingRequest
    name: str
    account: str = ""
    avatar_url: str = ""


class Route(Record):
    """One peer's segment of a route. None marks an end of the route."""

    previous_hop: str | None = field(name="before")
    next_hop: str | None = field(name="after")
    expires: float


class MatchRoute(Record):
    card: Card
    route_id: str = field(name="route")


class QueuedMessage[Item](Record):
    recipient_id: str = field(name="to")
    message: Item = field(name="post")
    position: int = 0


class QuotaUsage(Record):
    amount: float
    updated_at: float = field(name="at")


class LocalFilter(Record):
    members: list[str]
    """In slot order. Members keep their slots, so that a change affects few slices."""
    slices: list[bytes]


class RemoteFilter(Record):
    salt: bytes
    slices: list[bytes]


class Digest(Record):
    friend_count: int
    tags: bytes
    omitted_count: int = field(default=0, name="left_out")
    """How many of the subscriber's own friends were omitted to fit the width."""
    is_truncated: bool = field(default=False, name="cut")
    """Whether other people were omitted too."""
    is_incomplete: bool = False
    seen_days: bytes = b""
    """The day on which each tag was first seen. See `ranking_ages.update_seen_days`."""
    baseline_day: int = 0
    """When the friend began to list people. Tags that were already there have no known age."""


class Confirmation(Record):
    requested_tags: bytes = field(name="asked")
    listed_tags: bytes = field(name="listed")
    pending_tags: bytes | None = None
    """A newer set, which the friend has not answered yet."""


class Picks(Record):
    tags: bytes
    scores: list[float]


class CachedCard(Record):
    tag: int
    card: Card
    provider_id: str = field(name="giver")
    """The friend who sends the card's renewals while they list it."""
    coordinate: bytes = b""
    threshold: int = 1


class CardReport(Record):
    """One friend's answer for a tag."""

    account: str = ""
    sealed: SealedCard | None = None


class SentCardRequest(Record):
    serial: int
    tags: bytes
    """Those that are still unanswered."""
    sent_at: float


class SentSampleRequest(Record):
    request: SampleRequest
    sent_at: float


class SampleGroup(Record):
    """The friends whose mean coordinate one other friend receives."""

    member_ids: tuple[str, ...]
    created_at: float
    is_public: bool = False
    coordinate: bytes = b""
    checksums: list[int] = field(default_factory=list)
    """Of the members' coordinates from which `coordinate` was computed."""


class ScoringCoordinate(Record):
    """The coordinate by which a friend's candidates who are not public are scored."""

    coordinate: bytes
    rerank_revision: int


class TrainingState(Record):
    model: bytes
    """The arrays of a `Model`, concatenated in numpy's file format."""
    backoff_factor: float = field(default=1, name="slowdown")
    last_round_at: float = field(default=0, name="last_round")
    drifts: tuple[float, ...] = ()
    is_reranked: bool = field(default=True, name="reviewed")
    """Whether digests and cached coordinates were refreshed after the last round."""
