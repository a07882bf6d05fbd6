"""Decides when each peer is due an envelope, seals it, and processes acknowledgements."""

from collections.abc import Callable
from typing import NamedTuple

from ..limits import DAY, HOUR
from ..models import DeliveryStatus
from ..settings import MessageInterceptor
from ..state.records import SentTopic
from ..wire.fields import Message
from .channels import Channel, ChannelTable
from .envelope import ZERO_SEQUENCE, Header, seal_envelopes
from .keys import NO_PREKEY
from .payload import TOPIC_IDS, Entry, Payload, encode_payload
from .publications import Publication, build_entry

_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS = 36 * HOUR, 16 * DAY
_MAX_LINK_RETRY_SECONDS = HOUR
_IMMEDIATE_RESEND_COUNT = 2


class Acknowledgement(NamedTuple):
    acknowledged: list[int]
    """The topics whose latest value has just been acknowledged."""
    lost: list[int]
    """The topics whose value the receiver lacks, although it should have arrived."""


class Outbox:
    def __init__(
        self,
        own_id: str,
        channels: ChannelTable,
        random: Callable[[int], bytes],
        intercept: MessageInterceptor | None,
    ) -> None:
        self._own_id = own_id
        self._channels = channels
        self._random = random
        self._intercept = intercept

    def set_publication(self, channel: Channel, topic: int, value: Publication | None) -> None:
        """None means that nothing may be sent for `topic` now."""
        sent = channel.outbound.topics.get(topic)
        if value and (not sent.is_held(value.version) if sent else not value.is_default):
            channel.publications[topic] = value
        else:
            channel.publications.pop(topic, None)
            if sent and sent.is_lost:
                del channel.outbound.topics[topic]

    def is_due(self, channel: Channel, now: float) -> bool:
        outbound = channel.outbound
        if channel.inbound.needs_ack or channel.is_envelope_required:
            return True
        is_retry = self.is_retry_due(channel, now)
        for topic, publication in channel.publications.items():
            sent = outbound.topics.get(topic)
            if sent is None or sent.version != publication.version:
                is_delayed = 0 <= now - outbound.sent_at < publication.background_seconds
                if publication.is_urgent or channel.has_link or not is_delayed:
                    return True
            elif sent.is_lost:
                if is_retry:
                    return True
            elif sent.is_urgent and (is_retry or self._is_unsent(channel, sent)):
                return True
        return False

    def seal(
        self, channel: Channel, transient: list[Message], sequence: bytes, max_size: int, now: float
    ) -> list[bytes]:
        """Return one payload's envelopes. Unless they go on a link, call `record_stored` next."""
        inbound, outbound, keys = channel.inbound, channel.outbound, self._channels.key_ring
        is_retry = self.is_retry_due(channel, now)
        is_cumulative = is_retry or not channel.is_link_synchronized
        entries, needs_ack = [], False
        for topic, publication in sorted(channel.publications.items()):
            sent = outbound.topics.get(topic)
            if sent is None:
                sent = outbound.topics[topic] = SentTopic(is_lost=True)
            elif sent.version == publication.version and not (
                is_retry if sent.is_lost else is_cumulative
            ):
                continue
            entries.append(build_entry(publication, sent, sequence, is_cumulative=is_cumulative))
            needs_ack |= sent.is_urgent
        entries += map(Entry, transient)
        if self._intercept:
            entries = [
                entry._replace(message=message) if index == 0 else Entry(message)
                for entry in entries
                for index, message in enumerate(self._intercept(channel.peer_id, entry.message))
            ]
        is_report = inbound.needs_ack or channel.is_envelope_required or is_cumulative
        payload = Payload(needs_ack, inbound.held_versions if is_report else None, entries)
        if is_retry:
            outbound.retry_at, outbound.retry_count = 0, outbound.retry_count + 1
        if channel.has_link:
            inbound.needs_ack = channel.is_envelope_required = False
            self._channels.save_inbound(channel, is_durable=False)
            channel.is_link_synchronized = outbound.has_left_device = True
        self._channels.save_outbound(channel)

        body_key = self._channels.get_body_key(channel, keys.prekey_index, inbound.prekey)
        receiver_index = inbound.prekey_index if body_key else NO_PREKEY
        body_key = body_key or self._channels.get_body_key(channel, NO_PREKEY, b"")
        acknowledged = inbound.sequence or ZERO_SEQUENCE
        header = Header(
            keys.public_prekey, keys.prekey_index, receiver_index, sequence, acknowledged
        )
        key_pair = keys.get_static_key(channel.peer_id), body_key
        encoded = encode_payload(payload)
        return seal_envelopes(header, encoded, key_pair, self._own_id, max_size, self._random)

    def record_stored(
        self, channel: Channel, sequence: bytes, acknowledged_sequence: bytes, now: float
    ) -> None:
        """A store-and-forward carrier has accepted the envelope numbered `sequence`."""
        outbound = channel.outbound
        outbound.stored_sequence, outbound.sent_at, outbound.has_left_device = sequence, now, True
        if channel.inbound.sequence == acknowledged_sequence:
            channel.inbound.needs_ack = channel.is_envelope_required = False
            self._channels.save_inbound(channel)
        if any(sent.is_urgent and sent.sequence for sent in outbound.topics.values()):
            delay = min(
                _MAX_RETRY_SECONDS, _FIRST_RETRY_SECONDS * 2 ** min(8, outbound.retry_count)
            )
            outbound.retry_at = min(outbound.retry_at or now + delay, now + delay)
        self._channels.save_outbound(channel, is_durable=True)

    def process_acknowledgement(
        self, channel: Channel, sequence: bytes, held_versions: dict[int, int], now: float
    ) -> Acknowledgement:
        outbound, result = channel.outbound, Acknowledgement([], [])
        # Values that another copy of this profile sent, or whose record a crash lost.
        for topic in held_versions.keys() - outbound.topics.keys():
            outbound.topics[topic] = SentTopic(held_versions[topic])
            result.lost.append(topic)
        is_missing = is_pending = False
        for topic, sent in outbound.topics.items():
            if sequence < sent.sequence:
                is_pending |= sent.is_urgent
            elif held_versions.get(topic) != sent.version:
                sent.is_lost = is_missing = True
                result.lost.append(topic)
            elif sent.sequence or sent.is_lost:
                sent.sequence, sent.is_lost, sent.bases, sent.changed_items = b"", False, (), b""
                self.set_publication(channel, topic, channel.publications.get(topic))
                result.acknowledged.append(topic)
        outbound.retry_count = 0
        if is_missing:
            exponent = min(16, channel.loss_count - _IMMEDIATE_RESEND_COUNT)
            limit = _MAX_LINK_RETRY_SECONDS if channel.has_link else _MAX_RETRY_SECONDS
            retry_at = now + (0 if exponent < 0 else min(limit, 4**exponent))
            if not outbound.retry_at or retry_at < outbound.retry_at:
                outbound.retry_at, channel.loss_count = retry_at, channel.loss_count + 1
        elif not is_pending:
            outbound.retry_at = channel.loss_count = 0
        self._channels.save_outbound(channel)
        return result

    def retransmit(self, channel: Channel, now: float) -> None:
        """Send the lost and unacknowledged values without waiting for the back-off."""
        channel.loss_count, topics = 0, channel.outbound.topics.values()
        # A link loses nothing, and the acknowledgement that is due reports what was not applied.
        is_awaiting_ack = channel.is_link_synchronized and any(
            sent.is_urgent and sent.sequence for sent in topics
        )
        if not is_awaiting_ack or any(sent.is_lost for sent in topics):
            channel.outbound.retry_at = now

    def get_status(
        self, channel: Channel, message_type: type[Message], version: int
    ) -> DeliveryStatus:
        sent = channel.outbound.topics.get(TOPIC_IDS[message_type])
        if sent and sent.is_held(version):
            return "acknowledged"
        is_sent = sent and sent.version == version and not sent.is_lost
        return "sent" if is_sent and sent and not self._is_unsent(channel, sent) else "waiting"

    def _is_unsent(self, channel: Channel, sent: SentTopic) -> bool:
        if channel.has_link:
            return not channel.is_link_synchronized
        return sent.sequence > channel.outbound.stored_sequence

    def is_retry_due(self, channel: Channel, now: float) -> bool:
        """A retry time too far ahead was set by a clock that has since been put back."""
        retry_at = channel.outbound.retry_at
        return bool(retry_at) and not 0 < retry_at - now <= _MAX_RETRY_SECONDS
