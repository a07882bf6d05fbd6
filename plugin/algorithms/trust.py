"""Quality of trust along a chain (ARMOR, sections 3.1.2 and 3.1.3).

Values are integer thousandths.
"""

from collections.abc import Sequence
from math import exp, prod
from typing import NamedTuple

SCALE = 1000
GRID_SIZE = 5
"""A searcher learns only which of this many intervals each of a recommender's ratings is in."""

_GOMPERTZ_B, _GOMPERTZ_C = -3, -5


class Quality(NamedTuple):
    """A user's rating of a friend, or a searcher's weight for each component."""

    trust: int
    intimacy: int
    role: int


def compute_utility(chain: Sequence[Quality], weights: Quality) -> float:
    """Return the weighted mean of the trust product, the intimacy product and the mean role."""
    hops = len(chain)
    trust = weights.trust * prod(link.trust for link in chain)
    intimacy = weights.intimacy * prod(link.intimacy for link in chain)
    roles = weights.role * sum(link.role for link in chain)
    return normalise_utility(hops * (trust + intimacy) + SCALE ** (hops - 1) * roles, hops, weights)


def normalise_utility(numerator: int, hops: int, weights: Quality) -> float:
    return float(numerator / (sum(weights) * hops * SCALE**hops))


def apply_gompertz(value: float) -> float:
    """Map `value` through the Gompertz sigmoid: slow growth, fast growth, then saturation."""
    return exp(_GOMPERTZ_B * exp(_GOMPERTZ_C * value))


def compute_score(chain_utility: float, similarity: int) -> float:
    return apply_gompertz(chain_utility) * similarity


def quantize_quality(quality: Quality) -> tuple[int, int, int]:
    trust, intimacy, role = (min(GRID_SIZE - 1, value * GRID_SIZE // SCALE) for value in quality)
    return trust, intimacy, role


def dequantize_quality(grid_indices: Sequence[int]) -> Quality:
    """Return the midpoint of each interval."""
    return Quality(*((2 * index + 1) * SCALE // (2 * GRID_SIZE) for index in grid_indices))
