"""Extraction of an invite code from surrounding text."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commonfinder.plugin import InvalidInputError
from commonfinder.plugin.api import invite_codes
from commonfinder.plugin.api.invite_codes import (
    MAX_INPUT_LENGTH,
    Invite,
    decode_invite,
    encode_invite,
)

INVITE = Invite(bytes(range(32)), bytes(12), 1_800_000_000, ("/ip4/127.0.0.1/tcp/4001",), (), "Ann")
CODE = encode_invite(INVITE)
# Created by the last release of protocol version 1.
VERSION_1_CODE = (
    "cf1stccbd7cd7h6hyv6473osfhd3ekwua62f3xg765v6mev4q5chpv3crvoyqggstawjtfsqs7izxdna"
    "s6onnepuhuryqeai7yaaaaqnbr53xczk"
)


@settings(deadline=None)
@given(st.text(), st.text(), st.binary(min_size=32, max_size=32), st.integers(0, 12))
def test_code_is_decoded_between_arbitrary_text(before, after, public_key, token_length):
    invite = INVITE._replace(public_key=public_key, token=bytes(token_length))
    assert decode_invite(before + encode_invite(invite) + after) == invite


def test_wrapped_code_is_decoded_from_long_email_with_false_starts():
    paragraph = f"On 8 May 2019 you sent cf2 and {CODE[:40]}, which failed.\n" * 1000
    quoted_code = "\n> ".join(textwrap.wrap(CODE.upper(), 2))
    assert decode_invite(f"{paragraph}> {quoted_code}\n{paragraph}") == INVITE


def test_code_with_most_and_longest_addresses_is_decoded():
    host = ".".join(["a" * 59] * 4)
    invite = INVITE._replace(addresses=tuple(f"/dns4/{host}/tcp/{4000 + n}" for n in range(8)))
    assert decode_invite(encode_invite(invite) + " regards" * 900) == invite


@pytest.mark.parametrize("template", ["{}", "Here is my code:\n> {}. See you at 8"])
def test_version_1_code_error_names_version_and_remedy(template):
    with pytest.raises(InvalidInputError, match=r"protocol version 1: .*upgrade"):
        decode_invite(template.format(VERSION_1_CODE))


def test_version_2_code_is_decoded_after_quoted_version_1_code():
    assert decode_invite(f"> {VERSION_1_CODE}\nUse this one: {CODE}") == INVITE


def test_every_truncation_is_rejected():
    for length in range(3, len(CODE)):
        with pytest.raises(InvalidInputError, match="damaged or truncated"):
            decode_invite(CODE[:length])


def test_input_length_limit_is_inclusive():
    assert decode_invite(CODE.ljust(MAX_INPUT_LENGTH, "x")) == INVITE
    with pytest.raises(InvalidInputError, match="250,001 characters; the limit is 250,000"):
        decode_invite(CODE.ljust(MAX_INPUT_LENGTH + 1, "x"))


@pytest.mark.parametrize("segment_length", [7, 100, 4000, 20_000])
def test_checksum_count_is_linear_in_input_length(monkeypatch, segment_length):
    body_lengths, compute_checksum = [], invite_codes._compute_checksum

    def record_checksum(body):
        body_lengths.append(len(body))
        return compute_checksum(body)

    monkeypatch.setattr(invite_codes, "_compute_checksum", record_checksum)
    text = CODE[:7].ljust(segment_length, "x") * (20_000 // segment_length) + CODE
    assert decode_invite(text) == INVITE
    assert len(body_lengths) < len(text)
    assert max(body_lengths) < 4000  # bounded by the maximum size of a code
