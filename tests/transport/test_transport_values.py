"""Frames, peer ids, addresses, backoff and rate limits."""

import subprocess
import sys

import pytest
import trio
from libp2p.crypto.ed25519 import create_new_key_pair
from libp2p.peer.id import ID
from transport_fixtures import CODEC, SampleMessage, generate_seed

from commonfinder.transport import (
    MalformedError,
    TransportError,
    peer_id_of,
    peer_id_of_seed,
    public_key_of,
)
from commonfinder.transport.p2p.addresses import (
    filter_dialable,
    get_advertised_addresses,
    parse_address,
    parse_dialable,
)
from commonfinder.transport.p2p.rate_limits import Backoff, TokenBucket

LOCAL_ID = peer_id_of_seed(bytes(32))
REMOTE_ID = peer_id_of_seed(bytes([1]) * 32)


def test_frame_is_a_length_then_a_tagged_array():
    frame = CODEC.frame(SampleMessage(5, b"hi"))
    assert frame.hex(" ") == "00 00 00 07 93 01 05 c4 02 68 69"
    assert CODEC.get_body_length(frame[:4]) == 7
    assert CODEC.decode(frame[4:]) == SampleMessage(5, b"hi")


@pytest.mark.parametrize(
    "body",
    [b"", b"\x93\x01\x05", b"\x91\x09", b"\x92\x01\xa6secret", b"\x92\x01\x05\x00", b"\x91" * 9999],
    ids=["empty", "truncated", "unknown tag", "wrong type", "trailing byte", "nested"],
)
def test_invalid_body_is_rejected_without_quoting_it(body):
    with pytest.raises(MalformedError, match=r"^not a valid message$"):
        CODEC.decode(body)


def test_oversized_message_is_refused_by_its_header():
    assert CODEC.get_body_length((1 << 20).to_bytes(4)) == 1 << 20
    with pytest.raises(MalformedError):
        CODEC.get_body_length(((1 << 20) + 1).to_bytes(4))


def test_peer_ids_match_libp2p():
    for seed in (generate_seed() for _ in range(20)):
        key = create_new_key_pair(seed).public_key
        expected_id = ID.from_pubkey(key).to_base58()
        assert peer_id_of_seed(seed) == peer_id_of(key.to_bytes()) == expected_id
        assert public_key_of(expected_id) == key.to_bytes()


@pytest.mark.parametrize(
    "text", ["", LOCAL_ID[:-1], LOCAL_ID[:-1] + "0", LOCAL_ID[:-1] + "é", "Qm" + LOCAL_ID[2:]]
)
def test_invalid_peer_id_is_rejected(text):
    with pytest.raises(TransportError, match="not an Ed25519 peer id"):
        public_key_of(text)


@pytest.mark.parametrize(
    "text", ["/ip4/192.0.2.1/tcp/1", "/ip6/::1/tcp/65535/ws", "/dns/example.org/tcp/443/tls/ws"]
)
def test_address_is_accepted_with_or_without_its_peer_id(text):
    assert (
        str(parse_dialable(text, LOCAL_ID))
        == str(parse_dialable(f"{text}/p2p/{LOCAL_ID}", LOCAL_ID))
        == text
    )


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (f"/ip4/192.0.2.1/tcp/1/p2p/{REMOTE_ID}", "another peer"),
        (f"/ip4/192.0.2.1/udp/1/quic-v1/p2p/{REMOTE_ID}", "not a TCP or WebSocket"),
        ("/ip4/192.0.2.1/tcp/1\n", "not a TCP or WebSocket"),
        ("/ip4/192.0.2.256/tcp/1", "no valid IP"),
        ("/dns/a..b/tcp/1", "no valid hostname"),
        ("/ip4/192.0.2.1/tcp/65536", "port 65536; the maximum is 65535"),
        ("/ip4/192.0.2.1/tcp/0", "not dialled"),
        ("/ip6/0::0/tcp/1", "not dialled"),
    ],
)
def test_invalid_address_error_states_the_cause_and_omits_peer_ids(text, expected_error):
    with pytest.raises(TransportError, match=expected_error) as caught:
        parse_dialable(text, LOCAL_ID)
    assert REMOTE_ID not in str(caught.value)


def test_addresses_are_filtered_deduplicated_and_bounded():
    texts = ["invalid", *(f"/ip4/192.0.2.1/tcp/{index // 2}" for index in range(40))]
    assert [address.port for address in filter_dialable(texts, LOCAL_ID)] == list(range(1, 9))


@pytest.mark.parametrize(
    ("interface_count", "expected_last"), [(2, "127.0.0.1"), (20, "192.0.2.7")]
)
def test_wildcard_expands_to_a_bounded_list_of_interfaces(
    monkeypatch, interface_count, expected_last
):
    hosts = [f"192.0.2.{index}" for index in range(interface_count)]
    monkeypatch.setattr("multiaddr.utils.get_network_addrs", lambda version: hosts)
    addresses = get_advertised_addresses([parse_address("/ip4/0.0.0.0/tcp/7/ws", LOCAL_ID)])
    assert (addresses[0], addresses[-1]) == (
        "/ip4/192.0.2.0/tcp/7/ws",
        f"/ip4/{expected_last}/tcp/7/ws",
    )


async def test_backoff_doubles_up_to_the_maximum_and_can_be_reset(autojump_clock, nursery):
    backoff = Backoff()

    async def wait():
        start = trio.current_time()
        await backoff.wait()
        return trio.current_time() - start

    for attempt in range(14):
        max_delay = min(0.5 * 2**attempt, 300)
        assert max_delay / 2 <= await wait() <= max_delay

    async def reset():
        backoff.reset()

    nursery.start_soon(reset)
    assert await wait() == pytest.approx(0.5)


async def test_bucket_allows_a_burst_and_then_its_rate(autojump_clock):
    bucket = TokenBucket()
    await trio.sleep(1000)
    for _ in range(30):
        await bucket.consume(10, burst=100, rate=50)
    assert trio.current_time() == pytest.approx(1004)


def test_libp2p_is_not_imported_until_a_transport_opens():
    script = (
        "import sys, commonfinder.transport as t; t.libp2p_opener([]);"
        "sys.exit('libp2p' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
