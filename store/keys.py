"""Salt generation, and derivation of the cipher key from a key or a passphrase."""

import hashlib
import secrets
import unicodedata
from dataclasses import dataclass, field

from nacl.pwhash import argon2id

from .errors import StoreError

KEY_SIZE = 32
SALT_SIZE = 16
_CHECKSUM_SIZE = 4
_ARGON2_MEMORY_BYTES = 64 * 1024 * 1024
_ARGON2_PASSES = 3


def generate_salt() -> bytes:
    """Return a random salt whose last `_CHECKSUM_SIZE` bytes are a checksum.

    A corrupt salt and a wrong key both fail every page's HMAC. The checksum distinguishes them.
    """
    return _append_checksum(secrets.token_bytes(SALT_SIZE - _CHECKSUM_SIZE))


def is_salt_valid(salt: bytes) -> bool:
    return salt == _append_checksum(salt[: SALT_SIZE - _CHECKSUM_SIZE])


def _append_checksum(random_bytes: bytes) -> bytes:
    checksum = hashlib.blake2b(random_bytes, digest_size=_CHECKSUM_SIZE, person=b"commonfinder")
    return random_bytes + checksum.digest()


@dataclass(frozen=True)
class CipherKey:
    """The raw SQLCipher key of one file, and that file's salt."""

    key: bytes = field(repr=False)
    salt: bytes


class Secret:
    """A validated `key` or `passphrase`."""

    def __init__(self, key: bytes | None, passphrase: str | None) -> None:
        if (key is None) == (passphrase is None):
            raise StoreError("pass either key or passphrase, not both")
        if key is not None and not (isinstance(key, bytes) and len(key) == KEY_SIZE):
            raise StoreError(f"key must be exactly {KEY_SIZE} bytes")
        if passphrase is not None and not (isinstance(passphrase, str) and passphrase):
            raise StoreError("passphrase must be a non-empty string")
        self.name = "passphrase" if key is None else "key"
        self._key = key
        # Input methods produce "é" either precomposed or as "e" plus a combining accent.
        normalized = unicodedata.normalize("NFKC", passphrase or "")
        self._passphrase = normalized.encode("utf-8", "surrogatepass")

    def derive_key(self, salt: bytes) -> CipherKey:
        key = self._key or argon2id.kdf(
            KEY_SIZE, self._passphrase, salt, opslimit=_ARGON2_PASSES, memlimit=_ARGON2_MEMORY_BYTES
        )
        return CipherKey(key, salt)
