"""A version token authenticates every field of the grant that a friend returns."""

import pytest
from msgspec.structs import astuple, replace
from support.messages import inject_messages
from support.peers import get_identity

from commonfinder.plugin.wire.friendship import RecoveryResponse
from commonfinder.plugin.wire.grants import Grant, create_version_token, fingerprint_value

FORMAT_1_GRANT = Grant("ann", False, True, False, bytes(16), bytes(16), b"")


@pytest.mark.parametrize(
    "change",
    [
        {"decision_log": b"x"},
        {"privacy_revision": 1},
        {"is_public": True},
        {"min_mutual_friends": 2},
    ],
    ids=str,
)
def test_field_added_to_a_format_1_grant_changes_its_fingerprint(change):
    fingerprint = FORMAT_1_GRANT.compute_fingerprint()
    assert fingerprint == fingerprint_value(astuple(FORMAT_1_GRANT)[:7])
    assert replace(FORMAT_1_GRANT, **change).compute_fingerprint() != fingerprint


async def test_altered_format_1_grant_does_not_clear_the_private_mark(swarm_of):
    swarm = await swarm_of("ann-bob")
    ann, bob = swarm["ann"], swarm["bob"]
    fingerprint = FORMAT_1_GRANT.compute_fingerprint()
    token = create_version_token(get_identity(ann).pad_key, bob.peer_id, 1, fingerprint)
    await ann.set_private(bob.peer_id)
    await swarm.settle()
    altered_grant = replace(FORMAT_1_GRANT, privacy_revision=1 << 61)
    inject_messages(bob, ann, RecoveryResponse(0, altered_grant, token))
    await swarm.settle()
    assert ann._profile.contacts[bob.peer_id].is_private
