"""Behavior that needs a real process: terminals, signals and pipes."""

import json
import os
import signal
from contextlib import closing

import pexpect
import pytest
from support.cli import COMMAND, LOOPBACK


def spawn_in_terminal(cli, *arguments):
    env = os.environ | cli.env | {"COMMONFINDER_PASSPHRASE": ""}
    return pexpect.spawn(
        COMMAND, list(arguments), env=env, encoding="utf-8", timeout=90, dimensions=(50, 100)
    )


def answer_prompts(child, *exchanges):
    for expected, response in exchanges:
        child.expect(expected)
        child.sendline(response)
    remaining_output = child.read()
    child.close()
    return child.exitstatus, remaining_output


def test_init_prompts_and_invite_prints_qr_code(cli):
    status, _ = answer_prompts(
        spawn_in_terminal(cli, "init"),
        ("Your name", "Ann"),
        ("A passphrase", "one"),
        ("Once more", "other"),
        ("not the same(.|\n)*A passphrase", "password1"),
        ("Once more", "password1"),
        ("easy to guess(.|\n)*anyway", ""),
        ("A passphrase", "correct horse"),
        ("Once more", "correct horse"),
        ("suggest you", "y"),
        ("pass on", ""),
        ("Searches may", "n"),
        ("share with you", ""),
    )
    assert status == 0
    consent = cli.create_user("default")("status")["consent"]
    assert consent == {
        "discoverable": True,
        "introducer": False,
        "searchable": False,
        "public": False,
        "min_mutual_friends": 1,
    }
    exchanges = ("Passphrase", "wrong"), ("Passphrase", "correct horse")
    status, output = answer_prompts(spawn_in_terminal(cli, "invite"), *exchanges)
    assert (status, "█▀▀▀▀▀█" in output, "horse" in output) == (0, True, False)


def test_app_opens_in_terminal_and_serves_control_socket(cli):
    ann = cli.create_user("default").create_profile()
    assert ann.run()[0] == 2
    with closing(pexpect.spawn(COMMAND, env=os.environ | cli.env, timeout=90)) as app:
        app.expect("Suggestions")
        assert ann("status", COMMONFINDER_PASSPHRASE=None)["running"]
        app.kill(signal.SIGTERM)
        assert b"Traceback" not in app.read()
    assert not ann("status")["running"]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_exits_without_traceback(cli, signal_number):
    cli.create_user("default").create_profile()
    child = spawn_in_terminal(cli, "friends")
    child.expect("Passphrase: ")
    child.kill(signal_number)
    status, remaining_output = answer_prompts(child)
    assert (status, remaining_output.strip()) == (128 + signal_number, "")


def test_closed_pipe_exits_without_error_output(cli):
    cli.create_user("default").create_profile()
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    process = cli.start_process("export", stdout=write_fd)
    os.close(write_fd)
    assert (process.communicate()[1], process.returncode) == ("", 141)


def test_stdio_server_sends_all_responses_before_exit(cli):
    calls = [("set_name", ["Bea"]), ("recommend", [])]
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
        for method, params in calls
    ]
    process = cli.start_process("serve", "--stdio", "--offline", "--name", "Ann")
    stdout, stderr = process.communicate("\n".join(lines))
    results = {
        response["id"]: response["result"] for response in map(json.loads, stdout.splitlines())
    }
    assert (results, stderr, process.returncode) == ({"set_name": None, "recommend": []}, "", 0)
    assert cli.create_user("default")("id")["name"] == "Bea"


def test_stale_socket_of_killed_peer_is_replaced(cli):
    ann = cli.create_user("Ann").create_profile()
    first = ann.start_server("--offline")
    assert ann.run("serve")[0] == 3
    first.kill()
    first.wait()
    assert not ann("status")["running"]
    second = ann.start_server("--offline")
    assert ann("status")["running"]
    second.stop()


def test_relay_identity_persists_across_restarts(cli):
    peer_ids = []
    for _ in range(2):
        relay = cli.start_process(
            "relay", "--json", "--listen", LOOPBACK, "--identity", cli.directory / "k"
        )
        peer_ids.append(relay.read_ready_state()["peer_id"])
        relay.stop()
    assert peer_ids[0] == peer_ids[1]
