"""A dictionary that records which keys have to be written to the store."""

from collections.abc import Callable

SINGLETON_KEY = "mine"
"""The key in a table that holds one record."""


class Table[Value](dict[str, Value]):
    """Read it as a dict. Only the methods below cause a write."""

    __slots__ = ("_dirty_keys", "_kind", "deferred_keys")

    def __init__(
        self, kind: str, rows: dict[str, Value], dirty_keys: dict[tuple[str, str], None]
    ) -> None:
        super().__init__(rows)
        self.deferred_keys: set[str] = set()
        self._kind = kind
        self._dirty_keys = dirty_keys

    def put(self, key: str, value: Value) -> None:
        self[key] = value
        self.mark_dirty(key)

    def put_deferred(self, key: str, value: Value) -> None:
        """For a cache that changes often: written hourly and on closing, and lost in a crash."""
        self[key] = value
        self.deferred_keys.add(key)

    def mark_dirty(self, key: str) -> None:
        """Write a value that was modified in place."""
        self._dirty_keys[self._kind, key] = None

    def remove(self, key: str) -> None:
        if key in self:
            del self[key]
            self.mark_dirty(key)

    def remove_where(self, predicate: Callable[[str, Value], object]) -> None:
        for key in [key for key, value in self.items() if predicate(key, value)]:
            self.remove(key)
