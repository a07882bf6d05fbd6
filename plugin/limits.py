"""Protocol constants, and the bounded field types that messages are made of."""

from typing import Annotated

from msgspec import Meta

HOUR = 3600
DAY = 24 * HOUR

MAX_FRIENDS = 10_000
MAX_BLOCKED = 8192
MAX_ADDRESSES = 8
MAX_ADDRESS_LENGTH = 256
MAX_NAME_LENGTH = 80
MAX_NOTE_LENGTH = 200
CARD_LIFETIME = 30 * DAY

SECRET_BYTES = 16
PRINT_BYTES = 8

Secret = Annotated[bytes, Meta(min_length=SECRET_BYTES, max_length=SECRET_BYTES)]
PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32)]
Signature = Annotated[bytes, Meta(min_length=64, max_length=64)]
Print = Annotated[bytes, Meta(max_length=PRINT_BYTES)]
"""A fingerprint of something held, or empty if nothing is."""
Timestamp = Annotated[int, Meta(ge=0, le=1 << 40)]
Serial64 = Annotated[int, Meta(ge=0, lt=1 << 62)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Address = Annotated[str, Meta(max_length=MAX_ADDRESS_LENGTH, pattern=r"\A/[!-~]+\Z")]
Addresses = Annotated[tuple[Address, ...], Meta(max_length=MAX_ADDRESSES)]
