"""A scrollable dialog of titled sections."""

from collections.abc import Mapping
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from ..content import join_lines, style_text


class TextScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss", "Close")]

    def __init__(self, heading: str, sections: Mapping[str, Content | str]) -> None:
        super().__init__()
        self._heading, self._sections = heading, sections

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as box:
            box.border_title, box.border_subtitle = self._heading, "↑ ↓ scroll · Esc closes"
            sections = (
                join_lines(style_text(title, "bold $text-primary"), text)
                for title, text in self._sections.items()
            )
            yield Static(Content("\n\n").join(sections))
