"""The screen that shows startup progress, or the error after the peer has stopped."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Static

from ..content import dim_text, format_hint, join_lines, render_bar, style_text, update_static
from .dialog import DialogBody
from .startup import BANNER

_BAR_WIDTH = 40


class ProgressScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,escape", "app.quit", "Quit")]

    def __init__(self, activity: str) -> None:
        super().__init__()
        self._activity = activity

    def compose(self) -> ComposeResult:
        with DialogBody(classes="dialog"):
            yield Static(BANNER, classes="banner")
            yield Static(style_text(self._activity), id="activity")
            yield Static(id="progress")
            yield Static(format_hint("`q` quits"), id="keys")

    def update_progress(self, stage: str, completed: int, total: int) -> None:
        bar = render_bar(completed / max(1, total), _BAR_WIDTH)
        caption = dim_text(f"{stage}: {completed:,} of {total:,}")
        update_static(self, "#progress", join_lines(bar, caption))

    def show_failure(self, title: str, reason: str) -> None:
        update_static(self, "#activity", style_text(title, "bold $text-error"))
        update_static(self, "#progress", style_text(reason))
