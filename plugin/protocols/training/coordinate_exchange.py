"""Sends this peer's coordinate to friends, and stores theirs."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ...algorithms import coordinates
from ...algorithms.coordinates import COORDINATE_BYTES, DIMENSIONS, STEPS_PER_UNIT, Coordinates
from ...delivery.publications import Publication, publish_message
from ...models import Coordinate
from ...state.records import Contact
from ...wire.training import CoordinateRequest, CoordinateResponse, CoordinateUpdate
from .. import policy
from ..context import Component, Context
from ..notifications import CoordinateChanged, FriendDropped, LinkClosed
from ..scheduler import Future, PendingReplies


@lru_cache(maxsize=4096)
def sanitize_coordinate(packed: bytes) -> bytes:
    """Return `packed`, or empty bytes if it has the wrong size or is out of range."""
    try:
        coordinates.unpack(packed)
    except ValueError:
        return b""
    return packed


def decode_coordinate(packed: bytes) -> Coordinate | None:
    return tuple((np.frombuffer(packed, np.int8) / STEPS_PER_UNIT).tolist()) or None


def stack_coordinates(packed: Sequence[bytes]) -> Coordinates:
    """Return one row each. An unknown coordinate becomes the origin, whose scores are all 0."""
    joined = b"".join([each or bytes(COORDINATE_BYTES) for each in packed])
    return np.frombuffer(joined, np.int8).reshape(-1, DIMENSIONS)


class CoordinateExchange(Component):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.own_coordinate = b""
        self._coordinates = self._profile.coordinates
        self._publication: Publication | None = None
        self._matrix: Coordinates | None = None
        self._responses: PendingReplies[bytes] = PendingReplies(context.scheduler)

    def publish(self, coordinate: bytes) -> None:
        if coordinate != self.own_coordinate:
            self.own_coordinate = coordinate
            self._publication = publish_message(CoordinateUpdate(coordinate), is_urgent=False)
            self._context.invalidate_all(CoordinateUpdate)

    def build_update(self, friend: Contact) -> Publication | None:
        return self._publication

    def get_matrix(self) -> Coordinates:
        """Return the friends' coordinates, with one row for each contact index."""
        if self._matrix is None:
            contacts = self._profile.contacts
            row_count = 1 + max((contact.index for contact in contacts.values()), default=0)
            self._matrix = np.zeros((row_count, DIMENSIONS), np.int8)
            indices = [contacts[peer_id].index for peer_id in self._coordinates]
            self._matrix[indices] = stack_coordinates([*self._coordinates.values()])
        return self._matrix

    def request_coordinate(self, peer_id: str) -> Future[dict[str, bytes]]:
        self._context.send(peer_id, CoordinateRequest())
        return self._responses.collect([peer_id])

    def invalidate(self, _event: object = None) -> None:
        self._matrix = None

    def handle_link_closed(self, event: LinkClosed) -> None:
        self._responses.remove_peer(event.peer_id)

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        self._coordinates.remove(event.friend.peer_id)

    def handle_update(self, friend: Contact, message: CoordinateUpdate) -> None:
        if sanitize_coordinate(message.coordinate):
            self._coordinates.put(friend.peer_id, message.coordinate)
            self._context.notify(CoordinateChanged())

    def handle_request(self, peer_id: str, message: CoordinateRequest) -> None:
        is_allowed = policy.can_share_estimates(self._profile, peer_id)
        self._context.send(peer_id, CoordinateResponse(self.own_coordinate if is_allowed else b""))

    def handle_response(self, peer_id: str, message: CoordinateResponse) -> None:
        self._responses.resolve(peer_id, sanitize_coordinate(message.coordinate))
