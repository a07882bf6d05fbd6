"""The sentence that explains a suggestion."""

import pytest

from commonfinder.plugin import Reason
from commonfinder.tui.formatting import format_reason


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        (Reason("recent_links", 3, 1), "1 of 3 mutual friends recently became friends with them."),
        (Reason("new_friends", 1, 1), "1 mutual friend recently became friends with you."),
        (Reason("connected", 3, 3), "3 mutual friends who know each other."),
        (Reason("connected", 4, 4), "4 mutual friends, with 4 friendships among them."),
        (Reason("close_friends", 2, 1), "1 of 2 mutual friends shares many friends with you."),
        (Reason("close_friends", 2, 2), "2 mutual friends share many friends with you."),
        (Reason("mutual_friends", 2, 2), "2 mutual friends."),
    ],
)
def test_reason_is_one_sentence(reason, expected):
    assert format_reason(reason) == expected
