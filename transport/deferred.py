"""A transport that is usable before the network starts, and then delegates to a real one."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio

from .codec import Message
from .errors import TransportError, UnreachableError
from .identity import public_key_of
from .interface import Listener, Transport
from .mailbox.interface import MailboxConnection
from .mailbox.server import MailboxServer
from .p2p.addresses import parse_dialable, parse_mailbox_address


class DeferredTransport:
    """Has no links and records calls until `attach`. It never closes the attached transport."""

    def __init__(self, peer_id: str, addresses: Sequence[str]) -> None:
        self.peer_id = peer_id
        self._addresses = list(addresses)
        self._delegate: Transport | None = None
        self._listener: Listener | None = None
        self._pinned: dict[str, list[str]] = {}
        self._mailbox_server: MailboxServer | None = None

    def attach(self, transport: Transport) -> None:
        """Replay the recorded calls on the open `transport`, and delegate all later calls to it."""
        if self._delegate is not None:
            raise TransportError("a transport is already attached")
        if transport.peer_id != self.peer_id:
            raise TransportError("the transport to attach has another identity")
        self._delegate = transport
        for peer_id, addresses in self._pinned.items():
            transport.keep(peer_id, addresses)
        self._pinned.clear()
        if self._mailbox_server is not None:
            transport.serve_mailbox(self._mailbox_server)
        if self._listener is not None:
            transport.serve(self._listener)

    @property
    def addresses(self) -> list[str]:
        return self._delegate.addresses if self._delegate else self._addresses

    @property
    def debounce_seconds(self) -> float:
        return self._delegate.debounce_seconds if self._delegate else 0.0

    @property
    def bytes_sent(self) -> int:
        return self._delegate.bytes_sent if self._delegate else 0

    @property
    def bytes_received(self) -> int:
        return self._delegate.bytes_received if self._delegate else 0

    def serve(self, listener: Listener) -> None:
        self._listener = listener
        if self._delegate:
            self._delegate.serve(listener)

    def pause(self) -> None:
        self._listener = None
        if self._delegate:
            self._delegate.pause()

    def check_mailbox_address(self, address: str) -> None:
        if self._delegate:
            self._delegate.check_mailbox_address(address)
        else:
            parse_mailbox_address(address)

    @asynccontextmanager
    async def connect_mailbox(self, address: str) -> AsyncIterator[MailboxConnection]:
        if not self._delegate:
            await trio.lowlevel.checkpoint()
            raise UnreachableError("the network has not started")
        async with self._delegate.connect_mailbox(address) as connection:
            yield connection

    def serve_mailbox(self, server: MailboxServer) -> None:
        self._mailbox_server = server
        if self._delegate:
            self._delegate.serve_mailbox(server)

    def check_address(self, address: str, peer_id: str) -> None:
        if self._delegate:
            self._delegate.check_address(address, peer_id)
        else:
            public_key_of(peer_id)
            parse_dialable(address, peer_id)

    def keep(self, peer_id: str, addresses: Sequence[str]) -> None:
        if self._delegate:
            self._delegate.keep(peer_id, addresses)
        else:
            self._pinned[peer_id] = list(addresses)

    def release(self, peer_id: str) -> None:
        if self._delegate:
            self._delegate.release(peer_id)
        else:
            self._pinned.pop(peer_id, None)

    async def connect(self, peer_id: str, addresses: Sequence[str] = ()) -> None:
        if not self._delegate:
            await trio.lowlevel.checkpoint()
            raise UnreachableError("the network has not started")
        await self._delegate.connect(peer_id, addresses)

    def send(self, peer_id: str, messages: Sequence[Message]) -> None:
        if self._delegate:
            self._delegate.send(peer_id, messages)

    def drop(self, peer_id: str) -> None:
        if self._delegate:
            self._delegate.drop(peer_id)
