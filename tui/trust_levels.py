"""Named levels of trust, for the commands and the app."""

TRUST_LEVELS = {"lowest": 0.1, "low": 0.3, "normal": 0.5, "high": 0.7, "highest": 0.9}
"""Each is the midpoint of one interval of a search's grid, so a search tells them all apart."""


def get_trust_level(rating: float) -> str:
    """Return the name of the level that a search treats like `rating`, which is from 0 to 1."""
    names = list(TRUST_LEVELS)
    return names[min(len(names) - 1, int(rating * len(names)))]
