"""The immutable values that `Peer` returns."""

from dataclasses import dataclass, field
from typing import Literal

Coordinate = tuple[float, ...]
DeliveryStatus = Literal["waiting", "sent", "acknowledged"]
"""Only on this device; with a mailbox, a friend or the network; or stored by its recipient."""


@dataclass(frozen=True)
class Consent:
    """The user's consent switches. All are off by default."""

    discoverable: bool = False
    """Friends may suggest the user to their friends, who then learn of that friendship."""
    introducer: bool = False
    """The peer forwards suggestions, requests and searches, and counts as a mutual friend."""
    searchable: bool = False
    """Searches may match the user's name and attributes."""
    public: bool = False
    """With `discoverable`, anyone who dials may get the user's coordinate and mutual friends."""
    min_mutual_friends: int = 1
    """Only people who share at least this many friends with the user can open their card."""


@dataclass(frozen=True, slots=True)
class Trust:
    """The user's ratings of a friend, each from 0 to 1; or the weight of each rating."""

    trust: float = 0.5
    intimacy: float = 0.5
    role: float = 0.5


@dataclass(frozen=True, slots=True)
class Estimate:
    mutual: int
    """The estimated number of mutual friends. It assumes that there is at least 1."""
    score: float
    """The dot product of the two coordinates, which ranks with fewer ties."""


@dataclass(frozen=True, slots=True)
class Friend:
    peer_id: str
    name: str
    """Chosen by the friend. Empty until their first grant arrives."""
    online: bool
    private: bool
    """Whether either side has marked the friendship private."""
    mutual: int | None
    """The number of mutual friends, or None if it is unknown."""
    coordinate: Coordinate | None
    nickname: str | None
    last_seen: float | None
    """Unix time, accurate to an hour. None while the friend is online."""
    account: str | None = None
    """The account from which this peer hears them."""
    avatar_url: str | None = None


@dataclass(frozen=True, slots=True)
class Request:
    peer_id: str
    name: str
    note: str
    via: str
    """The id of the friend who forwards it, or empty if that is no longer known."""
    expires: float
    delivery: DeliveryStatus = "acknowledged"
    account: str | None = None
    avatar_url: str | None = None
    account_verified: bool = False
    """Whether at least two friends vouch for `account`, and none contradicts them."""


@dataclass(frozen=True, slots=True)
class SentInvite:
    """An invite that the user made, and that is still usable. Its code is not stored."""

    invite_id: str
    created_at: float
    expires: float
    private: bool


@dataclass(frozen=True, slots=True)
class InviteDetails:
    """What an invite code says. Its sender chose the name, and it may have been used."""

    invite_id: str
    peer_id: str
    name: str
    expires: float
    is_expired: bool
    offered_mailbox: str | None
    """A mailbox that admits the sender's friends."""
    adopts_mailbox: bool
    """Whether `accept_invite` would make that the user's own: they have none, and chose none."""


@dataclass(frozen=True, slots=True)
class Mailbox:
    address: str
    error: str
    """Why the last attempt to use it failed, or empty."""


@dataclass(frozen=True, slots=True)
class Reason:
    """The fact that best explains a suggestion. `kind` says what `count` counts.

    - "recent_links": mutual friends who befriended the person in the last 30 days.
    - "new_friends": mutual friends who befriended the user in the last 30 days.
    - "connected": friendships among the mutual friends, where at least half of the pairs have one.
    - "close_friends": mutual friends who share at least 3 friends, and a third of their own, with
      the user.
    - "mutual_friends": all of them.
    """

    kind: Literal["recent_links", "new_friends", "connected", "close_friends", "mutual_friends"]
    mutual: int
    count: int


@dataclass(frozen=True, slots=True)
class Suggestion:
    peer_id: str
    name: str
    mutual: int
    exact: bool
    """False if `mutual` is a lower bound, because some friend has not reported yet."""
    via: list[str]
    """The mutual friends' ids, sorted."""
    score: float
    """The sort key of `rank="best"`. Each mutual friend adds at most 1, and an old card
    subtracts up to half. It is comparable only within one list."""
    reason: Reason
    coordinate: Coordinate | None
    """None unless they are `public`."""
    account: str | None = None
    avatar_url: str | None = None
    account_verified: bool = False
    """Whether at least two friends vouch for `account`, and none contradicts them."""


@dataclass(frozen=True, slots=True)
class Step:
    """A person on a search's chain, as far as the searcher knows them."""

    similarity: int
    """How many of the query's terms they match."""
    utility: float
    """The chain's trust, from 0 to 1. Each link beyond the first is rounded."""
    score: float
    """Gompertz(utility) times similarity."""
    hops: int
    first_hop: str
    """The id of the friend who begins the chain."""


@dataclass(frozen=True, slots=True)
class Match(Step):
    peer_id: str
    name: str
    matched_terms: list[str] = field(default_factory=list)
    """As the searcher typed them."""
    match_id: str = ""
    """Empty if the name matched on this device."""
    is_requested: bool = False
    """Whether the user has already asked them to be friends."""
    account: str | None = None
    avatar_url: str | None = None
    account_verified: bool = False


@dataclass(frozen=True, slots=True)
class UnnamedMatch(Step):
    match_id: str
    """For `reveal_match`."""
    matched_terms: list[str]
    is_requested: bool = False
    """Whether the user has already asked who this is."""


@dataclass(frozen=True, slots=True)
class Found:
    matches: list[Match]
    """Named people who are not friends, best first."""
    friends: list[Match]
    """Friends who match, best first."""
    asked: int
    """How many people have answered."""
    unreachable: int
    """How many answers are missing: those that were awaited, plus `refused`."""
    hidden: int
    """Matches omitted because they are dismissed or blocked."""
    unnamed: int
    """How many further matches there are: without a name, or past `limit`."""
    recommenders: list[Step]
    """Those who forwarded the query, in the order of selection."""
    unnamed_matches: list[UnnamedMatch] = field(default_factory=list)
    """The best hundred."""
    search_id: str = ""
    query: str | dict[str, list[str]] = ""
    terms: list[str] = field(default_factory=list)
    """The terms of the query. A full match has them all."""
    awaited: int = 0
    """Answers that may still arrive. A person is counted for each chain that awaits them."""
    refused: int = 0
    """Requests that a peer refused, because of a quota or its consent."""
    is_finished: bool = True
    is_cancelled: bool = False
    started_at: float = 0
    expires: float = 0
    """When the search stops gathering answers."""


@dataclass(frozen=True, slots=True)
class Envelope:
    account: str
    """The recipient."""
    data: bytes


@dataclass(frozen=True, slots=True)
class ImportReport:
    added: list[str]
    removed: list[str]
    skipped: dict[str, str]
    """The entries that were not imported, each with the reason."""


@dataclass(frozen=True, slots=True)
class AccountStatus:
    account: str
    peer_id: str | None
    """None until the account has answered, as with one that does not run the plugin."""
    listed: bool
    """Whether it is in the contact list, or was added by a friend request."""
    dismissed: bool
    """Whether the user has unfriended or dismissed it since it was last listed."""
    blocked: bool
