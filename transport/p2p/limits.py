"""The limits and timeouts of libp2p links and relays."""

from typing import NamedTuple

from ..codec import MAX_MESSAGE_BYTES

KIB = 1 << 10
MIB = 1 << 20


class LinkLimits(NamedTuple):
    """The resource limits of one link."""

    max_message_bytes: int
    max_queue_bytes: int
    burst_bytes: int
    bytes_per_second: int


PINNED = LinkLimits(MAX_MESSAGE_BYTES, 16 * MIB, burst_bytes=8 * MIB, bytes_per_second=2 * MIB)
UNPINNED = LinkLimits(128 * KIB, 2 * MIB, burst_bytes=256 * KIB, bytes_per_second=32 * KIB)
UNPINNED_BURST_BYTES, UNPINNED_BYTES_PER_SECOND = MIB, 256 * KIB  # Shared by all unpinned peers.
FRAME_COST_BYTES = KIB  # Added to each frame's length, since a small frame still costs CPU time.
CPU_SECOND_COST_BYTES = 16 * MIB  # Limits a pinned peer to an eighth of a core.

MAX_ADDRESSES = 8
MAX_UNPINNED_LINKS = 128
MAX_HANDSHAKES = 256
MAX_CONNECTION_STREAMS = 16
MAX_UNREAD_BYTES = 2 * MIB
MAX_NEGOTIATION_BYTES = KIB

DIAL_TIMEOUT_SECONDS = 15.0
DIAL_STAGGER_SECONDS = 0.1
FALLBACK_DELAY_SECONDS = 1.0
DIAL_BURST = 64
DIALS_PER_SECOND = 50
MIN_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 300.0
MIN_REDIAL_LIMIT_SECONDS = 30.0
REDIAL_SECONDS_PER_PEER = 0.2  # With 500 peers, a delay and a dial timeout total under 2 minutes.
STABLE_LINK_SECONDS = 10.0
ADDRESS_POLL_SECONDS = 5.0

WRITE_TIMEOUT_SECONDS = 30.0
TCP_USER_TIMEOUT_SECONDS = 20.0
FRAME_TIMEOUT_SECONDS = 60.0
KEEPALIVE_SECONDS = 60.0
READ_TIMEOUT_SECONDS = 150.0
UNPINNED_IDLE_SECONDS = 60.0
FLUSH_TIMEOUT_SECONDS = 1.0
CANCEL_GRACE_SECONDS = 1.0

MAX_RELAYS = 4
MAX_RELAY_MESSAGE_BYTES = 4 * KIB
MAX_RELAY_REQUESTS = 8
RENEWAL_FRACTION = 0.75
RESERVATION_TTL_SECONDS = 3600.0
MAX_RESERVATIONS = 256
MAX_CIRCUITS = 512
MAX_CIRCUITS_PER_PEER = 200  # libp2p's yamux blocks when opening a 257th stream.
CIRCUIT_CHUNK_BYTES = 32 * KIB
CIRCUIT_WINDOW_BYTES = 256 * KIB  # One yamux receive window.


class MailboxServiceLimits(NamedTuple):
    """The resource limits shared by all connections to a mailbox."""

    max_connections: int
    max_buffered_bytes: int
    bytes_per_second: int
    """One connection may use a quarter of this."""


RELAY_MAILBOX = MailboxServiceLimits(1024, 48 * MIB, bytes_per_second=64 * MIB)
PEER_MAILBOX = MailboxServiceLimits(256, 16 * MIB, bytes_per_second=4 * MIB)
MAILBOX_BURST_BYTES = 32 * MIB
MAILBOX_REQUEST_COST_BYTES = 32 * KIB  # Added to each request's length, for its commit.
MAILBOX_REQUEST_TIMEOUT_SECONDS = 60.0
