"""Commands among three users, of whom two keep a peer running."""

import re
import subprocess
import sys

import pytest
from support.cli import CliFixture, wait_until

MARKUP_NAME = "[red]Bob[/] :smile:"


@pytest.fixture(scope="module")
def users(tmp_path_factory):
    cli = CliFixture(tmp_path_factory.mktemp("users"))
    try:
        alice, bob, carol = (
            cli.create_user(name).create_profile() for name in ("Alice", "Bob", "Carol")
        )
        bob("id", "--set-name", MARKUP_NAME)
        carol("attributes", "job=baker")
        bob.start_server(), carol.start_server()
        code = bob("invite")["code"]
        assert alice("join", code[:20].upper(), code[20:50], f" {code[50:]}\n")["friends"]
        assert carol("join", input=bob("invite")["code"])["friends"]
        wait_until(lambda: alice("recommend", "--sync"))
        yield alice, bob, carol
    finally:
        cli.close()


def test_offline_suggestions_and_mutual_friends_print_names_literally(users):
    alice, *_ = users
    row = re.split(" {2,}", alice.run_text("recommend").splitlines()[1])
    assert row == ["Carol", "1", MARKUP_NAME, "1 mutual friend."]
    assert alice.run_text("mutual", "carol") == MARKUP_NAME + "\n"
    assert alice.get_friend_presence() == {MARKUP_NAME: None}  # unknown, and not "offline"


def test_search_connects_automatically(users):
    alice, bob, carol = users
    (match,) = alice("search", "JOB=Baker")["matches"]
    assert (match["peer_id"], match["first_hop"]) == (carol.id, bob.id)
    assert bob.run_text("search", "bakers").split()[-3:] == ["Carol", "bakers", "friend"]
    for arguments in (["job=baker,", "city=oslo"], ["job=baker, city=oslo"]):
        assert carol("attributes", *arguments) == {"job": ["baker"], "city": ["oslo"]}
    alice("dismiss", "Carol")
    assert "1 match whom you dismissed" in alice.run("search", "job=baker")[2]
    alice("dismiss", "--undo", carol.id)
    wait_until(lambda: alice("recommend", "--sync"))


def test_unnamed_match_is_revealed_by_its_printed_id(users):
    alice, _, carol = users
    carol("consent", "--no-discoverable")
    wait_until(lambda: not alice("recommend", "--sync"))
    (match_id,) = re.findall(r"Someone \(id (\S+)\) +baker", alice.run_text("search", "baker"))
    carol("consent", "--discoverable")
    assert alice("reveal", match_id)["match"]["peer_id"] == carol.id
    assert "Carol" in alice.run_text("searches", "Baker")
    wait_until(lambda: alice("recommend", "--sync"))


def test_nickname_trust_and_private(users):
    _, bob, carol = users
    assert bob("nickname", "Carol", "Caz")["label"] == "Caz"
    bob("trust", "caz", "0.9", "--role", "0.1")
    assert bob.run_text("trust", "Caz").split()[-3:] == ["0.9", "0.5", "0.1"]
    assert bob("nickname", "Caz", "--clear")["label"] == "Carol"
    assert bob("private", carol.id)["private"]
    wait_until(lambda: carol("friends")[0]["private"])
    assert carol("private", bob.id, "--undo")["private"]
    assert not bob("private", "Carol", "--undo")["private"]
    wait_until(lambda: users[0]("recommend", "--sync"))


def test_change_is_delivered_to_online_friend_before_exit(users):
    alice, *_ = users
    assert "is delivered" in alice.run("consent", "--no-introducer")[2]
    assert alice("consent")["unacknowledged"] == []


def test_request_can_be_declined_and_withdrawn(users):
    alice, _, carol = users
    alice("request", "Carol", "--note", "[b]hello")
    wait_until(lambda: "[b]hello" in carol.run_text("requests"))
    carol("decline", "Alice")
    assert carol("requests")["received"] == []
    assert [person["label"] for person in carol("decline")] == ["Alice"]
    assert carol("decline", "--undo", "Alice")["restored"]
    assert "[b]hello" in carol.run_text("requests")
    assert "cannot ask again for 30 days" in carol.run_text("decline", "Alice")
    assert "Withdrew" in alice.run_text("remove", "Carol")
    assert alice("requests")["sent"] == []
    alice("dismiss", "--undo", "Carol")
    wait_until(lambda: alice("recommend", "--sync"))


def test_command_uses_running_peer_without_passphrase_or_plugin_import(users):
    _, bob, _ = users
    script = (
        "import sys; from commonfinder.tui.cli import main;"
        "main(sys.argv[1:], standalone_mode=False);"
        "print({'commonfinder.plugin', 'trio', 'numpy', 'keyring'} & set(sys.modules))"
    )
    arguments = [sys.executable, "-c", script, "friends", "--profile", bob.profile]
    env = bob.cli.env | {"COMMONFINDER_PASSPHRASE": "wrong"}
    output = subprocess.run(arguments, env=env, capture_output=True, text=True, check=True).stdout
    assert "Carol" in output
    assert output.endswith("set()\n")


def test_shell_completion_lists_matching_people(users):
    _, bob, _ = users
    arguments = f"commonfinder --profile {bob.profile} trust çá"
    env = bob.cli.env | {
        "_COMMONFINDER_COMPLETE": "bash_complete",
        "COMP_WORDS": arguments,
        "COMP_CWORD": "4",
    }
    assert subprocess.check_output(["commonfinder"], env=env, text=True) == "plain,Carol\n"
    assert "_COMMONFINDER_COMPLETE" in bob.run_text("completion", "bash")
