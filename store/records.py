"""`Store`: byte values indexed by kind and key."""

import hmac
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import groupby
from pathlib import Path
from typing import Self

from sqlcipher3 import dbapi2 as sqlite

from . import database, files, keys
from .errors import StoreError, WrongKeyError

Change = tuple[str, str, bytes | None]
"""`(kind, key, value)`. A `value` of None deletes the record."""

_IN_MEMORY_NAME = "the in-memory profile"
_SELECT = "SELECT key, value FROM records WHERE kind = ? ORDER BY key"
_DUMP = "SELECT kind, key, value FROM records ORDER BY kind, key"
_DELETE = "DELETE FROM records WHERE kind = ? AND key = ?"
_UPSERT = """
    INSERT INTO records VALUES (?, ?, ?)
    ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value
"""


class Store:
    """Created by `open` or `in_memory`. Usable from any thread, but not concurrently."""

    def __init__(
        self,
        path: Path | None,
        connection: sqlite.Connection,
        resources: ExitStack,
        cipher_key: keys.CipherKey | None = None,
    ) -> None:
        self._path = path
        self._name = str(path or _IN_MEMORY_NAME)
        self._file_stat = path.stat() if path else None
        self._connection: sqlite.Connection | None = connection
        self._resources = resources
        self._cipher_key = cipher_key

    @classmethod
    def open(
        cls,
        path: str | os.PathLike[str],
        *,
        key: bytes | None = None,
        passphrase: str | None = None,
        initial: Iterable[Change] | None = None,
    ) -> Self:
        """Open the profile at `path`. If it is missing, create it from `initial`, if given."""
        secret = keys.Secret(key, passphrase)
        with database.translate_errors("open", path):
            resolved_path = _resolve_path(path)
            if initial is not None and not resolved_path.exists():
                with database.translate_errors("create", resolved_path), suppress(FileExistsError):
                    _create_file(resolved_path, secret, initial)
            with ExitStack() as resources:
                connection, cipher_key = resources.enter_context(
                    database.open_read_write(resolved_path, secret)
                )
                return cls(resolved_path, connection, resources.pop_all(), cipher_key)

    @staticmethod
    def create(
        path: str | os.PathLike[str],
        *,
        key: bytes | None = None,
        passphrase: str | None = None,
        records: Iterable[Change],
    ) -> None:
        """Atomically create a profile from `records`. `path` must not exist."""
        secret = keys.Secret(key, passphrase)
        with database.translate_errors("create", path):
            resolved_path = _resolve_path(path)
            with suppress(FileExistsError):
                if not resolved_path.exists():
                    _create_file(resolved_path, secret, records)
                    return
            raise StoreError(f"{resolved_path} already exists: move it, or choose another path")

    @staticmethod
    def dump_file(
        path: str | os.PathLike[str], *, key: bytes | None = None, passphrase: str | None = None
    ) -> list[Change]:
        """Return every record of a closed profile. Needs only read access, and modifies nothing."""
        secret = keys.Secret(key, passphrase)
        with (
            database.translate_errors("read", path),
            database.open_read_only(_resolve_path(path), secret) as connection,
        ):
            return list(connection.execute(_DUMP))

    @classmethod
    def in_memory(cls, initial: Iterable[Change] = ()) -> Self:
        """Create an unencrypted in-memory store, whose records are discarded on `close`."""
        with database.translate_errors("create", _IN_MEMORY_NAME), ExitStack() as resources:
            connection = resources.enter_context(closing(database.connect_in_memory()))
            database.create_schema(connection)
            _apply_changes(connection, initial)
            return cls(None, connection, resources.pop_all())

    def read(self, kind: str) -> Iterator[tuple[str, bytes]]:
        """Return the `(key, value)` pairs of `kind` in key order. Safe to iterate while writing."""
        with database.translate_errors("read", self._name):
            rows: list[tuple[str, bytes]] = (
                self._get_connection().execute(_SELECT, (kind,)).fetchall()
            )
        return iter(rows)

    def dump(self) -> list[Change]:
        """Return every record, ordered by kind and key."""
        with database.translate_errors("read", self._name):
            return list(self._get_connection().execute(_DUMP))

    def write(self, changes: Iterable[Change]) -> None:
        """Apply `changes` in order, in one transaction that is durable on return."""
        with database.translate_errors("write to", self._name):
            _apply_changes(self._get_connection(), changes)

    def verify_secret(self, *, key: bytes | None = None, passphrase: str | None = None) -> None:
        """Raise `WrongKeyError` unless this is the current secret. Safe during other calls."""
        secret = keys.Secret(key, passphrase)
        if self._cipher_key is None:
            raise StoreError(f"{self._name} has no key or passphrase to verify")
        candidate = secret.derive_key(self._cipher_key.salt)
        if not hmac.compare_digest(candidate.key, self._cipher_key.key):
            raise WrongKeyError(f"wrong {secret.name} for {self._name}")

    def rekey(self, *, key: bytes | None = None, passphrase: str | None = None) -> None:
        """Atomically re-encrypt the file with `key` or `passphrase` and a new salt."""
        secret = keys.Secret(key, passphrase)
        if self._path is None or self._file_stat is None:
            raise StoreError(f"{self._name} has no key or passphrase to change")
        path, records = self._path, self.dump()
        cipher_key = secret.derive_key(keys.generate_salt())
        # A crash during SQLCipher's `PRAGMA rekey` leaves pages under both secrets, and a
        # journal that would be replayed with the wrong key.
        with database.translate_errors("change the secret of", path), ExitStack() as resources:
            if not (path.exists() and os.path.samestat(path.stat(), self._file_stat)):
                raise StoreError(f"{path} has been moved or replaced since it was opened")
            with files.create_rekey_file(path) as temp_path:
                _initialize_database(temp_path, cipher_key, records)
                if sys.platform == "win32":
                    self.close()  # Windows cannot replace an open file.
                else:
                    resources.enter_context(files.lock_file(temp_path))
                files.replace_file(path, temp_path)
            self.close()
            self._file_stat, self._cipher_key = path.stat(), cipher_key
            # SQLite derives the journal path from the connection's path, so reconnect.
            self._connection = resources.enter_context(database.connect_file(path, cipher_key))
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._connection = None
        with database.translate_errors("close", self._name):
            self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _get_connection(self) -> sqlite.Connection:
        if self._connection is None:
            raise StoreError(f"{self._name} has been closed")
        return self._connection


def _resolve_path(path: str | os.PathLike[str]) -> Path:
    # Resolving symlinks gives one journal path, whichever symlink opens the file.
    return Path(os.path.realpath(os.path.expanduser(path)))


def _create_file(path: Path, secret: keys.Secret, initial: Iterable[Change]) -> None:
    cipher_key = secret.derive_key(keys.generate_salt())
    with files.create_atomically(path) as temp_path:
        _initialize_database(temp_path, cipher_key, initial)


def _initialize_database(path: Path, key: keys.CipherKey, records: Iterable[Change]) -> None:
    with database.connect_file(path, key) as connection:
        database.create_schema(connection)
        _apply_changes(connection, records)


def _apply_changes(connection: sqlite.Connection, changes: Iterable[Change]) -> None:
    connection.execute("BEGIN")
    try:
        if connection.execute("PRAGMA user_version").fetchone()[0] != database.FORMAT_VERSION:
            connection.execute(f"PRAGMA user_version = {database.FORMAT_VERSION}")
        for is_deletion, group in groupby(changes, lambda change: change[2] is None):
            if is_deletion:
                connection.executemany(_DELETE, (change[:2] for change in group))
            else:
                connection.executemany(_UPSERT, group)
        connection.execute("COMMIT")
    except BaseException:
        if connection.in_transaction:  # SQLite rolls back automatically on a full disk.
            connection.execute("ROLLBACK")
        raise
