"""The keyed Dynamic Bloom Filter (CommonFinder, section 6.1, with secret keys instead of ids).

An entry is a one-way hash of the filter's salt and a friend's witness key, so that key is required
to insert the friend or to test for membership.
"""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from ..limits import MAX_FRIENDS, SECRET_BYTES
from .hashing import apply_aes, derive_bytes

SLICE_CAPACITY = 100
SLICE_BITS = 4096
PROBE_COUNT = 28
SLICE_BYTES = SLICE_BITS // 8
MAX_SLICES = MAX_FRIENDS // SLICE_CAPACITY
# A full slice has 2,028 +/- 18 bits set. At this limit the false positive rate reaches 3e-8.
MAX_SET_BITS = 2200

Filter = tuple[bytes, Sequence[bytes]]
"""A salt and the filter's slices."""


def derive_salt(opening: bytes, owner_id: str) -> bytes:
    """Commit to `owner_id`, so that a peer cannot present another peer's filter as its own."""
    return derive_bytes(b"cf1/salt/", opening, owner_id.encode(), size=SECRET_BYTES)


def bind_witness(key: bytes, owner_id: str) -> bytes:
    """Bind `key` to `owner_id`, so that a peer cannot match an entry with another peer's key."""
    return key + owner_id.encode()


def expand_witnesses(keys: Iterable[bytes]) -> bytes:
    """Hash each `bind_witness` result to four secret AES blocks, reusable across filters."""
    return b"".join([blake2b(b"cf1/witness/" + key).digest() for key in keys])


def _compute_probes(witnesses: bytes, salts: Sequence[bytes]) -> NDArray[np.uint16]:
    """Return bit indices of shape (salts, witnesses, 32). The first `PROBE_COUNT` are used."""
    encrypted = np.frombuffer(b"".join([apply_aes(salt, witnesses) for salt in salts]), "<u2")
    probes: NDArray[np.uint16] = encrypted.reshape(len(salts), -1) ^ np.frombuffer(witnesses, "<u2")
    probes &= SLICE_BITS - 1
    return probes.reshape(len(salts), -1, 32)


def build_slice(keys: Sequence[bytes], salt: bytes, pad_key: bytes, index: int) -> bytes:
    """Build slice `index`, padded with deterministic dummy keys to hide the length of `keys`."""
    slots = range(index * SLICE_CAPACITY + len(keys), (index + 1) * SLICE_CAPACITY)
    dummies = [pad_key + slot.to_bytes(2) for slot in slots]
    bits = np.zeros(SLICE_BITS, np.bool_)
    bits[_compute_probes(expand_witnesses([*keys, *dummies]), [salt])[..., :PROBE_COUNT]] = True
    return np.packbits(bits, bitorder="little").tobytes()


def count_slices(member_count: int) -> int:
    return max(1, -(-member_count // SLICE_CAPACITY))


def validate_slice(slice_: bytes) -> None:
    """Reject a slice with too many bits set: an all-ones slice would match every witness."""
    if (bit_count := int.from_bytes(slice_).bit_count()) > MAX_SET_BITS:
        raise ValueError(f"filter slice has {bit_count} bits set; the limit is {MAX_SET_BITS}")


def match_witnesses(filters: Sequence[Filter], witnesses: bytes) -> NDArray[np.bool_]:
    """Return a (filters, witnesses) membership matrix. `witnesses` is from `expand_witnesses`."""
    probes = _compute_probes(witnesses, [salt for salt, _ in filters])
    slice_rows = np.array([row for row, (_, slices) in enumerate(filters) for _ in slices], np.intp)
    packed = np.frombuffer(b"".join([part for _, slices in filters for part in slices]), np.uint8)
    bits = np.unpackbits(packed, bitorder="little")
    offsets = np.arange(0, len(bits), SLICE_BITS)[:, None]
    # The first four probes, read as one word, reject 15 of every 16 non-members.
    first_probes = probes.view("<u8")[slice_rows, :, 0].view("<u2") + offsets
    hits, columns = (bits.take(first_probes).view("<u4") == 0x01010101).nonzero()
    rows = slice_rows[hits]
    is_match = bits.take(probes[rows, columns, 4:PROBE_COUNT] + offsets[hits]).all(axis=1)
    matches = np.zeros(probes.shape[:2], np.bool_)
    matches[rows[is_match], columns[is_match]] = True
    return matches
