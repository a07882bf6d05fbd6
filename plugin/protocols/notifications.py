"""Internal events between components. `core/pipeline.py` lists the handlers of each."""

from dataclasses import dataclass

from ..state.records import Contact, State
from ..wire.cards import Card
from ..wire.fields import Message
from .transitions import Trigger


class Notification:
    __slots__ = ()


@dataclass(slots=True)
class LinkOpened(Notification):
    peer_id: str


@dataclass(slots=True)
class LinkClosed(Notification):
    peer_id: str


@dataclass(slots=True)
class SessionOpened(Notification):
    """A friend has sent an envelope on the current link."""

    friend: Contact


@dataclass(slots=True)
class SessionClosed(Notification):
    friend: Contact


@dataclass(slots=True)
class StateChanged(Notification):
    contact: Contact
    old_state: State
    new_state: State
    trigger: Trigger


@dataclass(slots=True)
class FriendUpdated(Notification):
    """The friend's grant, card or addresses changed, or the friendship's privacy did."""

    friend: Contact


@dataclass(slots=True)
class FriendDropped(FriendUpdated):
    """The friendship ended. Handlers delete the data that came from the friend."""


@dataclass(slots=True)
class IdentityChanged(Notification):
    """The user's consent, keys, name, blocks or dismissals changed."""


@dataclass(slots=True)
class MutualFriendsChanged(Notification):
    peer_id: str


@dataclass(slots=True)
class DigestChanged(Notification):
    """The tags that count for a friend changed, or the friend's weight did."""

    peer_id: str


@dataclass(slots=True)
class CardReceived(Notification):
    card: Card


@dataclass(slots=True)
class CardsChanged(Notification):
    """The cached cards changed, or the set of friends who can be asked for cards did."""


@dataclass(slots=True)
class RequestArrived(Notification):
    """A sealed friend request reached the end of its route."""

    route_id: str
    sealed: bytes


@dataclass(slots=True)
class OnlineChanged(Notification):
    pass


@dataclass(slots=True)
class EnvelopeAccepted(Notification):
    peer_id: str
    is_live: bool


@dataclass(slots=True)
class TopicAcknowledged(Notification):
    """The peer has stored the last value that it was sent, which may no longer be current."""

    peer_id: str
    message_type: type[Message]
    items: bytes


@dataclass(slots=True)
class ChannelClosed(Notification):
    """Nothing more is due to a peer that is not a contact."""

    peer_id: str


@dataclass(slots=True)
class GrantConflict(Notification):
    friend: Contact
    revision: int


@dataclass(slots=True)
class InvitesChanged(Notification):
    pass


@dataclass(slots=True)
class SearchProfileChanged(Notification):
    """The user's attributes have changed."""


@dataclass(slots=True)
class CoordinateChanged(Notification):
    """A friend's coordinate changed."""


@dataclass(slots=True)
class SampleTagsChanged(Notification):
    """The members of the training samples changed."""


@dataclass(slots=True)
class AccountsChanged(Notification):
    pass


@dataclass(slots=True)
class RequestCompleted(Notification):
    """Both sides have consented, through a friend request."""

    contact: Contact


@dataclass(slots=True)
class MatchRevealed(Notification):
    match_id: str
