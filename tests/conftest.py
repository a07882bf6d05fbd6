import os
from contextlib import closing
from pathlib import Path

import pytest

# Workers already use every core, and numpy reads this when it is first imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest_plugins = ["commonfinder.sim_harness.pytest_plugin"]


@pytest.fixture(scope="session")
def data():
    """The directory of real graphs, which cannot be redistributed with the project."""
    directory = Path(os.environ.get("COMMONFINDER_DATA", Path(__file__).parents[2] / "shared/data"))
    if not directory.is_dir():
        pytest.skip("no real graphs: set COMMONFINDER_DATA to their directory")
    return directory


@pytest.fixture(autouse=True)
def seed_scheduler(swarm_seed):
    """Make the order of trio tasks deterministic. --swarm-seed=random selects another order."""


@pytest.fixture
def cli(tmp_path):
    from support.cli import CliFixture

    with closing(CliFixture(tmp_path)) as fixture:
        yield fixture
