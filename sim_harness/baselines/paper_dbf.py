"""CommonFinder's filter as published (section 6.1). Not private: a baseline for the audit."""

import math
from collections.abc import Sequence
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray

SLICE_BITS, SLICE_CAPACITY = 2000, 100
PROBE_COUNT = round(SLICE_BITS / SLICE_CAPACITY * math.log(2))

Probes = NDArray[np.intp]


def compute_probes(ids: Sequence[bytes]) -> Probes:
    """Return one row of bit indices per id. The hash is unkeyed, so anyone can compute them."""
    digests = b"".join(shake_128(id_).digest(4 * PROBE_COUNT) for id_ in ids)
    words = np.frombuffer(digests, "<u4")
    return np.asarray(words.reshape(-1, PROBE_COUNT) % SLICE_BITS, np.intp)


def build_filter(members: Probes) -> NDArray[np.bool_]:
    slices = np.zeros((math.ceil(len(members) / SLICE_CAPACITY), SLICE_BITS), np.bool_)
    slices[np.arange(len(members))[:, None] // SLICE_CAPACITY, members] = True
    return slices


def contains_each(slices: NDArray[np.bool_], candidates: Probes) -> NDArray[np.bool_]:
    """Test each of `candidates`. Testing every known id enumerates the filter's members."""
    return np.asarray(slices[:, candidates].all(axis=2).any(axis=0))
