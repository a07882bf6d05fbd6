"""The asyncio client of a peer that runs in another process."""

import asyncio
import itertools
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from weakref import WeakSet

import msgspec

from commonfinder.plugin import PEER_METHODS, AsyncPeerProxy, ClosedError, Event, InvalidInputError

from ..client import Client
from . import methods

_MAX_RESPONSE_BYTES = 1 << 30
_PEER_STOPPED = "the running peer has stopped"


class _EventQueue:
    """One subscriber's events. As in the plugin, an event replaces an equal unread event."""

    def __init__(self, is_closed: bool) -> None:
        self._unread: dict[Event, None] = {}
        self._is_closed = is_closed
        self._changed = asyncio.Event()

    def put_event(self, event: Event | None) -> None:
        if event is None:
            self._is_closed = True
        else:
            self._unread.pop(event, None)
            self._unread[event] = None
        self._changed.set()

    def __aiter__(self) -> _EventQueue:
        return self

    async def __anext__(self) -> Event:
        while not self._unread:
            if self._is_closed:
                raise StopAsyncIteration
            self._changed.clear()
            await self._changed.wait()
        event = next(iter(self._unread))
        del self._unread[event]
        return event


class _RemoteClient(AsyncPeerProxy):
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._call_ids = itertools.count(1)
        self._responses: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._progress_callbacks: dict[int, Callable[[Any], object]] = {}
        self._event_queues: WeakSet[_EventQueue] = WeakSet()

    def _send_request(self, method: str, params: object, **call_id: int) -> None:
        if not self._writer.is_closing():
            message = {"jsonrpc": "2.0", "method": method, "params": params, **call_id}
            self._writer.write(msgspec.json.encode(methods.to_json(message)) + b"\n")

    async def call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if method not in PEER_METHODS:
            raise InvalidInputError(f"Peer has no callable method or property {method!r}")
        if self._writer.is_closing():
            raise ClosedError(_PEER_STOPPED)
        params, call_id = methods.bind_arguments(method, args, kwargs), next(self._call_ids)
        if on_progress := params.pop("on_progress", None):
            params["on_progress"] = True
            self._progress_callbacks[call_id] = lambda value: on_progress(
                methods.decode_result(method, value)
            )
        self._responses[call_id] = asyncio.get_running_loop().create_future()
        try:
            self._send_request(method, params, id=call_id)
            response = await self._responses[call_id]
        except asyncio.CancelledError:
            self._send_request("rpc.cancel", [call_id])
            raise
        finally:
            del self._responses[call_id]
            self._progress_callbacks.pop(call_id, None)
        if "error" in response:
            raise methods.decode_error(response["error"])
        return methods.decode_result(method, response["result"])

    def events(self) -> AsyncIterator[Event]:
        self._event_queues.add(queue := _EventQueue(self._writer.is_closing()))
        self._send_request("rpc.subscribe", [])
        return queue

    async def read_messages(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                while True:
                    self._handle_message(msgspec.json.decode(await reader.readuntil()))
        finally:
            self._writer.close()
            for response in self._responses.values():
                if not response.done():
                    response.set_exception(ClosedError(_PEER_STOPPED))
            for queue in self._event_queues:
                queue.put_event(None)

    def _handle_message(self, message: dict[str, Any]) -> None:
        match message:
            case {"method": "event", "params": params}:
                for queue in self._event_queues:
                    queue.put_event(methods.decode_event(params))
            case {"method": "progress", "params": {"id": call_id, "value": value}}:
                if on_progress := self._progress_callbacks.get(call_id):
                    asyncio.get_running_loop().call_soon(on_progress, value)
            case {"id": None, "error": error}:
                # The server could not parse a request, so its id is unknown.
                for pending in self._responses.values():
                    if not pending.done():
                        pending.set_exception(methods.decode_error(error))
            case {"id": call_id} if (future := self._responses.get(call_id)) and not future.done():
                future.set_result(message)


@asynccontextmanager
async def open_remote_client(connection: socket.socket) -> AsyncIterator[Client]:
    """Take ownership of `connection`, a connected control socket."""
    reader, writer = await asyncio.open_unix_connection(sock=connection, limit=_MAX_RESPONSE_BYTES)
    client = _RemoteClient(writer)
    read_task = asyncio.create_task(client.read_messages(reader))
    try:
        yield client
    finally:
        writer.transport.abort()
        await read_task
