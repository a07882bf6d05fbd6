"""The commands of docs/tutorial.md run in one shell, and print what the page shows."""

import doctest
import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

TUTORIAL = Path(__file__).parents[3] / "docs/tutorial.md"
SEPARATOR = "--- end of output ---\n"


def parse_steps(page):
    """Return each command of the `console` blocks with its expected standard output."""
    transcript = "".join(re.findall(r"^```console\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    steps = re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]
    return [step.split("\n", 1) for step in steps]


def test_tutorial_commands_print_the_documented_output(cli):
    steps = parse_steps(TUTORIAL.read_text())
    assert any(" search " in command for command, _ in steps)
    script = "".join(f"{command}\nprintf -- '{SEPARATOR}'\n" for command, _ in steps)
    with subprocess.Popen(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        cwd=cli.directory,
        env=os.environ | cli.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as shell:
        try:
            shell.wait(timeout=600)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)  # the relay, if a step failed
        stdout, stderr = shell.communicate()
    assert shell.returncode == 0, stderr
    checker = doctest.OutputChecker()
    for (command, expected), actual in zip(steps, stdout.split(SEPARATOR)[:-1], strict=True):
        assert checker.check_output(expected, actual, doctest.ELLIPSIS), f"$ {command}\n{actual}"
