"""Changes of the local IP addresses, and friends' addresses that only some hosts can dial."""

import socket
import sys

import pytest
from multiaddr import Multiaddr
from support.waiting import wait_until
from transport_fixtures import SampleMessage, generate_seed, open_network

from commonfinder.plugin import InvalidInputError, open_peer
from commonfinder.plugin.api import invite_codes
from commonfinder.transport import peer_id_of_seed
from commonfinder.transport.p2p import address_monitor, limits

CIRCUIT = f"/ip4/127.0.0.1/tcp/1/p2p/{peer_id_of_seed(generate_seed())}/p2p-circuit"


@pytest.fixture
async def network():
    async with open_network() as network:
        yield network


@pytest.fixture
def local_ips(monkeypatch):
    """The local IP addresses that the transport polls. Every link uses the first."""
    entries = ["127.0.0.1", "127.0.0.2"]
    monkeypatch.setattr(address_monitor, "get_local_ips", lambda version: entries)
    monkeypatch.setattr(limits, "ADDRESS_POLL_SECONDS", 0.02)
    return entries


async def open_profile(network, directory, name, **options):
    return (
        await network.enter_context(
            open_peer(directory / name, key=bytes(32), name=name, **options)
        )
    )[0]


async def test_only_links_bound_to_a_removed_ip_are_closed(local_ips, network):
    peer_a, peer_b = await network.start_pair()
    peer_a.addresses = peer_b.addresses = None
    local_ips.pop()
    await wait_until(lambda: peer_a.addresses and peer_b.addresses)
    await peer_a.send_and_wait(peer_b, SampleMessage(1))
    assert peer_a.get_events(peer_b) == ["up"]
    local_ips.pop()
    await wait_until(lambda: peer_a.get_events(peer_b)[:3] == ["up", "down", "up"])


async def test_new_local_ip_resets_the_backoff(local_ips, network, monkeypatch):
    monkeypatch.setattr(limits, "MIN_BACKOFF_SECONDS", 1000)
    peer_a, peer_b = await network.start_pair()
    peer_a.transport.drop(peer_b.id)
    await wait_until(lambda: not peer_b.is_linked(peer_a))
    monkeypatch.setattr(limits, "MIN_BACKOFF_SECONDS", 0.01)
    local_ips.append("127.0.0.3")
    await wait_until(lambda: peer_a.is_linked(peer_b))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has TCP_USER_TIMEOUT")
async def test_tcp_user_timeout_is_set_on_both_sockets(network):
    for peer in await network.start_pair():
        (managed_socket,) = peer.transport._adapter._managed_host.sockets
        option = managed_socket._tcp.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT)
        assert option == limits.TCP_USER_TIMEOUT_SECONDS * 1000


async def test_new_app_host_address_propagates_to_friends(local_ips, network, tmp_path):
    host = await network.start_host()
    ann, bob = (
        await open_profile(network, tmp_path, "Ann", host=host),
        await open_profile(network, tmp_path, "Bob"),
    )
    await bob.accept_invite(await ann.invite())
    new_address, old_addresses = "/ip4/127.0.0.2/tcp/1", host.get_addrs()
    host.get_addrs = lambda: [*old_addresses, Multiaddr(new_address)]
    pinned = bob._driver.transport.dialer.pinned
    await wait_until(lambda: new_address in map(str, pinned[ann.peer_id].addresses))
    assert new_address in ann.addresses


@pytest.mark.parametrize("method", ["invite", "list"])
async def test_app_host_skips_unsupported_addresses(network, tmp_path, method):
    ann = await open_profile(network, tmp_path, "Ann", host=await network.start_host())
    bob = await open_profile(network, tmp_path, "Bob")
    unsupported = [CIRCUIT, "/ip4/127.0.0.1/tcp/1/ws"]
    for invalid, expected_error in (
        (unsupported, "circuit"),
        ([*bob.addresses, "localhost:1"], "multiaddr"),
    ):
        with pytest.raises(InvalidInputError, match=expected_error):
            await ann.add_friend(bob.peer_id, invalid)
    addresses = (*unsupported, *bob.addresses)
    if method == "invite":
        invite = invite_codes.decode_invite(await bob.invite())._replace(addresses=addresses)
        await ann.accept_invite(invite_codes.encode_invite(invite))
    else:
        await bob.add_friend(ann.peer_id)
        await ann.add_friend(bob.peer_id, addresses)
    await wait_until(ann.friends)
