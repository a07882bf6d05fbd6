"""A peer's network configuration: the `listen` and `relays` preferences of its profile."""

import os
import random
import re
import socket
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import Client

MATRIX_ONLY = "matrix_only"
"""A preference that is set while the profile uses Matrix and has never needed libp2p."""

_ZERO_PORT = re.compile(r"(?<=/tcp/)0(?=/|$)")
# Below the ephemeral port ranges, so that no outgoing connection takes the stored port.
_PORT_RANGE = range(20_000, 32_000)


def get_default_listen_addresses() -> list[str]:
    return os.environ.get("COMMONFINDER_LISTEN", "").split() or ["/ip4/0.0.0.0/tcp/0"]


def assign_free_ports(listen: Iterable[str]) -> list[str]:
    """Replace each port 0 with a free port, so that the addresses are stable across restarts."""
    return [_ZERO_PORT.sub(lambda _: str(_find_free_port()), address) for address in listen]


def _find_free_port() -> int:
    for port in random.sample(_PORT_RANGE, 100):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    return 0


def get_matrix_status(preferences: Mapping[str, Any]) -> dict[str, str] | None:
    """Return `user_id`, `homeserver`, `device_id` and the last `error`, or None if logged out."""
    return preferences.get("matrix")


def is_matrix_only(preferences: Mapping[str, Any]) -> bool:
    return bool(preferences.get(MATRIX_ONLY))


def get_network_config(preferences: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return the arguments for `connect`, with new addresses if `preferences` has no `listen`."""
    listen = preferences.get("listen")
    return {
        "listen": assign_free_ports(get_default_listen_addresses()) if listen is None else listen,
        "relays": preferences.get("relays") or [],
    }


def iter_connect_calls(preferences: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the `Peer` methods and arguments that connect, and then store any new addresses."""
    network = get_network_config(preferences)
    yield "connect", network
    if preferences.get("listen") is None:
        yield "set_preference", {"key": "listen", "value": network["listen"]}
    if is_matrix_only(preferences):
        yield "set_preference", {"key": MATRIX_ONLY, "value": None}


async def connect_network(client: Client) -> None:
    for method, params in iter_connect_calls(await client.preferences()):
        await client.call(method, **params)


async def ensure_network(client: Client) -> None:
    """Start libp2p for a profile that has used only Matrix, before it invites or joins."""
    if is_matrix_only(await client.preferences()):
        await connect_network(client)
