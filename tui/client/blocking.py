"""Typed blocking calls for commands, without importing the plugin at run time.

mypy sees the signatures and result types of `Peer`. At run time a result is decoded JSON: a record
is a `JsonObject`, which has the record's fields, and a tuple is a list.
"""

import json
import socket
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, cast

if TYPE_CHECKING:
    from commonfinder.plugin import SyncPeer
    from commonfinder.plugin import SyncPeerProxy as BlockingClient
else:

    class BlockingClient:
        def __getattr__(self, method):
            return partial(self.call, method)


__all__ = ["BlockingClient", "RpcError", "as_dict", "call_local_peer", "call_remote_peer"]


class RpcError(Exception):
    """A failed remote call. `args` are the message and the name of the plugin's error class."""


class JsonObject(dict[str, Any]):
    def __getattr__(self, field_name: str) -> Any:
        if field_name not in self:
            raise AttributeError(f"the peer's result has no field {field_name!r}")
        return self[field_name]


def as_dict(record: object) -> dict[str, Any]:
    """Return the fields of a record that a `BlockingClient` returned."""
    return cast(JsonObject, record)


def call_local_peer(peer: SyncPeer, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a peer in this process, and return the same value as `call_remote_peer`."""
    from ..rpc.methods import to_json

    def convert_result(result: object) -> Any:
        return json.loads(json.dumps(to_json(result)), object_hook=JsonObject)

    if on_progress := kwargs.get("on_progress"):
        kwargs["on_progress"] = lambda result: on_progress(convert_result(result))
    return convert_result(peer.call(method, *args, **kwargs))


def call_remote_peer(
    connection: socket.socket, reader: BinaryIO, method: str, /, *args: Any, **kwargs: Any
) -> Any:
    """Send one JSON-RPC request on `connection`, and read its response from `reader`."""
    if args and kwargs:  # JSON-RPC parameters are either all positional or all named.
        parameter_names = call_remote_peer(connection, reader, "rpc.methods")[method]
        kwargs |= dict(zip(parameter_names[: len(args)], args, strict=True))
    if on_progress := kwargs.get("on_progress"):
        kwargs["on_progress"] = True
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": kwargs or args}
    with suppress(ConnectionError):
        connection.sendall(json.dumps(request).encode() + b"\n")
        while (line := reader.readline()).endswith(b"\n"):
            match json.loads(line, object_hook=JsonObject):
                case {"result": result}:
                    return result
                case {"error": error}:
                    raise RpcError(error["message"], error.get("data", {}).get("type", ""))
                case {"method": "progress", "params": {"value": value}} if on_progress:
                    on_progress(value)
    raise RpcError(f"the running peer stopped before it responded to {method}", "")
