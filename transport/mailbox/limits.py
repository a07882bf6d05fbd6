"""The limits of the mailbox protocol, and the defaults of a server."""

from typing import NamedTuple

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
DAY_SECONDS = 86_400

TOKEN_BYTES = 16
CAPABILITY_ID_BYTES = 16
OWNER_SECRET_BYTES = 32
CHECKSUM_BYTES = 8
MAX_LABEL_BYTES = 1024
MAX_ADMISSION_TOKEN_BYTES = 256

MAX_ENVELOPE_BYTES = MIB
MAX_DEPOSIT_BYTES = 4 * MIB
MAX_DEPOSIT_PARTS = 256
MAX_PAGE_ITEMS = 1024
MAX_PAGE_BYTES = MIB  # Of envelope data. A single deposit may exceed it.
MAX_FRAME_BYTES = MAX_DEPOSIT_BYTES + 64 * KIB
MAX_CAPABILITIES = 25_000

ENVELOPE_TTL_SECONDS = 30 * DAY_SECONDS
OWNER_TTL_SECONDS = 90 * DAY_SECONDS
ROW_OVERHEAD_BYTES = 128  # Charged for each envelope and capability, so that empty ones count.


class MailboxLimits(NamedTuple):
    """The storage limits of one server."""

    max_owners: int = 20_000
    max_stored_bytes: int = 16 * GIB
    """Half is first come, first served. The other half is reserved in equal shares per owner."""
    owner_quota_bytes: int = 64 * MIB
    """Half is first come, first served. The other half is reserved in equal shares per
    capability."""
    min_free_disk_bytes: int = 64 * MIB
    """Nothing new is stored below this, so that deletions can still be committed."""


DEFAULT_LIMITS = MailboxLimits()
