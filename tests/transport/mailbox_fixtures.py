"""Mailbox servers and owners, on a memory network or on loopback."""

import os

from transport_fixtures import TCP, generate_seed

from commonfinder.transport import (
    Capability,
    Deposit,
    compute_capability_id,
    open_mailbox_server,
    open_relay,
)


class Owner:
    """An owner's secret, and a token and capability for each depositor."""

    def __init__(self, capability_count=1, label=b"label"):
        self.secret = os.urandom(32)
        self.tokens = [os.urandom(16) for _ in range(capability_count)]
        self.capabilities = [Capability(compute_capability_id(t), label) for t in self.tokens]

    async def register(self, connection, admission_token=b""):
        return await connection.fetch(self.secret, admission_token, added=self.capabilities)

    async def deposit(self, connection, *parts, index=0):
        (result,) = await connection.deposit([Deposit(self.tokens[index], parts)])
        return result

    async def peek(self, connection):
        """Return the data of the first page of envelopes, without deleting them."""
        return [envelope.data for envelope in (await connection.fetch(self.secret)).envelopes]

    async def drain(self, connection):
        """Fetch and delete all envelopes, and return them."""
        envelopes, delivered = [], []
        while page := (await connection.fetch(self.secret, delivered=delivered)).envelopes:
            envelopes += page
            delivered = [envelope.id for envelope in page]
        return envelopes


class Mailbox:
    """A running server, and a peer that connects to it."""

    def __init__(self, server, address, peer, stop):
        self.server, self.address, self.peer, self.stop = server, address, peer, stop

    def connect(self):
        return self.peer.transport.connect_mailbox(self.address)


async def start_mailbox(network, path=None, listen=TCP, **options):
    server, stop = await network.enter_context(open_mailbox_server(path, **options))
    if network.kind == "memory":
        address = network._memory_network.add_mailbox(server)
    else:
        relay, _ = await network.enter_context(open_relay(generate_seed(), [listen], server))
        address = relay.addresses[0]
    return Mailbox(server, address, await network.start_peer(), stop)
