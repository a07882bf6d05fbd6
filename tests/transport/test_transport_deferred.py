"""The features that work before libp2p is imported."""

import subprocess
import sys

import pytest
from support.waiting import wait_until
from transport_fixtures import SampleMessage, generate_seed, open_network

from commonfinder.transport import (
    DeferredTransport,
    TransportError,
    UnreachableError,
    pack_address,
    peer_id_of_seed,
    unpack_address,
)

LOCAL_ID = peer_id_of_seed(bytes(32))


async def test_attach_replays_recorded_calls_and_then_delegates():
    async with open_network("memory") as network:
        local, friend, released = (
            await network.start_peer(serve=False),
            await network.start_peer(),
            await network.start_peer(),
        )
        delegate, deferred = local.transport, DeferredTransport(local.id, ["/ip4/192.0.2.1/tcp/1"])
        deferred.serve(local)
        deferred.keep(released.id, released.addresses)
        deferred.keep(friend.id, friend.addresses)
        deferred.release(released.id)
        deferred.send(friend.id, [SampleMessage(0)])
        with pytest.raises(UnreachableError):
            await deferred.connect(friend.id)
        assert deferred.addresses == ["/ip4/192.0.2.1/tcp/1"]

        deferred.attach(delegate)
        await wait_until(lambda: local.is_linked(friend))
        deferred.send(friend.id, [SampleMessage(1)])
        await wait_until(lambda: friend.messages)
        assert (friend.messages, released.events) == ([SampleMessage(1)], [])
        assert (deferred.addresses, deferred.bytes_sent) == (
            delegate.addresses,
            delegate.bytes_sent,
        )
        deferred.pause()
        assert not local.is_linked(friend)
        with pytest.raises(TransportError, match="already"):
            deferred.attach(delegate)


async def test_paused_transport_stays_offline_when_attached():
    async with open_network("memory") as network:
        local, friend = await network.start_peer(serve=False), await network.start_peer()
        deferred = DeferredTransport(local.id, [])
        deferred.serve(local)
        deferred.pause()
        with pytest.raises(TransportError, match="another identity"):
            deferred.attach(friend.transport)
        deferred.attach(local.transport)
        with pytest.raises(UnreachableError):
            await friend.connect(local)


def test_addresses_are_checked_before_attaching():
    deferred = DeferredTransport(peer_id_of_seed(generate_seed()), [])
    deferred.check_address("/dns/example.org/tcp/1/ws", LOCAL_ID)
    with pytest.raises(TransportError, match="not dialled"):
        deferred.check_address("/ip4/0.0.0.0/tcp/1", LOCAL_ID)


def test_libp2p_is_imported_lazily_in_a_worker_thread():
    script = f"""if True:
        import os, sys, trio, commonfinder.transport as t
        t.DeferredTransport("", []).check_address("/ip4/192.0.2.1/tcp/1", "{LOCAL_ID}")
        t.libp2p_opener([])
        assert not {{"libp2p", "multiaddr"}} & set(sys.modules)

        async def main():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(t.preload_libp2p)
                while "libp2p" not in sys.modules:
                    await trio.sleep(0.001)
                os._exit(0 if nursery.child_tasks else 1)

        trio.run(main)
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.parametrize(
    "address",
    [
        "/ip4/192.0.2.1/tcp/4001",
        "/ip6/2001:db8::1/tcp/1/ws",
        "/dns/example.org/tcp/443/wss",
        "/dns4/example.org/tcp/443/tls/ws",
        f"/ip4/192.0.2.1/tcp/4001/p2p/{LOCAL_ID}/p2p-circuit",
        f"/dns6/example.org/tcp/1/ws/p2p/{LOCAL_ID}/p2p-circuit/p2p/{LOCAL_ID}",
        "/memory/0",
    ],
)
def test_address_packing_round_trips(address):
    assert unpack_address(pack_address(address)) == address


def test_packed_address_is_the_standard_binary_form():
    assert pack_address("/ip4/192.0.2.1/tcp/4001").hex() == "04c0000201060fa1"


@pytest.mark.parametrize(
    "text", ["", "/", "invalid", "/ip4/1", f"/tcp/x/p2p/{LOCAL_ID}", "/dns/a\x1b"]
)
def test_pack_address_rejects_invalid_text(text):
    with pytest.raises(TransportError, match="not a multiaddr"):
        pack_address(text)


@pytest.mark.parametrize(
    "hex_text", ["", "ff", "04c000", "04c0000201060f", "350961", "3503612f62", "35011b", "a50301"]
)
def test_unpack_address_rejects_invalid_bytes(hex_text):
    with pytest.raises(TransportError, match="not a binary multiaddr"):
        unpack_address(bytes.fromhex(hex_text))
