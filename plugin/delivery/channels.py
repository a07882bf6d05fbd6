"""The delivery state that this peer keeps for each other peer."""

from dataclasses import dataclass, field

from ..state.profile import Profile
from ..state.records import InboundState, OutboundState
from ..wire.fields import Message
from .keys import KeyRing
from .payload import TOPIC_IDS
from .publications import Publication


@dataclass(slots=True)
class Channel:
    peer_id: str
    inbound: InboundState
    outbound: OutboundState
    publications: dict[int, Publication] = field(default_factory=dict)
    """By topic: the current values that are not known to be acknowledged."""
    mailboxes: tuple[str, ...] = ()
    account: str = ""
    has_link: bool = False
    is_link_synchronized: bool = False
    """Whether every unacknowledged value has been sent on the current link."""
    is_envelope_required: bool = False
    loss_count: int = 0
    """Consecutive acknowledgements that reported a missing value."""
    scheduled_retry_at: float = 0
    has_acknowledged_run: bool = False
    body_key_inputs: tuple[int, bytes] = (-1, b"")
    body_key: bytes = b""


class ChannelTable(dict[str, Channel]):
    """Channels are created on first use. Only those of current and former contacts are stored."""

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.key_ring = KeyRing(profile.identity)
        self._profile = profile

    def __missing__(self, peer_id: str) -> Channel:
        inbound = self._profile.inbound.get(peer_id) or InboundState()
        outbound = self._profile.outbound.get(peer_id) or OutboundState()
        channel = self[peer_id] = Channel(peer_id, inbound, outbound)
        return channel

    def is_stored(self, peer_id: str) -> bool:
        return peer_id in self._profile.contacts or peer_id in self._profile.inbound

    def save_inbound(self, channel: Channel, *, is_durable: bool = True) -> None:
        if self.is_stored(channel.peer_id):
            table = self._profile.inbound
            (table.put if is_durable else table.put_deferred)(channel.peer_id, channel.inbound)

    def save_outbound(self, channel: Channel, *, is_durable: bool = False) -> None:
        """A crash that loses a deferred write costs a retransmission."""
        if channel.peer_id in self._profile.contacts:
            table = self._profile.outbound
            (table.put if is_durable else table.put_deferred)(channel.peer_id, channel.outbound)

    def reset(self, peer_id: str) -> None:
        """Forget all replicated values. The last sequence number stays, to reject replays."""
        channel = self[peer_id]
        channel.inbound.held_versions.clear()
        channel.outbound.topics.clear()
        channel.publications.clear()
        self.save_inbound(channel)
        self.save_outbound(channel, is_durable=True)

    def forget_topic(self, peer_id: str, message_type: type[Message]) -> None:
        """Report the topic as missing, so that `peer_id` sends its current value."""
        self[peer_id].inbound.held_versions.pop(TOPIC_IDS[message_type], None)
        self.save_inbound(self[peer_id])

    def discard(self, peer_id: str) -> None:
        """Drop the state of a peer that is not a contact."""
        if channel := self.pop(peer_id, None):
            channel.inbound.held_versions.clear()
            channel.inbound.needs_ack = False
            if channel.inbound.partial_sequence:
                self.discard_fragments(peer_id)
                channel.inbound.partial_sequence = b""
            self.save_inbound(channel)
        self._profile.outbound.remove(peer_id)
        self.key_ring.forget_static_key(peer_id)

    def discard_fragments(self, peer_id: str) -> None:
        self._profile.fragments.remove_where(lambda key, _: key.startswith(peer_id))

    def get_body_key(self, channel: Channel, own_index: int, remote_prekey: bytes) -> bytes:
        if channel.body_key_inputs != (own_index, remote_prekey):
            static_key = self.key_ring.get_static_key(channel.peer_id)
            channel.body_key = self.key_ring.derive_body_key(static_key, own_index, remote_prekey)
            channel.body_key_inputs = own_index, remote_prekey
        return channel.body_key
