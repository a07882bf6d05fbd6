"""Opening a profile from asyncio: as a client of its running peer, or in this process."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress

from commonfinder.plugin import Peer, WrongPassphraseError, open_asyncio, open_peer

from ..rpc.remote import open_remote_client
from ..rpc.sockets import SocketError, serve_socket
from . import Client, passphrases
from .addresses import connect_network, get_matrix_status, is_matrix_only
from .matrix import run_matrix_login
from .paths import connect_socket, get_socket_path, is_served, resolve_profile_path


class ProfileSource:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = resolve_profile_path(path)
        self.on_warning: Callable[[str], object] = lambda _: None
        """Receives each failure of the Matrix login, on the peer's thread or the login's."""

    @property
    def exists(self) -> bool:
        return self.path.exists()

    def read_stored_passphrase(self) -> str | None:
        """Read the environment, then the keyring, which may block while it prompts the user."""
        return passphrases.read_from_environment() or passphrases.read_from_keyring(self.path)

    def store_passphrase(self, passphrase: str) -> bool:
        """Store `passphrase` in a secure keyring. Return whether that succeeded."""
        return passphrases.store_in_keyring(self.path, passphrase)

    async def is_running(self) -> bool:
        return await asyncio.to_thread(is_served, get_socket_path(self.path))

    @asynccontextmanager
    async def open(self, passphrase: str | None, name: str | None = None) -> AsyncIterator[Client]:
        """Connect to the running peer, which needs no `passphrase`. Otherwise run an offline peer
        that serves the control socket. With `name`, create the profile if it is missing."""
        client_context: AbstractAsyncContextManager[Client]
        if connection := await asyncio.to_thread(connect_socket, get_socket_path(self.path)):
            client_context = open_remote_client(connection)
        elif not passphrase:
            raise WrongPassphraseError("this profile needs its passphrase")
        else:
            client_context = open_asyncio(self._open_local_peer(passphrase, name))
        async with client_context as client:
            yield client

    @asynccontextmanager
    async def _open_local_peer(self, passphrase: str, name: str | None) -> AsyncIterator[Peer]:
        async with (
            open_peer(self.path, passphrase=passphrase, name=name, online=False) as peer,
            run_matrix_login(peer, self._report_warning),
            AsyncExitStack() as exit_stack,
        ):
            # Without the socket the app still works; commands fail with ProfileInUseError.
            with suppress(SocketError):
                await exit_stack.enter_async_context(serve_socket(peer, get_socket_path(self.path)))
            yield peer

    def _report_warning(self, message: str) -> None:
        self.on_warning(message)

    async def connect_peer(self, client: Client) -> None:
        """Connect with the stored addresses and relays. Raises `NetworkError` if that fails."""
        preferences = await client.preferences()
        if is_matrix_only(preferences):
            await client.resume()
        elif get_matrix_status(preferences) or not await client.online():
            await connect_network(client)  # Matrix alone also makes a peer `online`
