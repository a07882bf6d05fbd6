"""Validation of the arguments that refer to peers, addresses, trust and preferences."""

import json
from collections.abc import Iterable

from commonfinder.transport import (
    MAX_ADMISSION_TOKEN_BYTES,
    Transport,
    TransportError,
    UnreachableError,
    public_key_of,
)

from ..algorithms.trust import SCALE, Quality
from ..arguments import normalize_addresses, require_count, require_number, require_type
from ..errors import InvalidInputError
from ..limits import MAX_ADDRESS_LENGTH, MAX_ADDRESSES, MAX_MAILBOXES, MAX_PAYLOAD_BYTES
from ..models import Trust
from ..runtime.error_translation import translate_errors
from ..text import clean_account

DEFAULT_ENVELOPE_BYTES = 32 * 1024
_MIN_ENVELOPE_BYTES = 512
_MAX_SECRET_BYTES = 4 << 20
_MAX_PREFERENCE_BYTES = 64 * 1024


def is_peer_id(text: str) -> bool:
    try:
        return bool(public_key_of(text))
    except TransportError:
        return False


def require_remote_id(peer_id: str, own_id: str) -> None:
    require_type("peer id", peer_id, str)
    with translate_errors(InvalidInputError):
        public_key_of(peer_id)
    if peer_id == own_id:
        raise InvalidInputError("that is this peer's own id")


def validate_addresses(
    transport: Transport, addresses: Iterable[str], peer_id: str
) -> tuple[str, ...]:
    """Every address must be well formed, and this host must be able to dial one of them."""
    normalized = normalize_addresses(addresses)
    if len(normalized) > MAX_ADDRESSES or any(
        len(each) > MAX_ADDRESS_LENGTH for each in normalized
    ):
        raise InvalidInputError(
            f"a peer has at most {MAX_ADDRESSES} addresses of {MAX_ADDRESS_LENGTH} characters"
        )
    unreachable_errors = []
    with translate_errors(InvalidInputError):
        for address in normalized:
            try:
                transport.check_address(address, peer_id)
            except UnreachableError as error:
                unreachable_errors.append(error)
        if normalized and len(unreachable_errors) == len(normalized):
            raise unreachable_errors[0]
    return normalized


def _validate_ratings(ratings: Trust, maximum: float) -> tuple[float, float, float]:
    values = ratings.trust, ratings.intimacy, ratings.role
    for name, value in zip(Quality._fields, values, strict=True):
        require_number(name, value, 0, maximum)
    return values


def convert_trust(ratings: Trust) -> Quality:
    require_type("trust", ratings, Trust)
    return Quality(*(round(value * SCALE) for value in _validate_ratings(ratings, 1)))


def convert_weights(weights: Trust | Iterable[float]) -> Quality:
    if not isinstance(weights, Trust):
        listed = list(weights) if isinstance(weights, Iterable) else []
        if len(listed) != len(Quality._fields):
            raise InvalidInputError("weights must be three numbers: for trust, intimacy and role")
        weights = Trust(*listed)
    values = _validate_ratings(weights, 1e6)
    if not sum(values):
        raise InvalidInputError("weights cannot all be 0")
    return Quality(*(int(value / sum(values) * SCALE + 1e-6) for value in values))


def encode_preference(key: str, value: object) -> str:
    require_type("key", key, str)
    try:
        text = json.dumps(value, allow_nan=False)
    except TypeError, ValueError, RecursionError:
        raise InvalidInputError("a preference must be representable in JSON") from None
    if not key.isprintable() or len(key) + len(text) > _MAX_PREFERENCE_BYTES:
        raise InvalidInputError("a preference must have a printable key, and at most 64 KiB")
    return text


def validate_secret(name: str, value: str | None) -> None:
    require_type("name", name, str)
    if not name.isprintable():
        raise InvalidInputError("name must be printable")
    if value is not None:
        require_type("value", value, str)
        try:
            size = len((name + value).encode())
        except UnicodeEncodeError:
            raise InvalidInputError("value must not contain a lone surrogate") from None
        if size > _MAX_SECRET_BYTES:
            raise InvalidInputError(f"a secret has at most {_MAX_SECRET_BYTES} bytes, got {size}")


def validate_mailboxes(transport: Transport, addresses: Iterable[str]) -> tuple[str, ...]:
    """Each address may end in `#` and an admission token."""
    normalized = normalize_addresses(addresses)
    if len(normalized) > MAX_MAILBOXES:
        raise InvalidInputError(
            f"a peer has at most {MAX_MAILBOXES} mailboxes, got {len(normalized)}"
        )
    for address, _, token in (each.partition("#") for each in normalized):
        if len(address) > MAX_ADDRESS_LENGTH or len(token.encode()) > MAX_ADMISSION_TOKEN_BYTES:
            raise InvalidInputError(
                f"a mailbox address has at most {MAX_ADDRESS_LENGTH} characters, and its admission"
                f" token {MAX_ADMISSION_TOKEN_BYTES} bytes"
            )
        with translate_errors(InvalidInputError):
            transport.check_mailbox_address(address)
    return normalized


def validate_channel(account: str, max_envelope_size: int) -> None:
    clean_account(account)
    require_count("max_envelope_size", max_envelope_size, _MIN_ENVELOPE_BYTES, MAX_PAYLOAD_BYTES)
