"""Envelopes from a peer who is not a contact leave no state behind."""

import os

import pytest
from support.mailboxes import deliver_envelopes

from commonfinder.plugin.delivery.envelope import (
    OVERHEAD_BYTES,
    SEQUENCE_BYTES,
    ZERO_SEQUENCE,
    Header,
    seal_envelopes,
)
from commonfinder.plugin.delivery.keys import NO_PREKEY


def seal_fragments(sender, receiver, fragment_count):
    key_ring = sender._context.channels.key_ring
    static_key = key_ring.get_static_key(receiver.peer_id)
    keys = static_key, key_ring.derive_body_key(static_key, NO_PREKEY, b"")
    header = Header(key_ring.public_prekey, 1, NO_PREKEY, b"\xf0" * SEQUENCE_BYTES, ZERO_SEQUENCE)
    payload, max_size = bytes(100 * fragment_count), OVERHEAD_BYTES + 100
    return seal_envelopes(header, payload, keys, sender.peer_id, max_size, os.urandom)


@pytest.mark.parametrize("is_former_friend", [False, True])
async def test_fragments_are_kept_only_while_a_link_is_open(is_former_friend, mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann-bob" if is_former_friend else "ann bob")
    ann, bob = swarm["ann"], swarm["bob"]
    if is_former_friend:
        await ann.remove_friend(bob.peer_id)
        await swarm.settle()
    fragments = seal_fragments(bob, ann, 3)[:2]
    assert deliver_envelopes(bob, ann, fragments) == [True, True]
    assert not ann._profile.fragments
    ann._driver.link_up(bob.peer_id)
    deliver_envelopes(bob, ann, fragments)
    assert len(ann._profile.fragments) == 2
    ann._driver.link_down(bob.peer_id)
    assert not ann._profile.fragments


async def test_inauthentic_envelope_leaves_no_cached_key(mailbox_swarm_of):
    swarm = await mailbox_swarm_of("ann bob")
    ann, bob = swarm["ann"], swarm["bob"]
    assert deliver_envelopes(bob, ann, [b"\2" + bytes(255)]) == [False]
    assert not ann._engine._inbox.is_authentic(bob.peer_id, b"")
    assert bob.peer_id not in ann._context.channels.key_ring._static_keys
