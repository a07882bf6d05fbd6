"""People you may know, for decentralised social networks. Start with `open_peer`."""

from commonfinder.text import fold_text, plain

from .algorithms.frontier import Strategy
from .algorithms.ranking import Rank
from .api.bridge import AsyncioPeer, SyncPeer, call_by_name, open_asyncio, open_sync
from .api.factory import new_profile, open_peer, restore_backup, run_peer
from .api.labels import short_id
from .api.methods import PEER_METHODS, AsyncPeerProxy, SyncPeerProxy
from .api.peer import Peer
from .errors import (
    ClosedError,
    CommonFinderError,
    InvalidInputError,
    NetworkError,
    ProfileDamagedError,
    ProfileError,
    ProfileInUseError,
    ProfileMissingError,
    ProfileTooNewError,
    UnknownError,
    WrongPassphraseError,
)
from .events import (
    Event,
    FriendAdded,
    FriendChanged,
    FriendRemoved,
    IncompatiblePeer,
    InviteFailed,
    MailboxesChanged,
    ProfileSuperseded,
    RecoveryFinished,
    RequestsChanged,
    SaveFailed,
    SuggestionsChanged,
    Trained,
)
from .limits import MAX_NAME_LENGTH, MAX_NOTE_LENGTH
from .models import (
    Consent,
    Coordinate,
    DeliveryStatus,
    Estimate,
    Found,
    Friend,
    Mailbox,
    Match,
    Request,
    Step,
    Suggestion,
    Trust,
)
from .settings import Environment, Settings
from .text import clean_name
from .wire.registry import wire_codec

__all__ = [
    "MAX_NAME_LENGTH",
    "MAX_NOTE_LENGTH",
    "PEER_METHODS",
    "AsyncPeerProxy",
    "AsyncioPeer",
    "ClosedError",
    "CommonFinderError",
    "Consent",
    "Coordinate",
    "DeliveryStatus",
    "Environment",
    "Estimate",
    "Event",
    "Found",
    "Friend",
    "FriendAdded",
    "FriendChanged",
    "FriendRemoved",
    "IncompatiblePeer",
    "InvalidInputError",
    "InviteFailed",
    "Mailbox",
    "MailboxesChanged",
    "Match",
    "NetworkError",
    "Peer",
    "ProfileDamagedError",
    "ProfileError",
    "ProfileInUseError",
    "ProfileMissingError",
    "ProfileSuperseded",
    "ProfileTooNewError",
    "Rank",
    "RecoveryFinished",
    "Request",
    "RequestsChanged",
    "SaveFailed",
    "Settings",
    "Step",
    "Strategy",
    "Suggestion",
    "SuggestionsChanged",
    "SyncPeer",
    "SyncPeerProxy",
    "Trained",
    "Trust",
    "UnknownError",
    "WrongPassphraseError",
    "call_by_name",
    "clean_name",
    "fold_text",
    "new_profile",
    "open_asyncio",
    "open_peer",
    "open_sync",
    "plain",
    "restore_backup",
    "run_peer",
    "short_id",
    "wire_codec",
]
