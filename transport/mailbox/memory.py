"""The mailboxes of a memory network. They exchange the same bytes as over libp2p."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from itertools import count
from typing import Protocol

import trio

from ..errors import TransportError, UnreachableError
from . import wire
from .client import ByteCounters, MailboxClient
from .server import MailboxServer, Session

_ADDRESS_PREFIX = "/memory/mailbox/"
_PEER_ADDRESS_PREFIX = "/memory/0/p2p/"


class _Endpoint(ByteCounters, Protocol):
    peer_id: str

    @property
    def online(self) -> bool: ...


def check_memory_address(address: str) -> None:
    if not address.startswith((_ADDRESS_PREFIX, _PEER_ADDRESS_PREFIX)):
        raise TransportError(
            f"a mailbox address on a memory network is {_ADDRESS_PREFIX}<number>"
            f" or {_PEER_ADDRESS_PREFIX}<peer id>"
        )


class MemoryMailboxes:
    def __init__(self) -> None:
        self._servers: dict[str, MailboxServer] = {}
        self._clients: dict[_MemoryClient, tuple[str, _Endpoint]] = {}
        self._hosts: dict[str, _Endpoint] = {}
        self._sequence = count()
        self._connecting_count = 0

    @property
    def is_idle(self) -> bool:
        return not self._connecting_count and not any(
            client.active_call_count or client.has_unconsumed_notification
            for client in self._clients
        )

    def add_server(self, server: MailboxServer, address: str | None) -> str:
        address = address or f"{_ADDRESS_PREFIX}{next(self._sequence)}"
        check_memory_address(address)
        if address in self._servers:
            raise TransportError(f"a mailbox already has the address {address}")
        self._servers[address] = server
        return address

    def attach_server(self, host: _Endpoint, server: MailboxServer) -> None:
        """Offer `server` at the address of `host`, while `host` is online."""
        address = _PEER_ADDRESS_PREFIX + host.peer_id
        self._servers[address], self._hosts[address] = server, host

    def remove_server(self, address: str) -> None:
        del self._servers[address]
        for client, (client_address, _) in self._clients.items():
            if client_address == address:
                client.close("the mailbox closed the connection")

    def close_connections(self, endpoint: _Endpoint) -> None:
        for client, (address, client_endpoint) in self._clients.items():
            if client_endpoint is endpoint:
                client.close("the transport is offline")
            elif self._hosts.get(address) is endpoint:
                client.close("the mailbox closed the connection")

    @asynccontextmanager
    async def connect(self, endpoint: _Endpoint, address: str) -> AsyncIterator[MailboxClient]:
        self._connecting_count += 1
        try:
            await trio.lowlevel.checkpoint()
        finally:
            self._connecting_count -= 1
        if not endpoint.online:
            raise UnreachableError("the transport is offline")
        server, host = self._servers.get(address), self._hosts.get(address)
        if server is None or server.is_closed or (host and not host.online):
            raise UnreachableError("no mailbox is running at the address")
        client = _MemoryClient(endpoint, server)
        on_server_closed = partial(client.close, "the mailbox closed the connection")
        with server.open_session(client.deliver_notification, on_server_closed) as client.session:
            self._clients[client] = (address, endpoint)
            try:
                yield client
            finally:
                del self._clients[client]
                client.close("the mailbox connection is closed")


class _MemoryClient(MailboxClient):
    session: Session

    def __init__(self, counters: ByteCounters, server: MailboxServer) -> None:
        super().__init__(counters)
        self._server = server
        self._is_sending = False

    async def send_request(self, body: bytes) -> None:
        self._is_sending = True
        self.receive_body(await self._server.handle_request(self.session, body))
        self._is_sending = False
        self.deliver_notification()

    def deliver_notification(self) -> None:
        # As on a stream, a notification follows the response to a request in progress.
        if self.session.has_new_envelopes and not self._is_sending:
            self.session.has_new_envelopes = False
            self.receive_body(wire.NOTIFICATION_BODY)
