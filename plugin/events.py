"""What `Peer.events` yields. An event identifies the state to read again."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Event:
    pass


@dataclass(frozen=True)
class FriendAdded(Event):
    """Both sides have added each other."""

    peer_id: str


@dataclass(frozen=True)
class FriendRemoved(Event):
    """Either side ended the friendship."""

    peer_id: str


@dataclass(frozen=True)
class FriendChanged(Event):
    """A friend's online status, name or consent changed, or they acknowledged a change."""

    peer_id: str


@dataclass(frozen=True)
class InviteFailed(Event):
    """The creator of an accepted invite reported that it is used or expired."""

    peer_id: str
    name: str = field(default="", compare=False)


@dataclass(frozen=True)
class IncompatiblePeer(Event):
    """A contact uses protocol version 1. The friendship resumes once they have upgraded."""

    peer_id: str


@dataclass(frozen=True)
class ProfileSuperseded(Event):
    """A copy of this profile went online later, so this one has paused. `resume` takes over."""


@dataclass(frozen=True)
class RecoveryFinished(Event):
    """A restored backup has merged its newer decisions, and takes part again."""


@dataclass(frozen=True)
class MailboxesChanged(Event):
    """The value of `mailboxes` changed."""


@dataclass(frozen=True)
class SuggestionsChanged(Event):
    """The result of `recommend` changed."""


@dataclass(frozen=True)
class RequestsChanged(Event):
    """The result of `requests` or `sent_requests` changed."""


@dataclass(frozen=True)
class Trained(Event):
    """A training round ended, and `drift_history` has a new entry."""

    drift: float = field(compare=False)


@dataclass(frozen=True)
class SaveFailed(Event):
    """The profile cannot be written. The peer retries, and sends nothing until it succeeds."""

    reason: str


@dataclass(frozen=True)
class EnvelopesReady(Event):
    """`take_outgoing_envelopes` has envelopes for the app to send."""


@dataclass(frozen=True)
class RequestAccepted(Event):
    """A friend request was accepted, by either side. The app can add `account` as a contact."""

    peer_id: str
    account: str | None


@dataclass(frozen=True)
class AccountKeyChanged(Event):
    """A contact has reinstalled. The friendship and the user's decisions move to `peer_id`."""

    account: str
    peer_id: str


@dataclass(frozen=True)
class SearchUpdated(Event):
    """The result of `get_search` changed."""

    search_id: str


@dataclass(frozen=True)
class SecretChanged(Event):
    """`set_secret` changed the value of `name`."""

    name: str
