"""What a searcher exchanges end to end with candidates and recommenders, under one-time keys."""

from enum import IntFlag
from typing import Annotated, NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from msgspec import Meta
from nacl.bindings import sodium_pad, sodium_unpad
from nacl.exceptions import CryptoError

from ..algorithms.trust import GRID_SIZE
from ..crypto import similarity
from ..crypto.hashing import derive_bytes
from ..crypto.signing import is_signature_valid, sign_message
from .cards import Card
from .fields import Compound, Secret, Signature, Timestamp

KEY_BYTES, LINK_TOKEN_BYTES = 32, 8
MAX_CANDIDATES = 1024
_OVERHEAD_BYTES = KEY_BYTES + 16
_NONCE = bytes(12)  # each key encrypts one message
_PADDED_REVEAL_BYTES = 1280  # fits any card, so that the size identifies nobody
REVEAL_BYTES = _OVERHEAD_BYTES + _PADDED_REVEAL_BYTES
MAX_ANSWER_BYTES = _OVERHEAD_BYTES + 1 + LINK_TOKEN_BYTES + similarity.MAX_ANSWER_BYTES
MAX_REPORT_BYTES = 64 * 1024

_Count = Annotated[int, Meta(ge=0, le=MAX_CANDIDATES)]
_GridIndex = Annotated[int, Meta(ge=0, lt=GRID_SIZE)]


class AnswerFlags(IntFlag):
    MATCH = 1
    """`intersection` answers the query."""
    RELAY = 2
    REPEAT = 4
    """The candidate was reached before. `intersection` begins with an answer to any probes."""


class Answer(NamedTuple):
    flags: AnswerFlags
    link_token: bytes
    intersection: bytes


class ReportEntry(Compound):
    slot: Annotated[int, Meta(ge=0, lt=MAX_CANDIDATES)]
    grid_indices: tuple[_GridIndex, _GridIndex, _GridIndex]
    """The recommender's ratings of the candidate."""
    tag: Annotated[bytes, Meta(min_length=8, max_length=8)]
    """The candidate's tag in the searcher's digest, or zeros."""
    sealed_answer: Annotated[bytes, Meta(max_length=MAX_ANSWER_BYTES)]


class Progress(Compound):
    report_number: Annotated[int, Meta(ge=0, lt=1 << 16)]
    awaited_count: _Count
    live_count: _Count
    """The awaited candidates who may answer within seconds."""
    refused_count: _Count


class Report(Compound):
    progress: Progress
    entries: Annotated[list[ReportEntry], Meta(max_length=MAX_CANDIDATES)]


class SearcherProof(Compound):
    card: Card
    request_id: Secret
    expires: Timestamp
    signature: Signature


_report_decoder = msgspec.msgpack.Decoder(Report)
_proof_decoder = msgspec.msgpack.Decoder(SearcherProof)


def load_key(private_bytes: bytes) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(private_bytes)


def get_public_bytes(key: X25519PrivateKey) -> bytes:
    return key.public_key().public_bytes_raw()


def validate_public_key(public_key: bytes) -> None:
    """Raises ValueError if `public_key` has low order, so that nothing can be sealed to it."""
    load_key(bytes(KEY_BYTES)).exchange(X25519PublicKey.from_public_bytes(public_key))


def _create_cipher(
    label: bytes, key: X25519PrivateKey, remote_key: bytes, sender_key: bytes
) -> ChaCha20Poly1305:
    shared = key.exchange(X25519PublicKey.from_public_bytes(remote_key))
    return ChaCha20Poly1305(derive_bytes(b"cf2/search/", label, shared, sender_key, size=32))


def _seal(label: bytes, one_time_key: bytes, recipient_key: bytes, plaintext: bytes) -> bytes:
    """Raises ValueError if `recipient_key` has low order."""
    key = load_key(one_time_key)
    public = get_public_bytes(key)
    return public + _create_cipher(label, key, recipient_key, public).encrypt(
        _NONCE, plaintext, None
    )


def _open(label: bytes, key: X25519PrivateKey, sealed: bytes) -> bytes:
    """Raises ValueError if `sealed` was altered or is sealed to another key."""
    public = sealed[:KEY_BYTES]
    try:
        return _create_cipher(label, key, public, public).decrypt(_NONCE, sealed[KEY_BYTES:], None)
    except InvalidTag:
        raise ValueError(f"{label.decode()} failed authentication") from None


def seal_answer(answer: Answer, one_time_key: bytes, searcher_key: bytes) -> bytes:
    plaintext = bytes([answer.flags]) + answer.link_token + answer.intersection
    return _seal(b"answer", one_time_key, searcher_key, plaintext)


def open_answer(key: X25519PrivateKey, sealed: bytes) -> Answer:
    plaintext, end = _open(b"answer", key, sealed), 1 + LINK_TOKEN_BYTES
    return Answer(AnswerFlags(int.from_bytes(plaintext[:1]) & 7), plaintext[1:end], plaintext[end:])


def seal_report(report: Report, one_time_key: bytes, searcher_key: bytes) -> bytes:
    return _seal(b"report", one_time_key, searcher_key, msgspec.msgpack.encode(report))


def open_report(key: X25519PrivateKey, sealed: bytes) -> Report:
    """Raises ValueError if `sealed` is malformed."""
    try:
        return _report_decoder.decode(_open(b"report", key, sealed))
    except RecursionError:
        raise ValueError("report is nested too deeply") from None


def _build_signed_bytes(match_key: bytes, request_id: bytes, expires: int) -> bytes:
    """Includes `match_key`, so that the match cannot pass the proof on."""
    return b"cf2/reveal/" + match_key + request_id + expires.to_bytes(8)


def create_proof(
    card: Card, seed: bytes, match_key: bytes, request_id: bytes, expires: int
) -> SearcherProof:
    signature = sign_message(seed, _build_signed_bytes(match_key, request_id, expires))
    return SearcherProof(card, request_id, expires, signature)


def seal_proof(proof: SearcherProof, one_time_key: bytes, match_key: bytes) -> bytes:
    padded = sodium_pad(msgspec.msgpack.encode(proof), _PADDED_REVEAL_BYTES)
    return _seal(b"reveal", one_time_key, match_key, padded)


def open_proof(key: X25519PrivateKey, sealed: bytes) -> SearcherProof | None:
    try:
        padded = _open(b"reveal", key, sealed)
        proof = _proof_decoder.decode(sodium_unpad(padded, _PADDED_REVEAL_BYTES))
    except ValueError, CryptoError, RecursionError:
        return None
    signed_bytes = _build_signed_bytes(get_public_bytes(key), proof.request_id, proof.expires)
    is_valid = is_signature_valid(proof.card.public_key, signed_bytes, proof.signature)
    return proof if is_valid else None
