"""What a peer stores about each friend: a grant, its version token and an address record."""

from hmac import compare_digest
from typing import Annotated

import msgspec
from msgspec import Meta

from ..crypto.hashing import compute_fingerprint, derive_bytes
from ..crypto.signing import is_signature_valid, sign_message
from ..crypto.tags import TAG_BYTES, validate_sets
from ..limits import MAX_BLOCKED, MAX_MUTUAL_THRESHOLD, SECRET_BYTES
from ..text import require_plain_text
from .fields import Addresses, Compound, Fingerprint, Mailboxes, Name, Revision, Secret, Signature

_FORMAT_1_FIELD_COUNT = 7


def fingerprint_value(value: object) -> bytes:
    return compute_fingerprint(msgspec.msgpack.encode(value))


class Grant(Compound):
    """What its author permits one friend to do. Each permission is enforced by a key."""

    name: Name
    is_private: bool
    is_listed: bool
    is_searchable: bool
    witness_key: Secret | None
    listing_key: Secret | None
    deny_set: Annotated[bytes, Meta(max_length=MAX_BLOCKED * TAG_BYTES)]
    decision_log: Annotated[bytes, Meta(max_length=MAX_BLOCKED * 16 + 1024)] = b""
    """Encrypted under a key that only the author has."""
    privacy_revision: Revision = 0
    """When the author last set `is_private`."""
    is_public: bool = False
    """Whether the author's coordinate may accompany their card."""
    min_mutual_friends: Annotated[int, Meta(ge=1, le=MAX_MUTUAL_THRESHOLD)] = 1

    def __post_init__(self) -> None:
        require_plain_text(self.name, "name")
        validate_sets(self.deny_set)

    def compute_fingerprint(self) -> bytes:
        """A grant that was stored in format 1 keeps the fingerprint of its original fields."""
        fields = msgspec.structs.astuple(self)
        original_fields = fields[:_FORMAT_1_FIELD_COUNT]
        return fingerprint_value(original_fields if self == Grant(*original_fields) else fields)


class GrantVersionToken(Compound):
    """Lets the author of a grant authenticate it, even from a backup that predates it."""

    revision: Revision
    grant_fingerprint: Fingerprint
    mac: Secret

    def is_authentic(self, secret: bytes, friend_id: str) -> bool:
        expected = create_version_token(secret, friend_id, self.revision, self.grant_fingerprint)
        return compare_digest(self.mac, expected.mac)


def create_version_token(
    secret: bytes, friend_id: str, revision: int, grant_fingerprint: bytes
) -> GrantVersionToken:
    parts = secret, friend_id.encode(), revision.to_bytes(8), grant_fingerprint
    mac = derive_bytes(b"cf1/stamp/", *parts, size=SECRET_BYTES)
    return GrantVersionToken(revision, grant_fingerprint, mac)


class SignedAddressRecord(Compound):
    """Signed so that a mutual friend can forward it. The highest revision wins."""

    revision: Revision
    addresses: Addresses
    signature: Signature
    mailboxes: Mailboxes = ()

    def get_primary_endpoints(self) -> tuple[str, ...]:
        """Return the addresses that friends depend on to reach the record's owner."""
        return self.mailboxes or self.addresses

    def is_signed_by(self, public_key: bytes) -> bool:
        signed_bytes = _build_signed_bytes(self.revision, self.addresses, self.mailboxes)
        return is_signature_valid(public_key, signed_bytes, self.signature)


def sign_address_record(
    seed: bytes, revision: int, addresses: tuple[str, ...], mailboxes: tuple[str, ...] = ()
) -> SignedAddressRecord:
    signature = sign_message(seed, _build_signed_bytes(revision, addresses, mailboxes))
    return SignedAddressRecord(revision, addresses, signature, mailboxes)


def _build_signed_bytes(
    revision: int, addresses: tuple[str, ...], mailboxes: tuple[str, ...]
) -> bytes:
    text = "\n".join([" ".join(addresses), *mailboxes])
    return b"cf1/whereabouts/" + revision.to_bytes(8) + text.encode()
