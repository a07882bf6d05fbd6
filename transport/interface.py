"""The network interface that the plugin depends on.

A *link* is an authenticated, encrypted, ordered message stream between two peer ids. Each pair has
at most one. Between `link_up` and `link_down` no message is lost, duplicated or reordered. A
message in flight at `link_down` may be lost, and is never delivered on a later link.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from .codec import Codec, Message
from .mailbox.interface import MailboxConnection
from .mailbox.server import MailboxServer


class Listener(Protocol):
    """Transport callbacks. They run in the transport's tasks, or inside `drop` and `pause`, and
    must not block. If a callback raises, only the affected link is closed."""

    def link_up(self, peer_id: str) -> None: ...

    def link_down(self, peer_id: str) -> None: ...

    def received(self, peer_id: str, message: Message) -> None: ...

    def addresses_changed(self) -> None:
        """Called when the transport's `addresses` may have changed."""

    def version_mismatch(self, peer_id: str) -> None:
        """Called for each dial to or from a peer with only protocol version 1. No link opens."""


class Transport(Protocol):
    """One peer's network endpoint. It is offline until `serve` is called."""

    peer_id: str

    @property
    def addresses(self) -> list[str]:
        """The multiaddrs at which other peers can dial this peer."""

    @property
    def debounce_seconds(self) -> float:
        """The delay by which to batch received messages before expensive processing."""

    @property
    def bytes_sent(self) -> int:
        """The total size of the frames sent on all links, including headers."""

    @property
    def bytes_received(self) -> int: ...

    def serve(self, listener: Listener) -> None:
        """Go online: accept links, and dial every pinned peer immediately."""

    def pause(self) -> None:
        """Go offline: close every link, and neither dial nor accept until `serve` is called."""

    def check_address(self, address: str, peer_id: str) -> None:
        """Raise `TransportError` unless `peer_id` can be dialled at `address`.

        The error is an `UnreachableError` if `address` is valid but this host cannot dial it.
        """

    def keep(self, peer_id: str, addresses: Sequence[str]) -> None:
        """Pin `peer_id`: maintain a link, redialling with backoff. Replaces its addresses."""

    def release(self, peer_id: str) -> None:
        """Unpin `peer_id`: stop redialling, and allow its link to close when idle."""

    async def connect(self, peer_id: str, addresses: Sequence[str] = ()) -> None:
        """Ensure a link to `peer_id`, dialling `addresses` and its pinned addresses if needed.

        Returns after `link_up`, or raises `UnreachableError` within the dial timeout.
        """

    def send(self, peer_id: str, messages: Sequence[Message]) -> None:
        """Queue `messages` on the link to `peer_id`, or discard them if there is no link."""

    def drop(self, peer_id: str) -> None:
        """Close the link to `peer_id`, if any. A pinned peer is redialled after a backoff."""

    def check_mailbox_address(self, address: str) -> None:
        """Raise `TransportError` unless `address` is valid for `connect_mailbox`."""

    def connect_mailbox(self, address: str) -> AbstractAsyncContextManager[MailboxConnection]:
        """Open a new connection to the mailbox at `address`, under a one-time identity.

        Raises `UnreachableError` (also while offline) or `MailboxRefusedError`.
        """

    def serve_mailbox(self, server: MailboxServer) -> None:
        """Offer `server` at this peer's addresses while online, instead of any earlier server.

        Raises `TransportError` on a host that the app owns.
        """


class Relay(Protocol):
    """A running circuit relay."""

    peer_id: str
    addresses: list[str]
    """The multiaddrs that a peer can pass in `relays`. Each ends in /p2p/<peer_id>."""
    circuits: int
    """The number of open circuits."""
    bytes_relayed: int
    """The total forwarded in both directions since startup."""

    @property
    def reservations(self) -> int:
        """The number of active reservations."""


Opener = Callable[[bytes, Codec, Sequence[str]], AbstractAsyncContextManager[Transport]]
"""Opens a transport from an Ed25519 seed, a codec, and the previous run's addresses (which it
reuses if possible, so that the addresses that friends store remain valid)."""
