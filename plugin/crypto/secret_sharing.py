"""Shamir's secret sharing over the field of 2**127 - 1, with coefficients derived from a seed.

Holders of the same seed compute shares of the same polynomial without communicating.
"""

from collections.abc import Sequence

from .hashing import derive_bytes

_PRIME = 2**127 - 1
_ELEMENT_BYTES = 16
SHARE_BYTES = 2 * _ELEMENT_BYTES


def _derive_element(label: bytes, seed: bytes, suffix: bytes) -> int:
    return int.from_bytes(derive_bytes(label, seed, suffix, size=32)) % _PRIME


def derive_secret(seed: bytes) -> bytes:
    return _derive_element(b"cf2/coefficient/", seed, b"\0").to_bytes(_ELEMENT_BYTES)


def compute_share(seed: bytes, threshold: int, holder: bytes) -> bytes:
    """Return a point of the polynomial of degree `threshold` - 1 whose constant is the secret."""
    x, y = _derive_element(b"cf2/share-point/", seed, holder) or 1, 0
    for degree in reversed(range(threshold)):
        y = (y * x + _derive_element(b"cf2/coefficient/", seed, bytes([degree]))) % _PRIME
    return x.to_bytes(_ELEMENT_BYTES) + y.to_bytes(_ELEMENT_BYTES)


def combine_shares(shares: Sequence[bytes]) -> bytes:
    """Interpolate at 0. With too few or invalid shares, the result is unrelated to the secret."""
    points = {
        int.from_bytes(share[:_ELEMENT_BYTES]) % _PRIME: int.from_bytes(share[_ELEMENT_BYTES:])
        for share in shares
    }
    secret = 0
    for x, term in points.items():
        for other_x in points.keys() - {x}:
            term = term * other_x * pow(other_x - x, -1, _PRIME) % _PRIME
        secret += term
    return (secret % _PRIME).to_bytes(_ELEMENT_BYTES)
