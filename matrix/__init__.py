"""Carries envelopes as Matrix to-device messages. It needs the `matrix` extra, and asyncio."""

# ruff: noqa: E402

from commonfinder.extras import require_extra

require_extra("matrix", "commonfinder.matrix", ImportError)

from .attachment import attach_client
from .channel import EVENT_TYPE, MAX_ENVELOPE_BYTES, MatrixChannel
from .device import sync_forever, sync_once
from .homeserver import MatrixError
from .login import choose_contacts, list_direct_contacts, log_in, log_out

__all__ = [
    "EVENT_TYPE",
    "MAX_ENVELOPE_BYTES",
    "MatrixChannel",
    "MatrixError",
    "attach_client",
    "choose_contacts",
    "list_direct_contacts",
    "log_in",
    "log_out",
    "sync_forever",
    "sync_once",
]
