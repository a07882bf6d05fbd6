"""ARMOR's masked scalar product (section 4.1), and the responder's query recovery attack.

Not private: a baseline for the audit.
"""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import gmpy2

# The paper names these sizes, k1 to k4, and gives no values.
MODULUS_BITS, ALPHA_BITS, NOISE_BITS, WEIGHT_BITS = 512, 200, 128, 128
_MAX_COMMON_FACTOR = 10_000


class MaskedQuery(NamedTuple):
    """The complete message that a responder receives."""

    modulus: int
    alpha: int
    masked: list[int]


def _draw_integer(bits: int, random: Random) -> int:
    return random.getrandbits(bits) | 1 << (bits - 1)


def mask_query(query: Sequence[int], random: Random) -> tuple[MaskedQuery, int]:
    """Step II. Returns the message and the querier's secret."""
    starts = [_draw_integer(bits, random) for bits in (MODULUS_BITS, ALPHA_BITS)]
    p, alpha = map(int, map(gmpy2.next_prime, starts))
    secret = random.randrange(1, p)
    terms = [alpha * q + _draw_integer(NOISE_BITS, random) for q in (*query, 0, 0)]
    masked = [secret * term % p for term in terms]
    return MaskedQuery(p, alpha, masked), secret


def compute_response(message: MaskedQuery, profile: Sequence[int], random: Random) -> int:
    """Step III."""
    padded = (*profile, 0, 0)
    factors = [a * message.alpha if a else _draw_integer(WEIGHT_BITS, random) for a in padded]
    return sum(w * f for w, f in zip(factors, message.masked, strict=True)) % message.modulus


def unmask_response(message: MaskedQuery, secret: int, response: int) -> int:
    """Step IV: the scalar product."""
    return response * pow(secret, -1, message.modulus) % message.modulus // message.alpha**2


def recover_query(message: MaskedQuery) -> list[int] | None:
    """Recover the query from `message` alone, or return None.

    The last two entries mask zeros, so the secret cancels in their ratio, leaving a fraction of two
    small integers. Euclid's algorithm finds it in lowest terms; the common factor is brute-forced.
    """
    p, alpha, (*masked, first_zero, second_zero) = message
    previous, noise = p, first_zero * pow(second_zero, -1, p) % p
    while noise >> NOISE_BITS:
        previous, noise = noise, previous % noise
    unit = noise * pow(first_zero, -1, p) % p
    for factor in range(1, _MAX_COMMON_FACTOR):
        if not any(unit * factor * f % p % alpha >> NOISE_BITS for f in masked):
            return [unit * factor * f % p // alpha for f in masked]
    return None
