"""The sans-IO engine: envelopes and the time go in; envelopes, events and a deadline come out.

Handlers change the profile and mark topics stale. The driver calls `handle_timer`, takes the
envelopes, stores the profile, and only then sends, so nothing is acknowledged before it is stored.
"""

from contextlib import suppress
from math import inf
from typing import NamedTuple

from ..crypto.identity import peer_id_of
from ..delivery.channels import Channel
from ..delivery.envelope import Header
from ..delivery.inbox import Inbox
from ..delivery.payload import TOPIC_IDS, Entry
from ..events import ProfileSuperseded
from ..protocols.context import MAINTENANCE_INTERVAL_SECONDS, Context, NotApplicableError
from ..protocols.notifications import (
    EnvelopeAccepted,
    LinkClosed,
    LinkOpened,
    OnlineChanged,
    TopicAcknowledged,
)
from ..settings import MessageObserver
from ..state.records import State
from ..wire.account_hello import split_hello
from ..wire.friendship import AddressUpdate, CardUpdate
from . import pipeline
from .components import Components
from .publisher import Publisher

_TOPIC_TYPES = {topic: message_type for message_type, topic in TOPIC_IDS.items()}
_CONTACT_DETAIL_TYPES = AddressUpdate, CardUpdate
"""They follow the grant in an envelope, read no derived state, and share its notification."""


class Instant(NamedTuple):
    unix: float
    monotonic: float


class Engine:
    def __init__(self, context: Context, observe_message: MessageObserver | None = None) -> None:
        self.context = context
        self.components = components = Components(context)
        self.publisher = Publisher(context, components)
        self.peer_handlers = pipeline.build_peer_handlers(components)
        self.friend_handlers = pipeline.build_friend_handlers(components)
        self.is_superseded = False
        """Whether a copy of this profile that started later is online. Nothing is then sent."""
        self._inbox = Inbox(context.profile, context.channels)
        self._observe_message = observe_message
        self._subscriptions = pipeline.build_subscriptions(components)
        self._update_phase = pipeline.build_update_phase(components)
        self._flush_phase = pipeline.build_flush_phase(components, self.publisher.flush_updates)

    def start(self, now: Instant) -> None:
        self.set_time(now)
        for function in pipeline.build_start_phase(self.components):
            function()
        self._run_maintenance()

    def set_time(self, now: Instant) -> None:
        self.context.now, self.context.scheduler.time = now

    def set_online(self, is_online: bool, now: Instant) -> None:
        """Going online begins a run, which supersedes any other copy of this profile."""
        self.set_time(now)
        if is_online and not self.context.is_online:
            self.is_superseded = False
            self._start_run()
            self.components.depositor.reset_backoff()
        self.context.is_online = is_online
        self.context.notify(OnlineChanged())
        self._dispatch_notifications()

    def set_addresses(self, addresses: tuple[str, ...], now: Instant) -> None:
        self.set_time(now)
        self.context.addresses = addresses
        self.components.identity.update_address_record()
        self._dispatch_notifications()

    def handle_link_opened(self, peer_id: str, now: Instant) -> None:
        self.set_time(now)
        context, channel = self.context, self.context.channels[peer_id]
        context.links.add(peer_id)
        channel.has_link, channel.is_link_synchronized = True, False
        if peer_id in context.profile.contacts:
            channel.is_envelope_required = True
            context.outbox.retransmit(channel, context.now)
            context.check_channel(peer_id)
        context.notify(LinkOpened(peer_id))
        self._dispatch_notifications()

    def handle_link_closed(self, peer_id: str, now: Instant) -> None:
        self.set_time(now)
        context, channel = self.context, self.context.channels[peer_id]
        context.links.discard(peer_id)
        context.transient_messages.pop(peer_id, None)
        channel.has_link = channel.is_link_synchronized = channel.is_envelope_required = False
        context.check_channel(peer_id)
        context.notify(LinkClosed(peer_id))
        self.publisher.release_channel(peer_id)
        self._dispatch_notifications()

    def receive_envelope(self, peer_id: str, data: bytes, now: Instant, *, is_live: bool) -> bool:
        """Return whether `data` is an authentic envelope from `peer_id`. If not, nothing changes.

        Raises `RemoteProtocolError` if it is authentic but violates the protocol.
        """
        self.set_time(now)
        context = self.context
        if (arrival := self._inbox.open_envelope(peer_id, data)) is None:
            return False
        header, payload = arrival
        channel = context.channels[peer_id]
        channel.is_envelope_required |= is_live and not channel.is_link_synchronized
        context.check_channel(peer_id)
        if not self._check_run(channel, header) or payload is None:
            return True
        try:
            for entry in payload.entries:
                if self._inbox.is_applicable(peer_id, entry):
                    self._apply_entry(peer_id, entry)
            self._dispatch_notifications()
            if payload.held_versions is not None:
                self._apply_acknowledgement(channel, header, payload.held_versions)
            self.components.depositor.retry_peer(peer_id)
            context.notify(EnvelopeAccepted(peer_id, is_live))
        finally:
            self._dispatch_notifications()
        return True

    def receive_from_account(self, account: str, data: bytes, now: Instant) -> bool:
        """The same for `data` that the app's channel has authenticated as coming from `account`."""
        self.set_time(now)
        profile, accounts = self.context.profile, self.components.accounts
        if not accounts.is_known(account):
            return False
        hello, envelope = split_hello(data, account, profile.identity.account)
        peer_id = peer_id_of(hello.public_key) if hello else profile.accounts[account].peer_id
        is_bare_hello = hello is not None and not envelope
        if not is_bare_hello and not (peer_id and self._inbox.is_authentic(peer_id, envelope)):
            return False
        if hello and not accounts.accept_hello(account, hello, has_envelope=not is_bare_hello):
            return False
        if not is_bare_hello:
            accounts.confirm_binding(account)
        self._dispatch_notifications()
        return is_bare_hello or self.receive_envelope(peer_id, envelope, now, is_live=False)

    def update(self) -> None:
        """Bring derived state up to date."""
        self._run_phase(self._update_phase)

    def flush(self) -> None:
        self.context.cancel_flush()
        self._dispatch_notifications()
        if not self.publisher.flush_offer_backlog():
            self._run_phase(self._flush_phase)

    def handle_timer(self, now: Instant) -> None:
        """Run one step: the due timers and tasks, the update phase, and the flush if it is due."""
        self.set_time(now)
        for callback in self.context.scheduler.take_due_callbacks():
            callback()
            self._dispatch_notifications()
        self.update()
        if now.monotonic >= self.context.flush_at:
            self.flush()

    def get_next_deadline(self) -> float:
        """Return when `handle_timer` is next due, on the monotonic clock."""
        scheduler = self.context.scheduler
        return (
            -inf if scheduler.ready else min(scheduler.get_next_deadline(), self.context.flush_at)
        )

    def _apply_entry(self, peer_id: str, entry: Entry) -> None:
        if type(entry.message) not in _CONTACT_DETAIL_TYPES:
            self._dispatch_notifications()
        message, friend = entry.message, self.context.profile.contacts.get(peer_id)
        self.context.received_count += 1
        if self._observe_message:
            self._observe_message(peer_id, message)
        with suppress(NotApplicableError):
            if peer_handler := self.peer_handlers.get(type(message)):
                peer_handler(peer_id, message)
            elif friend and friend.state is State.FRIENDS:
                self.friend_handlers[type(message)](friend, message)
            else:
                raise NotApplicableError
            self._inbox.record_applied(peer_id, entry)

    def _apply_acknowledgement(
        self, channel: Channel, header: Header, held_versions: dict[int, int]
    ) -> None:
        context, peer_id = self.context, channel.peer_id
        known = {
            topic: held_versions[topic] for topic in held_versions.keys() & _TOPIC_TYPES.keys()
        }
        acknowledged, lost = context.outbox.process_acknowledgement(
            channel, header.acknowledged_sequence, known, context.now
        )
        context.invalidate(peer_id, *map(_TOPIC_TYPES.__getitem__, lost))
        for topic in acknowledged:
            items = channel.outbound.topics[topic].items
            context.notify(TopicAcknowledged(peer_id, _TOPIC_TYPES[topic], items))

    def _check_run(self, channel: Channel, header: Header) -> bool:
        """Return False if the acknowledgement shows that another copy of this profile is newer."""
        context, sequence = self.context, header.acknowledged_sequence
        if not context.runs.is_foreign(sequence):
            channel.has_acknowledged_run |= context.runs.is_current(sequence)
        elif channel.peer_id not in context.profile.contacts:
            channel.is_envelope_required = False  # a stranger must not affect this peer's runs
        elif context.runs.is_superseded(channel, sequence, context.now):
            self.is_superseded = True
            context.emit(ProfileSuperseded())
        else:
            self._start_run(after=sequence)
        return not self.is_superseded

    def _start_run(self, after: bytes = b"") -> None:
        context = self.context
        context.runs.start_run(context.now, context.scheduler.time, after)
        for peer_id, channel in context.channels.items():
            channel.has_acknowledged_run = False
            if after:  # what this run sent so far was rejected as old
                channel.is_link_synchronized, channel.outbound.stored_sequence = False, b""
                channel.is_envelope_required |= channel.has_link
                context.check_channel(peer_id)

    def _run_maintenance(self) -> None:
        self._run_phase(
            [*pipeline.build_maintenance_phase(self.components), self.publisher.run_maintenance]
        )
        self.context.profile.mark_deferred_dirty()
        self.context.scheduler.call_later(MAINTENANCE_INTERVAL_SECONDS, self._run_maintenance)

    def _run_phase(self, phase: pipeline.Phase) -> None:
        self._dispatch_notifications()
        for function in phase:
            function()
            self._dispatch_notifications()

    def _dispatch_notifications(self) -> None:
        queue = self.context.notifications
        while queue:
            notification = queue.popleft()
            for handler in self._subscriptions[type(notification)]:
                handler(notification)
