"""Selects the fact that best explains a suggestion."""

import numpy as np
from numpy.typing import NDArray

from ...algorithms.ranking_features import Evidence
from ...models import Reason

_MIN_CLOSE_SHARE, _MIN_CLOSE_MUTUAL_COUNT = 1 / 3, 3
_MIN_CONNECTED_DENSITY = 0.5


def find_close_friends(
    weights: NDArray[np.float64], friend_counts: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Return which friends share many friends with the user, given their share `weights`."""
    mutual_counts = np.rint(weights * friend_counts) - 1
    min_counts = np.maximum(_MIN_CLOSE_SHARE * friend_counts, _MIN_CLOSE_MUTUAL_COUNT)
    return np.asarray(mutual_counts >= min_counts)


def select_reason(is_close: NDArray[np.bool_], evidence: Evidence | None) -> Reason:
    """`is_close` has an entry for each mutual friend."""
    mutual = len(is_close)
    # With another count, the evidence is outdated or covers only some of the mutual friends.
    if evidence and evidence.mutual_count == mutual:
        if evidence.recent_link_count:
            return Reason("recent_links", mutual, evidence.recent_link_count)
        if evidence.new_friend_count:
            return Reason("new_friends", mutual, evidence.new_friend_count)
        pair_count = mutual * (mutual - 1) // 2
        if evidence.link_count >= max(1, _MIN_CONNECTED_DENSITY * pair_count):
            return Reason("connected", mutual, evidence.link_count)
    if close_count := int(is_close.sum()):
        return Reason("close_friends", mutual, close_count)
    return Reason("mutual_friends", mutual, mutual)
