import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commonfinder.plugin.crypto import similarity

RANDOM = random.Random(0).randbytes
tokens = st.integers(0, 40).map(str)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(tokens, min_size=1, max_size=32, unique=True), st.sets(tokens))
def test_searcher_learns_exactly_which_tokens_matched(queried, profile):
    query = similarity.Query(queried, RANDOM(32))
    answer = similarity.answer_query(query.blinded, profile, RANDOM)
    bits = query.match_tokens(answer)
    assert bits == sum(1 << index for index, token in enumerate(queried) if token in profile)
    assert len(answer) == similarity.get_answer_size(query.blinded, len(profile))


@pytest.mark.parametrize(("count", "point_count"), [(1, 4), (4, 4), (5, 8), (9, 16), (32, 32)])
def test_query_is_padded_and_reproducible_from_its_secret(count, point_count):
    queried = [*map(str, range(count))]
    blinded = similarity.Query(queried, b"a").blinded
    assert len(blinded) == point_count * similarity.POINT_BYTES
    assert similarity.Query(queried, b"a").blinded == blinded
    assert similarity.Query(queried, b"b").blinded[:32] != blinded[:32]


def test_point_of_low_order_and_truncated_answer_are_rejected():
    query = similarity.Query(["a"], RANDOM(32))
    with pytest.raises(ValueError, match="shared key"):
        similarity.answer_query(bytes(128), ["a"], RANDOM)
    with pytest.raises(ValueError, match="answer has 191 bytes"):
        query.match_tokens(similarity.answer_query(query.blinded, ["a"], RANDOM)[:-1])
