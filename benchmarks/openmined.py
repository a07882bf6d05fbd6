"""The outside comparison: OpenMined's private set intersection cardinality.

openmined-psi has no Python 3.14 wheel, so uv runs openmined_worker.py on Python 3.13.
`OPENMINED_PYTHON` is the path of that interpreter, if uv can neither find nor download one.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

_DIRECTORY = Path(__file__).parent


class Intersection(NamedTuple):
    size: int
    byte_count: int
    median_seconds: float


def measure_intersection(
    client_items: list[str], server_items: list[str], repeat_count: int = 21
) -> Intersection:
    """Time both sides' work inside the child process, which excludes start-up and the pipe."""
    uv_path = os.environ.get("UV", _DIRECTORY.parent / ".tools/bin/uv")
    python = os.environ.get("OPENMINED_PYTHON", "3.13")
    worker_path = _DIRECTORY / "openmined_worker.py"
    output = subprocess.check_output(
        [uv_path, "run", "--quiet", "--no-config", "--python", python, "--script", worker_path],
        input=json.dumps([client_items, server_items, repeat_count]),
        text=True,
    )
    return Intersection(*json.loads(output))
