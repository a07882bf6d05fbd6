"""Which operations require the current passphrase, and which keyring backends may store it."""

import asyncio
import json

import keyring.backend
import keyring.core
import pytest
from keyring.backends.chainer import ChainerBackend

from commonfinder.plugin import InvalidInputError, WrongPassphraseError
from commonfinder.store import Store
from commonfinder.tui.client import passphrases
from commonfinder.tui.client.source import ProfileSource

PASSPHRASE = "correct horse"
NO_VARIABLE = {"COMMONFINDER_PASSPHRASE": None}
PLAINTEXT_PRIORITY = 0.5  # The priority of keyrings.alt.file.PlaintextKeyring.


class MemoryBackend(keyring.backend.KeyringBackend):
    priority = 0

    def __init__(self, priority=0):
        self.priority, self.entries, self.is_locked = priority, {}, False

    def get_password(self, service, username):
        return self.entries.get(username)

    def set_password(self, service, username, password):
        if self.is_locked:
            raise NotImplementedError  # A chainer then writes to its next backend.
        self.entries[username] = password

    def delete_password(self, service, username):
        del self.entries[username]


@pytest.fixture
def install_backends(monkeypatch):
    def install(*priorities):
        backends = [MemoryBackend(priority) for priority in priorities]
        monkeypatch.setattr(keyring.backend, "get_all_keyring", lambda: backends)
        active = ChainerBackend() if len(backends) > 1 else backends[0]
        monkeypatch.setattr(keyring.core, "_keyring_backend", active)
        return backends

    return install


@pytest.mark.parametrize("priorities", [[PLAINTEXT_PRIORITY], [0.6, PLAINTEXT_PRIORITY]])
def test_insecure_backends_are_never_written(cli, install_backends, priorities):
    backends = install_backends(*priorities)
    assert not passphrases.has_keyring()
    ann = cli.create_user("Ann")
    status, _, stderr = ann.run("init", "--name", "Ann", "--remember")
    assert status == 0
    assert "No secure keyring" in stderr
    assert ann.run("passphrase", "--remember")[0] == 1
    assert not any(backend.entries for backend in backends)


def test_chainer_does_not_fall_back_to_insecure_backend(tmp_path, install_backends):
    secure, plaintext = install_backends(5, PLAINTEXT_PRIORITY)
    secure.is_locked = True
    assert not passphrases.store_in_keyring(tmp_path, PASSPHRASE)
    assert plaintext.entries == {}


@pytest.mark.parametrize(
    ("priorities", "options", "expected"),
    [
        ([], [], []),
        ([], ["--forget"], []),
        ([5], ["--forget"], []),
        ([5], [], ["new"]),
        ([5], ["--remember"], [PASSPHRASE]),
    ],
)
def test_existing_plaintext_entry_unlocks_with_warning_until_deleted(
    cli, install_backends, priorities, options, expected
):
    *secure, plaintext = install_backends(*priorities, PLAINTEXT_PRIORITY)
    ann = cli.create_user("Ann").create_profile()
    plaintext.entries[str(ann.profile)] = PASSPHRASE
    status, stdout, stderr = ann.run("id", **NO_VARIABLE)
    assert (status, stdout.strip()) == (0, ann.id)
    assert "insecure keyring" in stderr
    ann("passphrase", *options, COMMONFINDER_NEW_PASSPHRASE="new", **NO_VARIABLE)
    assert plaintext.entries == {}
    assert [value for backend in secure for value in backend.entries.values()] == expected


def test_commands_verify_passphrase_with_running_peer(cli, install_backends, tmp_path):
    (backend,) = install_backends(5)
    ann, backup = cli.create_user("Ann").create_profile(), tmp_path / "backup"
    process = ann.start_server("--offline")
    backend.entries[str(ann.profile)] = "stale"
    for arguments in (["backup", backup], ["passphrase"], ["passphrase", "--remember"]):
        for passphrase in ("typo", None):
            status, stdout, _ = ann.run(
                *arguments, COMMONFINDER_PASSPHRASE=passphrase, COMMONFINDER_NEW_PASSPHRASE="new"
            )
            assert (status, stdout) == (3, "")
    assert not backup.exists()
    ann("passphrase", "--remember")
    ann("backup", backup, **NO_VARIABLE)
    ann("passphrase", COMMONFINDER_NEW_PASSPHRASE="new")
    process.stop()
    assert ann("id", COMMONFINDER_PASSPHRASE="new")["peer_id"] == ann.id
    restored = cli.create_user("Restored")
    restored("restore", backup)
    assert restored("id")["peer_id"] == ann.id


def test_control_socket_requires_current_secret(tmp_path):
    source, backup, key = ProfileSource(tmp_path / "ann"), tmp_path / "backup", bytes(range(32))

    async def call_over_socket():
        async with source.open("old", "Ann"), source.open(None) as client:
            for current in ({}, {"current_passphrase": None}, {"current_passphrase": ""}):
                with pytest.raises(InvalidInputError):
                    await client.call("change_passphrase", "new", **current)
            for current in ({"current_passphrase": "typo"}, {"current_key": key}):
                with pytest.raises(WrongPassphraseError):
                    await client.call("change_passphrase", "new", **current)
            for current in ({}, {"current_passphrase": None}, {"current_passphrase": "typo"}):
                with pytest.raises(WrongPassphraseError):
                    await client.call("backup", backup, passphrase="other", **current)
            assert not backup.exists()
            await client.call("change_passphrase", key=key, current_passphrase="old")
            await client.call("verify_secret", key=key)
            await client.call("backup", backup, passphrase="other", current_key=key)

    asyncio.run(call_over_socket())
    assert Store.dump_file(backup, passphrase="other")
    assert Store.dump_file(source.path, key=key)


def test_stdio_client_needs_no_current_secret(cli, tmp_path):
    profile, backup = tmp_path / "ann", tmp_path / "backup"
    process = cli.start_process(
        "serve", "--stdio", "--offline", "--name", "Ann", "--profile", profile
    )
    calls = {"backup": {"path": str(backup), "passphrase": "other"}, "change_passphrase": ["new"]}
    batch = [
        {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        for method, params in calls.items()
    ]
    stdout, _ = process.communicate(json.dumps(batch), timeout=60)
    assert [response["result"] for response in json.loads(stdout)] == [None, None]
    assert Store.dump_file(backup, passphrase="other")
    assert Store.dump_file(profile, passphrase="new")
