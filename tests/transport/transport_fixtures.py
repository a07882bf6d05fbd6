"""Peers, plain libp2p hosts and faulty servers, all on loopback."""

import os
from contextlib import asynccontextmanager, suppress
from functools import partial

import trio
from libp2p import new_host
from libp2p.crypto.ed25519 import create_new_key_pair
from libp2p.network.config import ConnectionConfig
from libp2p.peer.id import ID
from libp2p.security.insecure.transport import PLAINTEXT_PROTOCOL_ID, InsecureTransport
from libp2p.stream_muxer.mplex.mplex import MPLEX_PROTOCOL_ID, Mplex
from multiaddr import Multiaddr
from support.waiting import wait_until

from commonfinder.transport import (
    Codec,
    Message,
    background,
    host_opener,
    libp2p_opener,
    open_memory_network,
    peer_id_of_seed,
)

TCP = "/ip4/127.0.0.1/tcp/0"
WS = TCP + "/ws"
PROTOCOL = "/commonfinder/2.0.0"
EMPTY_FRAME = bytes(4)
UNSUPPORTED_HOST_OPTIONS = {
    "plaintext": lambda keys: {
        "key_pair": keys,
        "sec_opt": {PLAINTEXT_PROTOCOL_ID: InsecureTransport(keys)},
    },
    "mplex": lambda keys: {"key_pair": keys, "muxer_opt": {MPLEX_PROTOCOL_ID: Mplex}},
}
"""Options for hosts that support only a protocol that the transport rejects."""


class SampleMessage(Message, tag=1):
    index: int
    padding: bytes = b""


class UnknownMessage(Message, tag=2):
    pass


CODEC = Codec([SampleMessage])


def generate_seed():
    return os.urandom(32)


def generate_ordered_seeds():
    """Return two seeds, in ascending order of their peer ids."""
    return sorted([generate_seed(), generate_seed()], key=peer_id_of_seed)


def get_port(address):
    return int(str(address).split("/")[4])


class Peer:
    """A `Listener` that records its callbacks."""

    def __init__(self, transport, close, host):
        self.transport, self.close, self.host = transport, close, host
        self.id, self.addresses = transport.peer_id, transport.addresses
        self.events, self.messages = [], []

    def link_up(self, peer_id):
        self.events.append(("up", peer_id))

    def link_down(self, peer_id):
        self.events.append(("down", peer_id))

    def received(self, peer_id, message):
        self.messages.append(message)

    def addresses_changed(self):
        self.addresses = self.transport.addresses

    def version_mismatch(self, peer_id):
        self.events.append(("version_mismatch", peer_id))

    def get_events(self, peer_b):
        return [event for event, peer_id in self.events if peer_id == peer_b.id]

    def is_linked(self, peer_b):
        return self.get_events(peer_b)[-1:] == ["up"]

    async def connect(self, peer_b):
        await self.transport.connect(peer_b.id, peer_b.addresses)
        await wait_until(lambda: peer_b.is_linked(self))

    async def send_and_wait(self, peer_b, message):
        self.transport.send(peer_b.id, [message])
        await wait_until(lambda: message in peer_b.messages)


class RawClient:
    """A plain libp2p host that writes the link protocol's bytes directly."""

    def __init__(self, host):
        self.host, self.id = host, host.get_id().to_base58()

    async def dial(self, peer):
        address = Multiaddr(peer.addresses[0])
        return await self.host.get_network().dial_addr(address, ID.from_base58(peer.id))

    async def open_link(self, peer):
        await self.dial(peer)
        stream = await self.host.new_stream(ID.from_base58(peer.id), [PROTOCOL])
        await stream.write(EMPTY_FRAME)
        assert await stream.read(4) == EMPTY_FRAME
        await wait_until(lambda: peer.is_linked(self))
        return stream


class Proxy:
    """Forwards TCP bytes to a peer. Once `frozen`, it stops forwarding but keeps its sockets
    open."""

    def __init__(self, port):
        self.port, self.frozen, self.addresses = port, False, []

    async def __call__(self, client):
        async def forward_bytes(source, sink):
            with suppress(trio.BrokenResourceError):
                async for data in source:
                    if self.frozen:
                        await trio.sleep_forever()
                    await sink.send_all(data)
            if self.frozen:
                await trio.sleep_forever()
            nursery.cancel_scope.cancel()

        server = await trio.open_tcp_stream("127.0.0.1", self.port)
        async with server, trio.open_nursery() as nursery:
            nursery.start_soon(forward_bytes, client, server)
            nursery.start_soon(forward_bytes, server, client)


@asynccontextmanager
async def run_host(seed=None, listen=TCP, **options):
    """Run a host with default options, except that the auto-connector is disabled."""
    options.setdefault("key_pair", create_new_key_pair(seed))
    options.setdefault("connection_config", ConnectionConfig(min_connections=0, low_watermark=0))
    host = new_host(listen_addrs=[Multiaddr(listen)], **options)
    async with host.run([Multiaddr(listen)]):
        await host.get_network().auto_connector.stop()
        yield host
        async with trio.open_nursery() as nursery:
            for connection in host.get_network().get_connections():
                nursery.start_soon(connection.close)
        await host.close()


class NetworkFixture:
    def __init__(self, kind, nursery, memory):
        self.kind, self.nursery, self._memory_network = kind, nursery, memory
        self.close_callbacks = []

    async def enter_context(self, manager):
        """Enter `manager` in a separate task. Return its value and a function that exits it."""
        exit_requested, exited = trio.Event(), trio.Event()

        async def run(task_status):
            async with manager as value:
                task_status.started(value)
                await exit_requested.wait()
            exited.set()

        async def close():
            exit_requested.set()
            await exited.wait()

        value = await self.nursery.start(run)
        self.close_callbacks.append(close)
        return value, close

    async def start_host(self, seed=None, **options):
        return (await self.enter_context(run_host(seed, **options)))[0]

    async def create_opener(self, seed, listen=TCP, kind=None, host=None, relays=()):
        kind = kind or self.kind
        if kind == "app" or host:
            host = host or await self.start_host(seed, listen=listen)
            return host_opener(host), host
        if kind == "memory":
            return self._memory_network.open, None
        return libp2p_opener([listen] if listen else [], relays), None

    async def start_peer(self, seed=None, previous=(), serve=True, **options):
        seed = seed or generate_seed()
        opener, host = await self.create_opener(seed, **options)
        peer = Peer(*await self.enter_context(opener(seed, CODEC, previous)), host)
        if serve:
            peer.transport.serve(peer)
        return peer

    async def start_pair(self, **options):
        """Return two linked peers that pin each other. Only the first has an address to dial."""
        peer_a, peer_b = await self.start_peer(**options), await self.start_peer(**options)
        peer_a.transport.keep(peer_b.id, peer_b.addresses)
        peer_b.transport.keep(peer_a.id, [])
        await wait_until(lambda: peer_a.is_linked(peer_b) and peer_b.is_linked(peer_a))
        return peer_a, peer_b

    async def start_client(self, **options):
        return RawClient(await self.start_host(**options))

    async def start_server(self, handler):
        serve = partial(trio.serve_tcp, handler, 0, host="127.0.0.1")
        (listener,) = await self.nursery.start(serve)
        return f"/ip4/127.0.0.1/tcp/{listener.socket.getsockname()[1]}"

    async def start_unresponsive_server(self):
        return await self.start_server(lambda stream: trio.sleep_forever())

    async def start_proxy(self, peer):
        proxy = Proxy(get_port(peer.addresses[0]))
        proxy.addresses = [await self.start_server(proxy)]
        return proxy


@asynccontextmanager
async def open_network(kind="libp2p"):
    with trio.fail_after(60):
        async with open_memory_network() as memory, background() as nursery:
            network = NetworkFixture(kind, nursery, memory)
            yield network
            for close in reversed(network.close_callbacks):
                await close()
