"""Parses dial and listen multiaddrs. Errors never quote an address, which may contain a peer id."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

import base58

from ..errors import TransportError
from . import limits

_MULTIADDR_PATTERN = re.compile(
    r"/(ip4|ip6|dns|dns4|dns6)/([\w.:-]{1,253})/tcp/(\d{1,5})"
    r"(/ws|/wss|/tls/ws)?(?:/p2p/(\w{1,128})/p2p-circuit)?(?:/p2p/(\w{1,128}))?",
    re.ASCII,
)
_HOSTNAME_PATTERN = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?")


class Address(NamedTuple):
    family: str
    host: str
    port: int
    websocket: str
    """The WebSocket suffix, or an empty string for plain TCP."""
    relay: str = ""
    """For a circuit address, the relay's peer id. Otherwise an empty string."""

    def __str__(self) -> str:
        circuit = f"/p2p/{self.relay}/p2p-circuit" if self.relay else ""
        return f"/{self.family}/{self.host}/tcp/{self.port}{self.websocket}{circuit}"

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")


def parse_address(text: str, peer_id: str) -> Address:
    if not (match := _MULTIADDR_PATTERN.fullmatch(text)):
        raise TransportError(
            "not a TCP or WebSocket multiaddr: expected a value such as /ip4/192.0.2.1/tcp/4001"
            " or /dns/example.org/tcp/4001/ws"
        )
    family, host, port, websocket, relay, suffix_id = match.groups("")
    if suffix_id and suffix_id != peer_id:
        raise TransportError("the address ends in another peer's id")
    if relay and not _is_peer_id(relay):
        raise TransportError("the address has no valid peer id for its relay")
    if int(port) > 65535:
        raise TransportError(f"the address has port {port}; the maximum is 65535")
    if family.startswith("ip"):
        try:
            host = str(IPv4Address(host) if family == "ip4" else IPv6Address(host))
        except ValueError:
            raise TransportError(f"the address has no valid IP after /{family}") from None
    elif not _HOSTNAME_PATTERN.fullmatch(host):
        raise TransportError(f"the address has no valid hostname after /{family}")
    return Address(family, host, int(port), websocket, relay)


def _is_peer_id(text: str) -> bool:
    """Accept any key type, since a third-party relay may not use Ed25519."""
    try:
        multihash = base58.b58decode(text)
    except ValueError:
        return False
    return len(multihash) >= 34 and multihash[0] in (0, 0x12) and multihash[1] == len(multihash) - 2


def parse_dialable(text: str, peer_id: str) -> Address:
    address = parse_address(text, peer_id)
    if address.is_wildcard or not address.port:
        raise TransportError("a wildcard address or port 0 can be listened on, but not dialled")
    return address


def parse_mailbox_address(text: str) -> tuple[str, Address]:
    """Return the peer id and the dial address of the mailbox at the multiaddr `text`."""
    match = re.search(r"/p2p/(\w{1,128})$", text, re.ASCII)
    if not match or not _is_peer_id(match[1]):
        raise TransportError("a mailbox's address must end in /p2p/ and its peer id")
    return match[1], parse_dialable(text, match[1])


def get_circuit_addresses(relays: Iterable[str]) -> list[Address]:
    """Return the circuit addresses of a peer that has reservations at `relays`."""
    addresses: dict[Address, None] = {}
    for text in relays:
        if not re.search(r"/p2p/\w+$", text) or "/p2p-circuit" in text:
            raise TransportError("a relay's address must be direct, and end in /p2p/ and its id")
        addresses[parse_dialable(f"{text}/p2p-circuit", "")] = None
    if (count := len(addresses)) > limits.MAX_RELAYS:
        raise TransportError(f"{count} relays given; at most {limits.MAX_RELAYS} are allowed")
    return list(addresses)


def filter_dialable(texts: Iterable[str], peer_id: str) -> tuple[Address, ...]:
    """Return the first `MAX_ADDRESSES` distinct dialable addresses in `texts`."""
    addresses: dict[Address, None] = {}
    for text in texts:
        with suppress(TransportError):
            addresses[parse_dialable(text, peer_id)] = None
    return tuple(addresses)[: limits.MAX_ADDRESSES]


def get_local_ips(version: int) -> list[str]:
    """Return this machine's current IP addresses, excluding loopback and link-local ones."""
    from multiaddr.utils import get_network_addrs  # type: ignore[import-untyped]

    return list(get_network_addrs(version))


def get_advertised_addresses(
    bound: Iterable[Address], circuits: Sequence[Address] = ()
) -> list[str]:
    """Return the addresses to advertise for `bound` and `circuits`, with loopback last."""
    addresses: list[Address] = []
    for address in bound:
        hosts = [address.host]
        if address.is_wildcard:
            version, loopback = (4, "127.0.0.1") if address.family == "ip4" else (6, "::1")
            hosts = [*get_local_ips(version), loopback]
        addresses += (address._replace(host=host) for host in hosts)
    max_count = limits.MAX_ADDRESSES - len(circuits)
    direct = sorted(dict.fromkeys(addresses), key=_is_loopback)[:max_count]
    return [str(address) for address in sorted([*direct, *circuits], key=_is_loopback)]


def _is_loopback(address: Address) -> bool:
    return address.host in ("127.0.0.1", "::1")
