"""Connections through a relay. Noise and yamux run end to end inside the circuit."""

from collections.abc import Mapping
from contextlib import suppress

import trio
from libp2p.abc import INetConn
from libp2p.io.exceptions import IOException
from libp2p.peer.id import ID
from libp2p.relay.circuit_v2.pb.circuit_pb2 import HopMessage, PeerId, Status, StopMessage

from . import limits
from .addresses import Address
from .managed_host import ManagedHost, ManagedStream
from .relay_client import RelayClient
from .relay_protocol import receive_message, send_message
from .sockets import BufferedReader


async def dial_circuit(client: RelayClient, peer: ID, address: Address) -> INetConn:
    request = HopMessage(type=HopMessage.CONNECT, peer=PeerId(id=peer.to_bytes()))
    async with client.connect(address) as relay:
        stream = ManagedStream(relay.muxer)
        stream.register_circuit()
        try:
            await client.send_request(relay, request, stream)
            return await client.managed_host.upgrade_outbound(peer, _CircuitSocket(stream))
        except BaseException:
            await stream.close()
            raise


async def accept_circuit(
    host: ManagedHost, relays: Mapping[str, Address], stream: ManagedStream
) -> None:
    """Serve a stop stream if its remote peer is in `relays`."""
    if stream.peer_id not in relays:
        return
    stream.register_circuit()

    async def confirm_circuit() -> None:
        # The source id that the relay sends is unauthenticated. Noise authenticates the peer.
        if (await receive_message(stream, StopMessage)).type != StopMessage.CONNECT:
            raise IOException("a stop stream must start with a CONNECT message")
        await send_message(stream, StopMessage(type=StopMessage.STATUS, status=Status.OK))

    await host.serve_inbound(relays[stream.peer_id], _CircuitSocket(stream), confirm_circuit)


class _CircuitSocket(BufferedReader):
    """Adapts a relayed stream to the socket interface."""

    def __init__(self, stream: ManagedStream) -> None:
        super().__init__()
        self._stream = stream
        self._read_scope = trio.CancelScope()
        self._is_closed = False

    async def _receive(self) -> bytes:
        if not self._is_closed:
            with trio.CancelScope() as self._read_scope, suppress(Exception):
                return await self._stream.read(limits.CIRCUIT_CHUNK_BYTES)
        return b""

    async def write(self, data: bytes) -> None:
        try:
            await self._stream.write(data)
        except Exception:
            # Noise cannot recover from a lost or partial write.
            await self.close()
            raise IOException("connection closed") from None

    async def close(self) -> None:
        self._is_closed = True
        self._read_scope.cancel()  # Resetting a yamux stream does not wake its reader.
        await self._stream.close()
