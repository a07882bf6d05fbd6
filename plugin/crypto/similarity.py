"""Private set intersection: Diffie-Hellman on Curve25519, in constant time.

The searcher sends a*H(q) for each query token. The candidate returns each b*a*H(q), with a hash of
b*H(x) for each of its own tokens. The searcher removes `a` and finds the equal values.
"""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from itertools import count

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from nacl import bindings as sodium

from .hashing import derive_bytes

QUERY_SIZES = (4, 8, 16, 32)
PROFILE_SIZES = (16, 32, 64, 128, 256)
POINT_BYTES = 32
_SCALAR_BYTES = 32
TAG_BYTES = 4
MAX_ANSWER_BYTES = QUERY_SIZES[-1] * POINT_BYTES + PROFILE_SIZES[-1] * TAG_BYTES
_COFACTOR = 8
# X25519 clamps each scalar to _COFACTOR * (2**251 + r), where 0 <= r < 2**251.
_CLAMP_BIT = 251

Random = Callable[[int], bytes]


@lru_cache(maxsize=1024)
def _hash_to_curve(token: str) -> X25519PublicKey:
    """Add two Elligator 2 images, as RFC 9380 does, so that the point is uniform in the group."""
    digest = derive_bytes(b"cf2/attribute/", token.encode(), size=64)
    images = map(sodium.crypto_core_ed25519_from_uniform, (digest[:32], digest[32:]))
    point = sodium.crypto_sign_ed25519_pk_to_curve25519(sodium.crypto_core_ed25519_add(*images))
    return X25519PublicKey.from_public_bytes(point)


def _generate_key(random: Random) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(random(_SCALAR_BYTES))


def _generate_blinding_keys(random: Random) -> tuple[X25519PrivateKey, X25519PrivateKey]:
    """Return two clamped scalars whose product is 1 or -1 modulo the group order.

    X25519 outputs only the u coordinate, which is equal for a point and its negation.
    """

    def create_key(quotient: int) -> X25519PrivateKey:
        scalar = (_COFACTOR * quotient).to_bytes(_SCALAR_BYTES, "little")
        return X25519PrivateKey.from_private_bytes(scalar)

    while True:
        quotient = 1 << _CLAMP_BIT | int.from_bytes(random(_SCALAR_BYTES)) % (1 << _CLAMP_BIT)
        product = (_COFACTOR**2 * quotient).to_bytes(2 * _SCALAR_BYTES, "little")
        inverse = sodium.crypto_core_ed25519_scalar_invert(
            sodium.crypto_core_ed25519_scalar_reduce(product)
        )
        for signed_inverse in (inverse, sodium.crypto_core_ed25519_scalar_negate(inverse)):
            inverse_quotient = int.from_bytes(signed_inverse, "little")
            if inverse_quotient >> _CLAMP_BIT == 1:
                return create_key(quotient), create_key(inverse_quotient)


def _hash_point(point: bytes) -> bytes:
    return derive_bytes(b"cf2/held/", point, size=TAG_BYTES)


def _split_bytes(packed: bytes, size: int) -> list[bytes]:
    return [packed[start : start + size] for start in range(0, len(packed), size)]


def _round_up(size: int, sizes: Sequence[int]) -> int:
    return next(each for each in sizes if each >= size)


def _parse_points(packed: bytes) -> list[X25519PublicKey]:
    return [*map(X25519PublicKey.from_public_bytes, _split_bytes(packed, POINT_BYTES))]


def validate_query(blinded: bytes) -> None:
    """Raises ValueError unless `blinded` has the size of a padded query."""
    if len(blinded) not in [size * POINT_BYTES for size in QUERY_SIZES]:
        raise ValueError(f"query has {len(blinded)} bytes; expected one of {QUERY_SIZES} points")


def get_answer_size(blinded: bytes, token_count: int) -> int:
    return len(blinded) + _round_up(token_count, PROFILE_SIZES) * TAG_BYTES


def answer_query(blinded: bytes, tokens: Collection[str], random: Random) -> bytes:
    """Raises ValueError for a point of low order. Sorting pseudorandom values shuffles them."""
    key = _generate_key(random)
    returned = [*map(key.exchange, _parse_points(blinded))]
    tags = [_hash_point(key.exchange(_hash_to_curve(token))) for token in tokens]
    padding = random((_round_up(len(tags), PROFILE_SIZES) - len(tags)) * TAG_BYTES)
    return b"".join(returned + sorted(tags + _split_bytes(padding, TAG_BYTES)))


class Query:
    """The searcher's side, derived from `secret`. It serves every candidate in a search."""

    def __init__(self, tokens: Sequence[str], secret: bytes) -> None:
        counter = count()

        def derive_next(size: int) -> bytes:
            return derive_bytes(b"cf2/blinding/", secret, next(counter).to_bytes(4), size=size)

        blinding_key, self._unblinding_key = _generate_blinding_keys(derive_next)
        self._token_count = len(tokens)
        points = [blinding_key.exchange(_hash_to_curve(token)) for token in tokens]
        while len(points) not in QUERY_SIZES:
            points.append(_generate_key(derive_next).public_key().public_bytes_raw())
        self.blinded = b"".join(points)

    def match_tokens(self, answer: bytes) -> int:
        """Return a bit set of the matched tokens. Raises ValueError if `answer` is malformed."""
        packed_tags = answer[len(self.blinded) :]
        if len(packed_tags) not in [size * TAG_BYTES for size in PROFILE_SIZES]:
            raise ValueError(f"answer has {len(answer)} bytes, which is no valid size")
        tags = set(_split_bytes(packed_tags, TAG_BYTES))
        points = _parse_points(answer[: self._token_count * POINT_BYTES])
        hashes = map(_hash_point, map(self._unblinding_key.exchange, points))
        return sum(1 << index for index, each in enumerate(hashes) if each in tags)
