"""One user's commands, with no peer running."""

import json
import os
import re
import socket
import stat
import unicodedata
from pathlib import Path

import keyring
import keyring.backend
import pytest
import trio
from click.testing import CliRunner
from support.cli import LOOPBACK

from commonfinder.plugin import open_peer
from commonfinder.transport import peer_id_of_seed
from commonfinder.tui.cli import main
from commonfinder.tui.commands.output import print_stdout

ROOT = Path(__file__).parents[3]
UNKNOWN_PEER_ID = peer_id_of_seed(bytes(32))


@pytest.fixture
def ann(cli):
    return cli.create_user("Ann").create_profile()


class MemoryKeyring(keyring.backend.KeyringBackend):
    priority = 1

    def __init__(self):
        self.entries = {}

    def get_password(self, service, username):
        return self.entries.get(username)

    def set_password(self, service, username, password):
        self.entries[username] = password

    def delete_password(self, service, username):
        del self.entries[username]


@pytest.fixture(autouse=True)
def keyring_entries(monkeypatch):
    monkeypatch.setattr(keyring.core, "_keyring_backend", backend := MemoryKeyring())
    return backend.entries


def test_init_defaults_to_no_consent_and_stores_port(cli):
    ann = cli.create_user("Ann")
    result = ann("init", "--name", "Ann", "--introducer")
    assert result["consent"] == {
        "discoverable": False,
        "introducer": True,
        "searchable": False,
        "public": False,
        "min_mutual_friends": 1,
    }
    network = ann("network")
    assert network["listen"] == network["addresses"] == result["addresses"] != [LOOPBACK]
    assert ann.run_text("id") == result["peer_id"] + "\n"
    assert ann.run("init", "--name", "Other")[0] == 1
    assert ann("status")["name"] == "Ann"


def test_public_and_min_mutual_friends_are_stored_and_validated(cli):
    ann = cli.create_user("Ann")
    ann("init", "--name", "Ann", "--public", "--min-mutual-friends", "2")
    assert "public, at least 2 mutual friends" in ann.run_text("status")
    result = ann("consent", "--no-public", "--min-mutual-friends", "3")
    assert (result["public"], result["min_mutual_friends"]) == (False, 3)
    for invalid in ("0", "6", "many"):
        exit_code, _, error = ann.run("consent", "--min-mutual-friends", invalid)
        assert (exit_code, "--min-mutual-friends" in error) == (2, True)
    assert "at least 3 friends" in " ".join(ann.run_text("consent").split())


def test_init_asks_discoverable_user_for_min_mutual_friends(cli, monkeypatch):
    ann = cli.create_user("Ann")
    monkeypatch.setattr("commonfinder.tui.commands.profile.is_interactive", lambda: True)
    assert ann.run("init", "--name", "Ann", input="y\nn\nn\n9\n2\n")[0] == 0
    result = ann("consent")
    assert (result["public"], result["min_mutual_friends"]) == (False, 2)


def test_unusable_listen_address_is_not_stored(cli):
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        used_address = f"/ip4/127.0.0.1/tcp/{server_socket.getsockname()[1]}"
        ann = cli.create_user("Ann")
        assert ann.run("init", "--name", "Ann", "--listen", used_address)[0] == 4
        original = ann.create_profile()("network")
        assert ann.run("network", "--listen", used_address)[0] == 4
    assert ann("network") == original
    assert ann("network", "--listen", used_address)["addresses"] == [used_address]


def test_profile_option_in_either_position_overrides_environment(cli, ann):
    def get_name_or_exit_status(*arguments):
        result = CliRunner().invoke(main, [*arguments, "--json"], env=cli.env)
        return result.exit_code or json.loads(result.stdout)["name"]

    assert get_name_or_exit_status("id", "--profile", str(ann.profile)) == "Ann"
    assert get_name_or_exit_status("--profile", str(ann.profile), "id") == "Ann"
    assert get_name_or_exit_status("id") == 3


def test_errors_print_one_line_and_set_exit_status(ann, cli):
    for arguments, env, expected_status, expected_text in [
        (["id"], {"COMMONFINDER_PASSPHRASE": "wrong"}, 3, "passphrase"),
        (["id"], {"COMMONFINDER_PASSPHRASE": None}, 3, "COMMONFINDER_PASSPHRASE"),
        (["accept", "nobody"], {}, 1, "nobody known"),
        (["remove", UNKNOWN_PEER_ID], {}, 1, "not a friend"),
        (["join", "cf1abc"], {}, 1, "invite"),
        (["request", UNKNOWN_PEER_ID], {}, 4, ""),
        (["search", "job=baker"], {}, 4, "reached nobody"),
        (["search", "baker"], {}, 4, "reached nobody"),
        (["search", " "], {}, 1, "query"),
        (["searches", "baker"], {}, 1, "no search has that id"),
        (["reveal", "abcdef-1"], {}, 1, "no match has that id"),
        (["invites", "--cancel", ""], {}, 1, "no unused invite"),
        (["decline", "--undo", UNKNOWN_PEER_ID], {}, 1, "was declined"),
        (["export", "-o", cli.directory / "no/\x1b[2Jsuch"], {}, 1, "no/\ufffd[2Jsuch"),
    ]:
        exit_status, stdout, stderr = ann.run(*arguments, **env)
        assert (exit_status, stdout, stderr.count("\n")) == (expected_status, "", 1), arguments
        assert expected_text in stderr
    assert ann.run("search", "baker", "city=Oslo")[0] == 2
    assert ann("searches") == []


def test_weak_passphrase_is_accepted_with_a_warning(cli):
    for name, passphrase, is_weak in [
        ("Ann", "password1", True),
        ("Bob", "copper fiddle yak", False),
    ]:
        status, _, stderr = cli.create_user(name).run(
            "init", "--name", name, COMMONFINDER_PASSPHRASE=passphrase
        )
        assert (status, "easy to guess" in stderr) == (0, is_weak)


def test_unanswered_name_question_is_asked_until_it_is_answered(ann, monkeypatch):
    async def store_migrated_state():
        passphrase = ann.cli.env["COMMONFINDER_PASSPHRASE"]
        async with open_peer(ann.profile, passphrase=passphrase, online=False) as peer:
            peer._components.identity.set_name_searchable(None)
            await peer.set_preference("committed", True)

    trio.run(store_migrated_state)
    assert ann("status")["name_searchable"] is None
    assert "--by-name" in ann.run("status")[2]
    with monkeypatch.context() as patch:
        patch.setattr("commonfinder.tui.commands.context.is_interactive", lambda: True)
        assert "find you by name too?" in ann.run("attributes", input="y\n")[2]
    assert ann("status")["name_searchable"] is True
    assert "cannot find you by name" in ann.run("attributes", "--no-by-name")[2]
    assert ann.run("status")[2] == ""


def test_help_has_no_protocol_terms():
    for name in main.commands.keys() - {"sim"}:
        text = CliRunner().invoke(main, [name, "--help"]).stdout
        assert "Usage:" in text
        assert not re.findall(r"(?i)\b(?:coordinate|tag|multiaddr|capabilit\w+|dial)s?\b", text), (
            name
        )


def test_attributes_change_by_key(ann):
    ann("attributes", "Job=Baker", "speaks=nb", "speaks=en", "city=Oslo")
    changed = ann("attributes", "JOB=a=b", "--remove", "City")
    assert changed == {"job": ["a=b"], "speaks": ["nb", "en"]}
    assert ann("attributes", "--clear") == {}


def test_blocking_and_dismissing_are_listed_and_undone(ann):
    for command, undo_command in (("block", ["unblock"]), ("dismiss", ["dismiss", "--undo"])):
        ann(command, UNKNOWN_PEER_ID)
        assert [person["peer_id"] for person in ann(command)] == [UNKNOWN_PEER_ID]
        ann(*undo_command, UNKNOWN_PEER_ID[:14])
        assert ann(command) == []


def test_backup_restore_and_export(cli, ann):
    ann("attributes", "job=baker")
    ann("backup", cli.directory / "copy")
    assert ann.run("restore", cli.directory / "copy")[0] == 1
    restored = cli.create_user("Again")
    assert restored.run("restore", cli.directory / "copy", COMMONFINDER_PASSPHRASE="wrong")[0] == 3
    restored("restore", cli.directory / "copy")
    restored("export", "-o", export_path := cli.directory / "data.json")
    assert json.loads(export_path.read_text()) == ann("export")
    assert stat.S_IMODE(os.stat(export_path).st_mode) == 0o600


def test_passphrase_change_updates_keyring(ann, keyring_entries):
    unset = {"COMMONFINDER_PASSPHRASE": None}
    ann("passphrase", "--remember")
    ann("passphrase", COMMONFINDER_NEW_PASSPHRASE="new", **unset)
    assert list(keyring_entries.values()) == ["new"]
    assert ann("id", **unset)["name"] == "Ann"
    assert ann.run("id")[0] == 3
    ann("passphrase", "--forget")
    assert ann.run("id", **unset)[0] == 3


def test_output_replaces_exactly_control_and_bidirectional_override_characters(capsys):
    overrides = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
    characters = "".join(map(chr, range(0x11000)))
    expected = "".join(
        "\ufffd"
        if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(char) in overrides
        else char
        for char in characters
    )
    print_stdout(characters)
    assert capsys.readouterr().out == expected + "\n"


def test_every_command_is_documented_and_accepts_json_option():
    manual = (ROOT / "docs/cli.md").read_text()
    for name, command in main.commands.items():
        assert f"`{name}" in manual
        for subcommand in getattr(command, "commands", {name: command}).values():
            assert name == "completion" or "as_json" in [
                option.name for option in subcommand.params
            ]
