"""The libp2p implementation of `Transport`: the link table and the listener callbacks."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import trio

from ..codec import Codec, Message
from ..errors import TransportError, UnreachableError
from ..identity import public_key_of
from ..interface import Listener
from ..mailbox.client import MailboxClient
from ..mailbox.interface import MailboxConnection
from ..mailbox.server import MailboxServer
from ..tasks import background
from . import limits
from .address_monitor import watch_addresses
from .addresses import filter_dialable, parse_dialable, parse_mailbox_address
from .dialer import Dialer
from .handshake import LinkHandshake
from .link import Link
from .rate_limits import SharedRateLimiter, TokenBucket

if TYPE_CHECKING:
    from .host_adapter import HostAdapter
    from .stream import CancelSafeStream

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_transport(adapter: HostAdapter, codec: Codec) -> AsyncIterator[Libp2pTransport]:
    async with background() as nursery:
        transport = Libp2pTransport(nursery, adapter, codec)
        adapter.accept(transport.accept_stream)
        nursery.start_soon(watch_addresses, adapter, transport.handle_address_change)
        try:
            yield transport
        finally:
            adapter.stop_accepting()
            links = transport.go_offline(flush=True)
        for link in links:
            await link.closed.wait()


class Libp2pTransport:
    debounce_seconds = 0.05

    def __init__(self, nursery: trio.Nursery, adapter: HostAdapter, codec: Codec) -> None:
        self.peer_id = adapter.host.get_id().to_base58()
        self.bytes_sent = self.bytes_received = 0
        self.links: dict[str, Link] = {}
        self.handshake = LinkHandshake(self.peer_id, self.links, self._establish_link)
        run_handshake = partial(self._run_handshake, is_outbound=True)
        self.dialer = Dialer(nursery, adapter, self.links, run_handshake)
        self._nursery, self._adapter, self._codec = nursery, adapter, codec
        self._listener: Listener | None = None
        burst, rate = limits.UNPINNED_BURST_BYTES, limits.UNPINNED_BYTES_PER_SECOND
        self.unpinned_limiter = SharedRateLimiter(burst, rate)
        self._buckets: dict[str, TokenBucket] = {}
        self._mailbox_clients: set[MailboxClient] = set()

    @property
    def addresses(self) -> list[str]:
        return self._adapter.addresses

    @property
    def online(self) -> bool:
        return self._adapter.online

    def serve(self, listener: Listener) -> None:
        self._listener = listener
        self._adapter.set_online(True)
        self.dialer.restart_dials()

    def pause(self) -> None:
        self.go_offline(flush=False)

    def check_mailbox_address(self, address: str) -> None:
        parse_mailbox_address(address)

    @asynccontextmanager
    async def connect_mailbox(self, address: str) -> AsyncIterator[MailboxConnection]:
        from .mailbox_client import StreamMailboxClient  # This imports libp2p.

        await trio.lowlevel.checkpoint()
        if not self.online:
            raise UnreachableError("the transport is offline")
        try:
            peer_id, dial_address = parse_mailbox_address(address)
        except TransportError as error:  # The address may come from a remote peer.
            raise UnreachableError(str(error)) from None
        self._mailbox_clients.add(client := StreamMailboxClient(self))
        try:
            async with client.connect(peer_id, dial_address):
                yield client
        finally:
            self._mailbox_clients.remove(client)

    def serve_mailbox(self, server: MailboxServer) -> None:
        self._adapter.serve_mailbox(server)

    def check_address(self, address: str, peer_id: str) -> None:
        public_key_of(peer_id)
        self._adapter.check_address(parse_dialable(address, peer_id))

    def keep(self, peer_id: str, addresses: Sequence[str]) -> None:
        if self._is_valid_remote_id(peer_id):
            self.dialer.pin_peer(peer_id, filter_dialable(addresses, peer_id))

    def is_pinned(self, peer_id: str) -> bool:
        return peer_id in self.dialer.pinned

    def get_bucket(self, peer_id: str) -> TokenBucket:
        """A pinned peer's bucket outlives its links, so that reconnecting does not refill it."""
        bucket = TokenBucket()
        return self._buckets.setdefault(peer_id, bucket) if self.is_pinned(peer_id) else bucket

    def release(self, peer_id: str) -> None:
        self._buckets.pop(peer_id, None)
        self.dialer.unpin_peer(peer_id)

    async def connect(self, peer_id: str, addresses: Sequence[str] = ()) -> None:
        await trio.lowlevel.checkpoint()
        if peer_id not in self.links and self._is_valid_remote_id(peer_id):
            await self.dialer.dial_peer(peer_id, filter_dialable(addresses, peer_id))
        if peer_id not in self.links:
            raise UnreachableError("the peer is offline, or no address is known for it")

    def send(self, peer_id: str, messages: Sequence[Message]) -> None:
        if link := self.links.get(peer_id):
            # Encode lazily: responses to a request flood can far exceed the queue limit.
            for frame in map(self._codec.frame, messages):
                self.bytes_sent += len(frame)
                link.bytes_sent += len(frame)
                if not link.queue_frames(frame):
                    break

    def drop(self, peer_id: str) -> None:
        if link := self.links.get(peer_id):
            link.close()

    def deliver_message(self, link: Link, message: Message, size: int) -> None:
        self.bytes_received += size
        link.bytes_received += size
        if self._listener:
            self._notify_listener(self._listener.received, link, message)

    def remove_link(self, link: Link) -> None:
        del self.links[link.peer_id]
        if self._listener:
            self._notify_listener(self._listener.link_down, link)

    def go_offline(self, flush: bool) -> list[Link]:
        self._adapter.set_online(False)
        self.dialer.restart_dials()
        for client in self._mailbox_clients:
            client.close("the transport is offline")
        links = list(self.links.values())
        for link in links:
            link.close(flush)
        return links

    def handle_address_change(self) -> None:
        # Peers and relays that were unreachable from the previous network may now be reachable.
        self._adapter.set_online(self.online)
        self.dialer.reset_backoffs()
        try:
            if self._listener:
                self._listener.addresses_changed()
        except Exception as error:
            log.error("addresses_changed raised %s", type(error).__name__)

    def _is_valid_remote_id(self, peer_id: str) -> bool:
        try:
            public_key_of(peer_id)
        except TransportError:
            return False
        return peer_id != self.peer_id

    async def accept_stream(self, stream: CancelSafeStream) -> None:
        has_capacity = self.handshake.pending_count < limits.MAX_HANDSHAKES
        is_allowed = has_capacity or self.is_pinned(stream.peer_id)
        if self.online and is_allowed and self._is_valid_remote_id(stream.peer_id):
            # In this nursery, closing the transport cancels it and its errors cannot stop the host.
            self._nursery.start_soon(self._run_inbound_handshake, stream)
        else:
            await stream.close()

    async def _run_inbound_handshake(self, stream: CancelSafeStream) -> None:
        try:
            with trio.fail_after(limits.DIAL_TIMEOUT_SECONDS):
                await self._run_handshake(stream, is_outbound=False)
        except Exception as error:
            log.debug("an inbound handshake failed: %s", type(error).__name__)

    async def _run_handshake(self, stream: CancelSafeStream, is_outbound: bool) -> None:
        if not stream.is_version_1:
            await self.handshake.run(stream, is_outbound)
            return
        try:
            if self._listener:
                self._listener.version_mismatch(stream.peer_id)
        finally:
            await stream.close()

    def _establish_link(self, stream: CancelSafeStream, initial_bytes: bytes) -> bool:
        self.drop(stream.peer_id)
        if not self.is_pinned(stream.peer_id):
            self._evict_unpinned_link()
        if not (self.online and self._listener):
            return False
        link = self.links[stream.peer_id] = Link(stream, self._codec, self)
        link.queue_frames(initial_bytes)
        self._nursery.start_soon(link.run)
        self.dialer.cancel_dials(link.peer_id)
        self._notify_listener(self._listener.link_up, link)
        return True

    def _evict_unpinned_link(self) -> None:
        # Rejecting the new link instead would let a few idle peers block all others.
        unpinned_links = [link for link in self.links.values() if not self.is_pinned(link.peer_id)]
        if len(unpinned_links) >= limits.MAX_UNPINNED_LINKS:
            min(unpinned_links, key=lambda link: link.last_used_time).close()

    def _notify_listener(self, callback: Callable[..., None], link: Link, *args: Message) -> None:
        try:
            callback(link.peer_id, *args)
        except Exception as error:
            log.error("dropped a link: its listener raised %s", type(error).__name__)
            link.close()
