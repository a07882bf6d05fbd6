"""The current value of a topic, and how its deltas are computed."""

from collections.abc import Callable
from hashlib import blake2b
from typing import NamedTuple

import msgspec
import numpy as np

from ..crypto import tags
from ..limits import HOUR
from ..state.records import SentTopic
from ..wire.fields import Message
from .payload import MAX_BASE_COUNT, Entry

_encode = msgspec.msgpack.Encoder().encode


class Delta(NamedTuple):
    """The items to send, as packed sets."""

    is_snapshot: bool
    added: bytes
    removed: bytes


class Publication(NamedTuple):
    version: int
    build_message: Callable[[Delta], Message]
    """Called when an envelope is sealed."""
    items: bytes = b""
    """For a value that is a set: 8-byte ids of its members, as a packed set of tags."""
    is_urgent: bool = True
    """Otherwise it is not retransmitted, and is sent at once only on a live link."""
    is_default: bool = False
    """Whether the receiver assumes this value until it is sent another."""
    background_seconds: float = 6 * HOUR
    """Unless it is urgent or there is a link, it waits this long after the previous envelope."""


def compute_version(value: object) -> int:
    return int.from_bytes(blake2b(_encode(value), digest_size=4).digest())


def compute_members_version(header: object, items: bytes) -> int:
    return compute_version((header, items))


def compute_item_id(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest())


def publish_message(
    message: Message, *, is_urgent: bool = True, is_default: bool = False
) -> Publication:
    return Publication(compute_version(message), lambda _: message, b"", is_urgent, is_default)


def publish_members[Member](
    members: dict[int, Member],
    build_message: Callable[[list[Member]], Message],
    *,
    header: object = None,
    is_urgent: bool = True,
) -> Publication:
    """Publish `members`, keyed by item id, to a receiver that needs only the additions."""
    items = tags.pack(np.array(sorted(members), np.uint64))
    return Publication(
        compute_members_version(header, items),
        lambda delta: build_message([members[key] for key in tags.unpack(delta.added).tolist()]),
        items,
        is_urgent,
        is_default=not members and not header,
    )


def build_entry(
    publication: Publication, sent: SentTopic, sequence: bytes, *, is_cumulative: bool
) -> Entry:
    """Build the entry for `publication`, and record it in `sent`.

    A cumulative entry applies whichever of the unacknowledged earlier entries have arrived.
    """
    has_changed = publication.version != sent.version
    bases = (*sent.bases, sent.version) if has_changed else sent.bases
    delta = Delta(True, publication.items, b"")
    entry_bases: tuple[int, ...] = ()
    changed_items: bytes | None = None
    if publication.items and not sent.is_lost:
        items = tags.unpack(publication.items)
        difference = np.setxor1d(items, tags.unpack(sent.items), assume_unique=True)
        if sent.changed_items is not None and len(bases) <= MAX_BASE_COUNT:
            changed_items = tags.pack(tags.merge_sets(tags.unpack(sent.changed_items), difference))
        if not is_cumulative or changed_items is not None:
            selected = tags.unpack(changed_items or b"") if is_cumulative else difference
            is_added = tags.contains_each(selected, items)
            if is_added.sum() < len(items):
                delta = Delta(False, tags.pack(selected[is_added]), tags.pack(selected[~is_added]))
                entry_bases = bases if is_cumulative else bases[-1:]
    if has_changed or sent.is_lost or not sent.sequence:
        sent.is_urgent = publication.is_urgent or (sent.is_urgent and bool(sent.sequence))
        sent.sequence = sequence
    sent.version, sent.items, sent.is_lost = publication.version, publication.items, False
    sent.changed_items, sent.bases = changed_items, bases[-MAX_BASE_COUNT:]
    return Entry(publication.build_message(delta), publication.version, entry_bases)
