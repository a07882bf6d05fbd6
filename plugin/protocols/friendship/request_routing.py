"""Chooses the routes of a friend request, and sends its messages on them."""

from collections.abc import Iterable

from ...crypto.identity import public_key_of
from ...crypto.tags import TAG_BYTES
from ...limits import HOUR
from ...models import DeliveryStatus
from ...state.records import PendingRequest
from ...wire.friend_requests import FriendRequestMessage, RequestKind, seal_request
from ...wire.friendship import ROUTE_ID_BYTES
from .. import policy
from ..context import Component, Context
from ..suggestions.card_fetcher import CardFetcher
from .request_forwarder import REQUEST_LIFETIME, RequestForwarder
from .routes import RouteTable

MAX_ROUTES = 3


class RequestRouter(Component):
    def __init__(
        self, context: Context, cards: CardFetcher, routes: RouteTable, forwarder: RequestForwarder
    ) -> None:
        super().__init__(context)
        self._cards = cards
        self._routes = routes
        self._forwarder = forwarder

    def get_forwarder_id(self, request: PendingRequest) -> str:
        return next(filter(None, map(self._routes.get_adjacent_hop, request.routes)), "")

    def get_status(self, request: PendingRequest) -> DeliveryStatus:
        if request.is_delivered:
            return "acknowledged"
        return "sent" if "sent" in map(self._forwarder.get_status, request.routes) else "waiting"

    def cancel_messages(self, request: PendingRequest) -> None:
        for route_id in request.routes:
            self._forwarder.cancel_messages(route_id)

    def needs_new_route(self, peer_id: str, request: PendingRequest) -> bool:
        """Whether only friends who are on none of the routes could carry an answer back."""
        friend_ids = self._cards.get_tags_by_friend(peer_id).keys()
        hops = map(self._routes.get_adjacent_hop, request.routes)
        return bool(friend_ids) and all(request.routes.values()) and friend_ids.isdisjoint(hops)

    def drop_unanswered_routes(self, peer_id: str, request: PendingRequest) -> None:
        """Before a retransmission, drop the routes that `update_routes` should replace."""
        self.cancel_messages(request)
        if len(request.routes) == MAX_ROUTES:
            del request.routes[next(iter(request.routes))]  # try another friend, if there is one
        # A hop that is restored from a backup can recreate a route only from a tag.
        tags_by_friend = self._cards.get_tags_by_friend(peer_id)
        for route_id, tag in list(request.routes.items()):
            if not tag and self._routes.get_adjacent_hop(route_id) in tags_by_friend:
                del request.routes[route_id]

    def update_routes(self, peer_id: str, request: PendingRequest) -> list[str]:
        """Replace the routes that are closed or stalled, and return the new ones."""
        tags_by_friend, sessions = self._cards.get_tags_by_friend(peer_id), self._context.sessions
        hops = {key: self._routes.get_adjacent_hop(key) for key in request.routes}
        is_stalled = bool(hops) and self.get_status(request) == "waiting"
        spare_ids = [key for key in tags_by_friend if key not in hops.values()]
        can_unstall = is_stalled and sessions.keys().isdisjoint(hops.values())
        can_unstall = can_unstall and not sessions.keys().isdisjoint(spare_ids)
        for route_id, tag in list(request.routes.items()):
            is_unlisted = tag and tags_by_friend and hops[route_id] not in tags_by_friend
            is_replaced = can_unstall and len(request.routes) == MAX_ROUTES
            if is_unlisted or is_replaced or not self._is_open(route_id):
                self._forwarder.cancel_messages(route_id)
                del request.routes[route_id]
        # Friends who have already been tried come last, the least recently tried first.
        tried = {key: index for index, key in enumerate(request.tried_friend_ids, 1)}
        spare_ids.sort(
            key=lambda key: (
                key not in sessions,
                tried.get(key, 0),
                -self._context.get_availability(key),
            )
        )
        new_routes = {}
        for friend_id in spare_ids[: MAX_ROUTES - len(request.routes)]:
            route_id = self._context.random(ROUTE_ID_BYTES).hex()
            new_routes[route_id] = tags_by_friend[friend_id]
            self._routes.add_route(route_id, None, friend_id)
            request.tried_friend_ids = [k for k in request.tried_friend_ids if k != friend_id]
            request.tried_friend_ids.append(friend_id)
        match = self._profile.match_routes.get(peer_id)
        if not request.routes and not new_routes and match and self._is_open(match.route_id):
            new_routes[match.route_id] = 0
        request.routes |= new_routes
        return list(new_routes)

    def send_message(
        self, peer_id: str, request: PendingRequest, kind: RequestKind, route_ids: Iterable[str]
    ) -> None:
        identity = self._profile.identity
        card = identity.account_card or identity.card
        assert card
        # An expiry set while the clock was far ahead would be rejected until it passed.
        request.expires = min(request.expires, int(self._context.now) + REQUEST_LIFETIME + HOUR)
        note = request.note if kind is RequestKind.REQUEST else ""
        message = FriendRequestMessage(kind, request.request_id, request.expires, card, note, ())
        if kind is RequestKind.ACCEPT and (record := identity.address_record):
            message.addresses, message.mailboxes = record.addresses, record.mailboxes
        for route_id in filter(self._routes.get_adjacent_hop, route_ids):
            tag = request.routes.get(route_id, 0)
            packed_tag = tag.to_bytes(TAG_BYTES, "little") if tag else b""
            # Sealed for each route, so that the forwarders cannot link the copies.
            sealed = seal_request(message, identity.seed, public_key_of(peer_id))
            self._forwarder.send_sealed(route_id, sealed, request.expires, packed_tag)

    def _is_open(self, route_id: str) -> bool:
        friend = self._profile.contacts.get(self._routes.get_adjacent_hop(route_id))
        return bool(friend and policy.get_witness_key(friend))
