"""A row of named levels, controlled by the arrow keys or the mouse."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.reactive import reactive
from textual.widget import Widget

from ..content import DIM_STYLE

_CELL_WIDTH = 11


class LevelPicker(Widget, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,minus", "step(-1)", show=False),
        Binding("right,plus", "step(1)", show=False),
    ]

    value = reactive("")

    class Picked(Message):
        """Posted for user input only."""

    def __init__(self, levels: Sequence[str], value: str) -> None:
        super().__init__()
        self._levels, self.value = levels, value

    def _pick_level(self, index: int) -> None:
        if 0 <= index < len(self._levels):
            self.value = self._levels[index]
            self.post_message(self.Picked())

    def action_step(self, step: int) -> None:
        self._pick_level(self._levels.index(self.value) + step)

    def on_click(self, event: events.Click) -> None:
        self._pick_level(event.x // _CELL_WIDTH)

    def render(self) -> Content:
        selected_style = f"bold $background on {'$accent' if self.has_focus else '$primary'}"
        cells = []
        for level in self._levels:
            mark, style = ("●", selected_style) if level == self.value else ("○", DIM_STYLE)
            cells.append((f" {mark} {level}".ljust(_CELL_WIDTH), style))
        return Content.assemble(*cells)
