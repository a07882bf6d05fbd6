"""Tunable settings, and the clock and random source of a peer."""

import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf
from typing import Any

from .arguments import require_count, require_type
from .errors import InvalidInputError
from .limits import MAX_FRIENDS

MessageInterceptor = Callable[[str, Any], Iterable[Any]]
MessageObserver = Callable[[str, Any], None]


@dataclass(frozen=True, kw_only=True)
class Settings:
    cards: int = 50
    """How many of the best suggestions, under each ranking, are fetched by name."""
    cards_given_per_day: int = 1000
    """How many cards one friend may get from this peer in a day."""
    searches_per_day: int = 1000
    """How many queries one friend may send to this peer in a day, forwarded ones included."""
    digest_width: int = 1024
    """The most tags that one friend sends. A friend with more sends the closest by coordinate."""
    filters_on_demand: bool = False
    """Subscribe to a friend's filter only when it is needed."""
    training_interval: float | None = 30
    """Seconds between training rounds until the coordinate converges. With None, only
    `Peer.train` runs a round."""

    @classmethod
    def metered(cls) -> Settings:
        """Return settings for a connection that is billed by the byte."""
        return cls(cards=20, digest_width=10, filters_on_demand=True, training_interval=600)

    def __post_init__(self) -> None:
        require_count("cards", self.cards, maximum=MAX_FRIENDS)
        require_count("cards_given_per_day", self.cards_given_per_day)
        require_count("searches_per_day", self.searches_per_day)
        require_count("digest_width", self.digest_width, 1, MAX_FRIENDS)
        require_type("filters_on_demand", self.filters_on_demand, bool)
        interval = self.training_interval
        if interval is not None and not (isinstance(interval, int | float) and 0 < interval < inf):
            raise InvalidInputError(f"training_interval must be above 0 or None, got {interval!r}")


@dataclass(frozen=True)
class Environment:
    """Replace it only in a simulation: keys are generated from `random`."""

    now: Callable[[], float] = time.time
    random: Callable[[int], bytes] = os.urandom
    intercept_message: MessageInterceptor | None = None
    """Given a receiver's id and a message, returns the messages to seal in its place."""
    observe_message: MessageObserver | None = None
    """Called with the sender's id and each message that this peer has opened and applies."""
