"""Each fuzz target on a few seeded inputs. `make fuzz` runs them under atheris."""

from random import Random

import pytest
from seed_swarm import get_recorded_messages
from targets import TARGETS

from commonfinder.plugin.wire.registry import MESSAGE_TYPES

REDUCED_INPUT_COUNTS = {
    "peer": 3,
    "invites": 40,
    "rpc": 5,
    "backups": 20,
    "fragments": 30,
    "labels": 30,
    "invite-prefixes": 30,
}


@pytest.mark.parametrize("name", TARGETS)
def test_seeded_inputs_find_no_defect(name):
    for seed in range(REDUCED_INPUT_COUNTS.get(name, 100)):
        TARGETS[name](Random(seed).randbytes(4096))


def test_recording_covers_every_message_type():
    assert [
        message_type
        for message_type in MESSAGE_TYPES
        if message_type.__struct_config__.tag not in get_recorded_messages()
    ] == []
