"""Command-line test helpers, isolated from the real keyring, data directory and network."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from click.testing import CliRunner

from commonfinder.tui.cli import main

BIN_DIRECTORY = Path(sys.executable).parent
COMMAND = str(BIN_DIRECTORY / "commonfinder")
LOOPBACK = "/ip4/127.0.0.1/tcp/0"
CONSENT_OPTIONS = ("--discoverable", "--introducer", "--searchable")


def make_environment(directory):
    return {
        "COMMONFINDER_PASSPHRASE": "correct horse",
        "COMMONFINDER_LISTEN": LOOPBACK,
        "COMMONFINDER_PROFILE": str(directory / "default"),
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        "XDG_DATA_HOME": str(directory / "data"),
        # Shared by all tests. Without a bytecode cache, each process would recompile libp2p.
        "PYTHONPYCACHEPREFIX": str(directory.parent / "bytecode"),
        "PYTHONDONTWRITEBYTECODE": "",
        "PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}",
    }


def wait_until(predicate):
    """Return the first truthy result of `predicate`. The timeout only prevents a hang."""
    deadline = time.monotonic() + 90
    while not (result := predicate()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


class CommandProcess(subprocess.Popen):
    def read_ready_state(self):
        line = self.stdout.readline()
        assert line, self.stderr.read()
        return json.loads(line)

    def stop(self):
        self.terminate()
        assert (self.communicate(timeout=60)[1], self.returncode) == ("", 0)


class CliFixture:
    def __init__(self, directory):
        self.directory, self.env, self._processes = directory, make_environment(directory), []

    def start_process(self, *arguments, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        arguments = [COMMAND, *map(str, arguments)]
        self._processes.append(
            CommandProcess(arguments, env=os.environ | self.env, text=True, **pipes)
        )
        return self._processes[-1]

    def start_relay(self, *arguments, identity="relay.key"):
        """Start `commonfinder relay` on loopback. Its `address` is also that of its mailbox."""
        options = ("--json", "--listen", LOOPBACK, "--identity", self.directory / identity)
        process = self.start_process("relay", *options, *arguments)
        (process.address,) = process.read_ready_state()["addresses"]
        return process

    def create_user(self, name):
        return CliUser(self, name)

    def close(self):
        for process in self._processes:
            with process:
                process.kill()


class CliUser:
    """Runs commands in this process."""

    def __init__(self, cli, name):
        self.cli, self.name = cli, name
        self.profile = cli.directory / name.lower()

    def run(self, *arguments, input="", **env):
        arguments = ["--profile", str(self.profile), *map(str, arguments)]
        env = self.cli.env | env
        result = CliRunner().invoke(main, arguments, input=input, env=env, catch_exceptions=False)
        return result.exit_code, result.stdout, result.stderr

    def run_text(self, *arguments, **kwargs):
        status, stdout, stderr = self.run(*arguments, **kwargs)
        assert status == 0, stderr
        return stdout

    def __call__(self, *arguments, **kwargs):
        return json.loads(self.run_text(*arguments, "--json", **kwargs))

    def create_profile(self, *arguments):
        self.id = self("init", "--name", self.name, *CONSENT_OPTIONS, *arguments)["peer_id"]
        return self

    def start_server(self, *arguments):
        process = self.cli.start_process("serve", "--json", "--profile", self.profile, *arguments)
        process.state = process.read_ready_state()
        return process

    def get_friend_presence(self):
        return {friend["name"]: friend["online"] for friend in self("friends")}
