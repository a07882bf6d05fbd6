"""Detects that an in-process swarm is idle, without sending messages."""

from collections.abc import Iterable, Mapping

from ..interface import Transport
from .transport import Libp2pTransport


def all_quiet(transports: Iterable[Transport]) -> bool:
    """Return whether no link is opening or closing, and every sent frame has been delivered.

    `transports` must contain the whole swarm: a link to any other peer counts as half-open.
    """
    online: dict[str, Libp2pTransport] = {}
    for transport in transports:
        if not isinstance(transport, Libp2pTransport):
            raise TypeError("all_quiet takes libp2p transports; a memory network has .quiet")
        if transport.online:
            online[transport.peer_id] = transport
    return all(_is_delivered(t, online) and not _is_connecting(t, online) for t in online.values())


def _is_delivered(transport: Libp2pTransport, online: Mapping[str, Libp2pTransport]) -> bool:
    for peer_id, link in transport.links.items():
        remote_link = online[peer_id].links.get(transport.peer_id) if peer_id in online else None
        if remote_link is None or remote_link.bytes_received != link.bytes_sent:
            return False
    return True


def _is_connecting(transport: Libp2pTransport, online: Mapping[str, Libp2pTransport]) -> bool:
    """Return whether a handshake or dial to an online peer is in progress or scheduled."""
    if transport.handshake.pending_count or not online.keys().isdisjoint(transport.dialer.dials):
        return True
    return any(
        str(address) in online[peer_id].addresses
        for peer_id, pinned in transport.dialer.pinned.items()
        if peer_id in online and peer_id not in transport.links
        for address in pinned.addresses
    )
