"""Runs the terminal app as a subprocess in a 140x40 pseudo-terminal."""

import os
import pty
import select
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

PASSPHRASE = "benchmark"
ENVIRONMENT = os.environ | {
    "COMMONFINDER_PASSPHRASE": "",
    "COMMONFINDER_LISTEN": "/ip4/127.0.0.1/tcp/0",
    "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
}
# Runs the CLI and writes the time of the first libp2p import to the path in the last argument.
LAUNCH_SCRIPT = """
import pathlib, sys, time
timestamp_path = pathlib.Path(sys.argv.pop())
def record_import(event, arguments):
    if event == "import" and arguments[0].startswith("libp2p") and not timestamp_path.exists():
        timestamp_path.write_text(str(time.time()))
sys.addaudithook(record_import)
from commonfinder.tui.cli import main
main()
"""


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def send_keys(self, keys: str, expected: str) -> float:
        """Send `keys` and return the seconds until `expected` appears in the output."""
        started, output = time.perf_counter(), b""
        os.write(self._descriptor, keys.encode())
        while expected.encode() not in output:
            remaining = started + 30 - time.perf_counter()
            if remaining < 0 or not select.select([self._descriptor], [], [], remaining)[0]:
                raise TimeoutError(f"the app did not print {expected!r} within 30 seconds")
            output += os.read(self._descriptor, 1 << 16)
        return time.perf_counter() - started

    def unlock_profile(self, expected: str) -> float:
        self.send_keys("", "Unlock")
        self.send_keys(PASSPHRASE, "•" * len(PASSPHRASE))
        return self.send_keys("\r", expected)

    def drain_output(self, seconds: float = 0.3) -> None:
        deadline = time.perf_counter() + seconds
        while (remaining := deadline - time.perf_counter()) > 0:
            if select.select([self._descriptor], [], [], remaining)[0]:
                os.read(self._descriptor, 1 << 16)

    def measure_latency(self, *presses: tuple[str, str], repeats: int = 11) -> float:
        """Send each (keys, expected) pair `repeats` times and return the highest median latency."""
        latencies: dict[str, list[float]] = {keys: [] for keys, _ in presses}
        for keys, expected in presses * repeats:
            self.drain_output()
            latencies[keys].append(self.send_keys(keys, expected))
        return max(map(median, latencies.values()))


@contextmanager
def launch_app(directory: Path) -> Iterator[Terminal]:
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (40, 140))
    environment = ENVIRONMENT | {"TERM": "xterm-256color", "XDG_RUNTIME_DIR": str(directory)}
    command = [
        sys.executable,
        "-c",
        LAUNCH_SCRIPT,
        "--profile",
        f"{directory}/profile",
        f"{directory}/import_time",
    ]
    process = subprocess.Popen(
        command, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd, env=environment
    )
    try:
        yield Terminal(master_fd)
    finally:
        process.kill()
        process.wait()
        os.close(master_fd)
        os.close(slave_fd)
