"""A checkbox that shows its state as text as well as color."""

from textual.content import Content
from textual.widgets import Checkbox

from ..content import KEY_STYLE


def render_switch(is_on: bool) -> Content:
    if is_on:
        return Content.styled(" on  ", "bold $background on $success")
    return Content.styled(" off ", "on $panel")


class Toggle(Checkbox):
    def __init__(self, label: str, value: bool) -> None:
        super().__init__(label, value, compact=True)

    def get_content_width(self, *_: object) -> int:
        return self.label.cell_length + 6

    def render(self) -> Content:
        label = self.label.stylize(f"{KEY_STYLE} underline" if self.has_focus else "bold")
        return Content.assemble(render_switch(self.value), " ", label)
