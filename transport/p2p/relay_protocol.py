"""The circuit relay v2 wire format: protocol ids, messages and vouchers."""

from libp2p.crypto.keys import PrivateKey
from libp2p.custom_types import TProtocol
from libp2p.peer.envelope import Envelope, make_unsigned
from libp2p.peer.id import ID
from libp2p.relay.circuit_v2.pb.circuit_pb2 import HopMessage, Status, StopMessage, Voucher
from libp2p.relay.circuit_v2.resources import RELAY_RSVP_DOMAIN, VOUCHER_PAYLOAD_TYPE
from libp2p.utils.varint import encode_varint_prefixed, read_varint_prefixed_bytes_limited

from ..errors import UnreachableError
from . import limits
from .stream import CancelSafeStream

HOP = TProtocol("/libp2p/circuit/relay/0.2.0/hop")
STOP = TProtocol("/libp2p/circuit/relay/0.2.0/stop")


async def send_message(stream: CancelSafeStream, message: HopMessage | StopMessage) -> None:
    await stream.write(encode_varint_prefixed(message.SerializeToString()))


async def receive_message[M: (HopMessage, StopMessage)](
    stream: CancelSafeStream, message_type: type[M]
) -> M:
    data = await read_varint_prefixed_bytes_limited(stream, limits.MAX_RELAY_MESSAGE_BYTES)
    return message_type.FromString(data)


async def exchange_messages[M: (HopMessage, StopMessage)](
    stream: CancelSafeStream, request: M
) -> M:
    """Send `request` and return the response. Raise `UnreachableError` unless its status is OK."""
    await send_message(stream, request)
    response = await receive_message(stream, type(request))
    if response.type != request.STATUS or response.status != Status.OK:
        raise UnreachableError(f"a relay request was refused with status {response.status}")
    return response


def sign_voucher(private_key: PrivateKey, peer_id: bytes, expiry: int) -> bytes:
    """Return a signed voucher for the reservation of `peer_id`, ending at Unix time `expiry`."""
    public_key = private_key.get_public_key()
    relay_id = ID.from_pubkey(public_key).to_bytes()
    payload = Voucher(relay=relay_id, peer=peer_id, expiration=expiry).SerializeToString()
    signature = private_key.sign(make_unsigned(RELAY_RSVP_DOMAIN, VOUCHER_PAYLOAD_TYPE, payload))
    return Envelope(public_key, VOUCHER_PAYLOAD_TYPE, payload, signature).marshal_envelope()
