"""Rate limiters and exponential backoff."""

import random
from math import inf

import trio

from . import limits


class TokenBucket:
    """A token bucket that starts full, and delays a caller that exceeds the rate."""

    def __init__(self) -> None:
        self._used_tokens = 0.0
        self._update_time = trio.current_time()

    async def consume(self, token_count: int, burst: int, rate: int) -> None:
        """Always yields to the event loop. `burst` and `rate` (per second) may vary by call."""
        now = trio.current_time()
        used_tokens = self._used_tokens - (now - self._update_time) * rate
        self._used_tokens, self._update_time = min(max(used_tokens, 0), burst) + token_count, now
        await trio.sleep(max(self._used_tokens - burst, 0) / rate)


class SharedRateLimiter:
    """A token bucket shared by many tasks, which are served in FIFO order."""

    def __init__(self, burst: int, rate: int) -> None:
        self._burst, self._rate = burst, rate
        self._bucket, self._lock = TokenBucket(), trio.Lock()

    async def consume(self, token_count: int) -> None:
        async with self._lock:
            await self._bucket.consume(token_count, self._burst, self._rate)


class Backoff:
    """Exponential backoff with jitter."""

    def __init__(self) -> None:
        self._max_delay = limits.MIN_BACKOFF_SECONDS
        self._wait_scope = trio.CancelScope()

    async def wait(self, limit_seconds: float = inf) -> None:
        """Wait for the current delay, or at most `limit_seconds`, and double the delay."""
        # Jitter prevents peers that disconnected together from redialling simultaneously.
        delay = min(self._max_delay, limit_seconds) * random.uniform(0.5, 1)
        self._max_delay = min(self._max_delay * 2, limits.MAX_BACKOFF_SECONDS)
        with trio.move_on_after(delay) as self._wait_scope:
            await trio.sleep_forever()

    def reset(self) -> None:
        """Restore the minimum delay, and shorten a wait in progress to at most that delay."""
        self._max_delay = limits.MIN_BACKOFF_SECONDS
        deadline = trio.current_time() + self._max_delay
        self._wait_scope.deadline = min(self._wait_scope.deadline, deadline)
