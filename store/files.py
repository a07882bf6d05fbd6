"""Profile file operations: locking, permissions, and atomic creation and replacement."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import InUseError, MissingError, StoreError

if sys.platform != "win32":
    import fcntl

_TEMP_PREFIX, _TEMP_SUFFIX = ".commonfinder-", ".new"


def get_journal_path(path: Path) -> Path:
    return path.with_name(path.name + "-journal")


def get_rekey_path(path: Path) -> Path:
    return path.with_name(path.name + "-rekey")


def build_in_use_error(path: object) -> InUseError:
    return InUseError(f"{path} is already open in this process or another: close it first")


@contextmanager
def lock_file(path: Path, *, read_only: bool = False) -> Iterator[BinaryIO]:
    """Open `path` under an flock, shared if `read_only`. On Windows, SQLite does the locking."""
    if not path.exists():
        raise MissingError(f"there is no profile at {path}")
    if not path.is_file():
        raise StoreError(f"{path} is a {'directory' if path.is_dir() else 'device'}, not a profile")
    with path.open("rb" if read_only else "r+b") as file:
        # SQLite's POSIX locks are released when the process closes *any* descriptor of the file,
        # as a rejected second open or a backup does. An flock is tied to this descriptor only.
        if sys.platform != "win32":
            try:
                fcntl.flock(file, (fcntl.LOCK_SH if read_only else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                raise build_in_use_error(path) from None
            # The previous lock holder may have replaced the file between `open` and `flock`.
            if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                raise build_in_use_error(path)
        try:
            yield file
        finally:
            # `close` does not release the lock while a forked child shares the descriptor.
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_UN)


def restrict_permissions(path: Path) -> None:
    """Set mode 0600, which SQLite also applies to the journal."""
    if stat.S_IMODE(path.stat().st_mode) != 0o600:
        with suppress(PermissionError):  # FAT and some network mounts have no modes.
            path.chmod(0o600)


@contextmanager
def create_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty 0600 file, then move it to `path` or raise `FileExistsError`."""
    for directory in reversed(path.parents):
        if not directory.exists():
            # mkdir(parents=True) applies the mode only to the leaf, and masks it with the umask.
            directory.mkdir(0o700, exist_ok=True)
            directory.chmod(0o700)
            _sync_directory(directory.parent)
    descriptor, name = tempfile.mkstemp(prefix=_TEMP_PREFIX, suffix=_TEMP_SUFFIX, dir=path.parent)
    os.close(descriptor)
    temp_path = Path(name)
    try:
        restrict_permissions(temp_path)
        yield temp_path
        _link_exclusively(temp_path, path)
    finally:
        temp_path.unlink(missing_ok=True)
        get_journal_path(temp_path).unlink(missing_ok=True)
    _sync_directory(path.parent)


def _link_exclusively(temp_path: Path, path: Path) -> None:
    if path.exists():
        raise FileExistsError
    # SQLite would replay a deleted profile's journal into the new one.
    get_journal_path(path).unlink(missing_ok=True)
    try:
        # A rename would overwrite a profile that another process created concurrently.
        os.link(temp_path, path)
    except OSError:
        if path.exists():
            raise FileExistsError from None
        temp_path.rename(path)  # This file system has no hard links.


@contextmanager
def create_rekey_file(path: Path) -> Iterator[Path]:
    """Yield an empty 0600 file for `replace_file`. The caller must hold the lock on `path`."""
    temp_path = get_rekey_path(path)
    delete_rekey_file(path)
    try:
        temp_path.touch(0o600, exist_ok=False)
        restrict_permissions(temp_path)
        yield temp_path
    finally:
        delete_rekey_file(path)


def delete_rekey_file(path: Path) -> None:
    for stale_path in (get_journal_path(get_rekey_path(path)), get_rekey_path(path)):
        with suppress(OSError):  # A profile in a read-only directory can still be read.
            stale_path.unlink()


def replace_file(path: Path, temp_path: Path) -> None:
    # A crash during creation can leave a hard link, which would retain the old ciphertext.
    for hard_link in path.parent.glob(f"{_TEMP_PREFIX}*{_TEMP_SUFFIX}"):
        with suppress(FileNotFoundError):
            if hard_link.samefile(path):
                hard_link.unlink()
    os.replace(temp_path, path)
    _sync_directory(path.parent)


def _sync_directory(directory: Path) -> None:
    # Windows and some network mounts cannot sync a directory.
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
