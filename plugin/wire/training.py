"""Messages that carry coordinates and training samples."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from ..algorithms.sampling import GROUP_SIZE, MAX_GROUPS_PER_FRIEND
from ..crypto.tags import TAG_BYTES, validate_sets
from .fields import Compound, Message, PackedCoordinate, Serial

MAX_CARD_QUERIES = 256
CARD_QUERY_DTYPE = np.dtype([("tag", "<u8"), ("checksum", "<u2")])

_Checksum = Annotated[int, Meta(ge=0, lt=1 << 16)]


class CoordinateUpdate(Message, tag=40):
    coordinate: PackedCoordinate


class SampleRequest(Message, tag=41):
    serial: Serial
    held_checksums: Annotated[tuple[_Checksum, ...], Meta(max_length=MAX_GROUPS_PER_FRIEND)] | None
    """Of the samples that the sender holds from the receiver. None requests no samples."""
    card_queries: Annotated[bytes, Meta(max_length=MAX_CARD_QUERIES * CARD_QUERY_DTYPE.itemsize)]
    """The tags of cards that came with a coordinate, each with that coordinate's checksum."""

    def __post_init__(self) -> None:
        np.frombuffer(self.card_queries, CARD_QUERY_DTYPE)


class Sample(Compound):
    """The mean coordinate of a group of the sender's friends."""

    tags: Annotated[bytes, Meta(min_length=TAG_BYTES, max_length=GROUP_SIZE * TAG_BYTES)]
    coordinate: PackedCoordinate

    def __post_init__(self) -> None:
        validate_sets(self.tags)


class SampleResponse(Message, tag=42):
    serial: Serial
    samples: Annotated[list[Sample | None], Meta(max_length=MAX_GROUPS_PER_FRIEND)]
    """None for a sample that the receiver holds at the same index."""
    card_coordinates: Annotated[list[PackedCoordinate | None], Meta(max_length=MAX_CARD_QUERIES)]
    """One for each query: None if it is unchanged, and empty unless its owner is public."""


class CoordinateRequest(Message, tag=74):
    """A stranger may send it."""


class CoordinateResponse(Message, tag=75):
    coordinate: PackedCoordinate
    """Empty for a refusal."""
