"""Opens a mailbox's SQLite database. Its triggers maintain every total and checksum."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ..errors import TransportError

_APPLICATION_ID = int.from_bytes(b"CFmb")
_SCHEMA_VERSION = 1

# SQLite has no XOR operator: a ^ b is (a | b) & ~(a & b).
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE totals (
    owner_count INTEGER NOT NULL,
    capability_count INTEGER NOT NULL,
    envelope_count INTEGER NOT NULL,
    stored_bytes INTEGER NOT NULL
) STRICT;
INSERT INTO totals VALUES (0, 0, 0, 0);

CREATE TABLE owners (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    secret_hash BLOB NOT NULL UNIQUE,
    expiry_time INTEGER NOT NULL,
    last_envelope_id INTEGER NOT NULL,
    checksum INTEGER NOT NULL DEFAULT 0,
    capability_count INTEGER NOT NULL DEFAULT 0,
    capability_bytes INTEGER NOT NULL DEFAULT 0,
    envelope_bytes INTEGER NOT NULL DEFAULT 0,
    reserved_bytes INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX owners_by_expiry ON owners (expiry_time);

CREATE TABLE capabilities (
    key INTEGER PRIMARY KEY,
    owner_key INTEGER NOT NULL REFERENCES owners ON DELETE CASCADE,
    id BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    size INTEGER NOT NULL,
    label BLOB NOT NULL,
    UNIQUE (owner_key, id)
) STRICT;
CREATE INDEX capabilities_by_id ON capabilities (id, key, owner_key);

CREATE TABLE envelopes (
    owner_key INTEGER NOT NULL,
    id INTEGER NOT NULL,
    capability_key INTEGER NOT NULL REFERENCES capabilities ON DELETE CASCADE,
    expiry_time INTEGER NOT NULL,
    size INTEGER NOT NULL,
    reserved_size INTEGER NOT NULL, -- `size` if it is in the owner's share of the server, or 0.
    data BLOB NOT NULL,
    UNIQUE (owner_key, id)
) STRICT;
CREATE INDEX envelopes_by_capability ON envelopes (capability_key, size, reserved_size);
CREATE INDEX envelopes_by_expiry ON envelopes (expiry_time);

CREATE TRIGGER owner_inserted AFTER INSERT ON owners BEGIN
    UPDATE totals SET owner_count = owner_count + 1;
END;
CREATE TRIGGER owner_deleted AFTER DELETE ON owners BEGIN
    UPDATE totals SET owner_count = owner_count - 1;
END;
CREATE TRIGGER capability_inserted AFTER INSERT ON capabilities BEGIN
    UPDATE totals SET
        capability_count = capability_count + 1, stored_bytes = stored_bytes + new.size;
    UPDATE owners SET
        capability_count = capability_count + 1,
        capability_bytes = capability_bytes + new.size,
        checksum = (checksum | new.checksum) & ~(checksum & new.checksum)
    WHERE key = new.owner_key;
END;
CREATE TRIGGER capability_updated AFTER UPDATE ON capabilities BEGIN
    UPDATE totals SET stored_bytes = stored_bytes + new.size - old.size;
    UPDATE owners SET checksum = (checksum | old.checksum) & ~(checksum & old.checksum)
    WHERE key = new.owner_key;
    UPDATE owners SET
        capability_bytes = capability_bytes + new.size - old.size,
        checksum = (checksum | new.checksum) & ~(checksum & new.checksum)
    WHERE key = new.owner_key;
END;
CREATE TRIGGER capability_deleted AFTER DELETE ON capabilities BEGIN
    UPDATE totals SET
        capability_count = capability_count - 1, stored_bytes = stored_bytes - old.size;
    UPDATE owners SET
        capability_count = capability_count - 1,
        capability_bytes = capability_bytes - old.size,
        checksum = (checksum | old.checksum) & ~(checksum & old.checksum)
    WHERE key = old.owner_key;
END;
CREATE TRIGGER envelope_inserted AFTER INSERT ON envelopes BEGIN
    UPDATE totals SET envelope_count = envelope_count + 1, stored_bytes = stored_bytes + new.size;
    UPDATE owners SET
        envelope_bytes = envelope_bytes + new.size,
        reserved_bytes = reserved_bytes + new.reserved_size,
        last_envelope_id = new.id
    WHERE key = new.owner_key;
END;
CREATE TRIGGER envelope_deleted AFTER DELETE ON envelopes BEGIN
    UPDATE totals SET envelope_count = envelope_count - 1, stored_bytes = stored_bytes - old.size;
    UPDATE owners SET
        envelope_bytes = envelope_bytes - old.size,
        reserved_bytes = reserved_bytes - old.reserved_size
    WHERE key = old.owner_key;
END;

PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_SCHEMA_VERSION};
COMMIT;
"""

_PRAGMAS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA foreign_keys = ON;
PRAGMA temp_store = MEMORY;
PRAGMA cache_size = -32768;
PRAGMA wal_autocheckpoint = 8192;
"""


class MailboxStatus(NamedTuple):
    owner_count: int
    capability_count: int
    envelope_count: int
    stored_bytes: int
    """The size of all envelopes and labels, plus a fixed overhead for each."""


def open_database(path: Path | None) -> sqlite3.Connection:
    """Open or create the database at `path`, or an in-memory one if `path` is None."""
    database = None
    try:
        if path is not None and not path.exists():
            path.touch(0o600)
        database = sqlite3.connect(
            path or ":memory:", timeout=1, autocommit=True, check_same_thread=False
        )
        is_empty = not database.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]
        if not is_empty:
            _check_format(database)
        database.executescript(_PRAGMAS + (_SCHEMA if is_empty else ""))
    except (sqlite3.Error, OSError) as error:
        if database is not None:
            database.close()
        raise TransportError(f"cannot open the mailbox database {path}: {error}") from None
    return database


def query_status(database: sqlite3.Connection) -> MailboxStatus:
    return MailboxStatus(*database.execute("SELECT * FROM totals").fetchone())


def read_mailbox_status(path: Path) -> MailboxStatus:
    """Return the totals of the database at `path`, which a running server may have open."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            _check_format(database)
            return query_status(database)
    except sqlite3.Error as error:
        raise TransportError(f"cannot read the mailbox database {path}: {error}") from None


def _check_format(database: sqlite3.Connection) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise sqlite3.DatabaseError("file is not a mailbox database")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) != _SCHEMA_VERSION:
        raise sqlite3.DatabaseError(f"schema version is {version}; expected {_SCHEMA_VERSION}")
