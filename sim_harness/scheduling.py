"""Seeds the order in which trio runs tasks, so that a run can be replayed."""

import random
from contextlib import AbstractContextManager
from unittest.mock import patch

from trio._core import _run as scheduler


def seeded_scheduling(seed: int) -> AbstractContextManager[object]:
    """Affects the whole process. It uses trio's private hook for Hypothesis; none is public."""
    overrides = {"_ALLOW_DETERMINISTIC_SCHEDULING": True, "_r": random.Random(seed)}
    return patch.dict(vars(scheduler), overrides)
