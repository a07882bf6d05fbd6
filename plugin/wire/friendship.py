"""Messages that establish and maintain a friendship."""

from typing import Annotated

from msgspec import Meta

from ..crypto.tags import TAG_BYTES
from ..limits import FINGERPRINT_BYTES, MAX_FRIENDS
from ..text import clean_avatar_url
from .cards import Card
from .fields import (
    MAX_BATCH_MESSAGES,
    Compound,
    Mailboxes,
    Message,
    PublicKey,
    Revision,
    Serial,
    Timestamp,
)
from .friend_requests import MAX_SEALED_BYTES
from .grants import Grant, GrantVersionToken, SignedAddressRecord

INVITE_TOKEN_BYTES = 12
ROUTE_ID_BYTES = 18
MAX_REPLACED_GRANTS = 8


class FriendshipUpdate(Message, tag=1):
    epoch: Revision
    """Identifies the sender's current offer of friendship. 0 if it makes none."""
    ended_epoch: Revision
    """The receiver's offers up to this epoch are ended."""
    token: GrantVersionToken | None = None
    """Of the receiver's grant that the sender holds. A restored backup recognises it."""
    invite_token: Annotated[bytes, Meta(max_length=INVITE_TOKEN_BYTES)] = b""
    reply_mailboxes: Mailboxes = ()
    """With `invite_token`: where to deposit a refusal."""


class RecoveryRequest(Message, tag=2):
    """The sender runs from a backup, and requests the grant of its own that the receiver holds."""

    nonce: Revision


class RecoveryResponse(Message, tag=3):
    """Also sent for a grant that does not replace the one held. None means no friendship."""

    nonce: Revision
    grant: Grant | None
    token: GrantVersionToken | None


class GrantUpdate(Message, tag=4):
    grant: Grant
    token: GrantVersionToken
    replaces: Annotated[bytes, Meta(max_length=MAX_REPLACED_GRANTS * FINGERPRINT_BYTES)]
    """Fingerprints of the earlier grants whose decisions this one includes."""


class AddressUpdate(Message, tag=5):
    record: SignedAddressRecord


class CardUpdate(Message, tag=6):
    card: Card | None
    avatar_url: str = ""
    """For a sender who is not listed, and so sends no card."""

    def __post_init__(self) -> None:
        if self.avatar_url:
            clean_avatar_url(self.avatar_url)


class ForwardedAddresses(Message, tag=7):
    """The new addresses of mutual friends."""

    records: Annotated[list[tuple[PublicKey, SignedAddressRecord]], Meta(max_length=MAX_FRIENDS)]


class RoutedMessage(Compound, tag=60):
    """One hop of a sealed friend request."""

    route_id: Annotated[bytes, Meta(min_length=ROUTE_ID_BYTES, max_length=ROUTE_ID_BYTES)]
    is_forward: bool
    """Whether it travels away from the route's creator."""
    tag: Annotated[bytes, Meta(max_length=TAG_BYTES)]
    """If not empty, creates the route to the receiver's friend with this tag."""
    expires: Timestamp
    sealed: Annotated[bytes, Meta(max_length=MAX_SEALED_BYTES)]


class RoutedBatch(Message, tag=45):
    messages: Annotated[list[RoutedMessage], Meta(max_length=MAX_BATCH_MESSAGES)]


class Ping(Message, tag=70):
    serial: Serial


class Pong(Message, tag=71):
    """Follows every update that was due when the `Ping` arrived."""

    serial: Serial
