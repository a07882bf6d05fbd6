import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
NODE = shutil.which("node")
SUGGESTION_LINE = "Alice may know Carol: 1 mutual friend\n"


@pytest.mark.parametrize(
    ("program", "example", "expected_output"),
    [
        (sys.executable, "own_host.py", "Alice may know Carol\nBob waves back\n"),
        (
            sys.executable,
            "asyncio_app.py",
            SUGGESTION_LINE + "Offline, she still has 1 suggestion\n",
        ),
        (sys.executable, "own_channel.py", "Alice may know Carol (@carol)\n"),
        pytest.param(
            NODE,
            "node_client.mjs",
            "Alice may know Carol (@Carol)\n",
            marks=pytest.mark.skipif(not NODE, reason="no node"),
        ),
    ],
    ids=["trio", "asyncio", "app-channel", "node"],
)
def test_example_prints_expected_output(cli, program, example, expected_output):
    arguments, env = [program, EXAMPLES / example], os.environ | cli.env
    result = subprocess.run(arguments, env=env, capture_output=True, text=True, timeout=180)
    assert (result.returncode, result.stdout, result.stderr) == (0, expected_output, "")
