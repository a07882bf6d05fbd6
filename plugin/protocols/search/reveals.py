"""Shows the searcher's card to one unnamed match, when the user asks who that is."""

from msgspec.structs import replace

from ...crypto import tags
from ...crypto.hashing import derive_bytes
from ...errors import UnknownError
from ...limits import SECRET_BYTES
from ...state.records import Contact
from ...state.search_records import Reveal
from ...wire import search_sealing
from ...wire.friend_requests import FriendRequestMessage, RequestKind
from ...wire.friendship import ROUTE_ID_BYTES
from ...wire.search import RevealRequest
from .. import policy
from ..context import Component, Context
from ..friendship.request_forwarder import REQUEST_LIFETIME
from ..friendship.requests import RequestManager
from ..friendship.routes import RouteTable
from ..notifications import MatchRevealed
from .match_names import build_match_id
from .recommender import Recommender
from .search_job import Search
from .search_queue import SearchQueue, compute_cost
from .searcher import Searcher

_ROUTE_COST_BYTES = 32_000  # a route is stored for weeks, and may carry a friend request


def _derive_deny_key(route_id: bytes) -> bytes:
    return derive_bytes(b"cf2/reveal-deny/", route_id, size=SECRET_BYTES)


class RevealExchange(Component):
    def __init__(
        self,
        context: Context,
        queue: SearchQueue,
        searcher: Searcher,
        recommender: Recommender,
        routes: RouteTable,
        requests: RequestManager,
    ) -> None:
        super().__init__(context)
        self._queue = queue
        self._searcher = searcher
        self._recommender = recommender
        self._routes = routes
        self._requests = requests

    def send_request(self, search: Search, index: int) -> None:
        """A second call for the same match sends nothing."""
        profile, random = self._profile, self._context.random
        node, match_id = search.job.nodes[index], build_match_id(search.search_id, index)
        if match_id in profile.reveals:
            return
        friend = profile.contacts.get(node.first_hop)
        if not friend or not policy.get_witness_key(friend):
            raise UnknownError("no friend leads to that match now: search again")
        route_id, expires = random(ROUTE_ID_BYTES), int(self._context.now) + REQUEST_LIFETIME
        reveal = Reveal(random(SECRET_BYTES), route_id.hex(), expires)
        card = profile.identity.account_card or profile.identity.card
        assert card
        proof = search_sealing.create_proof(
            card, profile.identity.seed, node.public_key, reveal.request_id, expires
        )
        sealed = search_sealing.seal_proof(proof, random(search_sealing.KEY_BYTES), node.public_key)
        self._routes.add_route(reveal.route_id, None, node.first_hop)
        self._routes.extend_expiry(reveal.route_id, expires)
        profile.reveals.put(match_id, reveal)
        deny_set = self._build_deny_set(route_id)
        message = RevealRequest(search.job.query.search_id, node.path, route_id, sealed, deny_set)
        self._queue.enqueue(node.first_hop, message)
        self._searcher.save_search(search)

    def handle_identity_changed(self, _event: object = None) -> None:
        """A request that is still queued must cover a new block."""
        for queued in [*self._queue] if self._profile.reveals else ():
            message = queued.message
            if (
                isinstance(message, RevealRequest)
                and message.search_id.hex() in self._profile.searches
            ):
                deny_set = self._build_deny_set(message.route_id)
                self._queue.remove_message(queued)
                self._queue.enqueue(queued.recipient_id, replace(message, deny_set=deny_set))

    def handle_request(self, friend: Contact, message: RevealRequest) -> None:
        if message.route_id.hex() in self._profile.routes:
            return
        if message.path:
            self._forward(friend, message)
        else:
            self._answer(friend, message)

    def handle_match_revealed(self, event: MatchRevealed) -> None:
        if search := self._searcher.searches.get(event.match_id.partition("-")[0]):
            self._searcher.save_search(search)

    def run_maintenance(self) -> None:
        self._profile.reveals.remove_where(lambda _, each: each.expires <= self._context.now)

    def _build_deny_set(self, route_id: bytes) -> bytes:
        deny_set = tags.compute_deny_set(_derive_deny_key(route_id), self._profile.blocked)
        parts = self._profile.identity.pad_key, route_id
        return tags.pad_deny_set(
            deny_set, derive_bytes(b"cf2/reveal-padding/", *parts, size=SECRET_BYTES)
        )

    def _forward(self, friend: Contact, message: RevealRequest) -> None:
        cost = compute_cost(message) + _ROUTE_COST_BYTES
        next_hop = self._recommender.admit_request(friend, message.search_id, message.path[0], cost)
        if next_hop is None:
            return
        forwarded = replace(message, path=message.path[1:])
        if not forwarded.path:
            if tags.are_denied(_derive_deny_key(message.route_id), message.deny_set, [next_hop])[0]:
                return
            forwarded.deny_set = b""
        self._add_route(message, friend.peer_id, next_hop)
        self._queue.enqueue(next_hop, forwarded)

    def _answer(self, friend: Contact, message: RevealRequest) -> None:
        """Send the card back, or else show the user a friend request."""
        visit = self._profile.search_visits.get(key := message.search_id.hex())
        private_key = visit.private_keys.get(friend.peer_id) if visit else None
        if not visit or not private_key or visit.is_revealed or not policy.is_public(friend):
            return
        proof = search_sealing.open_proof(search_sealing.load_key(private_key), message.sealed)
        if proof is None or not policy.can_reveal_card(self._profile, proof.card.peer_id):
            return
        visit.is_revealed = True
        self._profile.search_visits.mark_dirty(key)
        self._add_route(message, friend.peer_id, None)
        request = FriendRequestMessage(
            RequestKind.REQUEST, proof.request_id, proof.expires, proof.card, "", ()
        )
        self._requests.handle_reveal_request(message.route_id.hex(), request)

    def _add_route(self, message: RevealRequest, previous_hop: str, next_hop: str | None) -> None:
        self._routes.add_route(message.route_id.hex(), previous_hop, next_hop)
        self._routes.extend_expiry(message.route_id.hex(), self._context.now + REQUEST_LIFETIME)
