"""The row of tab titles.

Textual's `Tabs` restyles and lays out one widget per title, which delays every tab switch.
"""

from collections.abc import Mapping, Sequence

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from ..content import DIM_STYLE


class TabBar(Widget):
    ALLOW_SELECT = False

    class Clicked(Message):
        def __init__(self, title: str) -> None:
            super().__init__()
            self.title = title

    def __init__(self, titles: Sequence[str]) -> None:
        super().__init__()
        self._titles, self._active_title = titles, titles[0]
        self._badge_counts: Mapping[str, int] = {}

    def set_state(self, active_title: str, badge_counts: Mapping[str, int]) -> None:
        if (active_title, badge_counts) != (self._active_title, self._badge_counts):
            self._active_title, self._badge_counts = active_title, badge_counts
            self.refresh()

    def _render_label(self, title: str) -> Content:
        count = self._badge_counts.get(title)
        badge = Content.assemble(" ", (f" {count} ", "bold $background on $accent"))
        number = f" {self._titles.index(title) + 1} ", DIM_STYLE
        style = "bold $text-primary" if title == self._active_title else "$foreground 75%"
        return Content.assemble(number, (title, style), badge if count else "", "  ")

    def render(self) -> Content:
        labels = [self._render_label(title) for title in self._titles]
        index = self._titles.index(self._active_title)
        start = sum(label.cell_length for label in labels[:index]) + 1
        width = labels[index].cell_length - 3
        underline = Content.assemble(
            ("━" * start, "$foreground 12%"),
            ("━" * width, "$primary"),
            ("━" * max(0, self.size.width - start - width), "$foreground 12%"),
        )
        return Content.assemble(*labels, "\n", underline)

    def on_click(self, event: events.Click) -> None:
        end = 0
        for title in self._titles:
            if event.x < (end := end + self._render_label(title).cell_length):
                self.post_message(self.Clicked(title))
                return
