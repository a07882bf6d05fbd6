"""Opening a corrupt or locked profile, and crash recovery."""

import random
import subprocess

import pytest
from store_helpers import (
    FRIEND_RECORDS,
    KEY,
    OTHER_KEY,
    PAGE_SIZE,
    assert_open_fails,
    build_command,
    connect_sqlcipher,
    crash_while_writing,
    posix_only,
    read_directory,
    read_friends,
)

from commonfinder.store import (
    DamagedError,
    InUseError,
    NewerFormatError,
    Store,
    StoreError,
    WrongKeyError,
)


def test_wrong_secret_raises_wrong_key_error(path):
    assert_open_fails(path, WrongKeyError, "wrong key", key=OTHER_KEY)
    assert_open_fails(path, WrongKeyError, "wrong passphrase", passphrase="guess")
    assert read_friends(path) == FRIEND_RECORDS


def test_bit_flip_raises_damaged_error(path):
    with Store.open(path, key=KEY) as store:  # Free pages must be checked too.
        store.write([("note", "long", bytes(20_000))])
        store.write([("note", "long", None)])
    original = path.read_bytes()
    page_offsets = (0, 100, PAGE_SIZE - 70, PAGE_SIZE - 1)
    offsets = [
        start + offset for start in range(0, len(original), PAGE_SIZE) for offset in page_offsets
    ]
    for offset in [*range(32), *offsets]:
        corrupted = bytearray(original)
        corrupted[offset] ^= 1
        path.write_bytes(corrupted)
        assert_open_fails(path, DamagedError)


@pytest.mark.parametrize(
    "length", [0, 7, 16, 1000, PAGE_SIZE, 2 * PAGE_SIZE, 3 * PAGE_SIZE + 1, -PAGE_SIZE, -1]
)
def test_truncation_raises_damaged_error(path, length):
    path.write_bytes(path.read_bytes()[:length])
    assert_open_fails(path, DamagedError)


@pytest.mark.parametrize("page_index", [0, 1, 4])
def test_zeroed_page_raises_damaged_error(path, page_index):
    data = bytearray(path.read_bytes())
    start = max(16, page_index * PAGE_SIZE)
    data[start : (page_index + 1) * PAGE_SIZE] = bytes((page_index + 1) * PAGE_SIZE - start)
    path.write_bytes(data)
    assert_open_fails(path, DamagedError)


def test_stale_page_raises_damaged_error(path):
    old_data = path.read_bytes()
    with Store.open(path, key=KEY) as store:
        store.write(("friend", f"more-{n}", bytes(2000)) for n in range(20))
    new_data = path.read_bytes()
    path.write_bytes(
        new_data[:PAGE_SIZE] + old_data[PAGE_SIZE : 2 * PAGE_SIZE] + new_data[2 * PAGE_SIZE :]
    )
    assert_open_fails(path, DamagedError)


@pytest.mark.parametrize(
    "content", [b"plain text\n", random.Random(0).randbytes(3 * PAGE_SIZE)], ids=len
)
def test_non_profile_file_raises_damaged_error(path, content):
    path.write_bytes(content)
    assert_open_fails(path, DamagedError, "not a CommonFinder profile")


def test_newer_format_version_is_rejected(path):
    with connect_sqlcipher(path) as connection:
        connection.executescript("DROP TABLE records; PRAGMA user_version = 3")
    assert_open_fails(path, NewerFormatError, "format 3.*upgrade")


def test_directory_path_is_rejected(tmp_path):
    with pytest.raises(StoreError, match="is a directory"):
        Store.open(tmp_path, key=KEY, initial=[])


@posix_only
def test_permission_error_raises_store_error(path):
    path.chmod(0)
    script = """
        if os.geteuid() == 0:
            os.seteuid(65534)
        try:
            Store.open(path, key=KEY, initial=[])
        except StoreError as error:
            print(type(error).__name__, error)
    """
    output = subprocess.check_output(build_command(path, script), text=True)
    assert output.startswith("StoreError")
    assert "Permission denied" in output


def test_full_disk_rolls_back(path):
    expected_state = read_directory(path)
    with Store.open(path, key=KEY) as store:
        store._get_connection().execute("PRAGMA max_page_count = 20")
        with pytest.raises(StoreError, match="disk is full"):
            store.write([("friend", "friend-0", None), ("friend", "big", bytes(100_000))])
        assert dict(store.read("friend")) == FRIEND_RECORDS
    assert read_directory(path) == expected_state


def test_rejected_open_and_file_read_preserve_lock(path):
    with Store.open(path, key=KEY) as store:
        assert_open_fails(path, InUseError, "already open")
        result = subprocess.run(
            build_command(path, "Store.open(path, key=KEY)"), capture_output=True
        )
        assert b"InUseError" in result.stderr
        store.write([("friend", "new", b"y")])
    assert "new" in read_friends(path)


def test_killed_process_releases_lock_and_keeps_committed_writes(path):
    script = """
        store = Store.open(path, key=KEY)
        store.write([("friend", "new", b"y")])
        print(flush=True)
        input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(build_command(path, script), **pipes) as process:
        process.stdout.readline()
        assert_open_fails(path, InUseError)
        process.kill()
    assert read_friends(path) == {**FRIEND_RECORDS, "new": b"y"}


def test_interrupted_write_rolls_back_only_with_correct_key(path):
    crash_while_writing(path)
    assert_open_fails(path, WrongKeyError, key=OTHER_KEY)
    assert read_friends(path) == FRIEND_RECORDS
    assert list(read_directory(path)) == [path.name]


def test_stale_journal_is_not_replayed_into_new_profile(path):
    crash_while_writing(path)
    path.unlink()
    Store.open(path, key=KEY, initial=[("friend", "new", b"y")]).close()
    assert read_friends(path) == {"new": b"y"}
