"""Authenticated, encrypted messages between peer ids: over libp2p, and in memory."""

from .codec import Codec, Message
from .deferred import DeferredTransport
from .errors import MalformedError, TransportError, UnreachableError
from .identity import peer_id_of, peer_id_of_seed, public_key_of
from .interface import Listener, Opener, Relay, Transport
from .mailbox.database import MailboxStatus, read_mailbox_status
from .mailbox.interface import (
    Capability,
    Deposit,
    DepositResult,
    FetchResult,
    MailboxConnection,
    MailboxRefusedError,
    RefusalReason,
    StoredEnvelope,
    compute_capability_checksum,
    compute_capability_id,
)
from .mailbox.limits import (
    MAX_ADMISSION_TOKEN_BYTES,
    MAX_CAPABILITIES,
    MAX_DEPOSIT_BYTES,
    MAX_DEPOSIT_PARTS,
    MAX_ENVELOPE_BYTES,
    MAX_LABEL_BYTES,
    MailboxLimits,
)
from .mailbox.server import MailboxServer, open_mailbox_server
from .memory import MemoryNetwork, Tap, open_memory_network
from .p2p import all_quiet, host_opener, libp2p_opener, open_relay, preload_libp2p, seed_of_host
from .packing import pack_address, unpack_address
from .tasks import background

__all__ = [
    "MAX_ADMISSION_TOKEN_BYTES",
    "MAX_CAPABILITIES",
    "MAX_DEPOSIT_BYTES",
    "MAX_DEPOSIT_PARTS",
    "MAX_ENVELOPE_BYTES",
    "MAX_LABEL_BYTES",
    "Capability",
    "Codec",
    "DeferredTransport",
    "Deposit",
    "DepositResult",
    "FetchResult",
    "Listener",
    "MailboxConnection",
    "MailboxLimits",
    "MailboxRefusedError",
    "MailboxServer",
    "MailboxStatus",
    "MalformedError",
    "MemoryNetwork",
    "Message",
    "Opener",
    "RefusalReason",
    "Relay",
    "StoredEnvelope",
    "Tap",
    "Transport",
    "TransportError",
    "UnreachableError",
    "all_quiet",
    "background",
    "compute_capability_checksum",
    "compute_capability_id",
    "host_opener",
    "libp2p_opener",
    "open_mailbox_server",
    "open_memory_network",
    "open_relay",
    "pack_address",
    "peer_id_of",
    "peer_id_of_seed",
    "preload_libp2p",
    "public_key_of",
    "read_mailbox_status",
    "seed_of_host",
    "unpack_address",
]
