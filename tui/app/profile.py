"""The app for a stored profile: creates it, unlocks it, or connects to its running peer."""

import asyncio
import gc
from contextlib import AsyncExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path

from commonfinder.plugin import (
    InvalidInputError,
    ProfileDamagedError,
    ProfileError,
    ProfileInUseError,
    WrongPassphraseError,
    restore_backup,
)

from ..client import Client, passphrases
from ..client.source import ProfileSource
from .base_app import BaseApp
from .content import format_error
from .screens.progress import ProgressScreen
from .screens.startup import Credentials, StartupScreen
from .screens.unlock import UnlockScreen
from .screens.welcome import WelcomeScreen
from .session import Session

_ERROR_HINTS: dict[type[Exception], str] = {
    ProfileInUseError: " Close the other program, and try again.",
    ProfileDamagedError: " If you have a backup, quit and run “commonfinder restore”.",
}


def _format_open_error(error: Exception) -> str:
    if isinstance(error, WrongPassphraseError):
        return "That passphrase does not open this profile. Try again."
    return format_error(error) + _ERROR_HINTS.get(type(error), "")


class ProfileApp(BaseApp):
    def __init__(self, source: ProfileSource) -> None:
        super().__init__()
        self._source = source
        source.on_warning = partial(self.notify, severity="warning", timeout=30)

    async def run_peer(self) -> None:
        async with AsyncExitStack() as exit_stack:
            is_remote = await self._source.is_running()
            client, credentials = await self._open_profile(exit_stack, is_remote)
            if credentials.consent:
                await client.set_consent(**asdict(credentials.consent))
            if credentials.remember and (passphrase := credentials.passphrase):
                self.run_worker(self._store_passphrase(passphrase), description="store passphrase")
            self.run_worker(self._warn_of_insecure_keyring(), description="check keyring")
            session = Session(self, client)
            # A full collection over the modules and the profile would stall a key for 200 ms.
            session.on_connected = gc.freeze
            session.is_remote = is_remote
            session.connect_initially = partial(self._source.connect_peer, client)
            session.on_passphrase_changed = partial(passphrases.update_keyring, self._source.path)
            await self.run_session(session, is_new_profile=credentials.name is not None)

    async def _open_profile(
        self, exit_stack: AsyncExitStack, running: bool
    ) -> tuple[Client, Credentials]:
        source, error_message = self._source, ""
        await self.replace_screens(ProgressScreen("Opening your profile…"))
        stored = None
        if source.exists and not running:
            stored = await asyncio.to_thread(source.read_stored_passphrase)
        if running or stored:
            try:
                return await exit_stack.enter_async_context(source.open(stored)), Credentials(None)
            except WrongPassphraseError:
                error_message = "The stored passphrase does not open this profile. Type it in."
            except ProfileError as error:
                error_message = _format_open_error(error)
        can_remember = await asyncio.to_thread(passphrases.has_keyring)
        screen: StartupScreen = (
            UnlockScreen(can_remember)
            if source.exists
            else WelcomeScreen(can_remember, self._restore_backup)
        )
        await self.replace_screens(screen)
        if error_message:
            screen.show_error(error_message)
        while True:
            credentials = await screen.submissions.get()
            try:
                client_context = source.open(credentials.passphrase, credentials.name)
                return await exit_stack.enter_async_context(client_context), credentials
            except (ProfileError, InvalidInputError) as error:
                screen.show_error(_format_open_error(error))

    async def _restore_backup(self, backup_path: Path, passphrase: str) -> None:
        await restore_backup(backup_path, self._source.path, passphrase=passphrase)

    async def _store_passphrase(self, passphrase: str) -> None:
        if not await asyncio.to_thread(self._source.store_passphrase, passphrase):
            message = "The keyring did not keep your passphrase, so you will be asked next time."
            self.notify(message, severity="warning", timeout=10)

    async def _warn_of_insecure_keyring(self) -> None:
        path = self._source.path
        if warning := await asyncio.to_thread(passphrases.get_insecure_storage_warning, path):
            self.notify(warning, severity="warning", timeout=30)
