"""Messages that carry filters, digests and cards."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from ..crypto import bloom
from ..crypto.tags import TAG_BYTES, PackedTags, validate_sets
from ..limits import MAX_FRIENDS
from .fields import FilterSlice, Fingerprint, Message, Revision, Secret, Serial
from .threshold_cards import CardEntry, SealedCard

MAX_REQUESTED_CARDS = 256
MAX_PICKS = 256
PICK_DTYPE = np.dtype([("tag", "<u8"), ("score", "<f2")])

# Two bytes, big-endian. The size of a msgpack integer would vary with the sender's friend count.
_FixedCount = Annotated[bytes, Meta(min_length=2, max_length=2)]


class Subscription(Message, tag=20):
    digest_width: Annotated[int, Meta(ge=1, le=MAX_FRIENDS)]
    includes_filter: bool


class FilterUpdate(Message, tag=21):
    opening: Secret
    slices: Annotated[
        tuple[FilterSlice | None, ...], Meta(min_length=1, max_length=bloom.MAX_SLICES)
    ]
    """None for a slice that the receiver holds."""

    def __post_init__(self) -> None:
        for filter_slice in filter(None, self.slices):
            bloom.validate_slice(filter_slice)


class DigestUpdate(Message, tag=22):
    friend_count: _FixedCount
    omitted_count: _FixedCount
    is_truncated: bool
    is_snapshot: bool
    added: PackedTags
    removed: PackedTags
    is_incomplete: bool = False
    """Whether the sender has added someone who has not answered yet."""

    def __post_init__(self) -> None:
        validate_sets(self.added, self.removed)


class RerankRequest(Message, tag=23):
    """Requests a digest and a `PickList` that are selected by the current coordinates."""

    revision: Revision
    pick_count: Annotated[int, Meta(ge=0, le=MAX_PICKS)]


class PickList(Message, tag=24):
    picks: Annotated[bytes, Meta(max_length=MAX_PICKS * PICK_DTYPE.itemsize)]
    """Tags from the digest, each with its coordinate score."""

    def __post_init__(self) -> None:
        if not np.isfinite(np.frombuffer(self.picks, PICK_DTYPE)["score"]).all():
            raise ValueError("pick score is not finite")


class ConfirmationRequest(Message, tag=25):
    """The set of tags for which the receiver reports whether it lists them."""

    is_snapshot: bool
    added: PackedTags
    removed: PackedTags

    def __post_init__(self) -> None:
        validate_sets(self.added, self.removed)


class ConfirmationResponse(Message, tag=26):
    fingerprint: Fingerprint
    """Of the requested set."""
    listed: Annotated[bytes, Meta(max_length=MAX_FRIENDS // 8)]
    """One bit for each requested tag."""


class CardRequest(Message, tag=27):
    serial: Serial
    tags: Annotated[bytes, Meta(max_length=MAX_REQUESTED_CARDS * TAG_BYTES)]

    def __post_init__(self) -> None:
        validate_sets(self.tags)


class CardResponse(Message, tag=28):
    """The requested cards, and renewals of those requested earlier."""

    serial: Serial
    """Of the latest request that the sender has processed."""
    cards: Annotated[list[CardEntry], Meta(max_length=MAX_FRIENDS)]
    sealed_cards: Annotated[tuple[SealedCard, ...], Meta(max_length=MAX_FRIENDS)] = ()


class FilterRequest(Message, tag=72):
    """Requests the filter once. A stranger may send it."""


class FilterResponse(Message, tag=73):
    """Without slices it is a refusal, which is identical for every cause."""

    opening: Secret | None
    slices: Annotated[tuple[FilterSlice, ...], Meta(max_length=bloom.MAX_SLICES)]

    def __post_init__(self) -> None:
        for filter_slice in self.slices:
            bloom.validate_slice(filter_slice)
