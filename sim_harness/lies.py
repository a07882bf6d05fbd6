"""Built-in message rewriters that simulate a dishonest peer."""

import random
from collections.abc import Callable, Iterable

import numpy as np
from msgspec.structs import replace

from commonfinder.plugin.algorithms import coordinates
from commonfinder.plugin.crypto import tags
from commonfinder.plugin.wire.search import SearchBatch
from commonfinder.plugin.wire.suggestions import CardResponse, DigestUpdate
from commonfinder.plugin.wire.training import CoordinateUpdate, SampleResponse
from commonfinder.transport import Message

Lie = Callable[[Message, random.Random], Iterable[Message]]


def _drop_responses(message: Message, rng: random.Random) -> list[Message]:
    """Drop every response to a card, sample or search request."""
    return [] if isinstance(message, CardResponse | SampleResponse | SearchBatch) else [message]


def _fabricate_tags(message: Message, rng: random.Random) -> list[Message]:
    """Replace a digest's tags with random ones, and claim a friend count of 1 for its weight."""
    if not isinstance(message, DigestUpdate):
        return [message]
    random_tags = tags.pack(tags.to_set(tags.unpack(rng.randbytes(len(message.added)))))
    return [replace(message, added=random_tags, is_snapshot=True, friend_count=(1).to_bytes(2))]


def _randomize_coordinate(message: Message, rng: random.Random) -> list[Message]:
    """Randomize a coordinate's direction. Its norm is preserved, so that it stays in range."""
    if not isinstance(message, CoordinateUpdate):
        return [message]
    norm = np.linalg.norm(coordinates.dequantise(coordinates.unpack(message.coordinate)))
    direction = np.array([rng.gauss() for _ in range(coordinates.DIMENSIONS)], np.float32)
    direction *= norm / np.linalg.norm(direction)
    return [CoordinateUpdate(coordinates.pack(coordinates.quantise(direction)))]


LIES: dict[str, Lie] = {
    "unhelpful": _drop_responses,
    "made-up tags": _fabricate_tags,
    "random coordinates": _randomize_coordinate,
}
