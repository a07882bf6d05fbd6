"""The keys that seal envelopes: one static key for each pair of peers, and rotating prekeys.

A peer's prekeys form a hash chain. Deleting its start gives forward secrecy, and a backup can
still derive every later prekey.
"""

from functools import cached_property, lru_cache

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from nacl.bindings import crypto_sign_ed25519_pk_to_curve25519
from nacl.exceptions import CryptoError
from nacl.signing import SigningKey

from ..crypto.hashing import derive_bytes
from ..crypto.identity import public_key_of
from ..limits import DAY, MAX_ENVELOPE_DELAY
from ..state.records import LocalIdentity

NO_PREKEY = 0
"""The prekey index of a first-contact envelope, which is sealed under the static key alone."""
_MAX_PREKEY_LOOKAHEAD = 1024


def _advance_chain(secret: bytes, step_count: int) -> bytes:
    for _ in range(step_count):
        secret = derive_bytes(b"cf2/prekey-chain/", secret, size=32)
    return secret


@lru_cache(maxsize=4096)
def _convert_identity_key(peer_id: str) -> X25519PublicKey:
    converted = crypto_sign_ed25519_pk_to_curve25519(public_key_of(peer_id))
    return X25519PublicKey.from_public_bytes(converted)


class KeyRing:
    def __init__(self, identity: LocalIdentity) -> None:
        self._identity = identity
        self._prekeys: dict[int, X25519PrivateKey] = {}
        self._static_keys: dict[str, bytes] = {}

    @property
    def prekey_index(self) -> int:
        return self._identity.oldest_prekey_index + len(self._identity.prekey_retirements)

    @cached_property
    def public_prekey(self) -> bytes:
        return self._get_prekey(self.prekey_index).public_key().public_bytes_raw()

    def rotate_prekey(self, now: float) -> None:
        """At most once a day, which keeps the index within the lookahead and the header's range."""
        if any(0 <= now - time < DAY for time in self._identity.prekey_retirements):
            return
        self._identity.prekey_retirements += (now,)
        vars(self).pop("public_prekey", None)

    def delete_expired_prekeys(self, now: float) -> bool:
        """Return whether the identity record changed."""
        identity = self._identity
        # A retirement time from a clock that was ahead must not postpone the deletion.
        times = tuple(min(time, now) for time in identity.prekey_retirements)
        expired_count = sum(time < now - MAX_ENVELOPE_DELAY for time in times)
        if times[expired_count:] == identity.prekey_retirements:
            return False
        identity.prekey_secret = _advance_chain(identity.prekey_secret, expired_count)
        identity.oldest_prekey_index += expired_count
        identity.prekey_retirements = times[expired_count:]
        self._prekeys.clear()
        return True

    def get_static_key(self, peer_id: str) -> bytes:
        """Return empty bytes if the key in `peer_id` has no X25519 form."""
        if (key := self._static_keys.get(peer_id)) is None:
            try:
                shared = self._identity_key.exchange(_convert_identity_key(peer_id))
                key = derive_bytes(b"cf2/static/", shared, size=32)
            except CryptoError, ValueError:
                key = b""
            self._static_keys[peer_id] = key
        return key

    def forget_static_key(self, peer_id: str) -> None:
        self._static_keys.pop(peer_id, None)

    def derive_body_key(self, static_key: bytes, own_index: int, remote_prekey: bytes) -> bytes:
        """Return empty bytes if the prekey `own_index` is deleted or `remote_prekey` is invalid."""
        if own_index == NO_PREKEY:
            return derive_bytes(b"cf2/first-contact/", static_key, size=32)
        if not 0 <= own_index - self._identity.oldest_prekey_index <= _MAX_PREKEY_LOOKAHEAD:
            return b""
        try:
            shared = self._get_prekey(own_index).exchange(
                X25519PublicKey.from_public_bytes(remote_prekey)
            )
        except ValueError:
            return b""
        return derive_bytes(b"cf2/body/", static_key, shared, size=32)

    @cached_property
    def _identity_key(self) -> X25519PrivateKey:
        converted = SigningKey(self._identity.seed).to_curve25519_private_key()
        return X25519PrivateKey.from_private_bytes(bytes(converted))

    def _get_prekey(self, index: int) -> X25519PrivateKey:
        if index not in self._prekeys:
            step_count = index - self._identity.oldest_prekey_index
            secret = _advance_chain(self._identity.prekey_secret, step_count)
            private_bytes = derive_bytes(b"cf2/prekey/", secret, size=32)
            self._prekeys[index] = X25519PrivateKey.from_private_bytes(private_bytes)
        return self._prekeys[index]
