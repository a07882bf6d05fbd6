"""Neighbour selection for the learner (CommonFinder, section 6.2).

A peer trains on friends, and on the mean coordinates of groups of non-friends. The array engine
trains on single non-friends: the highest counts for the ranking, and a uniform sample of the rest.
"""

import numpy as np
from numpy.typing import NDArray

from .coordinates import Floats
from .hinge import Counts

MAX_FRIEND_NEIGHBOURS = 64
GROUP_SIZE = 4
MAX_GROUPS_PER_FRIEND = 8
GROUP_COUNT = 128
METERED_GROUP_COUNT = 64  # every friend with a truncated digest is asked to confirm each member
SAMPLE_COUNT = 96
TOP_SAMPLE_COUNT = 24


def choose_samples(counts: Counts, uniforms: NDArray[np.floating]) -> NDArray[np.intp]:
    """Return up to `SAMPLE_COUNT` indices into the last axis of `counts`, top samples first.

    Padding has a count of 0 and is chosen last. If each candidate keeps its value in `uniforms`,
    adding or removing a candidate replaces as few samples as possible.
    """
    top_indices = np.argsort(uniforms - counts, axis=-1)[..., :TOP_SAMPLE_COUNT]
    keys = uniforms + (counts == 0)
    np.put_along_axis(keys, top_indices, np.arange(-top_indices.shape[-1], 0), axis=-1)
    return np.argsort(keys, axis=-1)[..., :SAMPLE_COUNT]


def compute_sample_weights(candidate_count: int | NDArray[np.integer]) -> Floats:
    """Return the number of candidates that each sample represents: (..., SAMPLE_COUNT)."""
    weight = (np.asarray(candidate_count) - TOP_SAMPLE_COUNT) / (SAMPLE_COUNT - TOP_SAMPLE_COUNT)
    is_top = np.arange(SAMPLE_COUNT) < TOP_SAMPLE_COUNT
    return np.asarray(np.where(is_top, 1, np.maximum(weight, 1)[..., None]), np.float32)
