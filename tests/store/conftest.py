import pytest
from store_helpers import INITIAL_CHANGES, KEY

from commonfinder.store import Store


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "my profile?#%41.db"
    Store.open(path, key=KEY, initial=INITIAL_CHANGES).close()
    return path


@pytest.fixture(autouse=True)
def assert_stderr_empty(capfd):
    yield
    assert capfd.readouterr().err == ""
