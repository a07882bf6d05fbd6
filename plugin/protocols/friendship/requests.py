"""Friend requests to suggested or found people. Addresses are sent only after acceptance."""

from ...crypto.identity import public_key_of
from ...errors import InvalidInputError, UnknownError
from ...events import RequestAccepted, RequestsChanged
from ...limits import DAY, SECRET_BYTES
from ...state.records import (
    ADDED_STATES,
    REQUEST_STATES,
    Contact,
    DeclinedRequest,
    MatchRoute,
    PendingRequest,
    State,
)
from ...wire.cards import Card
from ...wire.friend_requests import FriendRequestMessage, RequestKind, can_seal_to, open_request
from .. import policy
from ..context import Component, Context
from ..notifications import (
    CardReceived,
    MatchRevealed,
    RequestArrived,
    RequestCompleted,
    StateChanged,
)
from ..transitions import Trigger
from .contacts import ContactManager
from .request_forwarder import REQUEST_LIFETIME
from .request_routing import MAX_ROUTES, RequestRouter
from .routes import RouteTable

_MAX_INCOMING_REQUESTS = 500
_MAX_REQUESTS_PER_FRIEND = 100  # or one friend could fill the list with fabricated people
RESPONSE_MARGIN = 7 * DAY
"""The end of a request's lifetime is reserved for the delivery of its answer."""
_DECLINE_COOLDOWN_SECONDS = 30 * DAY
_NO_ROUTE = "no friend leads to that person now: exchange an invite instead"


class RequestManager(Component):
    def __init__(
        self, context: Context, contacts: ContactManager, routes: RouteTable, router: RequestRouter
    ) -> None:
        super().__init__(context)
        self._contacts = contacts
        self._routes = routes
        self._router = router
        self._requests = self._profile.requests
        self._ignored_until = self._profile.ignored_until
        self._declined = self._profile.declined_requests
        self._are_routes_stale = True

    def send_request(
        self, peer_id: str, card: Card | None, note: str, is_private: bool | None
    ) -> None:
        self._contacts.require_addable([peer_id])
        contact = self._profile.contacts.get(peer_id)
        if contact and contact.state is State.REQUEST_RECEIVED:
            return self.accept_request(peer_id, is_private)
        if contact and contact.state in ADDED_STATES:
            raise InvalidInputError("that person has been added already")
        expires = int(self._context.now) + REQUEST_LIFETIME
        request = PendingRequest(self._context.random(SECRET_BYTES), note, expires)
        if not can_seal_to(public_key_of(peer_id)) or not self._router.update_routes(
            peer_id, request
        ):
            raise UnknownError(_NO_ROUTE)
        if earlier := self._requests.get(peer_id):
            # One withdrawal ends both. The later expiry distinguishes it from a retransmission.
            request.request_id, request.expires = (
                earlier.request_id,
                max(expires, earlier.expires + 1),
            )
            self._router.cancel_messages(earlier)
        contact = self._contacts.apply_trigger(peer_id, Trigger.ASK)
        assert contact
        if card:
            self._apply_card(contact, card)
        self._contacts.set_private(contact, is_private)
        self._profile.dismissed.remove(peer_id)
        self._ignored_until.remove(peer_id)
        self._declined.remove(peer_id)
        return self._send(peer_id, request, RequestKind.REQUEST, list(request.routes))

    def accept_request(self, peer_id: str, is_private: bool | None) -> None:
        contact = self._profile.contacts.get(peer_id)
        if contact and contact.state in ADDED_STATES:
            return self._contacts.set_private(contact, is_private)
        request = self._get_incoming_request(peer_id)
        self._router.update_routes(peer_id, request)
        if not request.routes:
            raise UnknownError(_NO_ROUTE)
        self._complete_request(self._contacts.add_friend(peer_id, is_private=is_private))
        return None

    def decline_request(self, peer_id: str) -> None:
        """The sender is not told."""
        request, contact = self._get_incoming_request(peer_id), self._profile.contacts[peer_id]
        declined = DeclinedRequest(request, contact.name, contact.account, contact.avatar_url)
        self._declined.put(peer_id, declined)
        self._contacts.remove_friend(peer_id)
        self._ignored_until.put(peer_id, self._context.now + _DECLINE_COOLDOWN_SECONDS)

    def undo_decline(self, peer_id: str) -> None:
        """Stop ignoring `peer_id`, and restore their request if it can still be answered."""
        if peer_id not in self._ignored_until:
            raise InvalidInputError("no request from that person was declined in the last 30 days")
        self._contacts.require_addable([peer_id])
        declined = self._declined.get(peer_id)
        self._ignored_until.remove(peer_id)
        self._declined.remove(peer_id)
        if not declined or not self._is_answerable(declined.request):
            return
        if peer_id not in self._profile.contacts:
            contact = self._contacts.apply_trigger(peer_id, Trigger.REQUEST)
            assert contact
            contact.name, contact.avatar_url = declined.name, declined.avatar_url
            contact.account = declined.account
            self._requests.put(peer_id, declined.request)

    def invalidate(self, _event: object = None) -> None:
        if self._requests:
            self._are_routes_stale = True
            self._context.schedule_flush()

    def run_maintenance(self) -> None:
        now = self._context.now
        for peer_id, request in list(self._requests.items()):
            contact = self._profile.contacts[peer_id]
            if now >= request.expires - RESPONSE_MARGIN * (contact.state is State.REQUEST_RECEIVED):
                self._requests.remove(peer_id)
                if not (contact.manual_addresses or contact.manual_mailboxes):
                    self._contacts.apply_trigger(peer_id, Trigger.EXPIRE)
                elif contact.state is not State.OFFERED:
                    self._contacts.apply_trigger(peer_id, Trigger.REMOVE)
        self._declined.remove_where(lambda _, each: not self._is_answerable(each.request))
        self._ignored_until.remove_where(lambda _, until: until <= now)
        self.invalidate()

    def flush_updates(self) -> None:
        """Send what is due, on new routes if the current ones are closed or stalled."""
        record = self._profile.identity.address_record
        if not self._are_routes_stale or record is None:
            return
        self._are_routes_stale = False
        for peer_id, request in list(self._requests.items()):
            state = self._profile.contacts[peer_id].state
            is_acceptance = state is State.OFFERED and request.remote_accepted
            if not is_acceptance and (
                state is not State.REQUEST_SENT
                or (request.is_delivered and not self._router.needs_new_route(peer_id, request))
            ):
                continue
            # Daily in any case, because a hop that is restored from a backup loses its queue.
            is_due = not 0 <= self._context.now - request.sent_at < DAY
            if is_acceptance and request.sent_addresses != (
                endpoints := record.get_primary_endpoints()
            ):
                request.sent_addresses, request.is_delivered, is_due = endpoints, False, True
            if is_due and request.sent_at:
                self._router.drop_unanswered_routes(peer_id, request)
            route_ids = self._router.update_routes(peer_id, request)
            if is_due:
                self._router.cancel_messages(request)
                route_ids = list(request.routes)
            if route_ids:
                kind = RequestKind.ACCEPT if is_acceptance else RequestKind.REQUEST
                self._send(peer_id, request, kind, route_ids)

    def handle_card_received(self, event: CardReceived) -> None:
        """A contact who is not yet a friend sends no grant, so their card supplies the name."""
        contact = self._profile.contacts.get(event.card.peer_id)
        if contact and not contact.grant and contact.name not in ("", event.card.name):
            self._apply_card(contact, event.card)
            self._context.emit(RequestsChanged())

    def handle_state_changed(self, event: StateChanged) -> None:
        peer_id = event.contact.peer_id
        request = self._requests.get(peer_id)
        if request and event.new_state in (State.NONE, State.FRIENDS, State.LEAVING):
            self._requests.remove(peer_id)
            self._router.cancel_messages(request)
            self._ignored_until.put(request.request_id.hex(), request.expires)
            if event.old_state is State.REQUEST_SENT and event.trigger is Trigger.REMOVE:
                self._router.send_message(peer_id, request, RequestKind.WITHDRAW, request.routes)
        if event.old_state in REQUEST_STATES or event.new_state in REQUEST_STATES:
            self._context.emit(RequestsChanged())
            self.invalidate()

    def handle_request_arrived(self, event: RequestArrived) -> None:
        message = open_request(event.sealed, self._profile.identity.seed)
        if message is None or not self._is_acceptable(message):
            return
        peer_id = message.card.peer_id
        if message.kind in (RequestKind.RECEIPT, RequestKind.ACCEPT):
            self._complete_reveal(event.route_id, message)
        request = self._requests.get(peer_id)
        is_same_request = request is not None and request.request_id == message.request_id
        if message.kind is RequestKind.REQUEST:
            # A receipt has the card, and its sender may not have met the user's threshold.
            has_threshold = self._profile.identity.consent.min_mutual_friends > 1
            self._store_incoming_request(event.route_id, message, sends_receipt=not has_threshold)
        elif message.kind is RequestKind.WITHDRAW:
            # It may overtake its request, which must then be ignored.
            self._ignored_until.put(message.request_id.hex(), message.expires)
            declined = self._declined.get(peer_id)
            if declined and declined.request.request_id == message.request_id:
                self._declined.remove(peer_id)
            if is_same_request:
                self._contacts.apply_trigger(peer_id, Trigger.WITHDRAW)
        elif message.kind is RequestKind.RECEIPT:
            if request and is_same_request and message.expires >= request.expires:
                request.is_delivered = not request.remote_accepted
                self._requests.mark_dirty(peer_id)
                self._context.emit(RequestsChanged())
        elif request and (is_same_request or request.remote_accepted):
            contact = self._contacts.apply_trigger(peer_id, Trigger.ACCEPT)
            if contact and contact.state is State.OFFERED:
                self._apply_card(contact, message.card)
                if not request.remote_accepted:
                    self._complete_request(contact)
                request.remote_accepted = True
                self._add_reply_route(peer_id, request, event.route_id)
                self._contacts.add_friend(peer_id, message.addresses, message.mailboxes)

    def handle_reveal_request(self, route_id: str, message: FriendRequestMessage) -> None:
        """A searcher asks who the user is. A receipt would tell them, since it has the card."""
        if not self._is_acceptable(message) or not can_seal_to(message.card.public_key):
            return
        if policy.can_answer_with_card(self._profile.identity.consent):
            self._send_receipt(route_id, message)
        else:
            self._store_incoming_request(route_id, message, sends_receipt=False)

    def _is_answerable(self, request: PendingRequest) -> bool:
        return self._context.now < request.expires - RESPONSE_MARGIN

    def _is_acceptable(self, message: FriendRequestMessage) -> bool:
        now, peer_id = self._context.now, message.card.peer_id
        account = self._profile.accounts.get(message.card.account)
        return (
            now < message.expires <= now + REQUEST_LIFETIME + DAY
            and peer_id != self._context.peer_id
            and not (account and account.is_blocked)
            and self._contacts.is_addable(peer_id)
        )

    def _complete_reveal(self, route_id: str, message: FriendRequestMessage) -> None:
        """Name the match, if `message` answers a reveal. An acceptance then finds a request."""
        profile, peer_id = self._profile, message.card.peer_id
        for match_id, reveal in profile.reveals.items():
            if reveal.request_id != message.request_id or reveal.peer_id:
                continue
            reveal.peer_id = peer_id
            profile.reveals.mark_dirty(match_id)
            profile.match_routes.put(peer_id, MatchRoute(message.card, route_id))
            self._context.notify(MatchRevealed(match_id))
            is_new = not policy.is_card_excluded(profile, message.card)
            if message.kind is RequestKind.ACCEPT and is_new:
                self._contacts.apply_trigger(peer_id, Trigger.ASK)
                request = PendingRequest(reveal.request_id, "", reveal.expires, {route_id: 0})
                self._requests.put(peer_id, request)

    def _send_receipt(self, route_id: str, message: FriendRequestMessage) -> None:
        request = PendingRequest(message.request_id, "", message.expires)
        self._router.send_message(message.card.peer_id, request, RequestKind.RECEIPT, [route_id])

    def _apply_card(self, contact: Contact, card: Card) -> None:
        contact.name, contact.avatar_url = card.name, card.avatar_url
        if not policy.is_listed_account(self._profile, contact):
            contact.account, contact.is_account_bound = card.account or contact.account, False
        self._profile.contacts.mark_dirty(contact.peer_id)

    def _complete_request(self, contact: Contact) -> None:
        self._context.notify(RequestCompleted(contact))
        self._context.emit(RequestAccepted(contact.peer_id, contact.account or None))

    def _get_incoming_request(self, peer_id: str) -> PendingRequest:
        contact, request = self._profile.contacts.get(peer_id), self._requests.get(peer_id)
        if not contact or contact.state is not State.REQUEST_RECEIVED or not request:
            raise InvalidInputError("there is no request from that person")
        return request

    def _send(
        self, peer_id: str, request: PendingRequest, kind: RequestKind, route_ids: list[str]
    ) -> None:
        self._router.send_message(peer_id, request, kind, route_ids)
        request.sent_at = self._context.now
        self._requests.put(peer_id, request)
        self._context.emit(RequestsChanged())

    def _add_reply_route(self, peer_id: str, request: PendingRequest, route_id: str) -> None:
        if route_id not in request.routes:
            request.routes = dict([*request.routes.items(), (route_id, 0)][-MAX_ROUTES:])
            request.sent_addresses = None  # an acceptance is sent on the new route too
        # The forwarder chose the route's expiry, and the route must outlast the request.
        self._routes.extend_expiry(route_id, request.expires)
        self._requests.put(peer_id, request)
        self.invalidate()

    def _has_capacity(self, route_id: str) -> bool:
        incoming = [request for request in self._requests.values() if request.remote_accepted]
        forwarder_ids = [*map(self._router.get_forwarder_id, incoming)]
        count = forwarder_ids.count(self._routes.get_adjacent_hop(route_id))
        return len(incoming) < _MAX_INCOMING_REQUESTS and count < _MAX_REQUESTS_PER_FRIEND

    def _store_incoming_request(
        self, route_id: str, message: FriendRequestMessage, *, sends_receipt: bool
    ) -> None:
        peer_id, earlier = message.card.peer_id, self._requests.get(message.card.peer_id)
        if (
            message.expires <= self._context.now + RESPONSE_MARGIN
            or (earlier is None and not self._has_capacity(route_id))
            or not can_seal_to(message.card.public_key)
        ):
            return
        request = PendingRequest(
            message.request_id, message.note, message.expires, remote_accepted=True
        )
        if sends_receipt:  # for an ignored request too, so that it does not reveal a decline
            self._send_receipt(route_id, message)
        is_handled = message.expires <= self._ignored_until.get(message.request_id.hex(), 0)
        if is_handled or peer_id in self._ignored_until:
            return
        contact = self._contacts.apply_trigger(peer_id, Trigger.REQUEST)
        if contact and contact.state is not State.FRIENDS:
            self._apply_card(contact, message.card)
            if contact.state is State.OFFERED and not (earlier and earlier.remote_accepted):
                self._complete_request(contact)  # the two requests crossed
            if earlier and earlier.request_id == request.request_id:
                request.routes = earlier.routes
                request = earlier if earlier.expires >= request.expires else request
            self._add_reply_route(peer_id, request, route_id)
            self._context.emit(RequestsChanged())
