"""The stored records of searches: the user's own, and those that pass through this peer."""

from msgspec import field

from ..algorithms.trust import Quality
from ..algorithms.waves import SearchNode, Strategy
from ..wire.search import SearchQuery
from ..wire.search_sealing import Progress
from .records import Record


class SearchOptions(Record):
    limit: int
    strategy: Strategy
    budget: int | None
    max_hops: int
    weights: Quality


class SentExpansion(Record):
    """A request to one recommender. Its index in the job is its serial."""

    node_index: int
    first_hop: str
    path: tuple[int, ...]
    links: tuple[Quality, ...]
    probed_indices: tuple[int, ...] = ()
    """The matches that may be reached again through this recommender, by a better chain."""
    is_offline: bool = False
    progress: Progress | None = None
    """From the recommender's latest report."""
    is_refused: bool = False
    answer_count: int = 0


class SearchJob(Record):
    typed_query: str | dict[str, list[str]]
    options: SearchOptions
    secret: bytes
    """The one-time keys derive from it."""
    query: SearchQuery
    started_at: float
    local_ids: list[str]
    """The people whose names matched on this device."""
    nodes: list[SearchNode]
    offline_wave_at: float
    """When a wave last went through a friend who was offline."""
    expansions: list[SentExpansion] = field(default_factory=list)
    pinned_indices: list[int] = field(default_factory=list)
    """The matches past `limit` whose names the user asked for."""
    answer_count: int = 0
    refused_count: int = 0
    is_finished: bool = False
    is_cancelled: bool = False
    is_detached: bool = False
    """Whether `Peer.search` has returned its result."""


class Reveal(Record):
    """The user's card is on its way to an unnamed match."""

    request_id: bytes
    route_id: str
    expires: int
    peer_id: str = ""
    """Set once the match has answered."""


class Expansion(Record):
    """This peer's work as a recommender."""

    previous_hop: str
    serial: int
    hop_count: int
    searcher_key: bytes
    candidate_ids: list[str]
    awaited_ids: set[str]
    unreported_answers: dict[str, bytes] = field(default_factory=dict)
    searchable_ids: set[str] = field(default_factory=set)
    """The senders of `unreported_answers` who were searchable when they answered."""
    is_report_due: bool = True
    report_count: int = 0
    refused_count: int = 0
    forwarded_count: int = 0
    forwarded_ids: set[str] = field(default_factory=set)
    """The candidates who may send reports."""


class SearchVisit(Record):
    """Someone else's search that has reached this peer."""

    expires: float
    is_direct: bool = False
    """Whether the searcher is a friend who has asked directly."""
    profile_version: int = 0
    """Of the consent, name and attributes that its latest answer discloses."""
    private_keys: dict[str, bytes] = field(default_factory=dict)
    """The one-time key of the answer to each friend who sent the query."""
    link_tokens: dict[int, bytes] = field(default_factory=dict)
    """By hop class."""
    is_revealed: bool = False
    expansion: Expansion | None = None
