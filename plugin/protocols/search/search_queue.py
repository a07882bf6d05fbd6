"""The stored queue of search messages, and the quota on what one friend makes this peer carry."""

import msgspec

from ...delivery.publications import Publication
from ...state.records import Contact
from ...wire.search import MAX_SEARCH_BATCH, SearchAnswer, SearchBatch, SearchMessage, SearchReport
from .. import policy
from ..context import Context
from ..message_queue import MessageQueue
from ..notifications import FriendDropped, FriendUpdated
from ..quota import DailyQuota

_MESSAGE_OVERHEAD_BYTES = 256  # an envelope's header and padding, or a stored record's key
_BYTES_PER_QUERY = 20_000
_MAX_QUEUED_MESSAGES = 1000  # for one recipient


def compute_cost(message: SearchMessage) -> int:
    return len(msgspec.msgpack.encode(message)) + _MESSAGE_OVERHEAD_BYTES


def _is_refusal(message: SearchMessage) -> bool:
    return isinstance(message, SearchAnswer | SearchReport) and not message.sealed


class SearchQueue(MessageQueue[SearchMessage]):
    def __init__(self, context: Context) -> None:
        self._profile = profile = context.profile
        super().__init__(
            context,
            SearchBatch,
            profile.search_messages,
            profile.received_search_ids,
            MAX_SEARCH_BATCH,
        )
        daily_bytes = _BYTES_PER_QUERY * max(100, context.settings.searches_per_day)
        self.received_quota = DailyQuota(context, profile.search_received_usage, daily_bytes)
        self.sent_quota = DailyQuota(context, profile.search_sent_usage, daily_bytes)
        """Bytes that are sent to others on a friend's behalf."""

    def has_capacity(self, recipient_id: str) -> bool:
        return self.count_messages(recipient_id) < _MAX_QUEUED_MESSAGES

    def has_reply_capacity(self, recipient_id: str) -> bool:
        """Replies have a reserve. Without it, two full queues would each wait for the other."""
        return self.count_messages(recipient_id) < 2 * _MAX_QUEUED_MESSAGES

    def build_update(self, friend: Contact) -> Publication | None:
        if not self.count_messages(friend.peer_id) or not policy.is_public(friend):
            return None
        return self.build_batch(friend.peer_id, self._can_send)

    def is_live(self, peer_id: str) -> bool:
        """Whether an answer from `peer_id` may arrive within seconds."""
        context = self._context
        is_known = peer_id in context.channels
        return peer_id in context.sessions or (is_known and context.uses_app_channel(peer_id))

    def handle_friend_updated(self, event: FriendUpdated) -> None:
        if self.count_messages(event.friend.peer_id):
            self._context.invalidate(event.friend.peer_id, SearchBatch)

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        self.forget_friend(event.friend.peer_id)

    def run_maintenance(self) -> None:
        self.received_quota.remove_expired()
        self.sent_quota.remove_expired()
        self.remove_where(lambda queued: self._is_expired(queued.message))

    def _is_expired(self, message: SearchMessage) -> bool:
        key, profile = message.search_id.hex(), self._profile
        return not (key in profile.searches or key in profile.search_visits or _is_refusal(message))

    def _can_send(self, message: SearchMessage) -> bool:
        """Nothing is forwarded after an opt-out. `Candidate` withdraws its own answers."""
        is_own = message.search_id.hex() not in self._profile.search_visits
        if is_own or isinstance(message, SearchAnswer) or _is_refusal(message):
            return True
        return self._profile.identity.consent.introducer
