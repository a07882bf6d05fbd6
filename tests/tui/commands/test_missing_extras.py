"""Each feature without its extra. `make check-install` runs the printed commands."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from commonfinder.extras import EXTRA_MODULE_NAMES
from commonfinder.plugin import NetworkError, open_peer

LOOPBACK = "/ip4/127.0.0.1/tcp/0"


def format_install_command(extra):
    return f"`{shlex.quote(sys.executable)} -m commonfinder.extras {extra}`"


@pytest.fixture
def run_without(tmp_path):
    """Run the command in a process where the modules of `extra` cannot be imported."""

    def run_command(extra, *arguments, stdin=""):
        program = (
            f"import sys; sys.modules.update(dict.fromkeys({EXTRA_MODULE_NAMES[extra]}))\n"
            "from commonfinder.tui.cli import main; main()"
        )
        environment = os.environ | {
            "COMMONFINDER_PROFILE": str(tmp_path / "profile"),
            "COMMONFINDER_PASSPHRASE": "a test passphrase",
            "XDG_DATA_HOME": str(tmp_path),
        }
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.run(
            command, input=stdin, env=environment, capture_output=True, text=True, timeout=120
        )

    return run_command


@pytest.mark.parametrize(
    ("extra", "arguments", "exit_status"),
    [
        ("tui", ["--help"], 1),
        ("sim", ["demo"], 1),
        ("sim", ["sim", "list"], 1),
        ("p2p", ["demo", "--transport", "libp2p"], 1),
        ("p2p", ["relay", "--listen", LOOPBACK], 4),
        ("p2p", ["serve", "--stdio", "--name", "Ann", "--listen", LOOPBACK], 4),
    ],
)
def test_error_ends_with_the_install_command(run_without, extra, arguments, exit_status):
    result = run_without(extra, *arguments)
    (line,) = result.stderr.splitlines()
    assert line.endswith(format_install_command(extra))
    assert (result.returncode, result.stdout) == (exit_status, "")


def test_demo_runs_in_memory_without_libp2p(run_without):
    result = run_without("p2p", "demo", "--json")
    report = json.loads(result.stdout)
    assert (report["transport"], report["users"]) == ("memory", 34)
    assert format_install_command("p2p") in result.stderr


def test_stdio_server_goes_online_without_the_harness(run_without):
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "online"})
    arguments = "serve", "--stdio", "--name", "Ann", "--listen", LOOPBACK
    result = run_without("sim", *arguments, stdin=request + "\n")
    assert json.loads(result.stdout) == {"jsonrpc": "2.0", "id": 1, "result": True}


async def test_going_online_without_libp2p_raises_network_error(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "libp2p", None)
    path, key = tmp_path / "profile", bytes(32)
    with pytest.raises(NetworkError) as open_error:
        async with open_peer(path, key=key, name="Ann"):
            pass
    async with open_peer(path, key=key, name="Ann", online=False) as peer:
        with pytest.raises(NetworkError) as connect_error:
            await peer.connect()
        assert (peer.online, await peer.recommend()) == (False, [])
    for error in (open_error, connect_error):
        assert format_install_command("p2p") in str(error.value)
