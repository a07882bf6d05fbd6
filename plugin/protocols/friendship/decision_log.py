"""The decision log: the user's name, consent and blocks, each with the revision that set it.

Every grant carries the log, encrypted under a key that only its author has. A second copy of the
profile reads it back from a friend and merges it entry by entry.
"""

from dataclasses import asdict
from typing import NamedTuple

import msgspec
import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from ...crypto import tags
from ...crypto.hashing import derive_bytes
from ...limits import MAX_BLOCKED
from ...models import Consent
from ...wire.grants import Grant

_BLOCK_DTYPE = np.dtype([("tag", "<u8"), ("revision", "<i8")])  # tag 0 is padding
_SETTING_NAMES = ("name", *asdict(Consent()))
_decoder = msgspec.msgpack.Decoder(tuple[bytes, list[str | bool | int], bytes])


class DecisionLog(NamedTuple):
    settings: dict[str, tuple[int, str | bool | int]]
    """The revision and value of the name and of each consent switch."""
    blocks: dict[int, int]
    """By deny tag: a positive revision for a block, and a negative one for an unblock."""


def _create_cipher(pad_key: bytes) -> AESSIV:
    return AESSIV(derive_bytes(b"cf2/decisions/", pad_key, size=32))


def encrypt_log(log: DecisionLog, pad_key: bytes) -> bytes:
    """Deterministic, so that an unchanged log leaves the grant's fingerprint unchanged."""
    entries = sorted(log.blocks.items())
    entries += [(0, 0)] * (-len(entries) % tags.DENY_PADDING if entries else tags.DENY_PADDING)
    revisions, values = zip(*map(log.settings.__getitem__, _SETTING_NAMES), strict=True)
    fields = np.array(revisions, "<i8").tobytes(), values, np.array(entries, _BLOCK_DTYPE).tobytes()
    return _create_cipher(pad_key).encrypt(msgspec.msgpack.encode(fields), None)


def read_log(grant: Grant, grant_revision: int, pad_key: bytes) -> DecisionLog:
    """Return the log in one of this user's own grants, which the caller has authenticated."""
    try:
        plaintext = _create_cipher(pad_key).decrypt(grant.decision_log, None)
    except InvalidTag:
        return _infer_log(grant, grant_revision, pad_key)
    packed_revisions, values, packed_blocks = _decoder.decode(plaintext)
    settings = zip(np.frombuffer(packed_revisions, "<i8").tolist(), values, strict=True)
    entries = np.frombuffer(packed_blocks, _BLOCK_DTYPE)
    blocks = dict(zip(entries["tag"].tolist(), entries["revision"].tolist(), strict=True))
    blocks.pop(0, None)
    return DecisionLog(dict(zip(_SETTING_NAMES, settings, strict=False)), blocks)


def _infer_log(grant: Grant, grant_revision: int, pad_key: bytes) -> DecisionLog:
    """A grant stored in format 1 has no log. Its name and its restrictions are used instead."""
    settings: dict[str, tuple[int, str | bool | int]] = {"name": (grant_revision, grant.name)}
    consent = Consent(grant.is_listed, grant.witness_key is not None, grant.is_searchable)
    for switch, is_enabled in asdict(consent).items():
        if not is_enabled and not grant.is_private:
            settings[switch] = grant_revision, False
    padding = tags.derive_deny_padding(pad_key, 0, MAX_BLOCKED)
    deny_tags = tags.subtract_sets(tags.unpack(grant.deny_set), padding).tolist()
    return DecisionLog(settings, dict.fromkeys(deny_tags, grant_revision))
