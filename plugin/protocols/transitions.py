"""The friendship state machine. A friendship needs both sides' offers, and either can end it."""

from enum import Enum, auto

from ..state.records import State


class Trigger(Enum):
    # Local actions and timers.
    ADD = auto()
    ASK = auto()
    REMOVE = auto()
    EXPIRE = auto()
    # Friend request messages.
    REQUEST = auto()
    ACCEPT = auto()
    WITHDRAW = auto()
    # The contact's `FriendshipUpdate`.
    REMOTE_OFFER = auto()
    REMOTE_NO_OFFER = auto()
    REMOTE_END = auto()
    """It makes no offer, and also ends the user's current one."""
    ACKNOWLEDGE = auto()
    """The contact has stored the user's `FriendshipUpdate`."""


NONE, REQUEST_SENT, REQUEST_RECEIVED, OFFERED, FRIENDS, LEAVING = State

# An unlisted pair has no effect.
TRANSITIONS: dict[tuple[State, Trigger], State] = {
    (NONE, Trigger.ADD): OFFERED,
    (NONE, Trigger.ASK): REQUEST_SENT,
    (NONE, Trigger.REQUEST): REQUEST_RECEIVED,
    (REQUEST_SENT, Trigger.ADD): OFFERED,
    (REQUEST_SENT, Trigger.REMOVE): NONE,
    (REQUEST_SENT, Trigger.EXPIRE): NONE,
    (REQUEST_SENT, Trigger.REQUEST): OFFERED,
    (REQUEST_SENT, Trigger.ACCEPT): OFFERED,
    (REQUEST_SENT, Trigger.REMOTE_OFFER): FRIENDS,
    (REQUEST_RECEIVED, Trigger.ADD): OFFERED,
    (REQUEST_RECEIVED, Trigger.ASK): OFFERED,
    (REQUEST_RECEIVED, Trigger.REMOVE): NONE,
    (REQUEST_RECEIVED, Trigger.EXPIRE): NONE,
    (REQUEST_RECEIVED, Trigger.WITHDRAW): NONE,
    (OFFERED, Trigger.REMOVE): LEAVING,
    (OFFERED, Trigger.EXPIRE): LEAVING,
    (OFFERED, Trigger.WITHDRAW): LEAVING,
    (OFFERED, Trigger.REMOTE_OFFER): FRIENDS,
    (FRIENDS, Trigger.REMOVE): LEAVING,
    (FRIENDS, Trigger.REMOTE_NO_OFFER): OFFERED,
    (FRIENDS, Trigger.REMOTE_END): NONE,
    (LEAVING, Trigger.ADD): OFFERED,
    (LEAVING, Trigger.ASK): REQUEST_SENT,
    (LEAVING, Trigger.REQUEST): REQUEST_RECEIVED,
    (LEAVING, Trigger.EXPIRE): NONE,
    (LEAVING, Trigger.ACKNOWLEDGE): NONE,
    (LEAVING, Trigger.REMOTE_END): NONE,
}
