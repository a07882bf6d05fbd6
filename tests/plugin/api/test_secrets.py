"""Verifying the profile's secret, and restoring or opening a profile under asyncio."""

import asyncio
import stat
import threading

import pytest
import trio
from nacl.pwhash import argon2id

from commonfinder.plugin import (
    InvalidInputError,
    WrongPassphraseError,
    open_asyncio,
    open_peer,
    restore_backup,
)

KEY = bytes(32)


async def test_key_derivations_run_serially_off_the_event_loop(tmp_path, monkeypatch):
    derive_key, lock, threads = argon2id.kdf, threading.Lock(), []

    def record_derivation(*args, **kwargs):
        assert lock.acquire(blocking=False)
        threads.append(threading.current_thread())
        key = derive_key(*args, **kwargs)
        lock.release()
        return key

    async with open_peer(tmp_path / "ann", passphrase="a", name="Ann", online=False) as peer:
        monkeypatch.setattr(argon2id, "kdf", record_derivation)
        async with trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(peer.verify_secret, "a")
        with pytest.raises(WrongPassphraseError):
            await peer.verify_secret("b")
    assert len(threads) == 4
    assert threading.current_thread() not in threads


def test_read_only_backup_restores_under_asyncio(tmp_path):
    backup, restored = tmp_path / "backup", tmp_path / "restored"

    async def back_up_and_restore():
        opening = open_peer(tmp_path / "ann", key=KEY, name="Ann", online=False)
        async with open_asyncio(opening) as peer:
            await peer.call("backup", backup, key=KEY)
            expected = await peer.call("export")
        backup.chmod(0o400)
        content = backup.read_bytes()
        with pytest.raises(WrongPassphraseError):
            await restore_backup(backup, restored, passphrase="wrong")
        await restore_backup(backup, restored, key=KEY)
        assert (backup.read_bytes(), stat.S_IMODE(backup.stat().st_mode)) == (content, 0o400)
        async with open_asyncio(open_peer(restored, key=KEY, online=False)) as peer:
            assert await peer.call("export") == expected

    asyncio.run(back_up_and_restore())


def test_open_peer_under_asyncio_names_the_bridge(tmp_path):
    async def enter_peer():
        async with open_peer(tmp_path / "ann", key=KEY, name="Ann"):
            pass

    with pytest.raises(InvalidInputError, match=r"open_asyncio\(open_peer"):
        asyncio.run(enter_peer())
    assert list(tmp_path.iterdir()) == []
