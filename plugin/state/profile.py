"""Every table of a profile. A new table is declared in `Profile.__init__`."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from ..algorithms.trust import Quality
from ..crypto.hashing import derive_bytes
from ..errors import ProfileDamagedError
from ..limits import SECRET_BYTES
from ..wire.cards import skip_verification
from ..wire.friendship import RoutedMessage
from ..wire.search import SearchMessage
from ..wire.suggestions import CardRequest, RerankRequest, Subscription
from ..wire.training import Sample, SampleRequest
from . import records, search_records
from .records import LocalIdentity
from .table import Table

Change = tuple[str, str, bytes | None]
"""A kind, a key, and the encoded value or None for a deletion."""

_IDENTITY_KIND, _BACKUP_KIND = "me", "backup"
_encode = msgspec.msgpack.Encoder().encode
BACKUP_MARKER: Change = _BACKUP_KIND, _BACKUP_KIND, _encode(True)
FORMAT_RECORD: Change = "format", "version", _encode(2)


def create_initial_records(
    name: str, random: Callable[[int], bytes], seed: bytes | None
) -> list[Change]:
    def create_secret(label: bytes) -> bytes:
        """A profile created again from the app's key can read what the earlier one sent."""
        return (
            derive_bytes(b"cf2/profile/", label, seed, size=SECRET_BYTES)
            if seed
            else random(SECRET_BYTES)
        )

    identity = LocalIdentity(
        seed=seed or random(32),
        name=name,
        witness_key=random(SECRET_BYTES),
        listing_key=create_secret(b"listing"),
        pad_key=create_secret(b"padding"),
        filter_opening=random(SECRET_BYTES),
        prekey_secret=random(32),
    )
    return [FORMAT_RECORD, (_IDENTITY_KIND, _IDENTITY_KIND, _encode(identity))]


class Profile:
    """Tables are keyed by peer id unless stated otherwise."""

    def __init__(self, read_kind: Callable[[str], Iterable[tuple[str, bytes]]]) -> None:
        self.tables: dict[str, Table[Any]] = {}
        self._dirty_keys: dict[tuple[str, str], None] = {}

        def load[Value](kind: str, value_type: type[Value]) -> Table[Value]:
            decode = msgspec.msgpack.Decoder(value_type).decode
            try:
                with skip_verification():
                    rows = {key: decode(value) for key, value in read_kind(kind)}
            except msgspec.DecodeError:
                raise ProfileDamagedError(f"profile has an unreadable {kind} record") from None
            table = self.tables[kind] = Table(kind, rows, self._dirty_keys)
            return table

        self._identities = load(_IDENTITY_KIND, LocalIdentity)
        if _IDENTITY_KIND not in self._identities:
            raise ProfileDamagedError("profile has no identity record")
        self.identity = self._identities[_IDENTITY_KIND]
        self.backup_marker = load(_BACKUP_KIND, bool)
        """Not empty until a backup, or a profile restored from one, is first started."""

        # The user's decisions.
        self.contacts = load("contact", records.Contact)
        self.blocked = load("blocked", float)
        self.block_revisions = load("block-revision", int)
        """By deny tag: positive for a block, and negative for an unblock."""
        self.dismissed = load("dismissed", float)
        self.accounts = load("account", records.Account)
        """By account."""
        self.suspended = load("suspended", tuple[bool, int])
        """The private mark and its revision, for each friend whom an import removed."""
        self.nicknames = load("nickname", str)
        self.preferences = load("preference", str)
        self.secrets = load("secret", str)
        self.trust_values = load("trust", Quality)
        self.attributes = load("attributes", list[str])

        # Delivery.
        self.inbound = load("inbound", records.InboundState)
        self.outbound = load("outbound", records.OutboundState)
        self.fragments = load("fragment", bytes)
        """By peer id and fragment index."""
        self.capabilities = load("capabilities", dict[str, tuple[bytes, bytes]])
        """By mailbox: the id and label of each capability that is registered there."""

        # Friendship.
        self.ended_revisions = load("ended", int)
        """The last revision granted to each former friend. Older tokens are not recognised."""
        self.last_seen = load("last-seen", float)
        self.recovery_requests = load("recovery-request", int)
        self.excluded_names = load("name", str)
        """The last known names of blocked and dismissed people."""
        self.invites = load("invite", records.OpenInvite)
        """By token hash."""
        self.requests = load("request", records.PendingRequest)
        self.declined_requests = load("declined", records.DeclinedRequest)
        self.ignored_until = load("ignored", float)
        """By the id of a handled request, or of a declined person."""
        self.routes = load("route", records.Route)
        """By route id."""
        self.match_routes = load("matched", records.MatchRoute)
        self.queued_messages = load("post", records.QueuedMessage[RoutedMessage])
        self.received_message_ids = load("received-messages", list[int])

        # Suggestions.
        self.local_filter = load("own-filter", records.LocalFilter)
        self.filters = load("filter", records.RemoteFilter)
        self.mutual_bits = load("mutual", bytes)
        """Mutual friends as a bit set of contact indices. Recomputing takes a hash a pair."""
        self.subscriptions = load("subscription", Subscription)
        self.rerank_requests = load("rerank-request", RerankRequest)
        self.scoring_coordinates = load("scoring-coordinate", records.ScoringCoordinate)
        self.digests = load("digest", records.Digest)
        self.digest_pages = load("pages", int)
        self.friend_tags = load("own-tag", int)
        """The tags of the friends in the local filter. Any other friend's tag is treated as a
        stranger's until its card arrives, because skipping it would reveal the friendship."""
        self.picks = load("picked", records.Picks)
        self.confirmation_requests = load("confirmation-request", bytes)
        self.confirmations = load("confirmation", records.Confirmation)
        self.cards = load("card", records.CachedCard)
        """By tag."""
        self.card_reports = load("card-report", dict[str, records.CardReport])
        """By tag, and then by friend."""
        self.excluded_tags = load("excluded-tag", int)
        """The tags of excluded people whose cards are not cached."""
        self.sent_cards = load("cards-given", dict[str, tuple[int, bytes]])
        """By the owner of each card that a friend follows: its expiry, and its item id's salt."""
        self.sent_card_requests = load("sent-card-request", records.SentCardRequest)
        self.received_card_requests = load("received-card-request", CardRequest)

        # Training.
        self.training = load("learned", records.TrainingState)
        self.coordinates = load("coordinate", bytes)
        self.samples = load("samples", list[Sample])
        self.sample_groups = load("sample-groups", list[records.SampleGroup])
        self.sent_sample_requests = load("sent-samples-request", records.SentSampleRequest)
        self.received_sample_requests = load("received-samples-request", SampleRequest)

        # Search.
        self.searches = load("search", search_records.SearchJob)
        self.search_visits = load("search-visit", search_records.SearchVisit)
        """Both by search id."""
        self.reveals = load("reveal", search_records.Reveal)
        """By match id."""
        self.search_messages = load("search-message", records.QueuedMessage[SearchMessage])
        self.received_search_ids = load("received-search-messages", list[int])

        # Quotas.
        self.card_usage = load("card-ration", records.QuotaUsage)
        self.scoring_usage = load("scoring-usage", records.QuotaUsage)
        self.forwarding_usage = load("post-ration", records.QuotaUsage)
        self.training_usage = load("fast-rounds", records.QuotaUsage)
        self.query_usage = load("search-ration", records.QuotaUsage)
        self.expansion_usage = load("expansion-ration", records.QuotaUsage)
        self.total_expansion_usage = load("expansions-ration", records.QuotaUsage)
        self.search_sent_usage = load("search-sent-bytes", records.QuotaUsage)
        self.search_received_usage = load("search-received-bytes", records.QuotaUsage)

    def mark_identity_dirty(self) -> None:
        self._identities.mark_dirty(_IDENTITY_KIND)

    def mark_deferred_dirty(self) -> None:
        for table in self.tables.values():
            for key in table.deferred_keys:
                table.mark_dirty(key)
            table.deferred_keys.clear()

    @property
    def is_dirty(self) -> bool:
        return bool(self._dirty_keys)

    def encode_changes(self) -> list[Change]:
        return [
            (kind, key, _encode(self.tables[kind][key]) if key in self.tables[kind] else None)
            for kind, key in self._dirty_keys
        ]

    def mark_saved(self) -> None:
        self._dirty_keys.clear()
