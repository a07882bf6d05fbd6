"""The state that all components share, and the queues through which they produce output."""

from collections import deque
from enum import IntEnum
from math import inf
from typing import NamedTuple

from ..delivery.channels import ChannelTable
from ..delivery.outbox import Outbox
from ..delivery.payload import TOPIC_IDS
from ..delivery.publications import Publication
from ..delivery.runs import RunTracker
from ..events import Event
from ..limits import DAY
from ..models import DeliveryStatus
from ..settings import Environment, Settings
from ..state.profile import Profile
from ..state.records import Contact, SentTopic
from ..wire.fields import Message
from .notifications import FriendUpdated, IdentityChanged, Notification
from .scheduler import Scheduler

MAINTENANCE_INTERVAL_SECONDS = 3600
ALL_TOPICS = -1
"""As a bit set of topic ids."""
_MAX_DEBOUNCE_FACTOR = 10  # updates are still flushed under continuous change
_RECENTLY_SEEN_SECONDS = 3 * DAY


class NotApplicableError(Exception):
    """Raised by a handler to leave an update unacknowledged, so that its sender retries."""


class Availability(IntEnum):
    UNREACHABLE = 0
    NOT_SEEN_RECENTLY = 1
    SEEN_RECENTLY = 2
    ONLINE = 3


class SealedEnvelopes(NamedTuple):
    envelopes: list[bytes]
    sequence: bytes
    acknowledged_sequence: bytes


def strip_admission_token(address: str) -> str:
    return address.partition("#")[0]


def get_topic_bits(*message_types: type[Message]) -> int:
    bits = 0
    for message_type in message_types:
        bits |= 1 << TOPIC_IDS[message_type]
    return bits


class Context:
    def __init__(
        self, profile: Profile, peer_id: str, settings: Settings, environment: Environment
    ) -> None:
        self.profile = profile
        self.peer_id = peer_id
        self.settings = settings
        self.random = environment.random
        self.scheduler = Scheduler()
        self.channels = ChannelTable(profile)
        self.outbox = Outbox(peer_id, self.channels, self.random, environment.intercept_message)
        self.runs = RunTracker(profile)

        # Input from the driver.
        self.now = 0.0
        """Unix time. It can jump in either direction; `scheduler.time` cannot."""
        self.addresses: tuple[str, ...] = ()
        self.debounce_seconds = 0.0
        self.has_event_readers = False
        self.is_online = False
        self.has_network = False
        self.has_app_channel = False
        self.links: set[str] = set()
        self.received_count = 0

        self.sessions: dict[str, Contact] = {}
        """The friends who are online."""
        self.notifications: deque[Notification] = deque()
        self.stale_topics: dict[str, int] = {}
        """The peers to check in the next flush, each with the bit set of topics to rebuild."""
        self.topics_stale_for_all = ALL_TOPICS
        self.flush_at = inf
        self._flush_deadline = inf

        # Output to the driver.
        self.due_ids: dict[str, None] = {}
        """The peers who are due an envelope."""
        self.transient_messages: dict[str, list[Message]] = {}
        self.events: list[Event] = []
        self.pin_changes: dict[str, list[str] | None] = {}
        """The addresses at which to keep dialling each peer, or None to stop."""

    def invalidate(self, peer_id: str, *message_types: type[Message]) -> None:
        """Rebuild these topics before `peer_id` is next sent anything."""
        bits = get_topic_bits(*message_types)
        self.stale_topics[peer_id] = self.stale_topics.get(peer_id, 0) | bits
        self.schedule_flush()

    def invalidate_all(self, *message_types: type[Message]) -> None:
        self.topics_stale_for_all |= get_topic_bits(*message_types)
        self.schedule_flush()

    def check_channel(self, peer_id: str) -> None:
        """Determine in the next flush whether `peer_id` is due an envelope."""
        self.invalidate(peer_id)

    def republish(self, peer_id: str) -> None:
        """Rebuild every topic, and send whatever `peer_id` lacks without waiting."""
        self.stale_topics[peer_id] = ALL_TOPICS
        if channel := self.channels.get(peer_id):
            self.outbox.retransmit(channel, self.now)
        self.schedule_flush()

    def has_stale_topics(self, peer_id: str) -> bool:
        return bool(self.topics_stale_for_all) or peer_id in self.stale_topics

    def send(self, peer_id: str, message: Message) -> None:
        """Send a transient message on the live link. Without a link it is discarded."""
        if peer_id in self.links:
            self.transient_messages.setdefault(peer_id, []).append(message)

    def seal_envelopes(self, peer_id: str, max_size: int) -> SealedEnvelopes:
        channel, sequence = self.channels[peer_id], self.runs.take_sequence(self.scheduler.time)
        transient = self.transient_messages.pop(peer_id, [])
        self.due_ids.pop(peer_id, None)
        envelopes = self.outbox.seal(channel, transient, sequence, max_size, self.now)
        return SealedEnvelopes(envelopes, sequence, channel.inbound.sequence)

    def get_status(
        self, peer_id: str, message_type: type[Message], publication: Publication | None
    ) -> DeliveryStatus:
        if publication is None:
            return "waiting"
        return self.outbox.get_status(self.channels[peer_id], message_type, publication.version)

    def get_sent_topic(self, peer_id: str, message_type: type[Message]) -> SentTopic | None:
        return self.channels[peer_id].outbound.topics.get(TOPIC_IDS[message_type])

    def get_sent_items(self, peer_id: str, message_type: type[Message]) -> bytes:
        sent = self.get_sent_topic(peer_id, message_type)
        return sent.items if sent else b""

    def get_own_mailboxes(self) -> tuple[str, ...]:
        return tuple(map(strip_admission_token, self.profile.identity.mailboxes))

    def set_mailboxes(self, peer_id: str, mailboxes: tuple[str, ...]) -> None:
        if (mailboxes or peer_id in self.channels) and self.channels[
            peer_id
        ].mailboxes != mailboxes:
            channel = self.channels[peer_id]
            if channel.mailboxes and set(mailboxes).isdisjoint(channel.mailboxes):
                channel.outbound.stored_sequence = b""  # it may never be fetched from the old ones
            channel.mailboxes = mailboxes
            self.check_channel(peer_id)

    def has_offline_carrier(self, peer_id: str) -> bool:
        """Whether an envelope can be left for `peer_id` now."""
        channel = self.channels.get(peer_id)
        if channel is None or not self.is_online:
            return False
        return bool(
            (channel.mailboxes and self.has_network) or (channel.account and self.has_app_channel)
        )

    def uses_app_channel(self, peer_id: str) -> bool:
        """A live link comes first, and then the app's channel. Retries alternate with a mailbox."""
        channel = self.channels[peer_id]
        if channel.has_link or not (channel.account and self.has_app_channel and self.is_online):
            return False
        attempt = channel.outbound.retry_count + self.outbox.is_retry_due(channel, self.now)
        return not (attempt % 2 and channel.mailboxes and self.has_network)

    def can_reach_friend(self, peer_id: str) -> bool:
        return peer_id in self.sessions or self.has_offline_carrier(peer_id)

    def get_availability(self, peer_id: str) -> Availability:
        if peer_id in self.sessions:
            return Availability.ONLINE
        if not self.has_offline_carrier(peer_id):
            return Availability.UNREACHABLE
        is_recent = self.now - self.profile.last_seen.get(peer_id, 0) < _RECENTLY_SEEN_SECONDS
        return Availability.SEEN_RECENTLY if is_recent else Availability.NOT_SEEN_RECENTLY

    def emit(self, event: Event) -> None:
        if self.has_event_readers:
            self.events.append(event)

    def notify(self, notification: Notification) -> None:
        self.notifications.append(notification)

    def notify_friend_updated(self, friend: Contact) -> None:
        self.profile.contacts.mark_dirty(friend.peer_id)
        last = self.notifications[-1] if self.notifications else None
        if type(last) is not FriendUpdated or last.friend is not friend:
            self.notify(FriendUpdated(friend))

    def notify_identity_changed(self) -> None:
        self.profile.mark_identity_dirty()
        self.notify(IdentityChanged())

    def schedule_flush(self, *, immediately: bool = False) -> None:
        """Run the flush phase once the current burst of changes has ended."""
        if immediately or not self.debounce_seconds:
            self.flush_at = self._flush_deadline = -inf
        else:
            time, delay = self.scheduler.time, self.debounce_seconds
            self._flush_deadline = min(self._flush_deadline, time + _MAX_DEBOUNCE_FACTOR * delay)
            self.flush_at = min(self._flush_deadline, time + delay)

    def cancel_flush(self) -> None:
        self.flush_at = self._flush_deadline = inf

    @property
    def is_flush_scheduled(self) -> bool:
        return self.flush_at != inf

    def get_next_revision(self, revision: int) -> int:
        """Follows the clock in milliseconds, so it also exceeds revisions that a backup lacks."""
        return max(revision + 1, int(self.now * 1000))


class Component:
    """The base of protocol components. A constructor only stores its arguments."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._profile = context.profile
