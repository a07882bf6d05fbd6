"""Serving a peer on a Unix socket that only its owner can open, or on standard input and output."""

import os
import socket
import stat
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from commonfinder.plugin import CommonFinderError, Peer
from commonfinder.transport import background

from ..client.paths import HAS_SOCKETS, is_own_socket, is_served
from .server import RpcConnection


class SocketError(CommonFinderError):
    """The control socket cannot be created."""


@asynccontextmanager
async def serve_socket(peer: Peer, path: Path) -> AsyncIterator[None]:
    async def handle_connection(stream: trio.SocketStream) -> None:
        await RpcConnection(peer, stream).run()

    with _bind_socket(path) as server_socket:
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(server_socket))
        try:
            async with background() as nursery:
                nursery.start_soon(trio.serve_listeners, handle_connection, [listener])
                yield
        finally:
            with suppress(OSError):
                path.unlink()


def _bind_socket(path: Path) -> socket.socket:
    if not HAS_SOCKETS:
        raise SocketError("this system has no Unix sockets: serve with --stdio")
    server_socket = socket.socket(socket.AF_UNIX)
    try:
        _prepare_socket_path(path)
        server_socket.bind(os.fspath(path))
        # No client can connect before `listen`, so the mode that `bind` set grants no access.
        path.chmod(0o600)
        server_socket.listen(128)
    except OSError as error:
        server_socket.close()
        raise SocketError(f"cannot serve at {path}: {error.strerror or error}") from None
    return server_socket


def _prepare_socket_path(path: Path) -> None:
    path.parent.mkdir(0o700, exist_ok=True)
    directory = path.parent.stat()
    is_world_writable = directory.st_mode & stat.S_IWOTH and not directory.st_mode & stat.S_ISVTX
    if is_world_writable or directory.st_uid not in (0, os.getuid()):
        raise OSError("another user could replace a socket in that directory")
    if is_served(path):
        raise OSError("another program serves there")
    if is_own_socket(path):  # Left by a peer that was killed.
        path.unlink()
    elif os.path.lexists(path):
        raise OSError("the path exists and is not a socket of this user")


async def _run_in_thread[T](function: Callable[..., T], *arguments: object) -> T:
    # The stubs of trio-typing, which libp2p installs, are older than this keyword.
    try:
        return await trio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True)  # type: ignore[call-arg]
    except OSError as error:
        raise trio.BrokenResourceError from error


class StandardStreams(trio.abc.Stream):
    """Blocking I/O in threads, which supports pipes, files and terminals. Setting O_NONBLOCK on
    the descriptors would also affect the parent process."""

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        return await _run_in_thread(os.read, 0, max_bytes or 1 << 16)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[await _run_in_thread(os.write, 1, remaining) :]

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()
