import pytest_trio
from support.mailboxes import disable_links


@pytest_trio.trio_fixture
async def mailbox_swarm_of(swarm_of, monkeypatch):
    """Like `swarm_of`, but everyone uses one mailbox and no link can be opened."""
    disable_links(monkeypatch)
    return lambda graph, **options: swarm_of(graph, mailbox=True, **options)
