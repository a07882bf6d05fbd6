"""A libp2p host with its default protocols, auto-connector and connection limits disabled."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from libp2p.abc import INetStream
from libp2p.crypto.ed25519 import create_new_key_pair
from libp2p.host.basic_host import BasicHost
from libp2p.network.config import ConnectionConfig
from libp2p.network.swarm import Swarm
from libp2p.peer.id import ID
from libp2p.peer.peerstore import PeerStore

from .. import limits
from .muxer import Upgrader

_UNLIMITED = 1 << 30


@asynccontextmanager
async def run_minimal_host(seed: bytes) -> AsyncIterator[BasicHost]:
    key_pair = create_new_key_pair(seed)
    peer_id = ID.from_pubkey(key_pair.public_key)
    peer_store = PeerStore()
    peer_store.add_key_pair(peer_id, key_pair)
    # `ManagedHost` already bounds handshakes and streams, and every connection has one of those.
    config = ConnectionConfig(
        max_connections=_UNLIMITED,
        max_connections_per_peer=_UNLIMITED,
        high_watermark=_UNLIMITED,
        low_watermark=0,
        min_connections=0,
        inbound_upgrade_timeout=limits.DIAL_TIMEOUT_SECONDS,
        outbound_upgrade_timeout=limits.DIAL_TIMEOUT_SECONDS,
        inbound_stream_protocol_negotiation_timeout=limits.DIAL_TIMEOUT_SECONDS,
    )
    swarm = Swarm(peer_id, peer_store, Upgrader(key_pair), connection_config=config)
    host = BasicHost(swarm)
    # Identify would disclose the local addresses, through these handlers and through a notifee.
    host.get_mux().handlers.clear()
    swarm.notifees.clear()
    negotiate = swarm.common_stream_handler

    async def negotiate_or_reset(stream: INetStream) -> None:
        try:
            await negotiate(stream)
        except Exception:  # A protocol name that is not UTF-8 would stop the host.
            with suppress(Exception):
                await stream.reset()

    swarm.set_stream_handler(negotiate_or_reset)
    async with host.run([]):
        try:
            await swarm.auto_connector.stop()
            yield host
        finally:
            # All sockets are already closed, but libp2p would sleep 0.2 s for each connection.
            swarm.connections.clear()
            await host.close()
