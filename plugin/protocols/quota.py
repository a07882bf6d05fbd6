"""Daily quotas, as token buckets."""

from ..limits import DAY
from ..state.records import QuotaUsage
from ..state.table import Table
from .context import Context


class DailyQuota:
    """Usage outlasts a restart and the friendship, which a friend can end and renew at will."""

    def __init__(
        self,
        context: Context,
        usage: Table[QuotaUsage],
        daily_limit: float,
        capacity: int | None = None,
    ) -> None:
        self._context = context
        self._usage = usage
        self._daily_limit = daily_limit
        self._capacity = daily_limit if capacity is None else capacity

    def consume(self, key: str, requested_count: int = 1) -> int:
        """Return how many of `requested_count` are granted."""
        used = self._get_usage(key)
        granted_count = max(0, min(requested_count, int(self._capacity - used)))
        if granted_count:
            self._usage.put_deferred(key, QuotaUsage(used + granted_count, self._context.now))
        return granted_count

    def consume_all(self, key: str, requested_count: int) -> bool:
        """Grant all of `requested_count` or none of it."""
        is_granted = self._get_usage(key) + requested_count <= self._daily_limit
        if is_granted:
            self.consume(key, requested_count)
        return is_granted

    def remove_expired(self) -> None:
        self._usage.remove_where(lambda key, _: not self._get_usage(key))

    def _get_usage(self, key: str) -> float:
        if (usage := self._usage.get(key)) is None:
            return 0
        elapsed = max(0, self._context.now - usage.updated_at)
        return max(0, usage.amount - elapsed * self._daily_limit / DAY)
