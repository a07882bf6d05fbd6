"""Targets for the delivery layer. Mutated input is sealed, so that it passes authentication."""

from contextlib import closing, suppress
from functools import cache
from random import Random
from typing import Any

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV
from mutation import Choices, encode_variant, mutate_bytes
from nacl.bindings import sodium_pad
from seed_swarm import get_recorded_messages

from commonfinder.plugin import Environment, Settings, new_profile
from commonfinder.plugin.core.engine import Engine, Instant
from commonfinder.plugin.delivery import envelope, inbox
from commonfinder.plugin.delivery.envelope import ZERO_SEQUENCE, Header
from commonfinder.plugin.delivery.keys import NO_PREKEY, KeyRing
from commonfinder.plugin.delivery.payload import Entry, Payload, decode_payload, encode_payload
from commonfinder.plugin.errors import RemoteProtocolError
from commonfinder.plugin.protocols import mailboxes
from commonfinder.plugin.protocols.context import Context
from commonfinder.plugin.state.profile import Profile
from commonfinder.plugin.wire.friendship import FriendshipUpdate
from commonfinder.plugin.wire.suggestions import CardRequest
from commonfinder.store import Store
from commonfinder.transport import peer_id_of_seed, public_key_of

_NOW = Instant(1_800_000_000, 0)
_KEYS = bytes(32), bytes(range(32))
_MAILBOX = "/memory/mailbox"
_VERSIONS = [0, 1, 2, 2**32 - 1]
_UINT16_VALUES = [1, 0, 2, 3, 1025, 16_384, 65_535]


def _create_engine(seed: int) -> Engine:
    environment = Environment(random=Random(seed).randbytes)
    with closing(Store.in_memory(new_profile("Name", environment))) as store:
        profile = Profile(store.read)
    peer_id = peer_id_of_seed(profile.identity.seed)
    engine = Engine(Context(profile, peer_id, Settings(training_interval=None), environment))
    engine.start(_NOW)
    engine.set_online(True, _NOW)
    return engine


@cache
def _get_sender() -> Context:
    return _create_engine(1).context


def seal_fragment(
    key_ring: KeyRing, sender_id: str, receiver_id: str, header: Header, data: bytes
) -> bytes:
    """Unlike `seal_envelopes`, this keeps the fragment fields of `header`, however invalid."""
    static_key, nonce = key_ring.get_static_key(receiver_id), bytes(12)
    body_key = key_ring.derive_body_key(static_key, NO_PREKEY, b"")
    body = AESGCM(body_key).encrypt(nonce, data + b"\x80", None)
    packed = envelope._HEADER.pack(*header)
    sealed_header = AESGCM(static_key).encrypt(nonce, packed, sender_id.encode() + body)
    return envelope._VERSION_PREFIX + nonce + sealed_header + body


def generate_header(choices: Choices, sequence: bytes) -> Header:
    """Each field keeps a valid value with a probability of 3 in 4."""
    valid = Header(b"\x09" * 32, 1, NO_PREKEY, sequence, ZERO_SEQUENCE)
    fields: list[Any] = list(valid)
    for index, value in enumerate(fields):
        if choices.pick_index(4) == 3 and Header._fields[index] != "sequence":
            if isinstance(value, bytes):
                size = len(value)
                fields[index] = choices.pick(
                    [bytes(size), b"\xff" * size, choices.take_bytes(size)]
                )
            else:
                fields[index] = choices.pick(_UINT16_VALUES)
    return Header(*fields)


def generate_payload(choices: Choices) -> bytes:
    """Return recorded messages, as snapshots, deltas or transient messages, after mutation."""
    groups = [*get_recorded_messages().values()]
    entries = [
        (
            choices.pick(choices.pick(groups)),
            choices.pick([None, *_VERSIONS]),
            choices.pick([[], [], _VERSIONS]),
        )
        for _ in range(choices.pick_index(4))
    ]
    held_versions = b"".join(
        choices.take_bytes(1) + choices.pick(_VERSIONS).to_bytes(4)
        for _ in range(choices.pick_index(8))
    )
    return encode_variant((True, choices.pick([held_versions, None]), entries), choices)


def fuzz_headers(data: bytes) -> None:
    """An envelope opens to what was sealed, and not at all after any change."""
    choices = Choices(data)
    assert envelope.open_header(data, _KEYS[0], "sender") is None
    assert envelope.open_body(data.ljust(envelope.OVERHEAD_BYTES), _KEYS[1]) is None
    header = generate_header(choices, choices.take_bytes(envelope.SEQUENCE_BYTES))
    max_size = envelope.OVERHEAD_BYTES + 64 + choices.pick_index(2048)
    parts = envelope.seal_envelopes(header, data, _KEYS, "sender", max_size, Random(0).randbytes)
    assert b"".join(envelope.open_body(part, _KEYS[1]) or b"" for part in parts) == data
    for index, part in enumerate(parts):
        assert len(part) <= max_size
        expected = header._replace(fragment_index=index, fragment_count=len(parts))
        assert envelope.open_header(part, _KEYS[0], "sender") == expected
        assert envelope.open_header(part, _KEYS[0], "receiver") is None
        if (changed := mutate_bytes(part, choices)) != part:
            assert envelope.open_header(changed, _KEYS[0], "sender") is None


def fuzz_payloads(data: bytes) -> None:
    for encoded in (data, generate_payload(Choices(data))):
        try:
            payload = decode_payload(encoded)
        except RemoteProtocolError:
            continue
        assert decode_payload(encode_payload(payload)) == payload


def fuzz_fragments(data: bytes) -> None:
    """After any fragments, a newer payload is reassembled once, from its parts in any order."""
    choices, sender, context = Choices(data), _get_sender(), _create_engine(0).context
    receiver = inbox.Inbox(context.profile, context.channels)
    context.channels[sender.peer_id].has_link = True  # a stranger may send fragments only on a link
    if choices.pick_index(2):
        context.profile.inbound.put(sender.peer_id, context.channels[sender.peer_id].inbound)

    def deliver_fragment(header: Header, fragment: bytes) -> Payload | None:
        key_ring = sender.channels.key_ring
        sealed = seal_fragment(key_ring, sender.peer_id, context.peer_id, header, fragment)
        arrival = receiver.open_envelope(sender.peer_id, sealed)
        assert arrival is not None
        assert arrival.header == header
        return arrival.payload

    for _ in range(choices.pick_index(32)):
        header = generate_header(
            choices, choices.pick_index(8).to_bytes(envelope.SEQUENCE_BYTES)
        )._replace(
            fragment_index=choices.pick(_UINT16_VALUES), fragment_count=choices.pick(_UINT16_VALUES)
        )
        with suppress(RemoteProtocolError):
            deliver_fragment(header, choices.pick([b"", choices.take_bytes(4), bytes(100_000)]))
        stored_size = sum(map(len, context.profile.fragments.values()))
        is_stored = context.channels.is_stored(sender.peer_id)
        assert is_stored or stored_size <= inbox._MAX_STRANGER_PAYLOAD_BYTES

    expected = Payload(True, {1: 2}, [Entry(CardRequest(7, b""), 3)])
    encoded, size = encode_payload(expected), 1 + choices.pick_index(8)
    fragments = [encoded[start : start + size] for start in range(0, len(encoded), size)]
    indices = [*range(len(fragments))] * 2
    Random(data).shuffle(indices)
    header = Header(
        bytes(32),
        1,
        NO_PREKEY,
        (8).to_bytes(envelope.SEQUENCE_BYTES),
        ZERO_SEQUENCE,
        0,
        len(fragments),
    )
    results = [deliver_fragment(header._replace(fragment_index=i), fragments[i]) for i in indices]
    assert [payload for payload in results if payload] == [expected]
    assert not context.profile.fragments


def fuzz_labels(data: bytes) -> None:
    """A forged label adds no friend, and an authentic one leaves a profile that loads."""
    choices, engine, friend_id = Choices(data), _create_engine(0), _get_sender().peer_id
    registry, profile = engine.components.registry, engine.context.profile
    cipher, fields = registry._create_label_cipher(), (public_key_of(friend_id), 1, [_MAILBOX])

    def seal_label(plaintext: bytes) -> bytes:
        return cipher.encrypt(sodium_pad(plaintext, mailboxes._LABEL_PADDING_BYTES), None)

    label = seal_label(msgspec.msgpack.encode(fields))
    registry.restore_friends({data, data[:16], mutate_bytes(label, choices)} - {label})
    assert not profile.contacts
    variant = seal_label(encode_variant(fields, choices))
    registry.restore_friends([variant, seal_label(data), cipher.encrypt(data + b"x", None), label])
    assert friend_id in profile.contacts
    engine.handle_timer(_NOW)
    registry.build_capabilities(_MAILBOX, bytes)
    with closing(Store.in_memory(new_profile("Name"))) as store:
        store.write(profile.encode_changes())
        assert Profile(store.read).contacts.keys() == profile.contacts.keys()


def fuzz_invite_prefixes(data: bytes) -> None:
    """Whoever holds an invite can deposit under it, but can name only a key that they hold."""
    choices, engine, sender = Choices(data), _create_engine(0), _get_sender()
    context, registry = engine.context, engine.components.registry
    token = engine.components.invites.create_token(int(_NOW.unix) + 60, False)
    (invite_id,) = context.profile.invites
    cipher, public_key = (
        AESSIV(mailboxes._derive_invite_key(invite_id)),
        public_key_of(sender.peer_id),
    )
    redemption = encode_payload(
        Payload(True, None, [Entry(FriendshipUpdate(1, 0, None, token), 1)])
    )
    assert registry.identify_sender(invite_id, data) is None

    def deposit_payload(claimed_key: bytes, header: Header, payload: bytes) -> bool:
        key_ring = sender.channels.key_ring
        sealed = seal_fragment(key_ring, sender.peer_id, context.peer_id, header, payload)
        identified = registry.identify_sender(invite_id, cipher.encrypt(claimed_key, None) + sealed)
        if identified is None:
            return False
        with suppress(RemoteProtocolError):
            if not engine.receive_envelope(*identified, _NOW, is_live=False):
                return False
        engine.handle_timer(_NOW)
        return True

    for index in range(1, 5):
        claimed_key = choices.pick([public_key, mutate_bytes(public_key, choices) or b"x"])
        variant = encode_variant(msgspec.msgpack.decode(redemption), choices)
        payload = choices.pick([redemption, variant, generate_payload(choices)])
        header = generate_header(choices, index.to_bytes(envelope.SEQUENCE_BYTES))
        assert deposit_payload(claimed_key, header, payload) == (claimed_key == public_key)
        assert context.profile.contacts.keys() <= {sender.peer_id}
