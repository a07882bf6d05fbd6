"""The plugin reproduces the test vectors of docs/protocol-vectors.md."""

import hashlib
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from commonfinder.plugin.api.invite_codes import Invite, decode_invite, encode_invite
from commonfinder.plugin.crypto import bloom, tags
from commonfinder.plugin.crypto.hashing import compute_fingerprint
from commonfinder.plugin.delivery.envelope import (
    ZERO_SEQUENCE,
    Header,
    open_body,
    open_header,
    seal_envelopes,
)
from commonfinder.plugin.delivery.keys import NO_PREKEY, KeyRing
from commonfinder.plugin.delivery.payload import Entry, Payload, decode_payload, encode_payload
from commonfinder.plugin.delivery.runs import RunTracker
from commonfinder.plugin.state.records import LocalIdentity
from commonfinder.plugin.wire.account_hello import AccountHello, encode_hello, split_hello
from commonfinder.plugin.wire.cards import issue_card
from commonfinder.plugin.wire.grants import sign_address_record
from commonfinder.plugin.wire.registry import LINK_CODEC, EnvelopeFrame
from commonfinder.plugin.wire.suggestions import Subscription
from commonfinder.plugin.wire.threshold_cards import SealedCard, open_card, seal_card
from commonfinder.transport import peer_id_of_seed, public_key_of

PAGE = (Path(__file__).parents[3] / "docs/protocol-vectors.md").read_text()
BLOCKS = re.sub(r"\n +", "", "".join(PAGE.split("```")[1::2]))
VECTORS = dict(line.split() for line in BLOCKS.splitlines() if line)
A, B, C, D = map(VECTORS.__getitem__, "ABCD")
SEED_A, SEED_B, SEED_C, SEED_D = (bytes([byte]) * 32 for byte in (1, 2, 3, 4))
WITNESS_KEY, LISTING_KEY, FILTER_OPENING = b"\x11" * 16, b"\x22" * 16, b"\x33" * 16
EXPIRES, REVISION = 1_900_000_000, 1_800_000_000_000
ADDRESSES, MAILBOXES = ("/ip4/192.0.2.1/tcp/4001",), (f"/dns/mailbox.example/tcp/4001/p2p/{D}",)
ACCOUNT_A, ACCOUNT_C = "@ann:example.org", "@carol:example.org"


def get_vector(name):
    return bytes.fromhex(VECTORS[name])


def hash_blake2b(label, *parts):
    return hashlib.blake2b(b"cf1/" + label + b"/" + b"".join(parts)).digest()


def apply_aes(key, blocks):
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks)


def hash_mmo(key, blocks):
    return bytes(a ^ b for a, b in zip(apply_aes(key, blocks), blocks, strict=True))


def compute_probes():
    entry = hash_mmo(get_vector("salt"), hash_blake2b(b"witness", WITNESS_KEY, C.encode()))
    return [value % 4096 for value in struct.unpack("<28H", entry[:56])]


def create_identity(seed, prekey_secret, prekey_index):
    identity = LocalIdentity(seed, "", b"", b"", b"\x77" * 16, b"", prekey_secret)
    identity.prekey_retirements = (0,) * (prekey_index - 1)
    return identity


IDENTITY_A = create_identity(SEED_A, b"\x44" * 32, 1)
IDENTITY_C = create_identity(SEED_C, b"\x55" * 32, 3)


def test_specification_formulas_reproduce_the_vectors():
    assert hash_blake2b(b"salt", FILTER_OPENING, A.encode())[:16] == get_vector("salt")
    assert compute_probes()[:6] == list(map(int, VECTORS["probes"].split(",")))
    secret = apply_aes(LISTING_KEY, hash_blake2b(b"asker", A.encode())[:32])
    assert (secret[:16], secret[16:24]) == (get_vector("opening"), get_vector("deny-tag"))
    assert hash_mmo(hash_blake2b(b"subject", C.encode())[:16], secret[:16])[:8] == get_vector("tag")
    assert hash_blake2b(b"print", get_vector("tag"))[:8] == get_vector("tag-set-fingerprint")
    signed_bytes = b"cf1/card/" + struct.pack(">Q", EXPIRES) + b"Carol"
    signature = Ed25519PrivateKey.from_private_bytes(SEED_C).sign(signed_bytes)
    assert signature == get_vector("card-signature")


def test_peer_ids():
    assert [*map(peer_id_of_seed, (SEED_A, SEED_B, SEED_C, SEED_D))] == [A, B, C, D]


def test_both_peers_derive_the_same_keys():
    static_key = get_vector("static-key")
    for identity, prekey_name, remote_id, remote_prekey_name in (
        (IDENTITY_A, "prekey-A", C, "prekey-C"),
        (IDENTITY_C, "prekey-C", A, "prekey-A"),
    ):
        key_ring, remote_prekey = KeyRing(identity), get_vector(remote_prekey_name)
        assert key_ring.get_static_key(remote_id) == static_key
        assert key_ring.public_prekey == get_vector(prekey_name)
        body_key = key_ring.derive_body_key(static_key, key_ring.prekey_index, remote_prekey)
        assert body_key == get_vector("body-key")
        first_contact_key = key_ring.derive_body_key(static_key, NO_PREKEY, b"")
        assert first_contact_key == get_vector("first-contact-key")


def test_sequence_number():
    identity = create_identity(SEED_A, b"", 1)
    runs = RunTracker(SimpleNamespace(identity=identity, mark_identity_dirty=lambda: None))
    runs.start_run(REVISION / 1000, monotonic=0)
    assert runs.take_sequence(monotonic=0) == get_vector("sequence")


def test_payload():
    payload = Payload(True, {1: 9}, [Entry(Subscription(1024, True), 7)])
    assert encode_payload(payload) == get_vector("payload")
    assert decode_payload(get_vector("payload")) == payload


@pytest.mark.parametrize(
    ("name", "key_name", "receiver_index", "acknowledged"),
    [
        ("first-envelope", "first-contact-key", NO_PREKEY, ZERO_SEQUENCE),
        ("envelope", "body-key", 3, b"\x88" * 18),
    ],
    ids=["first-contact", "prekeys"],
)
def test_envelope(name, key_name, receiver_index, acknowledged):
    envelope, payload = get_vector(name), get_vector("payload")
    keys = get_vector("static-key"), get_vector(key_name)
    header = Header(get_vector("prekey-A"), 1, receiver_index, get_vector("sequence"), acknowledged)
    assert seal_envelopes(header, payload, keys, A, 1024, lambda size: b"\x66" * size) == [envelope]
    assert (open_header(envelope, keys[0], A), open_body(envelope, keys[1])) == (header, payload)
    assert LINK_CODEC.frame(EnvelopeFrame(envelope)) == get_vector("frame-prefix") + envelope


def test_invite_code():
    invite = Invite(
        public_key_of(C), b"\x99" * 12, EXPIRES, ADDRESSES, MAILBOXES, "Carol", MAILBOXES[0]
    )
    assert encode_invite(invite) == VECTORS["invite"]
    assert decode_invite(VECTORS["invite"]) == invite


def test_signed_records():
    assert issue_card(SEED_C, "Carol", EXPIRES).signature == get_vector("card-signature")
    account_card = issue_card(SEED_C, "Carol", EXPIRES, ACCOUNT_C, "mxc://example.org/c")
    assert account_card.signature == get_vector("account-card-signature")
    record = sign_address_record(SEED_C, REVISION, ADDRESSES, MAILBOXES)
    assert record.signature == get_vector("address-signature")


def test_account_hello():
    hello, encoded = AccountHello(public_key_of(C), REVISION), get_vector("account-hello")
    assert encode_hello(hello, SEED_C, ACCOUNT_C, ACCOUNT_A) == encoded
    assert split_hello(encoded + b"rest", ACCOUNT_C, ACCOUNT_A) == (hello, b"rest")


def test_filter_entry():
    assert bloom.derive_salt(FILTER_OPENING, A) == get_vector("salt")
    witness = bloom.bind_witness(WITNESS_KEY, C)
    filter_slice = bloom.build_slice([witness] * 100, get_vector("salt"), b"", 0)
    assert int.from_bytes(filter_slice, "little") == sum({1 << probe for probe in compute_probes()})


def test_tags():
    assert tags.derive_opening(LISTING_KEY, A) == get_vector("opening")
    assert tags.compute_tag(get_vector("opening"), C).to_bytes(8, "little") == get_vector("tag")
    deny = tags.unpack(tags.pad_deny_set(tags.compute_deny_set(LISTING_KEY, [A]), b"pad"))
    assert len(deny) == 16
    assert tags.unpack(get_vector("deny-tag"))[0] in deny
    subject_key = tags.derive_subject_key(C)
    listings = [tags.Listing(LISTING_KEY, subject_key, deny_set) for deny_set in (deny[:0], deny)]
    tag_matrix = tags.compute_tag_matrix([A], listings)
    assert tags.pack(np.ravel(tag_matrix)) == get_vector("tag") + bytes(8)
    assert compute_fingerprint(get_vector("tag")) == get_vector("tag-set-fingerprint")


def test_threshold_card():
    entry, tag = (
        (get_vector("opening"), issue_card(SEED_C, "Carol", EXPIRES), b""),
        get_vector("tag"),
    )
    expected = [
        SealedCard(tag, 2, get_vector(name), get_vector("sealed-card"))
        for name in ("share-B", "share-D")
    ]
    assert [seal_card(entry, tag, 2, LISTING_KEY, A, own_id) for own_id in (B, D)] == expected
    assert open_card(expected[0], expected[1:]) == entry
