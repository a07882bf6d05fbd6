"""Keeps libp2p's log records, which contain peer ids, out of stderr and the app's log."""

import logging
from functools import cache

from libp2p.network.connection import swarm_connection


@cache
def suppress_libp2p_logs() -> None:
    """An app can still enable them by setting LIBP2P_DEBUG or adding a handler to `libp2p`."""
    # This logger does not propagate, so without a handler Python prints its errors to stderr.
    logging.getLogger("libp2p").addHandler(logging.NullHandler())
    # This module calls `logging.debug` directly, which logs peer ids on the root logger and adds a
    # stderr handler to the root logger if it has none.
    vars(swarm_connection)["logging"] = logging.getLogger(swarm_connection.__name__)
    # `multiaddr` logs each address that it parses, including the /p2p/ suffix.
    if not (multiaddr_logger := logging.getLogger("multiaddr")).level:
        multiaddr_logger.setLevel(logging.INFO)
