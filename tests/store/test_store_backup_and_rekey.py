"""Dumping a store, and verifying or changing its secret."""

import errno
import os
import subprocess

import pytest
from store_helpers import (
    FRIEND_RECORDS,
    INITIAL_CHANGES,
    KEY,
    OTHER_KEY,
    assert_open_fails,
    build_command,
    crash_while_writing,
    get_mode,
    posix_only,
    read_directory,
    read_friends,
)

from commonfinder.store import InUseError, Store, StoreError, WrongKeyError


def test_create_from_dump_preserves_records(path):
    with Store.open(path, key=KEY) as store:
        store.write([("a", "b", b"")])
        Store.create(path.with_name("copy"), key=OTHER_KEY, records=store.dump())
    with Store.open(path.with_name("copy"), key=OTHER_KEY) as copy:
        assert copy.dump() == [("a", "b", b""), *sorted(INITIAL_CHANGES)]


@posix_only
@pytest.mark.parametrize("has_journal", [False, True])
def test_dump_file_needs_no_write_access_and_modifies_nothing(path, has_journal):
    if has_journal:
        crash_while_writing(path)
    expected_state = read_directory(path), path.stat().st_mtime_ns
    path.chmod(0o400)
    path.parent.chmod(0o500)
    # Root bypasses file modes through its capabilities, so the child process drops them all.
    script = """
        import ctypes, sys
        if os.geteuid() == 0 and sys.platform == "linux":
            header, no_capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
            assert ctypes.CDLL(None).capset(header, no_capabilities) == 0
        try:
            open(path, "r+b")
        except PermissionError:
            print(Store.dump_file(path, key=KEY))
    """
    output = subprocess.check_output(build_command(path, script), text=True)
    assert output == f"{sorted(INITIAL_CHANGES)}\n"
    assert (read_directory(path), path.stat().st_mtime_ns) == expected_state
    assert get_mode(path) == 0o400


def test_dump_file_rejects_wrong_key_and_open_profile(path):
    with pytest.raises(WrongKeyError):
        Store.dump_file(path, key=OTHER_KEY)
    with Store.open(path, key=KEY), pytest.raises(InUseError):
        Store.dump_file(path, key=KEY)


def test_verify_secret_accepts_only_current_secret(path):
    with Store.open(path, key=KEY) as store:
        store.verify_secret(key=KEY)
        store.rekey(passphrase="caf\u00e9")
        store.verify_secret(passphrase="cafe\u0301")
        for secret in ({"key": KEY}, {"passphrase": "cafe"}):
            with pytest.raises(WrongKeyError):
                store.verify_secret(**secret)
    with Store.in_memory() as store, pytest.raises(StoreError, match="no key or passphrase"):
        store.verify_secret(key=KEY)


def test_create_never_overwrites_existing_or_concurrent_file(tmp_path):
    def create_concurrently():
        Store.create(tmp_path / "p", key=KEY, records=INITIAL_CHANGES)
        yield "friend", "late", b"x"

    for records in (create_concurrently(), []):
        with pytest.raises(StoreError, match="already exists"):
            Store.create(tmp_path / "p", key=KEY, records=records)
    assert read_friends(tmp_path / "p") == FRIEND_RECORDS


@posix_only
def test_rekey_preserves_records_and_lock_and_deletes_old_file(path, monkeypatch):
    def replace_and_assert_locked(*paths, original=os.replace):
        assert_open_fails(path, InUseError)
        original(*paths)
        assert_open_fails(path, InUseError)

    monkeypatch.setattr(os, "replace", replace_and_assert_locked)
    os.link(path, path.with_name(".commonfinder-crashed.new"))
    with Store.open(path, key=KEY) as store:
        store.rekey(passphrase="between")
        store.rekey(key=OTHER_KEY)
        assert_open_fails(path, InUseError)
        store.write([("note", "new", b"y")])
    assert [(file, get_mode(file)) for file in path.parent.iterdir()] == [(path, 0o600)]
    assert_open_fails(path, WrongKeyError)
    with Store.open(path, key=OTHER_KEY) as store:
        assert store.dump() == [*sorted(INITIAL_CHANGES), ("note", "new", b"y")]


@pytest.mark.parametrize(
    ("crash_function", "valid_key", "invalid_key"),
    [("replace", KEY, OTHER_KEY), ("fsync", OTHER_KEY, KEY)],
    ids=["before", "after"],
)
def test_crash_during_rekey_leaves_exactly_one_valid_key(
    path, crash_function, valid_key, invalid_key
):
    script = f"""
        os.{crash_function} = lambda *_: os._exit(9)
        Store.open(path, key=KEY).rekey(key={OTHER_KEY!r})
    """
    assert subprocess.run(build_command(path, script)).returncode == 9
    assert_open_fails(path, WrongKeyError, key=invalid_key)
    with Store.open(path, key=valid_key) as store:
        assert store.dump() == sorted(INITIAL_CHANGES)
    assert list(read_directory(path)) == [path.name]


@posix_only
def test_failed_rekey_leaves_store_writable_with_old_key(path, monkeypatch):
    def raise_os_error(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", raise_os_error)
    with Store.open(path, key=KEY) as store:
        with pytest.raises(StoreError, match="No space"):
            store.rekey(key=OTHER_KEY)
        assert list(read_directory(path)) == [path.name]
        store.write([("friend", "new", b"y")])
    assert "new" in read_friends(path)


@posix_only
def test_open_fails_if_rekey_replaces_file_before_lock(path, monkeypatch):
    import fcntl

    def rekey_then_flock(*arguments):
        monkeypatch.undo()
        store.rekey(key=OTHER_KEY)
        fcntl.flock(*arguments)

    with Store.open(path, key=KEY) as store:
        monkeypatch.setattr(fcntl, "flock", rekey_then_flock)
        with pytest.raises(InUseError):
            Store.open(path, key=KEY)


@posix_only
def test_rekey_rejects_in_memory_store_and_moved_file(path):
    with Store.in_memory() as store, pytest.raises(StoreError, match="no key or passphrase"):
        store.rekey(key=KEY)
    with Store.open(path, key=KEY) as store:
        path.rename(path.with_name("elsewhere"))
        with pytest.raises(StoreError, match="moved"):
            store.rekey(key=OTHER_KEY)
