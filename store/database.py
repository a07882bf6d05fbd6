"""SQLCipher connection setup, integrity checks and error translation."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from sqlcipher3 import dbapi2 as sqlite

from . import files, keys, pages
from .errors import DamagedError, NewerFormatError, StoreError, WrongKeyError

FORMAT_VERSION = 2

# SQLite's primary result codes.
_READONLY, _BUSY, _CORRUPT, _FULL, _CANTOPEN, _NOTADB = 8, 5, 11, 13, 14, 26


def connect_in_memory() -> sqlite.Connection:
    return _connect_uri(":memory:")


@contextmanager
def connect_file(
    path: Path, cipher_key: keys.CipherKey, *, read_only: bool = False
) -> Iterator[sqlite.Connection]:
    # files.lock_file holds an flock, which on macOS would conflict with SQLite's own locks.
    options = f"mode={'ro' if read_only else 'rw'}&nolock={int(sys.platform != 'win32')}"
    with closing(_connect_uri(f"{path.as_uri()}?{options}")) as connection:
        connection.executescript(f"""
            PRAGMA cipher_log_level = NONE;
            PRAGMA key = "x'{cipher_key.key.hex()}{cipher_key.salt.hex()}'";
            PRAGMA cipher_compatibility = 4;
            PRAGMA secure_delete = ON;
            PRAGMA temp_store = MEMORY;
            PRAGMA cache_size = -262144; -- limit in KiB: avoids decrypting verified pages again
            PRAGMA fullfsync = ON;
            PRAGMA synchronous = EXTRA;
        """)
        if sys.platform == "win32" and not read_only:
            connection.executescript("""
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA journal_size_limit = 0;
                BEGIN EXCLUSIVE;
                COMMIT;
            """)
        yield connection


def _connect_uri(uri: str) -> sqlite.Connection:
    return sqlite.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)


def create_schema(connection: sqlite.Connection) -> None:
    connection.executescript(f"""
        BEGIN;
        CREATE TABLE records (
            kind TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (kind, key)
        );
        PRAGMA user_version = {FORMAT_VERSION};
        COMMIT;
    """)


@contextmanager
def open_read_write(
    path: Path, secret: keys.Secret
) -> Iterator[tuple[sqlite.Connection, keys.CipherKey]]:
    """Lock an existing profile, verify `secret` and every page, and connect for writing."""
    with files.lock_file(path) as file:
        cipher_key = _authenticate_file(path, file, secret)
        with connect_file(path, cipher_key) as connection:
            _check_integrity(path, connection)
            files.restrict_permissions(path)
            files.delete_rekey_file(path)
            yield connection, cipher_key


@contextmanager
def open_read_only(path: Path, secret: keys.Secret) -> Iterator[sqlite.Connection]:
    """Verify and connect to an existing profile, without writing to it or to its directory."""
    with files.lock_file(path, read_only=True) as file, ExitStack() as resources:
        cipher_key, source = _authenticate_file(path, file, secret), path
        if files.get_journal_path(path).exists():
            # Rolling back an interrupted transaction is a write, so it is done on a copy.
            source = Path(resources.enter_context(tempfile.TemporaryDirectory()), path.name)
            shutil.copyfile(path, source)
            shutil.copyfile(files.get_journal_path(path), files.get_journal_path(source))
        with connect_file(source, cipher_key, read_only=source == path) as connection:
            _check_integrity(path, connection)
            yield connection


def _authenticate_file(path: Path, file: BinaryIO, secret: keys.Secret) -> keys.CipherKey:
    salt = file.read(keys.SALT_SIZE)
    if not salt:
        raise _build_damaged_error(path, "the file is empty")
    if not keys.is_salt_valid(salt):
        raise DamagedError(f"{path} is not a CommonFinder profile, or its salt is corrupt")
    file_size = path.stat().st_size
    # A crash can leave a partial last page, which the journal rollback removes.
    is_misaligned = file_size % pages.PAGE_SIZE != 0 and not files.get_journal_path(path).exists()
    if is_misaligned or file_size < 2 * pages.PAGE_SIZE:
        raise _build_damaged_error(path, f"the file is truncated or extended ({file_size} bytes)")
    cipher_key = secret.derive_key(salt)
    if not pages.has_authentic_page(file, cipher_key.key, salt):
        raise WrongKeyError(f"wrong {secret.name} for {path}")
    return cipher_key


def _check_integrity(path: Path, connection: sqlite.Connection) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format {version}, and this version of CommonFinder reads formats up to "
            f"{FORMAT_VERSION}: upgrade CommonFinder"
        )
    if version < 1:
        raise _build_damaged_error(
            path, f"format version is {version}; expected 1 to {FORMAT_VERSION}"
        )
    if connection.execute("PRAGMA cipher_integrity_check").fetchall():
        raise _build_damaged_error(path, "a page failed HMAC verification")
    # A stale page from an older copy of the file still has a valid HMAC.
    if connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise _build_damaged_error(path, "the database structure is inconsistent")


def _build_damaged_error(path: object, cause: str) -> DamagedError:
    return DamagedError(f"{path} is damaged: {cause}. Restore it from a backup")


@contextmanager
def translate_errors(action: str, path: object) -> Iterator[None]:
    """Re-raise `OSError` and `sqlite.Error` as a `StoreError` that names `action` and `path`."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot {action} {path}: {error.strerror or error}") from error
    except sqlite.Error as error:
        result_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if result_code == _BUSY:
            raise files.build_in_use_error(path) from error
        if result_code in (_CORRUPT, _NOTADB):
            raise _build_damaged_error(path, "a page is missing or corrupt") from error
        cause = {
            _FULL: "the disk is full",
            _READONLY: "the file was moved, or its directory is not writable",
            _CANTOPEN: "its directory is not writable, or too many files are open",
        }.get(result_code, str(error))
        raise StoreError(f"cannot {action} {path}: {cause}") from error
