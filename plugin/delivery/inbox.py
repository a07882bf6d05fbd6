"""Authenticates envelopes, rejects old ones, and reassembles fragments."""

from typing import NamedTuple

from ..limits import MAX_PAYLOAD_BYTES
from ..state.profile import Profile
from .channels import Channel, ChannelTable
from .envelope import RUN_BYTES, Header, open_body, open_header
from .payload import TOPIC_IDS, Entry, Payload, decode_payload

_MAX_STRANGER_PAYLOAD_BYTES = 256 * 1024
_MAX_FRAGMENT_COUNT = 16_384


class Arrival(NamedTuple):
    header: Header
    payload: Payload | None
    """None if the envelope is old, or is a fragment of an incomplete payload."""


class Inbox:
    def __init__(self, profile: Profile, channels: ChannelTable) -> None:
        self._fragments = profile.fragments
        self._contacts = profile.contacts
        self._channels = channels

    def is_authentic(self, peer_id: str, data: bytes) -> bool:
        return self._open_header(peer_id, data) is not None

    def open_envelope(self, peer_id: str, data: bytes) -> Arrival | None:
        """Return None, and change nothing, unless `data` is an authentic envelope.

        Raises `RemoteProtocolError` if its payload is invalid.
        """
        if (header := self._open_header(peer_id, data)) is None:
            return None
        channel = self._channels[peer_id]
        inbound = channel.inbound
        if header.sequence <= inbound.sequence:
            # The acknowledgement tells an older copy of the sender's profile about the newer one.
            channel.is_envelope_required |= (
                header.sequence[:RUN_BYTES] < inbound.sequence[:RUN_BYTES]
            )
            return Arrival(header, None)
        key = self._channels.get_body_key(
            channel, header.receiver_prekey_index, header.sender_prekey
        )
        if (body := open_body(data, key)) is None:
            # The acknowledgement carries the current prekey, and shows that nothing was applied.
            payload = Payload(needs_ack=True, held_versions=None, entries=[])
        elif header.fragment_count == 1 or (body := self._add_fragment(channel, header, body)):
            payload = decode_payload(body)
        else:
            return Arrival(header, None)
        inbound.sequence = header.sequence
        inbound.prekey = header.sender_prekey
        inbound.prekey_index = header.sender_prekey_index
        inbound.needs_ack |= payload.needs_ack
        self._channels.save_inbound(channel, is_durable=payload.needs_ack)
        return Arrival(header, payload)

    def is_applicable(self, peer_id: str, entry: Entry) -> bool:
        """Whether `entry` is new, and its base is the version that is held."""
        held = self._channels[peer_id].inbound.held_versions.get(TOPIC_IDS[type(entry.message)])
        return entry.version is None or (
            entry.version != held and (not entry.bases or held in entry.bases)
        )

    def record_applied(self, peer_id: str, entry: Entry) -> None:
        if entry.version is not None:
            channel = self._channels[peer_id]
            channel.inbound.held_versions[TOPIC_IDS[type(entry.message)]] = entry.version
            self._channels.save_inbound(channel)

    def _open_header(self, peer_id: str, data: bytes) -> Header | None:
        key_ring = self._channels.key_ring
        header = open_header(data, key_ring.get_static_key(peer_id), peer_id)
        if header is None and peer_id not in self._channels:
            key_ring.forget_static_key(peer_id)  # a sender can claim any number of peer ids
        return header

    def _add_fragment(self, channel: Channel, header: Header, data: bytes) -> bytes:
        """Return the payload once it is complete. Only the newest payload's fragments are kept."""
        peer_id, inbound = channel.peer_id, channel.inbound
        if peer_id not in self._contacts and not channel.has_link:
            return b""  # an invite's holder can deposit under any number of peer ids
        is_stored = self._channels.is_stored(peer_id)
        limit = MAX_PAYLOAD_BYTES if is_stored else _MAX_STRANGER_PAYLOAD_BYTES
        if header.sequence > inbound.partial_sequence:
            self._channels.discard_fragments(peer_id)
            inbound.partial_sequence, inbound.partial_size = header.sequence, 0
        keys = (f"{peer_id}/{index}" for index in reversed(range(header.fragment_count)))
        key = f"{peer_id}/{header.fragment_index}"
        if (
            header.sequence < inbound.partial_sequence
            or key in self._fragments
            or not header.fragment_index < header.fragment_count <= _MAX_FRAGMENT_COUNT
            or inbound.partial_size + len(data) > limit
        ):
            return b""
        inbound.partial_size += len(data)
        (self._fragments.put if is_stored else self._fragments.__setitem__)(key, data)
        self._channels.save_inbound(channel)
        parts = []
        for key in keys:
            if key not in self._fragments:
                return b""
            parts.append(self._fragments[key])
        self._channels.discard_fragments(peer_id)
        return b"".join(reversed(parts))
