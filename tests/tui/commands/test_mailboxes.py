"""Choosing mailboxes, and the delivery of one-shot commands through them."""

import pytest
from support.cli import CliFixture, wait_until


@pytest.fixture(scope="module")
def mailbox_address(tmp_path_factory):
    cli = CliFixture(tmp_path_factory.mktemp("relay"))
    try:
        yield cli.start_relay().address
    finally:
        cli.close()


def create_friends(cli, *init_options):
    ann, bob = (cli.create_user(name).create_profile(*init_options) for name in ("Ann", "Bob"))
    ann("join", bob("invite")["code"])
    for user in (bob, ann, bob, ann):
        user("sync")
    assert ann("status")["delivery"] == bob("status")["delivery"] == "acknowledged"
    return ann, bob


def test_relay_is_the_mailbox_until_mailboxes_are_cleared(cli, mailbox_address):
    ann = cli.create_user("Ann").create_profile("--relay", mailbox_address)
    assert ann("status")["mailboxes"] == [{"address": mailbox_address, "error": None}]
    assert ann("status", "--sync")["mailboxes"] == [{"address": mailbox_address, "error": ""}]
    assert ann("network", "--no-mailbox")["mailboxes"] == []
    assert ann("status", "--sync")["mailboxes"] == []


def test_invalid_mailbox_options_change_nothing(cli, mailbox_address):
    ann = cli.create_user("Ann")
    assert ann.run("init", "--name", "Ann", "--mailbox", "example")[0] == 1
    assert not ann.profile.exists()
    original = ann.create_profile("--mailbox", mailbox_address)("network")
    options = [f"--mailbox={mailbox_address}#{token}" for token in "abc"]
    status, _, stderr = ann.run("network", *options)
    assert (status, "at most 2 mailboxes" in stderr) == (1, True)
    assert ann.run("network", options[0], "--no-mailbox")[0] == 2
    assert ann("network") == original


def test_admission_token_is_required_and_never_printed(cli):
    address = cli.start_relay("--admission-token", "s3cret").address
    ann = cli.create_user("Ann").create_profile("--mailbox", address)
    assert "admission" in ann.run_text("status", "--sync")
    status, _, stderr = ann.run("sync")
    assert (status, "admission" in stderr, "no friend and no mailbox" in stderr) == (4, True, True)
    output = ann.run_text("network", "--mailbox", f"{address}#s3cret")
    assert f"{address} (working)" in output
    assert ann("sync")["mailboxes_reached"] == 1


def test_changes_reach_the_mailbox_before_the_command_exits(cli, mailbox_address):
    ann, bob = create_friends(cli, "--no-listen", "--mailbox", mailbox_address)
    assert ann("id", "--set-name", "Anna")["delivery"] == "sent"
    assert bob("friends", "--sync")[0]["name"] == "Anna"
    assert ann("private", "Bob")["delivery"] == "sent"
    assert bob("friends", "--sync")[0]["private"]
    assert "on its way" in ann.run("consent", "--no-introducer")[2]
    assert ann("consent")["unacknowledged"] == [bob.id]
    bob("sync")
    assert ann("sync")["delivery"] == "acknowledged"
    assert ann("block", "Bob")["delivery"] == "sent"
    assert bob("friends", "--sync") == []


def test_change_waits_on_this_device_while_the_mailbox_is_down(cli):
    relay = cli.start_relay()
    ann, bob = create_friends(cli, "--mailbox", relay.address)
    relay.stop()
    status, _, stderr = ann.run("consent", "--no-introducer")
    assert (status, "waiting on this device" in stderr, relay.address in stderr) == (0, True, True)
    assert ann("consent")["unacknowledged"] == [bob.id]
    assert ann.run("sync")[0] == 4
    bob.start_server()
    assert ann("sync")["unacknowledged"] == 0


def test_friends_add_each_other_by_peer_id_and_mailbox(cli, mailbox_address):
    options = ("--mailbox", mailbox_address)
    ann, bob = (cli.create_user(name).create_profile(*options) for name in ("Ann", "Bob"))
    assert ann("add", bob.id, *options)["delivery"] == "waiting"  # Bob has no capability for Ann.
    assert bob("add", ann.id, *options)["delivery"] == "sent"
    assert [friend["peer_id"] for friend in ann("friends", "--sync")] == [bob.id]
    assert [friend["peer_id"] for friend in bob("friends", "--sync")] == [ann.id]


def test_serve_is_a_mailbox_only_for_friends(cli):
    host, ann, bob = (cli.create_user(name).create_profile() for name in ("Host", "Ann", "Bob"))
    (address,) = host.start_server("--mailbox").state["mailbox_addresses"]
    assert ann("network", "--mailbox", address)["mailboxes"][0]["error"]
    assert ann("join", host("invite")["code"])["friends"]
    assert ann("sync")["mailboxes_reached"] == 1
    assert bob("join", ann("invite")["code"])["delivery"] == "sent"
    assert {friend["peer_id"] for friend in ann("friends", "--sync")} == {host.id, bob.id}


@pytest.mark.parametrize("is_forced", [False, True])
def test_recovery_finishes_by_answer_or_by_option(cli, mailbox_address, is_forced):
    ann, bob = create_friends(cli, "--no-listen", "--mailbox", mailbox_address)
    ann("backup", cli.directory / "backup")
    restored = cli.create_user("Restored")
    restored("restore", cli.directory / "backup")
    assert restored("recover") == {"recovering": True}
    assert "Recovery" in restored.run_text("status")
    if not is_forced:
        bob("sync")
    assert restored("recover", *["--finish"] * is_forced) == {"recovering": False}
    assert not restored("status")["recovering"]


def test_serve_reports_recovery_and_a_later_copy(cli):
    ann, bob = (cli.create_user(name).create_profile() for name in ("Ann", "Bob"))
    bob.start_server()
    ann("join", bob("invite")["code"])
    ann("backup", cli.directory / "backup")
    restored = cli.create_user("Restored")
    restored("restore", cli.directory / "backup")
    server = restored.start_server("--no-listen")
    assert "restored profile" in server.stderr.readline()
    assert "Recovery has finished" in server.stderr.readline()
    ann.start_server()
    wait_until(lambda: not restored("status")["online"])
    assert "Another copy of this profile" in server.stderr.readline()


def test_refused_invite_is_reported_with_the_name_of_its_sender(cli, mailbox_address):
    ann = cli.create_user("Ann").create_profile("--no-listen", "--mailbox", mailbox_address)
    bob = cli.create_user("Bob").create_profile("--no-listen")
    invite = ann("invite")
    assert "if the invite is still unused" in bob.run_text("join", invite["code"])
    assert "on its way" in bob.run_text("requests")
    short_id = ann.run_text("invites").splitlines()[1].split()[0]
    assert ann("invites", "--cancel", short_id) == {"invite_id": invite["invite_id"]}
    assert ann("invites") == ann("friends", "--sync") == []
    assert "Ann's invite was used or cancelled" in bob.run("friends", "--sync")[2]
    assert bob("requests")["pending"] == []


def test_search_for_offline_friend_is_stored_until_cancelled_or_deleted(cli, mailbox_address):
    ann, bob = create_friends(cli, "--no-listen", "--mailbox", mailbox_address)
    bob("attributes", "job=nurse")
    nurse_search, vet_search = ann("search", "job=nurse"), ann("search", "vet")
    assert (nurse_search["asked"], nurse_search["awaited"]) == (0, 1)
    assert "0 people answered, waiting for 1" in ann.run_text("searches")
    ann("searches", "--cancel", vet_search["search_id"][:6])
    bob("sync")
    (match,) = ann("searches", "job=nurse")["friends"]
    assert match["peer_id"] == bob.id
    assert ann("searches", "vet")["is_cancelled"]
    ann("searches", "--delete", "vet")
    assert [each["search_id"] for each in ann("searches")] == [nurse_search["search_id"]]
