"""Forwards sealed friend requests. Each hop stores a message until the next acknowledges it."""

from functools import partial

from ...delivery.publications import Publication
from ...events import RequestsChanged
from ...limits import DAY
from ...models import DeliveryStatus
from ...state.records import Contact, Route
from ...wire.friendship import RoutedBatch, RoutedMessage
from .. import policy
from ..context import Component, Context, NotApplicableError
from ..message_queue import MessageQueue
from ..notifications import FriendDropped, FriendUpdated, RequestArrived, TopicAcknowledged
from ..quota import DailyQuota
from ..suggestions.introductions import Introductions
from .routes import RouteTable

REQUEST_LIFETIME = 21 * DAY
_MESSAGES_PER_DAY = 100
_MAX_QUEUED_MESSAGES = 500  # for one recipient


class RequestForwarder(Component):
    def __init__(self, context: Context, routes: RouteTable, introductions: Introductions) -> None:
        super().__init__(context)
        self._routes = routes
        self._introductions = introductions
        self.queue = MessageQueue(
            context, RoutedBatch, self._profile.queued_messages, self._profile.received_message_ids
        )
        self._quota = DailyQuota(context, self._profile.forwarding_usage, _MESSAGES_PER_DAY)

    def send_sealed(self, route_id: str, sealed: bytes, expires: int, tag: bytes = b"") -> None:
        """Send from this peer's end of the route."""
        is_forward = self._routes.extend_expiry(route_id, expires).previous_hop is None
        message = RoutedMessage(bytes.fromhex(route_id), is_forward, tag, expires, sealed)
        self.queue.enqueue(self._routes.get_adjacent_hop(route_id), message)

    def get_status(self, route_id: str) -> DeliveryStatus:
        """Return whether the messages on a route are still only on this device."""
        for queued in self.queue:
            if queued.message.route_id.hex() == route_id:
                friend = self._profile.contacts.get(queued.recipient_id)
                batch = self.build_batch(friend) if friend else None
                if self._context.get_status(queued.recipient_id, RoutedBatch, batch) == "waiting":
                    return "waiting"
        return "sent"

    def cancel_messages(self, route_id: str) -> None:
        self.queue.remove_where(lambda queued: queued.message.route_id.hex() == route_id)

    def build_batch(self, friend: Contact) -> Publication | None:
        return self.queue.build_batch(friend.peer_id, partial(self._can_send, friend))

    def handle_friend_updated(self, event: FriendUpdated) -> None:
        if self.queue.count_messages(event.friend.peer_id):
            self._context.invalidate(event.friend.peer_id, RoutedBatch)

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        self.queue.forget_friend(event.friend.peer_id)

    def handle_topic_acknowledged(self, event: TopicAcknowledged) -> None:
        if event.message_type is RoutedBatch:
            self.queue.handle_topic_acknowledged(event)
            self._context.emit(RequestsChanged())

    def run_maintenance(self) -> None:
        self._quota.remove_expired()
        self.queue.remove_where(lambda queued: queued.message.expires <= self._context.now)

    def handle_batch(self, friend: Contact, batch: RoutedBatch) -> None:
        self.queue.process_new(friend.peer_id, batch.messages, partial(self._forward, friend))

    def _forward(self, friend: Contact, message: RoutedMessage) -> None:
        if not self._quota.consume(friend.peer_id):
            raise NotApplicableError  # the sender retries, with back-off
        route = self._resolve_route(friend, message) if policy.is_public(friend) else None
        if route is None:
            return
        expires = min(message.expires, int(self._context.now) + REQUEST_LIFETIME + DAY)
        self._routes.extend_expiry(message.route_id.hex(), expires)
        recipient_id = route.next_hop if message.is_forward else route.previous_hop
        if recipient_id is None:
            self._context.notify(RequestArrived(message.route_id.hex(), message.sealed))
        elif self._can_enqueue(recipient_id):
            fields = message.route_id, message.is_forward, b"", expires, message.sealed
            self.queue.enqueue(recipient_id, RoutedMessage(*fields))

    def _can_send(self, friend: Contact, message: RoutedMessage) -> bool:
        route = self._profile.routes.get(message.route_id.hex())
        if route is None or not policy.is_public(friend):
            return False
        return (
            route.previous_hop is None or route.next_hop is None or policy.can_relay(self._profile)
        )

    def _can_enqueue(self, peer_id: str) -> bool:
        has_capacity = self.queue.count_messages(peer_id) < _MAX_QUEUED_MESSAGES
        return (
            has_capacity and policy.can_relay(self._profile) and peer_id in self._profile.contacts
        )

    def _resolve_route(self, friend: Contact, message: RoutedMessage) -> Route | None:
        """Return the route if `friend` may send on it in that direction. Create it if new."""
        route_id = message.route_id.hex()
        if route := self._profile.routes.get(route_id):
            expected_sender = route.previous_hop if message.is_forward else route.next_hop
            return route if expected_sender == friend.peer_id else None
        if not message.is_forward:
            return None
        if not message.tag:
            return self._routes.add_route(route_id, friend.peer_id, None)
        target = self._introductions.resolve_tag(friend, int.from_bytes(message.tag, "little"))
        return self._routes.add_route(route_id, friend.peer_id, target.peer_id) if target else None
