"""A trio app with a libp2p host and a protocol of its own. CommonFinder shares the host."""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

# Import CommonFinder before libp2p, which otherwise fails without coincurve and miniupnpc.
from commonfinder.plugin import Peer, open_peer

# isort: split
import trio
from libp2p import new_host
from libp2p.abc import IHost, INetStream
from libp2p.crypto.ed25519 import create_new_key_pair
from libp2p.custom_types import TProtocol
from libp2p.peer.id import ID
from multiaddr import Multiaddr

WAVE = TProtocol("/example/wave/1.0.0")
LISTEN = [Multiaddr("/ip4/127.0.0.1/tcp/0")]


@asynccontextmanager
async def open_app(directory: Path, name: str) -> AsyncIterator[tuple[IHost, Peer]]:
    async def wave_back(stream: INetStream) -> None:
        await stream.write(f"{name} waves back".encode())
        await stream.close()

    # A real app keeps both keys. The profile takes the host's identity, which must be Ed25519.
    host = new_host(key_pair=create_new_key_pair(), listen_addrs=LISTEN)
    host.set_stream_handler(WAVE, wave_back)
    async with host.run(LISTEN):
        try:
            async with open_peer(directory / name, key=os.urandom(32), name=name, host=host) as me:
                await me.set_consent(discoverable=True, introducer=True)  # ask your user first
                yield host, me
        finally:
            with trio.CancelScope(shield=True):
                await host.close()


async def main(directory: Path) -> None:
    async with (
        open_app(directory, "Alice") as (alices_host, alice),
        open_app(directory, "Bob") as (_, bob),
        open_app(directory, "Carol") as (_, carol),
    ):
        for peer in (alice, carol):
            await peer.add_friend(bob.peer_id, bob.addresses)
            await bob.add_friend(peer.peer_id)
        await carol.sync()
        await alice.sync()
        for person in await alice.recommend():
            print("Alice may know", person.name)

        # The app's own protocol, to the same peer id, on the connection that is already there.
        stream = await alices_host.new_stream(ID.from_base58(bob.peer_id), [WAVE])
        print((await stream.read(100)).decode())
        await stream.close()


with tempfile.TemporaryDirectory() as directory:
    trio.run(main, Path(directory))
