"""Peer ids: the libp2p text form of an Ed25519 public key, without importing libp2p."""

from functools import lru_cache

import base58
from nacl.signing import SigningKey

from .errors import TransportError

# The header of a 36-byte identity multihash, then the protobuf header of a 32-byte Ed25519 key.
_MULTIHASH_PREFIX = bytes.fromhex("002408011220")
_PEER_ID_LENGTH = 52


@lru_cache(maxsize=4096)
def peer_id_of(public_key: bytes) -> str:
    """Return the peer id of the 32-byte Ed25519 `public_key`."""
    return base58.b58encode(_MULTIHASH_PREFIX + public_key).decode()


def peer_id_of_seed(seed: bytes) -> str:
    """Return the peer id of the key pair derived from the 32-byte Ed25519 `seed`."""
    return peer_id_of(bytes(SigningKey(seed).verify_key))


@lru_cache(maxsize=4096)
def public_key_of(peer_id: str) -> bytes:
    """Return the Ed25519 public key in `peer_id`, or raise `TransportError`."""
    try:
        multihash = base58.b58decode(peer_id) if len(peer_id) == _PEER_ID_LENGTH else b""
    except ValueError:
        multihash = b""
    if len(multihash) != len(_MULTIHASH_PREFIX) + 32 or not multihash.startswith(_MULTIHASH_PREFIX):
        raise TransportError(
            f"not an Ed25519 peer id: expected {_PEER_ID_LENGTH} letters and digits"
            " that start with 12D3KooW"
        )
    return multihash[len(_MULTIHASH_PREFIX) :]
