"""Binary multiaddrs. The `multiaddr` package is slow to import, so it is imported lazily."""

from .errors import TransportError

_MAX_LENGTH = 1024


def pack_address(address: str) -> bytes:
    """Return the binary form of `address`. Raise `TransportError` if it is not a multiaddr."""
    packed = _try_pack(address)
    if not packed or _try_pack(_try_unpack(packed)) != packed:
        raise TransportError("not a multiaddr: expected a value such as /ip4/192.0.2.1/tcp/4001")
    return packed


def unpack_address(packed: bytes) -> str:
    """Return the text form of `packed`. Raise `TransportError` if it is not a binary multiaddr."""
    address = _try_unpack(packed)
    # `multiaddr` accepts some truncated input, so verify the round trip.
    if not address or _try_pack(address) != packed:
        raise TransportError("not a binary multiaddr")
    return address


def _try_pack(address: str) -> bytes:
    from multiaddr import Multiaddr  # type: ignore[import-untyped]

    if len(address) > _MAX_LENGTH or not address.isprintable():
        return b""
    try:
        return bytes(Multiaddr(address).to_bytes())
    except Exception:  # It raises many exception types, and they quote the address.
        return b""


def _try_unpack(packed: bytes) -> str:
    from multiaddr import Multiaddr

    try:
        return str(Multiaddr(packed)) if len(packed) <= _MAX_LENGTH else ""
    except Exception:
        return ""
