"""Hash primitives for Bloom filters and tags.

Per-user values use truncated BLAKE2b-512 with a domain separation label. Per-pair values use
AES-128, which processes a whole array in one call: one hash call per pair is 50 times slower.
"""

from hashlib import blake2b
from zlib import crc32

from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.ciphers.modes import ECB

from ..limits import FINGERPRINT_BYTES

_ECB_MODE = ECB()


def derive_bytes(label: bytes, *parts: bytes, size: int) -> bytes:
    return blake2b(b"".join((label, *parts))).digest()[:size]


def compute_fingerprint(data: bytes) -> bytes:
    return derive_bytes(b"cf1/print/", data, size=FINGERPRINT_BYTES)


def apply_aes(key: bytes, blocks: bytes) -> bytes:
    """Apply AES to each 16-byte block of `blocks`. This is a primitive, not message encryption.

    With a secret `key` it is a PRF. With a public `key`, `apply_aes(key, x) XOR x` is a one-way
    hash of both inputs (Matyas-Meyer-Oseas).
    """
    return Cipher(AES(key), _ECB_MODE).encryptor().update(blocks)


def compute_checksum(data: bytes) -> int:
    """Return a change detector for `data`, from 2 to 65535. A collision only delays a refresh."""
    return 2 + crc32(data) % 65534
