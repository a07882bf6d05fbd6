"""The server side of one JSON-RPC connection, over any byte stream."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

import msgspec
import trio

from commonfinder.plugin import (
    PEER_METHODS,
    CommonFinderError,
    Event,
    InvalidInputError,
    Peer,
    call_by_name,
)

from . import methods

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 8 << 20
MAX_DEPTH = 32
MAX_CALLS = 256
"""The maximum number of concurrent calls on one connection, and of calls in one batch."""

Json = dict[str, Any]


class _RequestError(Exception):
    """`args` are the JSON-RPC error code and message."""


def _make_error_response(call_id: object, code: int, message: str, **fields: object) -> Json:
    return {"jsonrpc": "2.0", "id": call_id, "error": {"code": code, "message": message, **fields}}


async def _read_lines(stream: trio.abc.ReceiveStream) -> AsyncGenerator[bytes | None]:
    """Yield each line, or None for a discarded line of more than `MAX_MESSAGE_BYTES`."""
    buffer, is_oversized = bytearray(), False
    async for chunk in stream:
        *line_ends, remainder = bytes(chunk).split(b"\n")
        for line_end in line_ends:
            buffer += line_end
            yield None if is_oversized or len(buffer) > MAX_MESSAGE_BYTES else bytes(buffer)
            buffer, is_oversized = bytearray(), False
        buffer += remainder
        if len(buffer) > MAX_MESSAGE_BYTES:
            buffer, is_oversized = bytearray(), True
    if buffer or is_oversized:
        yield None if is_oversized else bytes(buffer)


def _parse_message(line: bytes | None) -> Any:
    if line is None:
        raise _RequestError(methods.INVALID_REQUEST, f"message exceeds {MAX_MESSAGE_BYTES:,} bytes")
    depth_error = _RequestError(methods.INVALID_REQUEST, f"message depth exceeds {MAX_DEPTH}")
    try:
        message = msgspec.json.decode(line)
    except RecursionError:
        raise depth_error from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _RequestError(methods.PARSE_ERROR, str(error)) from None
    values = [message]
    for _ in range(MAX_DEPTH + 1):
        values = [
            child
            for parent in values
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
    if values:
        raise depth_error
    if isinstance(message, list) and not 0 < len(message) <= MAX_CALLS:
        raise _RequestError(
            methods.INVALID_REQUEST, f"batch has {len(message)} calls; expected 1 to {MAX_CALLS}"
        )
    return message


def _is_valid_id(value: object) -> bool:
    return isinstance(value, str | int | float | None) and not isinstance(value, bool)


def _require_current_secret(method: str, arguments: Json) -> Json:
    """Return `arguments` such that a method that accepts the current secret will verify it."""
    if "current_passphrase" not in methods.get_signature(method).parameters or any(
        arguments.get(name) is not None for name in ("current_passphrase", "current_key")
    ):
        return arguments
    if method == "backup":  # A backup under the profile's own secret need not repeat that secret.
        return arguments | {
            f"current_{name}": arguments.get(name) for name in ("passphrase", "key")
        }
    raise InvalidInputError(f"{method} over a socket requires current_passphrase or current_key")


class RpcConnection:
    def __init__(self, peer: Peer, stream: trio.abc.Stream, *, authenticated: bool = False) -> None:
        """`authenticated` means that the client supplied the secret that opened the profile."""
        self._authenticated = authenticated
        self._peer = peer
        self._stream = stream
        self._write_lock = trio.StrictFIFOLock()
        self._call_slots = trio.Semaphore(MAX_CALLS)
        self._active_calls: list[tuple[object, trio.CancelScope]] = []
        self._events: AsyncIterator[Event] | None = None

    async def run(self) -> None:
        """Serve until the input ends and every response is sent, or the client disconnects."""
        async with trio.open_nursery() as self._nursery:
            async with trio.open_nursery() as call_nursery:
                with suppress(trio.BrokenResourceError):
                    async with aclosing(_read_lines(self._stream)) as lines:
                        async for line in lines:
                            if line is None or line.strip():
                                await self._handle_line(line, call_nursery)
            self._nursery.cancel_scope.cancel()

    async def _handle_line(self, line: bytes | None, call_nursery: trio.Nursery) -> None:
        try:
            message = _parse_message(line)
        except _RequestError as error:
            await self._send_message(_make_error_response(None, *error.args))
            return
        responses: list[Json] = []
        batch = message if isinstance(message, list) else [message]
        pending_count = len(batch)

        async def run_request(request: Any, task_status: Any) -> None:
            nonlocal pending_count
            # Calls begin in the order sent, so a subscription covers the calls that follow it.
            task_status.started()
            if response := await self._handle_request(request):
                responses.append(response)
            pending_count -= 1
            if responses and not pending_count:
                await self._send_message(responses if batch is message else responses[0])
            self._call_slots.release()

        for request in batch:
            await self._call_slots.acquire()
            await call_nursery.start(run_request, request)

    async def _send_message(self, message: object) -> None:
        line = msgspec.json.encode(message) + b"\n"
        async with self._write_lock:
            try:
                await self._stream.send_all(line)
            except trio.BrokenResourceError, trio.ClosedResourceError:
                self._nursery.cancel_scope.cancel()

    async def _send_notification(self, method: str, params: Json) -> None:
        await self._send_message({"jsonrpc": "2.0", "method": method, "params": params})

    async def _handle_request(self, request: Any) -> Json | None:
        call_id = request.get("id") if isinstance(request, dict) else None
        if not (
            isinstance(request, dict)
            and request.get("jsonrpc") == "2.0"
            and isinstance(request.get("method"), str)
            and isinstance(request.get("params", []), list | dict)
            and _is_valid_id(call_id)
        ):
            expected = 'a call is {"jsonrpc": "2.0", "id": ..., "method": ..., "params": ...}'
            response_id = call_id if _is_valid_id(call_id) else None
            return _make_error_response(response_id, methods.INVALID_REQUEST, expected)
        if unknown_fields := request.keys() - methods.REQUEST_FIELDS:
            message = f"request has unknown field {min(unknown_fields)!r}"
            return _make_error_response(call_id, methods.INVALID_REQUEST, message)
        response = _make_error_response(call_id, methods.CANCELLED, "the call was cancelled")
        with trio.CancelScope() as scope:
            self._active_calls.append((call_id, scope))
            try:
                params = request.get("params", [])
                result = await self._dispatch_call(request["method"], params, call_id)
                response = {"jsonrpc": "2.0", "id": call_id, "result": methods.to_json(result)}
            except _RequestError as error:
                response = _make_error_response(call_id, *error.args)
            except CommonFinderError as error:
                response = _make_error_response(call_id, **methods.encode_error(error))
            except Exception as error:
                # An unexpected error in one call must not stop the peer.
                log.debug("a call failed", exc_info=True)
                cause = f"the call failed with {type(error).__name__}"
                response = _make_error_response(call_id, methods.INTERNAL_ERROR, cause)
            finally:
                self._active_calls.remove((call_id, scope))
        return response if "id" in request else None

    async def _dispatch_call(self, method: str, params: list[Any] | Json, call_id: object) -> Any:
        args, kwargs = (params, {}) if isinstance(params, list) else ([], params)
        if method not in PEER_METHODS | methods.EXTENSION_METHODS:
            raise _RequestError(methods.METHOD_NOT_FOUND, "unknown method; see rpc.methods")
        try:
            arguments = methods.bind_arguments(method, args, kwargs)
            arguments = methods.decode_arguments(method, arguments)
        except TypeError as error:
            raise InvalidInputError(f"{method}: {error}") from None
        match method:
            case "rpc.methods":
                return {
                    name: list(methods.get_signature(name).parameters)
                    for name in sorted(PEER_METHODS)
                }
            case "rpc.subscribe":
                return self._subscribe_events()
            case "rpc.unsubscribe":
                return self._unsubscribe_events()
            case "rpc.cancel":
                return self._cancel_call(arguments["id"])
        if not self._authenticated:
            arguments = _require_current_secret(method, arguments)
        if not arguments.pop("on_progress", None):
            return await call_by_name(self._peer, method, **arguments)
        return await self._call_with_progress(method, arguments, call_id)

    async def _call_with_progress(self, method: str, arguments: Json, call_id: object) -> Any:
        # Unbounded, because a search reports at most once per recommender.
        send_channel, receive_channel = trio.open_memory_channel[object](float("inf"))
        is_drained = trio.Event()

        async def forward_progress() -> None:
            async for value in receive_channel:
                params = {"id": call_id, "value": methods.to_json(value)}
                await self._send_notification("progress", params)
            is_drained.set()

        self._nursery.start_soon(forward_progress)
        with send_channel:
            result = await call_by_name(
                self._peer, method, **arguments, on_progress=send_channel.send_nowait
            )
        await is_drained.wait()
        return result

    def _cancel_call(self, call_id: object) -> bool:
        scopes = [
            scope for active_id, scope in self._active_calls if active_id == call_id is not None
        ]
        for scope in scopes:
            scope.cancel()
        return bool(scopes)

    def _subscribe_events(self) -> bool:
        if self._events is None:
            self._events = self._peer.events()
            self._nursery.start_soon(self._forward_events, self._events)
        return True

    def _unsubscribe_events(self) -> bool:
        # Cancelling `_forward_events` instead could truncate a message.
        self._events = None
        return True

    async def _forward_events(self, events: AsyncIterator[Event]) -> None:
        async for event in events:
            if events is not self._events:
                return
            await self._send_notification("event", methods.encode_event(event))
