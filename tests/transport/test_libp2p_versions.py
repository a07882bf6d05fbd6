"""Detection of peers that support only protocol version 1."""

from contextlib import suppress

import pytest
from libp2p.host.exceptions import StreamFailure
from libp2p.peer.id import ID
from transport_fixtures import open_network, wait_until

from commonfinder.transport import UnreachableError

VERSION_1_PROTOCOL = "/commonfinder/1.0.0"


@pytest.fixture(params=["libp2p", "app"])
async def network(request):
    async with open_network(request.param) as network:
        yield network


@pytest.mark.parametrize(
    ("protocol", "expected_events"),
    [(VERSION_1_PROTOCOL, {"version_mismatch"}), ("/example/1.0.0", set())],
)
async def test_outbound_dial_reports_only_a_version_1_peer(network, protocol, expected_events):
    peer, client = await network.start_peer(), await network.start_client()

    async def read_stream(stream):
        with suppress(Exception):
            received_data.append(await stream.read(1))

    received_data = []
    client.host.set_stream_handler(protocol, read_stream)
    address = str(client.host.get_addrs()[0])
    with pytest.raises(UnreachableError):
        await peer.transport.connect(client.id, [address])
    assert set(peer.get_events(client)) == expected_events
    assert not any(received_data)


async def test_inbound_version_1_stream_is_reported_and_opens_no_link(network):
    peer, client = await network.start_peer(), await network.start_client()
    await client.dial(peer)
    with suppress(StreamFailure):  # The reset may overtake the end of the negotiation.
        await client.host.new_stream(ID.from_base58(peer.id), [VERSION_1_PROTOCOL])
    await wait_until(lambda: peer.events)
    assert peer.events == [("version_mismatch", client.id)]
    assert not peer.transport.links
