"""The mailbox's requests and responses. A frame is a four-byte length, then one as msgpack."""

from typing import Annotated

from msgspec import Meta, msgpack

from ..errors import MalformedError
from . import limits
from .interface import (
    Capability,
    CapabilityId,
    Deposit,
    DepositResult,
    EnvelopeId,
    FetchResult,
    RefusalReason,
    WireStruct,
)

HEADER_BYTES = 4

_PAGE = Meta(max_length=limits.MAX_PAGE_ITEMS)
OwnerSecret = Annotated[
    bytes, Meta(min_length=limits.OWNER_SECRET_BYTES, max_length=limits.OWNER_SECRET_BYTES)
]
AdmissionToken = Annotated[bytes, Meta(max_length=limits.MAX_ADMISSION_TOKEN_BYTES)]


class FetchRequest(WireStruct, frozen=True, tag=1):
    owner_secret: OwnerSecret
    admission_token: AdmissionToken
    added: Annotated[tuple[Capability, ...], _PAGE]
    removed: Annotated[tuple[CapabilityId, ...], _PAGE]
    delivered: Annotated[tuple[EnvelopeId, ...], _PAGE]
    include_envelopes: bool


class ListRequest(WireStruct, frozen=True, tag=2):
    owner_secret: OwnerSecret
    admission_token: AdmissionToken
    after_id: Annotated[bytes, Meta(max_length=limits.CAPABILITY_ID_BYTES)]


class DepositRequest(WireStruct, frozen=True, tag=3):
    deposits: Annotated[list[Deposit], _PAGE]

    def __post_init__(self) -> None:
        if (count := sum(len(deposit.parts) for deposit in self.deposits)) > limits.MAX_PAGE_ITEMS:
            raise ValueError(f"request has {count} parts; the limit is {limits.MAX_PAGE_ITEMS}")


class ListResponse(WireStruct, frozen=True, tag=2):
    capabilities: Annotated[list[Capability], _PAGE]
    has_more: bool


class DepositResponse(WireStruct, frozen=True, tag=3):
    results: Annotated[list[DepositResult], _PAGE]


class Ping(WireStruct, frozen=True, tag=4):
    """The keep-alive request, and its response."""


class Refusal(WireStruct, frozen=True, tag=5):
    reason: RefusalReason


class Notification(WireStruct, frozen=True, tag=6):
    """Sent unrequested, at most once after each fetch, when its owner receives a deposit."""


StorageRequest = FetchRequest | ListRequest | DepositRequest
Request = StorageRequest | Ping
Response = FetchResult | ListResponse | DepositResponse | Ping | Refusal | Notification

_REQUEST_DECODER: msgpack.Decoder[Request] = msgpack.Decoder(Request)
_RESPONSE_DECODER: msgpack.Decoder[Response] = msgpack.Decoder(Response)

encode_message = msgpack.Encoder().encode


def decode_request(body: bytes) -> Request:
    return _decode_body(_REQUEST_DECODER, body)


def decode_response(body: bytes) -> Response:
    return _decode_body(_RESPONSE_DECODER, body)


def check_body_length(length: int) -> None:
    if length > limits.MAX_FRAME_BYTES:
        raise MalformedError(f"frame has {length} bytes; the limit is {limits.MAX_FRAME_BYTES}")


def _decode_body[T](decoder: msgpack.Decoder[T], body: bytes) -> T:
    check_body_length(len(body))
    try:
        return decoder.decode(body)
    except ValueError, RecursionError:
        # The decoder's error can quote the remote peer's bytes, which must not be logged.
        raise MalformedError("not a valid mailbox message") from None


NOTIFICATION_BODY = encode_message(Notification())
MALFORMED_REFUSAL_BODY = encode_message(Refusal(RefusalReason.MALFORMED_REQUEST))
