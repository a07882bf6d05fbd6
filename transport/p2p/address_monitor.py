"""Detects changes of the local IP addresses by polling, since no portable notification exists."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import trio

from . import limits
from .addresses import get_local_ips

if TYPE_CHECKING:
    from .host_adapter import HostAdapter


def _get_all_ips() -> set[str]:
    return {*get_local_ips(4), *get_local_ips(6)}


async def watch_addresses(adapter: HostAdapter, on_change: Callable[[], None]) -> None:
    """Update `adapter.addresses`, and call `on_change` when they or the local IPs change."""
    previous_ips: set[str] | None = None
    while True:
        # Polling needs a file descriptor, and descriptor exhaustion is not a network change.
        with suppress(OSError):
            current_ips, addresses = _get_all_ips(), adapter.get_addresses()
            is_changed = current_ips != previous_ips or addresses != adapter.addresses
            if previous_ips is not None and is_changed:
                adapter.addresses = addresses
                adapter.close_connections_from(previous_ips - current_ips)
                on_change()
            previous_ips = current_ips
        await trio.sleep(limits.ADDRESS_POLL_SECONDS)
