"""The envelope format, and forward secrecy."""

import os
import random

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from support.mailboxes import DAY, EnvelopeRecorder, advance_clock, deliver_envelopes
from support.peers import get_backup_records, get_friend_names, get_suggested_labels

from commonfinder.plugin.crypto.hashing import derive_bytes
from commonfinder.plugin.delivery import outbox
from commonfinder.plugin.delivery.envelope import (
    ZERO_SEQUENCE,
    Header,
    get_padded_size,
    open_body,
    open_header,
    seal_envelopes,
)
from commonfinder.plugin.delivery.keys import NO_PREKEY, KeyRing
from commonfinder.plugin.protocols import mailboxes
from commonfinder.plugin.state.profile import Profile
from commonfinder.store import Store

KEYS = b"s" * 32, b"b" * 32
HEADER = Header(bytes(32), 1, 1, ZERO_SEQUENCE, ZERO_SEQUENCE)


def derive_candidate_keys(records, remote_id, public_keys):
    """Return the static key, and each body key from any private key that `records` yield."""
    with Store.in_memory(records) as store:
        identity = Profile(store.read).identity
    key_ring = KeyRing(identity)
    static_key = key_ring.get_static_key(remote_id)
    private_keys = [key_ring._identity_key]
    # Every stored secret is tried as the start of a prekey chain.
    for secret in [each for each in msgspec.structs.astuple(identity) if isinstance(each, bytes)]:
        chain = KeyRing(msgspec.structs.replace(identity, prekey_secret=secret))
        private_keys += [chain._get_prekey(identity.oldest_prekey_index + n) for n in range(16)]
    shared_secrets = [
        private_key.exchange(X25519PublicKey.from_public_bytes(public_key))
        for private_key in private_keys
        for public_key in public_keys
    ]
    body_keys = [derive_bytes(b"cf2/body/", static_key, each, size=32) for each in shared_secrets]
    return [static_key, key_ring.derive_body_key(static_key, NO_PREKEY, b""), *body_keys]


@pytest.mark.parametrize("victim", ["ann", "bob"])
async def test_stolen_profile_opens_no_envelope_from_before_the_retention_period(
    victim, mailbox_swarm_of, monkeypatch
):
    recorder = EnvelopeRecorder(monkeypatch)
    swarm = await mailbox_swarm_of("ann-bob")
    first_contact_count = len(recorder)
    await advance_clock(swarm, 22 * DAY)
    old_count = len(recorder)
    await advance_clock(swarm, 42 * DAY)  # 10 days of use and 30 of retention
    await swarm["ann"].set_name("Ann")
    await swarm.settle()

    remote_id = swarm[victim].friends()[0].peer_id
    static_key = swarm[victim]._context.channels.key_ring.get_static_key(remote_id)
    headers = [open_header(data, static_key, sender_id) for sender_id, _, data in recorder]
    public_keys = {header.sender_prekey for header in headers}
    keys = derive_candidate_keys(swarm.snapshot(victim), remote_id, public_keys)
    is_opened = [any(open_body(data, key) for key in keys) for *_, data in recorder]
    is_first_contact = [header.receiver_prekey_index == NO_PREKEY for header in headers]
    assert is_opened[:old_count] == is_first_contact[:old_count]
    assert 1 <= sum(is_first_contact) == sum(is_first_contact[:first_contact_count]) <= 4
    assert old_count >= first_contact_count + 4
    assert is_opened[-1]  # the search does find the keys that are retained


async def test_backup_older_than_every_retained_prekey_catches_up(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob bob-cy dee")
    backup = get_backup_records(swarm["ann"])
    await advance_clock(swarm, 77 * DAY, 11 * DAY)
    await swarm["ann"].block(swarm["cy"].peer_id)
    await swarm.befriend("bob", "dee")
    await swarm.settle()
    await swarm.restart("ann", backup)
    await advance_clock(swarm, 60)
    assert not swarm["ann"].recovering
    assert await get_suggested_labels(swarm, "ann") == {"dee": {"bob"}}
    assert set(await get_suggested_labels(swarm, "cy")) == {"dee"}


async def test_frequent_renames_do_not_exhaust_the_prekeys(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob")
    swarm["ann"].pause()
    for index in range(1100):
        swarm["ann"]._components.identity.set_name(f"ann{index}")
    swarm["ann"].resume()
    await swarm.settle()
    await swarm["bob"].set_name("Bob")
    await swarm.settle()
    assert get_friend_names(swarm["ann"]) == ["Bob"]


def test_envelope_sizes_fall_into_few_classes():
    sizes = set()
    for length in range(1, 9000, 7):
        payload = bytes(length)  # zeros, like the padding
        [envelope] = seal_envelopes(HEADER, payload, KEYS, "id", 1 << 20, os.urandom)
        assert open_body(envelope, KEYS[1]) == payload
        sizes.add(len(envelope))
    assert all(size % 64 == 0 for size in sizes)
    assert sorted(size for size in sizes if 4096 < size <= 8192) == [*range(4608, 8193, 512)]
    assert all(size <= get_padded_size(size) <= size * 1.125 for size in range(512, 1 << 22, 997))


@pytest.mark.parametrize("restarts", [False, True])
async def test_fragments_are_reassembled_in_any_order(restarts, mailbox_swarm_of, monkeypatch):
    monkeypatch.setattr(mailboxes, "_MAX_PART_BYTES", 256)
    swarm = await mailbox_swarm_of("ann-bob bob-cy")
    assert await get_suggested_labels(swarm, "ann") == {"cy": {"bob"}}
    recorder = EnvelopeRecorder(monkeypatch)
    swarm["ann"].pause()
    await swarm.set_online("ann", False)
    await swarm["bob"].set_name("Robert")
    await swarm.settle()
    fragments = recorder.get_envelopes(swarm["bob"], swarm["ann"])
    assert len(fragments) > 3
    assert max(map(len, fragments)) <= 256

    random.Random(0).shuffle(fragments)
    deliver_envelopes(swarm["bob"], swarm["ann"], fragments[1:] * 2)
    await (swarm.restart("ann") if restarts else swarm.settle())
    assert get_friend_names(swarm["ann"]) == ["bob"]
    deliver_envelopes(swarm["bob"], swarm["ann"], fragments[:1])
    assert get_friend_names(swarm["ann"]) == ["Robert"]
    assert not swarm["ann"]._profile.fragments


async def test_unknown_message_types_are_skipped(mailbox_swarm_of, monkeypatch):
    swarm = await mailbox_swarm_of("ann-bob")
    encode_payload = outbox.encode_payload

    def add_unknown_topic(payload):
        entries = [([200, "future", {"field": 1}], 7, ()), *payload.entries]
        held_versions = payload.held_versions and payload.held_versions | {200: 7}
        return encode_payload(payload._replace(entries=entries, held_versions=held_versions))

    monkeypatch.setattr(outbox, "encode_payload", add_unknown_topic)
    await swarm["bob"].set_name("Robert")
    await swarm.settle()
    assert get_friend_names(swarm["ann"]) == ["Robert"]
    assert swarm["bob"].get_delivery_status() == "acknowledged"


async def test_damaged_or_misdirected_envelopes_change_nothing(mailbox_swarm_of, monkeypatch):
    swarm = await mailbox_swarm_of("ann-bob ann-cy bob-cy")
    recorder, (ann, bob, cy) = EnvelopeRecorder(monkeypatch), map(swarm.__getitem__, swarm)
    ann.pause()
    await bob.set_name("Robert")
    await swarm.settle()
    envelope = recorder.get_envelopes(bob, ann)[-1]
    ann._profile.mark_deferred_dirty()
    ann._driver.commit()
    records = swarm.snapshot("ann")

    damaged = [envelope + b"\0"]
    for index, value in enumerate(envelope):
        damaged += envelope[:index], envelope[:index] + bytes([value ^ 1]) + envelope[index + 1 :]
    assert not any(deliver_envelopes(bob, ann, damaged))
    assert deliver_envelopes(cy, ann, [envelope]) == [False]
    assert deliver_envelopes(ann, bob, [envelope]) == [False]  # reflected to its sender
    ann._profile.mark_deferred_dirty()
    ann._driver.commit()
    assert swarm.snapshot("ann") == records
    assert deliver_envelopes(bob, ann, [envelope]) == [True]
    assert "Robert" in get_friend_names(ann)
