"""Messages of a search. Each travels one hop, between friends, in a `SearchBatch`."""

from typing import Annotated

from msgspec import Meta

from ..crypto import similarity, tags
from ..crypto.hashing import derive_bytes
from ..limits import DAY, MAX_BLOCKED, SECRET_BYTES
from .fields import Compound, Message, PublicKey, Secret
from .friendship import ROUTE_ID_BYTES
from .search_sealing import MAX_ANSWER_BYTES, MAX_CANDIDATES, MAX_REPORT_BYTES, REVEAL_BYTES

MAX_HOPS = 6
MAX_SEARCH_BATCH = 256
DEEP_HOP_CLASS = 3
MAX_PROBES = similarity.QUERY_SIZES[0]
SEARCH_LIFETIME = 7 * DAY
"""How long a search gathers answers."""
SEARCH_RETENTION = 14 * DAY
"""How long each hop keeps its part, so that the user can still ask who a match is."""

_Serial = Annotated[int, Meta(ge=0, lt=256)]
_Path = Annotated[
    tuple[Annotated[int, Meta(ge=0, lt=MAX_CANDIDATES)], ...], Meta(max_length=MAX_HOPS - 1)
]
_Points = Annotated[bytes, Meta(max_length=similarity.QUERY_SIZES[-1] * similarity.POINT_BYTES)]


class SearchQuery(Compound, tag=0):
    """Asks the receiver for a `SearchAnswer`."""

    public_key: PublicKey
    blinded: _Points
    is_text: bool
    hop_class: Annotated[int, Meta(ge=1, le=DEEP_HOP_CLASS)] = 1
    """The receiver's distance from the searcher: 1, 2, or 3 for any greater one."""
    probes: Annotated[bytes, Meta(max_length=MAX_PROBES * similarity.POINT_BYTES)] = b""
    """A second blinded query, for the link tokens of the best matches so far."""

    def __post_init__(self) -> None:
        similarity.validate_query(self.blinded)
        if self.probes:
            similarity.validate_query(self.probes)

    @property
    def search_id(self) -> bytes:
        """A hash, so that no hop can use the id with another key or query."""
        parts = self.public_key, bytes([self.is_text]), self.blinded
        return derive_bytes(b"cf2/search-id/", *parts, size=SECRET_BYTES)


class SearchAnswer(Compound, tag=1):
    search_id: Secret
    sealed: Annotated[bytes, Meta(max_length=MAX_ANSWER_BYTES)]
    """Empty if the query was refused."""


class ExpandRequest(Compound, tag=2):
    """With an empty `path`, the receiver queries its friends. Otherwise it forwards this."""

    query: SearchQuery
    serial: _Serial
    hop_count: Annotated[int, Meta(ge=1, lt=MAX_HOPS)]
    """The receiver's distance from the searcher."""
    path: _Path

    def __post_init__(self) -> None:
        if (length := self.hop_count + len(self.path)) >= MAX_HOPS:
            raise ValueError(f"chain has {length + 1} hops; the limit is {MAX_HOPS}")

    @property
    def search_id(self) -> bytes:
        return self.query.search_id


class SearchReport(Compound, tag=3):
    """A recommender's batch of answers, on its way to the searcher."""

    search_id: Secret
    serial: _Serial
    sealed: Annotated[bytes, Meta(max_length=MAX_REPORT_BYTES)]
    """Empty if the `ExpandRequest` was refused."""


class RevealRequest(Compound, tag=4):
    """The searcher's card, sealed to the match at the end of `path`. It creates a route."""

    search_id: Secret
    path: _Path
    route_id: Annotated[bytes, Meta(min_length=ROUTE_ID_BYTES, max_length=ROUTE_ID_BYTES)]
    sealed: Annotated[bytes, Meta(min_length=REVEAL_BYTES, max_length=REVEAL_BYTES)]
    deny_set: Annotated[bytes, Meta(max_length=MAX_BLOCKED * tags.TAG_BYTES)]
    """The searcher's blocks, keyed by `route_id`. The last hop delivers to none of them."""

    def __post_init__(self) -> None:
        tags.validate_sets(self.deny_set)


SearchMessage = SearchQuery | SearchAnswer | ExpandRequest | SearchReport | RevealRequest


class SearchBatch(Message, tag=50):
    messages: Annotated[list[SearchMessage], Meta(max_length=MAX_SEARCH_BATCH)]
