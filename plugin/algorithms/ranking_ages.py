"""The ages of links, as far as a peer has observed them. A day is a count since the Unix epoch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

BASELINE_DAYS = 3
"""Links that appear this soon after observation starts are older links that are synchronising."""
_DAY_DTYPE = "<u2"


def clamp_day(day: float) -> int:
    return int(min(max(day, 0), np.iinfo(_DAY_DTYPE).max))


def update_seen_days(
    old_tags: NDArray[np.uint64], old_days: bytes, new_tags: NDArray[np.uint64], day: int
) -> bytes:
    """Return the day on which each of `new_tags` was first seen: `day`, unless in `old_tags`.

    Days take two bytes a tag, and 0 means unknown. The result is empty if all are unknown.
    """
    if not day and not old_days:
        return b""
    days = np.full(len(new_tags), day, _DAY_DTYPE)
    _, old, new = np.intersect1d(old_tags, new_tags, assume_unique=True, return_indices=True)
    days[new] = np.frombuffer(old_days, _DAY_DTYPE)[old] if old_days else 0
    return days.tobytes() if days.any() else b""


def compute_link_ages(
    seen_days: Sequence[bytes], tag_counts: Sequence[int], today: int
) -> NDArray[np.float32] | None:
    """Return the age in days of each tag of each digest, or infinity where it is unknown.

    Return None if all are unknown.
    """
    if not any(seen_days):
        return None
    pairs = zip(seen_days, tag_counts, strict=True)
    packed = b"".join([days or bytes(2 * tag_count) for days, tag_count in pairs])
    days = np.frombuffer(packed, _DAY_DTYPE).astype(np.float32)
    return np.where(days > 0, np.maximum(today - days, 0), np.inf).astype(np.float32)


def mask_initial_ages(ages: NDArray[np.float32]) -> NDArray[np.float32]:
    """Make the ages of the user's first friendships infinite: they may have been imported."""
    return np.where(ages < ages.max(initial=0) - BASELINE_DAYS, ages, np.inf)
