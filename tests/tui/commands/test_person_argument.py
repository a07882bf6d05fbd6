"""Which commands accept a similar name as PERSON."""

import pytest

from commonfinder.transport import peer_id_of_seed
from commonfinder.tui.commands.context import open_local_context

FRIEND_ID = peer_id_of_seed(bytes(32))


@pytest.fixture
def user(cli):
    user = cli.create_user("Ann").create_profile()
    with open_local_context(user.profile, cli.env["COMMONFINDER_PASSPHRASE"]) as context:
        context.add_friend(peer_id=FRIEND_ID)
        context.set_nickname(peer_id=FRIEND_ID, nickname="Michał")
    return user


def test_modifying_and_disclosing_commands_reject_similar_name(user):
    for command, *options in [
        ("block", "--yes"),
        ("remove", "--yes"),
        ("decline",),
        ("dismiss",),
        ("dismiss", "--undo"),
        ("unblock",),
        ("request",),
        ("accept",),
        ("private",),
        ("private", "--undo"),
        ("nickname", "--clear"),
        ("trust", "0.9"),
        ("mutual",),  # The friendship is still pending, so this would query a non-friend.
    ]:
        status, _, stderr = user.run(command, "Michal", *options)
        assert status == 1, command
        assert "exact name or id is required: did you mean Michał?" in stderr, command
    assert user("block") == []
    assert user("block", "michał", "--yes")["peer_id"] == FRIEND_ID


def test_read_only_command_accepts_similar_name(user):
    assert user("trust", "Michal")["peer_id"] == FRIEND_ID


@pytest.mark.parametrize(("text", "rating", "level"), [(" High", 0.7, "high"), ("0", 0, "lowest")])
def test_trust_accepts_first_name_and_level_or_number(user, text, rating, level):
    user("nickname", FRIEND_ID, "Maria Lopez")
    result = user("trust", "maria", text)
    assert (result["peer_id"], result["trust"], result["level"]) == (FRIEND_ID, rating, level)
    for invalid_text in ("nan", "1.5", "0,7", "very"):
        status, _, stderr = user.run("trust", "maria", invalid_text)
        assert (status, "highest or a number from 0 to 1" in stderr) == (2, True)
