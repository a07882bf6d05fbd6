"""Combines the coordinate scores that several friends report for the same tags."""

import numpy as np
from numpy.typing import NDArray

from .learner import COUNT_EXPONENT

_TIE_BREAK_WEIGHT = 1e-6


def combine_pick_scores(
    tags: NDArray[np.uint64],
    mutual_counts: NDArray[np.integer],
    picked_tags: NDArray[np.uint64],
    picked_scores: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return one score for each of `tags`. No friend may occur twice in `picked_tags` for a tag.

    The result is the second highest of the reported scores and a limit, which is the score of one
    more mutual friend than `mutual_counts`. So only two friends together can exceed the limit, and
    one cannot lower a score that another reports to below it.
    Tags that nobody picked rank last, by count.
    """
    order = np.lexsort((-picked_scores, picked_tags))
    sorted_tags, sorted_scores = picked_tags[order], np.append(picked_scores[order], [0, 0])
    starts = sorted_tags.searchsorted(tags)
    report_counts = sorted_tags.searchsorted(tags, "right") - starts
    highest = sorted_scores[starts]
    second = np.where(report_counts > 1, sorted_scores[starts + 1], -np.inf)
    limits = (mutual_counts + 1.0) ** COUNT_EXPONENT
    combined = np.maximum(np.clip(limits, second, highest), 0)
    combined += _TIE_BREAK_WEIGHT * np.arctan(np.maximum(highest, 0))
    return np.asarray(np.where(report_counts > 0, combined, -1 / limits), np.float64)
