"""`commonfinder matrix`, and the stored login in `sync`, `serve` and the app."""

import asyncio
import json
import os

import pexpect
import pytest
from support.cli import COMMAND, CONSENT_OPTIONS, wait_until
from support.matrix import (
    get_friend_names,
    open_device,
    run_on_asyncio,
    sync_in_turns,
    wait_for_value,
)
from support.synapse import PASSWORD

from commonfinder import matrix
from commonfinder.plugin import InvalidInputError, WrongPassphraseError
from commonfinder.tui.client.matrix_setup import log_in_to_matrix
from commonfinder.tui.client.source import ProfileSource

pytestmark = pytest.mark.xdist_group("synapse")


def sync_devices(directory, users, round_count=1):
    """Return the friends' names of the first of `users`."""

    async def sync_each():
        for user in [*users * round_count, users[0]]:
            async with open_device(directory, user) as peer:
                await matrix.sync_once(peer)
                names = await get_friend_names(peer)
        return names

    return asyncio.run(sync_each())


def log_in(cli, user, *arguments):
    me = cli.create_user(user.name)
    me("init", "--name", user.name, "--matrix", *CONSENT_OPTIONS)
    cli.env["COMMONFINDER_MATRIX_PASSWORD"] = PASSWORD
    return me, me("matrix", "login", user.user_id, "--homeserver", user.synapse.url, *arguments)


def test_login_choice_suggestion_and_logout(synapse, cli, tmp_path):
    ann, bob, cat, dan = synapse.create_users("ann-bob ann-dan bob-cat")
    sync_devices(tmp_path, [bob, cat], 2)
    me, result = log_in(cli, ann)
    assert result["contacts"] == {bob.user_id: False, dan.user_id: False}
    assert "no direct chat" in me.run("matrix", "contacts", "--add", cat.user_id)[2]
    rows = me("matrix", "contacts", "--add", bob.user_id)
    assert [row["included"] for row in rows] == [True, False]
    for _ in range(3):
        sync_devices(tmp_path, [bob], 0)
        assert me.run_text("sync") == "Synchronized with Matrix.\n"
    assert [each["name"] for each in me("recommend")] == ["cat"]
    assert "to_device" not in dan.request("GET", "sync")
    status = me("status")
    assert (status["addresses"], status["matrix"]["user_id"]) == ([], ann.user_id)
    exported = me.run_text("export")
    assert ann.user_id in exported
    assert "syt_" not in exported + json.dumps(status)  # the prefix of Synapse's tokens
    assert "CommonFinder" in ann.list_device_names()
    assert me("matrix", "logout") == {"device_removed": True}
    assert ann.list_device_names() == [None]
    assert sync_devices(tmp_path, [bob], 0) == ["cat"]


def test_terminal_login_prompts_for_password_and_contacts(synapse, cli):
    ann, bob, cat = synapse.create_users("ann-bob ann-cat")
    me = cli.create_user("ann").create_profile("--matrix")
    arguments = ["--profile", str(me.profile), "matrix", "login", ann.user_id]
    arguments += ["--homeserver", synapse.url]
    with pexpect.spawn(COMMAND, arguments, env=os.environ | cli.env, timeout=120) as terminal:
        for prompt, answer in [
            ("Matrix password", PASSWORD),
            ("Include all 2", "n"),
            (f"Include {bob.user_id}", "n"),
            (f"Include {cat.user_id}", "y"),
        ]:
            terminal.expect_exact(prompt)
            terminal.sendline(answer)
        terminal.expect_exact("1 of 2 direct chats included")
        terminal.expect(pexpect.EOF)
    assert ["to_device" in user.request("GET", "sync") for user in (bob, cat)] == [False, True]
    assert me("invite")["code"].startswith("cf2")  # libp2p starts when it is needed
    assert me("status")["addresses"]


def test_running_peer_follows_changes_of_login(synapse, cli, tmp_path):
    ann, bob = synapse.create_users("ann-bob")
    me, _ = log_in(cli, ann)
    server = me.start_server()
    assert (server.state["online"], server.state["addresses"]) == (True, [])
    me("matrix", "contacts", "--all")
    wait_until(lambda: sync_devices(tmp_path, [bob], 0) == ["ann"])
    assert me("sync")["matrix_reached"]
    assert me.run("matrix", "logout", COMMONFINDER_PASSPHRASE="wrong")[0] == 3
    assert me("matrix", "logout") == {"device_removed": True}
    assert sync_devices(tmp_path, [bob], 0) == []
    server.terminate()
    assert "Traceback" not in server.communicate(timeout=60)[1]
    assert server.returncode == 0


@run_on_asyncio
async def test_app_profile_starts_syncing_after_login(synapse, tmp_path):
    ann, bob = synapse.create_users("ann-bob")
    source = ProfileSource(tmp_path / "app")
    async with source.open("secret", "Ann") as client, open_device(tmp_path, bob) as other:
        await sync_in_turns([other], 1)
        sync_task = asyncio.create_task(matrix.sync_forever(other))
        contacts = await log_in_to_matrix(client, ann.user_id, PASSWORD, synapse.url)
        await matrix.choose_contacts(client, list(contacts))
        await source.connect_peer(client)
        await wait_for_value(lambda: get_friend_names(client), ["bob"])
        assert await client.addresses() == []
        async with source.open(None) as socket_client:
            with pytest.raises(WrongPassphraseError):
                await socket_client.get_secret("matrix/login", current_passphrase="wrong")
            with pytest.raises(InvalidInputError, match="requires current_passphrase"):
                await socket_client.get_secret("matrix/login")
        sync_task.cancel()
        await asyncio.wait([sync_task])
