import pytest
from support.accounts import AccountNetwork


@pytest.fixture
def users(nursery, swarm_seed):
    return AccountNetwork(nursery, swarm_seed)
