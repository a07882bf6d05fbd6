"""Fault injection for training data (CommonFinder, sections 9.4.1, 9.4.2 and 10.3.2)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class EvidenceFaults:
    missing: float = 0
    """The fraction of counts that are never measured."""
    wrong: float = 0
    """The fraction of counts that are too high by `error`."""
    error: int = 0
    sybil: float = 0
    """The fraction of neighbours, resampled each round, that send a random coordinate."""

    def __post_init__(self) -> None:
        for name in ("missing", "wrong", "sybil"):
            if not 0 <= (fraction := getattr(self, name)) <= 1:
                raise ValueError(f"{name} is {fraction}; it must be between 0 and 1")
        if self.error < 0:
            raise ValueError(f"error is {self.error}; it must be at least 0 (filters overcount)")

    def measure_counts(
        self, counts: NDArray[np.int32], rng: np.random.Generator
    ) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """Return `counts` with errors added, and a mask that is false where a count is missing."""
        if not self.missing and not self.wrong:
            return counts, np.ones(counts.shape, np.bool_)
        missing_draws, wrong_draws = rng.random((2, *counts.shape), np.float32)
        errors = np.int32(self.error) * (wrong_draws < self.wrong)
        return counts + errors, missing_draws >= self.missing


NO_FAULTS = EvidenceFaults()
