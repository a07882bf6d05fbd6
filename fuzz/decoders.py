"""Targets for single decoders. Each may reject its input only with its documented error.

Checksums, seals and signatures are applied after the mutation, so that it passes their checks.
"""

import base64
from contextlib import suppress
from functools import cache
from random import Random
from typing import Any

import msgspec
from mutation import Choices, encode_variant, mutate_value
from nacl.bindings import sodium_pad
from nacl.public import SealedBox
from nacl.signing import SigningKey
from seed_swarm import get_recorded_messages

from commonfinder.plugin import InvalidInputError, wire_codec
from commonfinder.plugin.api import invite_codes
from commonfinder.plugin.crypto import similarity
from commonfinder.plugin.wire import friend_requests, search_sealing
from commonfinder.plugin.wire.cards import Card, _build_signed_bytes, issue_card
from commonfinder.plugin.wire.search_sealing import (
    Answer,
    AnswerFlags,
    Progress,
    Report,
    ReportEntry,
)
from commonfinder.text import plain
from commonfinder.transport import MalformedError, pack_address

_SEED = bytes(range(32))
_KEY = SigningKey(_SEED)
_PUBLIC_KEY = bytes(_KEY.verify_key)
_CARD = issue_card(_SEED, "Ann", 1_900_000_000)
_SEARCH_KEY = search_sealing.load_key(_SEED)
_SEARCH_PUBLIC_KEY = search_sealing.get_public_bytes(_SEARCH_KEY)
_ADDRESSES = ["/ip4/127.0.0.1/tcp/4001", "/ip6/::1/tcp/1/ws", "/dns/localhost/tcp/1/tls/ws"]


def fuzz_frames(data: bytes) -> None:
    codec, choices = wire_codec(), Choices(data)
    with suppress(MalformedError):
        codec.get_body_length(data[:4])
    for body in (
        data,
        encode_variant(choices.pick(choices.pick([*get_recorded_messages().values()])), choices),
    ):
        try:
            message = codec.decode(body)
        except MalformedError:
            continue
        # Messages are forwarded and stored, so an accepted message must survive a round trip.
        assert codec.decode(codec.frame(message)[4:]) == message


def fuzz_invites(data: bytes) -> None:
    choices = Choices(data)
    packed = [*map(pack_address, _ADDRESSES)]
    body = encode_variant(
        [_PUBLIC_KEY, bytes(12), 1, packed, [*packed[:1], b"/memory/0"], "Ann"], choices
    )
    bodies = [
        msgspec.msgpack.encode([_PUBLIC_KEY, bytes(12), 1, addresses, mailboxes, "Ann"])
        for addresses, mailboxes in (([data], []), ([], [data]), ([], [b"/memory/" + data]))
    ]
    codes = [
        base64.b32encode(b + invite_codes._compute_checksum(b)).decode() for b in (body, *bodies)
    ]
    for text in (data.decode(errors="surrogateescape"), *codes):
        try:
            invite = invite_codes.decode_invite("cf2" + text)
        except InvalidInputError:
            continue
        assert invite_codes.decode_invite(invite_codes.encode_invite(invite)) == invite


def fuzz_cards(data: bytes) -> None:
    name = data.decode(errors="ignore")
    signed: list[Any] = [_PUBLIC_KEY, 1, name, _KEY.sign(_build_signed_bytes(1, name)).signature]
    for body in (data, encode_variant(_CARD, Choices(data)), msgspec.msgpack.encode(signed)):
        try:
            card = msgspec.msgpack.decode(body, type=Card)
        except ValueError:
            continue
        assert card == _CARD or card.name == name == plain(name)


def fuzz_friend_requests(data: bytes) -> None:
    assert friend_requests.open_request(data, _SEED) is None
    request = friend_requests.FriendRequestMessage(
        friend_requests.RequestKind.REQUEST,
        bytes(16),
        1,
        _CARD,
        "hi",
        tuple(_ADDRESSES),
        (_ADDRESSES[0],),
    )
    body = encode_variant(request, Choices(data))
    signed = msgspec.msgpack.encode(
        (body, _KEY.sign(friend_requests._build_signed_bytes(_PUBLIC_KEY, body))[:64])
    )
    box = SealedBox(_KEY.verify_key.to_curve25519_public_key())
    assert friend_requests.open_request(box.encrypt(data), _SEED) is None
    if opened := friend_requests.open_request(
        box.encrypt(sodium_pad(signed, friend_requests._PADDING_BYTES)), _SEED
    ):
        assert opened.card == _CARD
        assert opened.note == plain(opened.note)


@cache
def _create_query() -> tuple[similarity.Query, bytes]:
    query = similarity.Query(["job=baker"], _SEED)
    return query, similarity.answer_query(query.blinded, ["job=baker"], Random(0).randbytes)


def fuzz_answers(data: bytes) -> None:
    query, valid_intersection = _create_query()
    (changed,) = mutate_value([valid_intersection], [valid_intersection], Choices(data))
    for body in (data, changed if isinstance(changed, bytes) else b""):
        answer = Answer(AnswerFlags.MATCH, bytes(search_sealing.LINK_TOKEN_BYTES), body)
        sealed = search_sealing.seal_answer(answer, _SEED, _SEARCH_PUBLIC_KEY)
        assert search_sealing.open_answer(_SEARCH_KEY, sealed) == answer
        with suppress(ValueError):
            assert query.match_tokens(body) in (0, 1)
    with suppress(ValueError):
        search_sealing.open_answer(_SEARCH_KEY, data)
    with suppress(ValueError):
        search_sealing.seal_answer(answer, _SEED, data[:32].ljust(32, b"\0"))
    report = Report(Progress(1, 0, 0, 0), [ReportEntry(0, (1, 2, 3), bytes(8), sealed)])
    for body in (data, encode_variant(report, Choices(data))):
        with suppress(ValueError):
            search_sealing.open_report(_SEARCH_KEY, _seal_bytes(b"report", body))


def fuzz_proofs(data: bytes) -> None:
    proof = search_sealing.create_proof(_CARD, _SEED, _SEARCH_PUBLIC_KEY, bytes(16), 1)
    assert search_sealing.open_proof(_SEARCH_KEY, data) is None
    assert search_sealing.open_proof(_SEARCH_KEY, _seal_bytes(b"reveal", data)) is None
    padded = sodium_pad(encode_variant(proof, Choices(data)), search_sealing._PADDED_REVEAL_BYTES)
    assert search_sealing.open_proof(_SEARCH_KEY, _seal_bytes(b"reveal", padded)) in (None, proof)
    assert search_sealing.open_proof(_SEARCH_KEY, _seal_bytes(b"answer", padded)) is None


def _seal_bytes(label: bytes, plaintext: bytes) -> bytes:
    return search_sealing._seal(label, _SEED, _SEARCH_PUBLIC_KEY, plaintext)
