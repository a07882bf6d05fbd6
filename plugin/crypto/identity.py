"""Conversion between peer ids and Ed25519 public keys, which the transport layer defines."""

from commonfinder.transport.identity import peer_id_of, public_key_of

__all__ = ["peer_id_of", "public_key_of"]
