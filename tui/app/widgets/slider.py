"""A slider for a value from 0 to 1, controlled by the arrow keys or the mouse."""

from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.reactive import reactive
from textual.widget import Widget

from ..content import DIM_STYLE, KEY_STYLE, render_bar

_LABEL_WIDTH, _TRACK_WIDTH = 10, 20


class Slider(Widget, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,minus", "step(-1)", show=False),
        Binding("right,plus", "step(1)", show=False),
        Binding("home", f"step(-{_TRACK_WIDTH})", show=False),
        Binding("end", f"step({_TRACK_WIDTH})", show=False),
    ]

    value = reactive(0.5)

    def __init__(self, label: str, description: str, value: float) -> None:
        super().__init__()
        self._label, self._description = label, description
        self.value = value

    def validate_value(self, value: float) -> float:
        return round(max(0, min(1, value)), 3)

    def action_step(self, step_count: int) -> None:
        self.value += step_count / _TRACK_WIDTH

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if _LABEL_WIDTH - 1 <= event.x <= _LABEL_WIDTH + _TRACK_WIDTH:
            self.value = (event.x - _LABEL_WIDTH + 1) / _TRACK_WIDTH

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self.value = (event.x - _LABEL_WIDTH + 1) / _TRACK_WIDTH

    def render(self) -> Content:
        label_style = KEY_STYLE if self.has_focus else "$foreground"
        return Content.assemble(
            Content.styled(self._label.ljust(_LABEL_WIDTH), label_style),
            render_bar(self.value, _TRACK_WIDTH, "$accent" if self.has_focus else "$primary"),
            f" {self.value:.2f}  ",
            (self._description, DIM_STYLE),
        )
