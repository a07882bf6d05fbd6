"""The mailbox types that the plugin depends on."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from hashlib import blake2b
from typing import Annotated, Protocol

from msgspec import Meta, Struct

from ..errors import TransportError
from . import limits

CapabilityId = Annotated[
    bytes, Meta(min_length=limits.CAPABILITY_ID_BYTES, max_length=limits.CAPABILITY_ID_BYTES)
]
Token = Annotated[bytes, Meta(min_length=limits.TOKEN_BYTES, max_length=limits.TOKEN_BYTES)]
Checksum = Annotated[
    bytes, Meta(min_length=limits.CHECKSUM_BYTES, max_length=limits.CHECKSUM_BYTES)
]
EnvelopeId = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
EnvelopeData = Annotated[bytes, Meta(max_length=limits.MAX_ENVELOPE_BYTES)]


class WireStruct(Struct, array_like=True, forbid_unknown_fields=True, frozen=True, gc=False):
    """Base class of the values on the wire. Decoding validates their annotations."""


class Capability(WireStruct, frozen=True):
    """An owner's permission for the holder of one token to deposit."""

    id: CapabilityId
    label: Annotated[bytes, Meta(max_length=limits.MAX_LABEL_BYTES)]


class Deposit(WireStruct, frozen=True):
    """`parts` atomically replace all undelivered envelopes of the capability of `token`."""

    token: Token
    parts: Annotated[tuple[EnvelopeData, ...], Meta(max_length=limits.MAX_DEPOSIT_PARTS)]

    def count_bytes(self) -> int:
        return sum(map(len, self.parts))


class DepositResult(IntEnum):
    """Unless the result is `STORED`, the capability's earlier envelopes remain."""

    STORED = 0
    UNKNOWN_CAPABILITY = 1
    OVER_QUOTA = 2
    UNAVAILABLE = 3


class StoredEnvelope(WireStruct, frozen=True):
    id: EnvelopeId
    capability_id: CapabilityId
    data: EnvelopeData


class FetchResult(WireStruct, frozen=True, tag=1):
    envelopes: Annotated[list[StoredEnvelope], Meta(max_length=limits.MAX_PAGE_ITEMS)]
    has_more: bool
    capability_checksum: Checksum


class RefusalReason(IntEnum):
    NOT_A_MAILBOX = 0
    NOT_ADMITTED = 1
    FULL = 2
    TOO_MANY_CAPABILITIES = 3
    MALFORMED_REQUEST = 4


_REFUSAL_MESSAGES = {
    RefusalReason.NOT_A_MAILBOX: "the peer at this address is not a mailbox",
    RefusalReason.NOT_ADMITTED: "the mailbox's admission token is missing or incorrect",
    RefusalReason.FULL: "the mailbox is full",
    RefusalReason.TOO_MANY_CAPABILITIES: (
        f"the mailbox stores at most {limits.MAX_CAPABILITIES} capabilities for one owner"
    ),
    RefusalReason.MALFORMED_REQUEST: "the mailbox rejected a request as malformed or oversized",
}


class MailboxRefusedError(TransportError):
    """The remote peer was reached, and refused the request for `reason`."""

    def __init__(self, reason: RefusalReason) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return _REFUSAL_MESSAGES[self.reason]


class MailboxConnection(Protocol):
    """A connection to one mailbox. Concurrent calls are serialised.

    Calls raise `UnreachableError` or `MailboxRefusedError`. Cancelling a call other than
    `wait_for_envelopes` may close the connection, and the request may still take effect.
    """

    async def fetch(
        self,
        owner_secret: bytes,
        admission_token: bytes = b"",
        *,
        added: Sequence[Capability] = (),
        removed: Sequence[bytes] = (),
        delivered: Sequence[int] = (),
    ) -> FetchResult:
        """Register the owner if new, apply the changes, and return the oldest remaining envelopes.

        `added` is upserted. The capability ids in `removed` are deleted with their envelopes, even
        if also in `added`. The envelope ids in `delivered` are deleted. If `added` does not fit,
        the call is refused, and a call without `added` still succeeds.
        """

    async def list_capabilities(self, owner_secret: bytes) -> list[Capability]:
        """Return the owner's capabilities. Presents the admission token of the last `fetch`."""

    async def deposit(self, deposits: Sequence[Deposit]) -> list[DepositResult]:
        """Return one result per deposit. Those that are `STORED` are on disk."""

    async def wait_for_envelopes(self) -> None:
        """Return once there was a deposit for the owner of the last `fetch`, since that call.

        Safe to cancel. Has no timeout, but raises `UnreachableError` if the connection fails.
        """


def compute_capability_id(token: bytes) -> bytes:
    return blake2b(token, digest_size=limits.CAPABILITY_ID_BYTES, person=b"cf-capability").digest()


def compute_capability_checksum(capabilities: Iterable[Capability]) -> bytes:
    """Return the XOR of a hash of each capability's id and label."""
    checksum = 0
    for capability in capabilities:
        data = capability.id + capability.label
        digest = blake2b(data, digest_size=limits.CHECKSUM_BYTES, person=b"cf-checksum").digest()
        checksum ^= int.from_bytes(digest)
    return checksum.to_bytes(limits.CHECKSUM_BYTES)
