"""Coordinate wire format: 32 signed bytes at a fixed scale (CommonFinder, section 5.4.2)."""

import numpy as np
from numpy.typing import NDArray

# Arrays are float32 for speed, but numpy's annotations lose the precision in arithmetic.
Floats = NDArray[np.floating]
Coordinates = NDArray[np.int8]

DIMENSIONS = 32
COORDINATE_BYTES = DIMENSIONS
STEPS_PER_UNIT = 24
# Sufficient for about 3,000 mutual friends. Random bytes have a length of 17 +/- 1.4.
MAX_LENGTH = 11.0

_INT8_MAX = 127
# Rounding lengthens a vector by at most half a step in each dimension.
_SAFE_LENGTH = MAX_LENGTH - DIMENSIONS**0.5 / (2 * STEPS_PER_UNIT)


def dot(left: Floats, right: Floats) -> Floats:
    """Return the dot product along the last axis."""
    return np.asarray(np.vecdot(left, right))


def clip_length(positions: Floats) -> Floats:
    """Scale down each position that exceeds the wire format's range, preserving its direction."""
    excess = np.maximum(
        np.sqrt(dot(positions, positions)) / _SAFE_LENGTH,
        np.abs(positions).max(axis=-1) * (STEPS_PER_UNIT / _INT8_MAX),
    )
    return np.asarray(positions / np.maximum(excess, 1)[..., None])


def quantise(positions: Floats) -> Coordinates:
    """Round `positions` to the wire format. The result always satisfies `is_in_range`."""
    return np.asarray(np.rint(clip_length(positions) * STEPS_PER_UNIT), np.int8)


def dequantise(coordinates: Coordinates) -> Floats:
    positions = coordinates.astype(np.float32)
    positions *= 1 / STEPS_PER_UNIT
    return positions


def is_in_range(coordinates: Coordinates) -> NDArray[np.bool_]:
    """Scores grow with length, so without `MAX_LENGTH` a malicious peer could always rank first."""
    positions = dequantise(coordinates)
    return np.asarray(dot(positions, positions) <= MAX_LENGTH**2)


def pack(coordinate: Coordinates) -> bytes:
    return coordinate.tobytes()


def unpack(data: bytes) -> Coordinates:
    """Raises ValueError if `data` has the wrong size or the vector is longer than `MAX_LENGTH`."""
    if len(data) != COORDINATE_BYTES:
        raise ValueError(f"a coordinate has {len(data)} bytes; expected {COORDINATE_BYTES}")
    coordinate = np.frombuffer(data, np.int8)
    if not is_in_range(coordinate):
        raise ValueError(f"a coordinate is longer than the limit of {MAX_LENGTH}")
    return coordinate


def compute_scores(own: Coordinates, others: Coordinates) -> Floats:
    """Algorithm 1, line 2, with u = v: (..., 32) against (..., n, 32) gives (..., n)."""
    # Integers this small sum exactly in float32, so the score is symmetric.
    products = others.astype(np.float32) @ own.astype(np.float32)[..., None]
    return np.asarray(products[..., 0] / STEPS_PER_UNIT**2)
