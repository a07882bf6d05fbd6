"""Every message type. A new one is listed here, and routed in `core/pipeline.py`.

An envelope has its topics in the order of their tags, so a lower tag is applied first.
"""

from functools import cache

from commonfinder.transport.codec import Codec

from . import friendship, search, suggestions, training
from .fields import Message

MESSAGE_TYPES: tuple[type[Message], ...] = (
    friendship.FriendshipUpdate,
    friendship.RecoveryRequest,
    friendship.RecoveryResponse,
    friendship.GrantUpdate,
    friendship.AddressUpdate,
    friendship.CardUpdate,
    friendship.ForwardedAddresses,
    friendship.RoutedBatch,
    friendship.Ping,
    friendship.Pong,
    suggestions.Subscription,
    suggestions.FilterUpdate,
    suggestions.DigestUpdate,
    suggestions.RerankRequest,
    suggestions.PickList,
    suggestions.ConfirmationRequest,
    suggestions.ConfirmationResponse,
    suggestions.CardRequest,
    suggestions.CardResponse,
    suggestions.FilterRequest,
    suggestions.FilterResponse,
    training.CoordinateUpdate,
    training.SampleRequest,
    training.SampleResponse,
    training.CoordinateRequest,
    training.CoordinateResponse,
    search.SearchBatch,
)


class EnvelopeFrame(Message, tag=0):
    """The only message that travels on a link. The others travel sealed inside it."""

    data: bytes


LINK_CODEC = Codec([EnvelopeFrame])


@cache
def wire_codec() -> Codec:
    """Return the codec for every message type."""
    return Codec((EnvelopeFrame, *MESSAGE_TYPES))
