"""The base class of the profile app and the demo app."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from rich.traceback import Traceback
from textual.app import App
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.theme import Theme

from commonfinder.plugin import CommonFinderError, plain

from .content import format_error
from .onboarding import ask_name_searchable, set_up_new_profile
from .palette import CommandProvider
from .screens.dialog import ConfirmDialog
from .screens.home import HomeScreen
from .screens.progress import ProgressScreen
from .session import Session
from .themes import DARK_THEME, LIGHT_THEME

_CSS_DIRECTORY = Path(__file__).parent
_QUIT_CHECK_TIMEOUT_SECONDS = 2


class _QuitDialog(ConfirmDialog):
    def __init__(self) -> None:
        description = (
            "A request, an answer or a change of yours is still waiting on this device, because"
            " someone could not be reached. It is saved, but can only go while this app is open."
        )
        super().__init__("Quit before everything is sent?", description, "Quit")


class BaseApp(App[None]):
    TITLE = "CommonFinder"
    CSS_PATH: ClassVar = [_CSS_DIRECTORY / "home.tcss", _CSS_DIRECTORY / "dialogs.tcss"]
    COMMANDS: ClassVar = {CommandProvider}
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012
    NOTIFICATION_TIMEOUT = 4

    def __init__(self) -> None:
        super().__init__()
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        self.theme = DARK_THEME.name
        self.animation_level = "none"  # animation frames would delay key handling
        self.home: HomeScreen | None = None
        self._peer_task: asyncio.Task[None] | None = None

    async def run_peer(self) -> None:
        """Open a peer, pass it to `run_session`, and close it on cancellation."""
        raise NotImplementedError

    def on_mount(self) -> None:
        # Textual cancels workers without awaiting them, but the profile must close cleanly.
        self._peer_task = asyncio.create_task(self._supervise_peer())
        self.run_worker(asyncio.shield(self._peer_task))
        self.theme_changed_signal.subscribe(self, self._save_theme)

    async def on_unmount(self) -> None:
        if self._peer_task:
            self._peer_task.cancel()
            await asyncio.wait([self._peer_task])

    async def _supervise_peer(self) -> None:
        try:
            await self.run_peer()
            reason = "It was stopped from elsewhere."
        except CommonFinderError as error:
            reason = format_error(error)
        title = "CommonFinder has stopped" if self.home else "Could not start"
        self.home = None
        await self.replace_screens(screen := ProgressScreen(""))
        screen.show_failure(title, f"{reason} Quit, and run the command again.")

    async def replace_screens(self, screen: Screen[None]) -> None:
        with self.batch_update():
            while len(self.screen_stack) > 1:
                await self.pop_screen()
            await self.push_screen(screen)

    async def run_session(self, session: Session, *, is_new_profile: bool = False) -> None:
        """Render the stored data, go online, and process events until the peer closes."""
        await session.refresh_view()
        view = session.view
        if (theme := view.preferences.get("theme")) in list(self.available_themes):
            self.theme = str(theme)
        view.connecting = session.connect_initially is not None and not view.online
        if view.connecting:
            session.connection_attempt_done.clear()
        else:
            session.connect_initially = None
        await self.replace_screens(home := HomeScreen(session))
        self.home = home
        if view.connecting:
            # Connect after the first paint: importing libp2p holds the GIL for about a second.
            home.call_after_refresh(lambda: home.run_worker(session.go_online()))
        if is_new_profile:
            home.run_worker(set_up_new_profile(session))
        elif view.name_searchable is None:
            home.run_worker(ask_name_searchable(session))
        if session.demo:
            self.notify(session.demo.summary, title="Demo", timeout=10)
        await session.watch_peer()

    async def action_quit(self) -> None:
        """Confirm first if a change has not left this device. Quitting again skips that."""
        if isinstance(self.screen, _QuitDialog) or not await self._has_unsent_changes():
            self.exit()
        else:
            self.push_screen(_QuitDialog(), lambda confirmed: self.exit() if confirmed else None)

    async def _has_unsent_changes(self) -> bool:
        if not self.home or self.home.session.is_remote or self.home.session.demo:
            return False
        with suppress(CommonFinderError, TimeoutError):
            async with asyncio.timeout(_QUIT_CHECK_TIMEOUT_SECONDS):
                return await self.home.session.client.get_delivery_status() == "waiting"
        return False

    async def _save_theme(self, theme: Theme) -> None:
        session = self.home.session if self.home else None
        if session and session.view.preferences.get("theme", DARK_THEME.name) != theme.name:
            with suppress(CommonFinderError):
                await session.commit_change(session.client.set_preference("theme", theme.name))

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Sanitize `message` and ignore `markup`: most messages contain an untrusted name."""
        sanitized = "\n".join(map(plain, message.split("\n")))
        super().notify(sanitized, title=title, severity=severity, timeout=timeout, markup=False)

    def _fatal_error(self) -> None:
        # Textual's default traceback prints local variables, which can include the passphrase.
        self.panic(Traceback(show_locals=False, width=None))
