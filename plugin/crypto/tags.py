"""Tags: 8-byte pseudonyms that identify one user (the subject) to one requester only.

A tag set is a sorted array without duplicates, so its order leaks no information.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from ..limits import MAX_FRIENDS, SECRET_BYTES
from .hashing import apply_aes, derive_bytes

TAG_BYTES = 8
DENY_PADDING = 16

Tags = NDArray[np.uint64]
PackedTags = Annotated[bytes, Meta(max_length=MAX_FRIENDS * TAG_BYTES)]


class Listing(NamedTuple):
    """The values needed to compute a subject's tags."""

    listing_key: bytes
    subject_key: bytes
    deny_set: Tags


def derive_subject_key(peer_id: str) -> bytes:
    return derive_bytes(b"cf1/subject/", peer_id.encode(), size=SECRET_BYTES)


def _derive_requester_blocks(requester_ids: Iterable[str]) -> bytes:
    """Return two AES blocks per requester: the inputs for the opening and for the deny tag."""
    return b"".join([derive_bytes(b"cf1/asker/", id_.encode(), size=32) for id_ in requester_ids])


def derive_opening(listing_key: bytes, requester_id: str) -> bytes:
    return apply_aes(listing_key, _derive_requester_blocks([requester_id]))[:SECRET_BYTES]


def compute_tag(opening: bytes, subject_id: str) -> int:
    return int(unpack(apply_aes(derive_subject_key(subject_id), opening))[0] ^ unpack(opening)[0])


def compute_tag_matrix(requester_ids: Sequence[str], listings: Sequence[Listing]) -> Tags:
    """Return a (requesters, listings) tag matrix, with 0 where the subject denies the requester."""
    blocks = _derive_requester_blocks(requester_ids)
    secrets = unpack(b"".join([apply_aes(listing.listing_key, blocks) for listing in listings]))
    secrets = secrets.reshape(len(listings), len(requester_ids), 4)
    openings = np.ascontiguousarray(secrets[:, :, :2])
    pairs = zip(listings, openings, strict=True)
    encrypted = [apply_aes(listing.subject_key, row.tobytes()) for listing, row in pairs]
    result = unpack(b"".join(encrypted)).reshape(openings.shape)[:, :, 0] ^ openings[:, :, 0]
    for listing, row, deny_tags in zip(listings, result, secrets[:, :, 2], strict=True):
        row[contains_each(deny_tags, listing.deny_set)] = 0
    return result.T


def _compute_deny_tags(listing_key: bytes, peer_ids: Iterable[str]) -> Tags:
    return unpack(apply_aes(listing_key, _derive_requester_blocks(peer_ids)))[2::4]


def compute_deny_set(listing_key: bytes, blocked_ids: Iterable[str]) -> Tags:
    return to_set(_compute_deny_tags(listing_key, blocked_ids))


def derive_deny_padding(pad_key: bytes, start: int, end: int) -> Tags:
    slots = [index.to_bytes(2) for index in range(start, end)]
    dummies = [derive_bytes(b"cf1/deny-pad/", pad_key, slot, size=TAG_BYTES) for slot in slots]
    return to_set(unpack(b"".join(dummies)))


def pad_deny_set(deny_set: Tags, pad_key: bytes) -> bytes:
    """Pack `deny_set` with deterministic dummy tags that hide its size."""
    size = max(1, -(-len(deny_set) // DENY_PADDING)) * DENY_PADDING
    return pack(merge_sets(deny_set, derive_deny_padding(pad_key, len(deny_set), size)))


def are_denied(listing_key: bytes, packed_deny_set: bytes, peer_ids: Sequence[str]) -> list[bool]:
    """Return, for each of `peer_ids`, whether the owner of `listing_key` has blocked it."""
    deny_tags = _compute_deny_tags(listing_key, peer_ids)
    return [*map(bool, contains_each(deny_tags, unpack(packed_deny_set)))]


def pack(tags: Tags) -> bytes:
    return tags.astype("<u8", copy=False).tobytes()


def unpack(packed: bytes) -> Tags:
    return np.frombuffer(packed, "<u8")


def validate_sets(*sets: bytes) -> None:
    """Reject a malformed packed set: a duplicate tag would count its sender twice."""
    for tags in map(unpack, filter(None, sets)):
        if not tags[0] or np.count_nonzero(tags[1:] <= tags[:-1]):
            raise ValueError(f"set of {len(tags)} tags is not nonzero and strictly increasing")


def to_set(tags: Tags) -> Tags:
    """Sort and deduplicate `tags`. Two colluding users can choose keys that yield the same tag."""
    sorted_tags = np.sort(tags)
    is_duplicate = sorted_tags[1:] == sorted_tags[:-1]
    return np.delete(sorted_tags, is_duplicate.nonzero()[0]) if is_duplicate.any() else sorted_tags


def contains_each(queries: Tags, tags: Tags) -> NDArray[np.bool_]:
    """Return, for each of `queries` (in any order), whether the set `tags` contains it."""
    if not len(tags):
        return np.zeros(len(queries), np.bool_)
    result: NDArray[np.bool_] = tags.take(tags.searchsorted(queries), mode="clip") == queries
    return result


def subtract_sets(tags: Tags, removed: Tags) -> Tags:
    return tags[~contains_each(tags, removed)]


def merge_sets(tags: Tags, added: Tags) -> Tags:
    return to_set(np.concatenate((tags, added)))


def apply_delta(before: bytes, added: bytes, removed: bytes) -> bytes:
    """Return the updated packed set, truncated to `MAX_FRIENDS` tags."""
    retained = subtract_sets(unpack(before), unpack(removed))
    return pack(merge_sets(retained, unpack(added))[:MAX_FRIENDS])


def to_table_key(tag: int) -> str:
    """Format `tag` as the key of a stored record."""
    return hex(tag)
