"""The paths of a profile and its control socket, and the creation of private files."""

import hashlib
import json
import os
import socket
import stat
import sys
from functools import partial
from pathlib import Path
from typing import BinaryIO

HAS_SOCKETS = sys.platform != "win32"
_MAX_SOCKET_PATH_BYTES = 100  # sun_path holds 104 bytes on macOS and 108 on Linux


def get_data_directory() -> Path:
    from platformdirs import user_data_path

    return user_data_path("commonfinder", appauthor=False)


def resolve_profile_path(path_option: str | os.PathLike[str] | None = None) -> Path:
    """Resolve symbolic links, so that every path to a profile maps to the same socket."""
    path = path_option or os.environ.get("COMMONFINDER_PROFILE") or get_data_directory() / "profile"
    return Path(os.path.realpath(os.path.expanduser(path)))


def create_private_file(path: Path) -> BinaryIO:
    """Create a file with mode 0600, for unencrypted data. Fail if `path` exists."""
    return open(path, "xb", opener=partial(os.open, mode=0o600))


def write_export(path: Path, data: object) -> None:
    with create_private_file(path) as file:
        file.write(json.dumps(data, indent=2).encode() + b"\n")


def get_socket_path(profile: Path) -> Path:
    adjacent_path = profile.with_name(profile.name + ".sock")
    if not HAS_SOCKETS or len(os.fsencode(adjacent_path)) <= _MAX_SOCKET_PATH_BYTES:
        return adjacent_path
    # Not TMPDIR or XDG_RUNTIME_DIR: they differ between a service and a login shell.
    digest = hashlib.sha256(os.fsencode(profile)).hexdigest()[:32]
    return Path(f"/tmp/commonfinder-{os.getuid()}/{digest}.sock")


def is_own_socket(path: Path) -> bool:
    try:
        file_status = path.lstat()
    except OSError:
        return False
    return HAS_SOCKETS and stat.S_ISSOCK(file_status.st_mode) and file_status.st_uid == os.getuid()


def connect_socket(path: Path) -> socket.socket | None:
    """Connect to `path`. Return None if nothing listens there, or another user owns it."""
    if not is_own_socket(path):
        return None
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(os.fspath(path))
    except OSError:
        connection.close()
        return None
    return connection


def is_served(path: Path) -> bool:
    if connection := connect_socket(path):
        connection.close()
    return connection is not None
