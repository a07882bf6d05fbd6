"""Verify a key against a file's page HMACs without SQLCipher.

SQLCipher reports "file is not a database" for both a wrong key and a corrupt first page, and it
replays a hot journal before it verifies the key.
"""

import hashlib
import hmac
from typing import BinaryIO

from .keys import KEY_SIZE, SALT_SIZE

PAGE_SIZE = 4096
_MAC_SIZE = 64


def has_authentic_page(file: BinaryIO, key: bytes, salt: bytes) -> bool:
    """Return whether any page of `file` has a valid SQLCipher 4 HMAC under `key` and `salt`."""
    mac_key = hashlib.pbkdf2_hmac("sha512", key, bytes(b ^ 0x3A for b in salt), 2, KEY_SIZE)
    file.seek(0)
    for page_number, page in enumerate(iter(lambda: file.read(PAGE_SIZE), b""), start=1):
        payload = page[SALT_SIZE if page_number == 1 else 0 : -_MAC_SIZE]
        mac = hmac.digest(mac_key, payload + page_number.to_bytes(4, "little"), "sha512")
        if hmac.compare_digest(mac, page[-_MAC_SIZE:]):
            return True
    return False
