"""The screen that prompts for the profile's passphrase."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Button, Input, Static

from ..content import format_hint
from ..widgets.toggle import Toggle
from .dialog import DialogBody, Field
from .startup import BANNER, REMEMBER_LABEL, Credentials, StartupScreen


class UnlockScreen(StartupScreen):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "app.quit", "Quit")]

    def compose(self) -> ComposeResult:
        with DialogBody(classes="dialog"):
            yield Static(BANNER, classes="banner")
            yield from Field("Passphrase", password=True).compose()
            if self.can_remember:
                yield Toggle(REMEMBER_LABEL, False)
            yield Static(id="status")
            with Horizontal(classes="buttons"):
                yield Static(format_hint("`Esc` quits"))
                yield Button("Unlock", "primary", compact=True)

    @on(Input.Submitted)
    @on(Button.Pressed)
    def _submit_passphrase(self) -> None:
        credentials = Credentials(self.query_one(Input).value, self.should_remember)
        self.submit_credentials(credentials, "Unlocking…")

    def show_error(self, reason: str) -> None:
        super().show_error(reason)
        self.query_one(Input).focus().clear()
