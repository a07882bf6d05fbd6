"""Test data, and helpers that inspect or corrupt a profile."""

import stat
import subprocess
import sys
import textwrap
from contextlib import closing

import pytest
from sqlcipher3 import dbapi2 as sqlite

from commonfinder.store import Store

KEY = bytes(range(32))
OTHER_KEY = bytes(32)
PAGE_SIZE = 4096
FRIEND_RECORDS = {f"friend-{n}": b"Alice Liddell %d " % n * 100 for n in range(12)}
INITIAL_CHANGES = [("friend", key, value) for key, value in FRIEND_RECORDS.items()]

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and limits")


def read_directory(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


def assert_open_fails(path, error, match=None, **secret):
    expected_state = read_directory(path)
    with pytest.raises(error, match=match):
        Store.open(path, initial=[], **(secret or {"key": KEY}))
    assert read_directory(path) == expected_state


def read_friends(path):
    with Store.open(path, key=KEY) as store:
        return dict(store.read("friend"))


def build_command(path, script):
    """Return the argv of a subprocess that runs `script`, with `path` and `KEY` defined."""
    preamble = f"import os\nfrom commonfinder.store import *\npath, KEY = {str(path)!r}, {KEY!r}\n"
    return [sys.executable, "-c", preamble + textwrap.dedent(script)]


def crash_while_writing(path):
    # Exceeds SQLite's page cache, so pages are written to the file before the commit.
    script = """
        def generate_changes():
            yield "friend", "friend-0", None
            yield from (("friend", str(n), bytes(100_000)) for n in range(70))
            os._exit(9)
        os.umask(0)
        store = Store.open(path, key=KEY, initial=[])
        store._connection.execute("PRAGMA cache_size = 100")
        store.write(generate_changes())
    """
    initial_size = path.stat().st_size
    assert subprocess.run(build_command(path, script)).returncode == 9
    assert path.stat().st_size > initial_size


def connect_sqlcipher(path, key=KEY):
    connection = sqlite.connect(str(path), isolation_level=None)
    connection.execute(f"PRAGMA key = \"x'{key.hex()}'\"")
    return closing(connection)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)
