"""Profile creation: key derivation, file modes and atomicity."""

import errno
import os
import subprocess

import pytest
from nacl.pwhash import argon2id
from store_helpers import (
    FRIEND_RECORDS,
    INITIAL_CHANGES,
    KEY,
    PAGE_SIZE,
    build_command,
    connect_sqlcipher,
    crash_while_writing,
    get_mode,
    posix_only,
    read_directory,
    read_friends,
)

from commonfinder.store import MissingError, Store, StoreError


def test_reopen_preserves_records_and_ignores_initial(path):
    with Store.open(path, key=KEY, initial=[("friend", "ignored", b"x")]) as store:
        store.write([("friend", "new", b"y")])
        assert list(read_directory(path)) == [path.name]
    assert read_friends(path) == {**FRIEND_RECORDS, "new": b"y"}


def test_file_contains_no_plaintext(path):
    for plaintext in (b"Alice", b"friend", b"SQLite", b"records", KEY):
        assert plaintext not in path.read_bytes()


def test_deleted_values_are_overwritten(path):
    with Store.open(path, key=KEY) as store:
        store.write([("note", "long", b"forget me " * 10_000)])
        store.write([("note", "long", None)])
    assert b"Alice Liddell" in decrypt_pages(path)
    assert b"forget me" not in decrypt_pages(path)


def decrypt_pages(path):
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    data = path.read_bytes()
    pages = (data[start : start + PAGE_SIZE] for start in range(PAGE_SIZE, len(data), PAGE_SIZE))
    return b"".join(
        Cipher(algorithms.AES(KEY), modes.CBC(page[-80:-64])).decryptor().update(page[:-80])
        for page in pages
    )


def test_missing_profile_is_not_created(tmp_path):
    with pytest.raises(MissingError, match="no profile"):
        Store.open(tmp_path / "a" / "p", key=KEY)
    assert list(tmp_path.iterdir()) == []


@posix_only
@pytest.mark.parametrize("umask", [0, 0o277])
def test_file_and_new_directories_are_owner_only(tmp_path, monkeypatch, umask):
    monkeypatch.setenv("HOME", str(tmp_path))
    previous_umask = os.umask(umask)
    try:
        Store.open("~/a/b/p", key=KEY, initial=[]).close()
    finally:
        os.umask(previous_umask)
    assert [get_mode(tmp_path / name) for name in ("a", "a/b", "a/b/p")] == [0o700, 0o700, 0o600]


@posix_only
def test_open_restricts_file_and_journal_permissions(path):
    path.chmod(0o644)
    crash_while_writing(path)
    assert [get_mode(file) for file in path.parent.iterdir()] == [0o600, 0o600]


def test_failed_creation_leaves_no_files(tmp_path):
    with pytest.raises(ZeroDivisionError):
        Store.open(tmp_path / "p", key=KEY, initial=(("a", "b", bytes(1 // n)) for n in (1, 0)))
    assert list(tmp_path.iterdir()) == []


def test_crash_during_creation_leaves_no_profile(tmp_path):
    script = "Store.open(path, key=KEY, initial=(os._exit(9) for _ in 'x'))"
    assert subprocess.run(build_command(tmp_path / "p", script)).returncode == 9
    assert not (tmp_path / "p").exists()


def test_concurrent_creation_keeps_first_profile(tmp_path):
    def create_concurrently():
        Store.open(tmp_path / "p", key=KEY, initial=INITIAL_CHANGES).close()
        yield "friend", "late", b"x"

    Store.open(tmp_path / "p", key=KEY, initial=create_concurrently()).close()
    assert read_friends(tmp_path / "p") == FRIEND_RECORDS


def test_creation_without_hard_links(tmp_path, monkeypatch):
    def raise_os_error(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", raise_os_error)
    Store.open(tmp_path / "p", key=KEY, initial=INITIAL_CHANGES).close()
    assert read_friends(tmp_path / "p") == FRIEND_RECORDS


@pytest.mark.parametrize(
    "secret",
    [{}, {"key": KEY, "passphrase": "x"}, {"key": b"short"}, {"key": "k" * 32}, {"passphrase": ""}],
)
def test_invalid_secret_creates_no_files(tmp_path, secret):
    with pytest.raises(StoreError, match=r"either|must be"):
        Store.open(tmp_path / "p", initial=[], **secret)
    assert list(tmp_path.iterdir()) == []


def test_key_derivation_uses_nfkc_and_documented_argon2id_parameters(tmp_path):
    path = tmp_path / "p"
    Store.open(path, passphrase="cafe\u0301", initial=INITIAL_CHANGES).close()
    Store.open(path, passphrase="caf\u00e9").close()
    key = argon2id.kdf(32, b"caf\xc3\xa9", path.read_bytes()[:16], opslimit=3, memlimit=2**26)
    with connect_sqlcipher(path, key) as connection:
        assert dict(connection.execute("SELECT key, value FROM records")) == FRIEND_RECORDS
