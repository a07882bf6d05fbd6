"""A question with a few answers, each chosen by its key, by Enter or by a click."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup
from textual.message import Message
from textual.widgets import Static

from ..content import KEY_STYLE, dim_text, join_lines, style_text


class Choice(NamedTuple):
    key: str
    value: Any
    label: str
    description: str = ""


class Question(NamedTuple):
    text: str
    choices: Sequence[Choice]
    note: str = ""


class ChoiceList(VerticalGroup, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("enter,space", "choose", show=False),
    ]
    MAX_CHOICES = 5

    class Chosen(Message):
        def __init__(self, value: Any) -> None:
            super().__init__()
            self.value = value

    def __init__(self) -> None:
        super().__init__()
        self._choices: Sequence[Choice] = ()
        self._cursor = 0

    def compose(self) -> ComposeResult:
        yield Static(classes="question")
        for _ in range(self.MAX_CHOICES):
            yield HorizontalGroup(Static(classes="key"), Static(classes="text"), classes="choice")

    def set_question(self, question: Question, selected_value: object) -> None:
        self._choices = question.choices
        heading = style_text(question.text, "bold $text-accent")
        note = dim_text(question.note) if question.note else None
        self.query_one(".question", Static).update(join_lines(heading, note))
        rows = list(self.query(".choice"))
        for index, row in enumerate(rows):
            row.display = index < len(self._choices)
        for row, choice in zip(rows, self._choices, strict=False):
            description = dim_text(choice.description) if choice.description else None
            text = join_lines(style_text(choice.label, "bold"), description)
            row.query_one(".key", Static).update(style_text(choice.key, KEY_STYLE))
            row.query_one(".text", Static).update(text)
        self._move_cursor([choice.value for choice in self._choices].index(selected_value))

    def _move_cursor(self, cursor: int) -> None:
        self._cursor = cursor
        for index, row in enumerate(self.query(".choice")):
            row.set_class(index == cursor, "-selected")

    def action_move(self, step: int) -> None:
        self._move_cursor((self._cursor + step) % len(self._choices))

    def action_choose(self) -> None:
        self.post_message(self.Chosen(self._choices[self._cursor].value))

    def on_key(self, event: events.Key) -> None:
        for choice in self._choices:
            if choice.key == event.key:
                event.stop()
                self.post_message(self.Chosen(choice.value))

    def on_click(self, event: events.Click) -> None:
        for row, choice in zip(self.query(".choice"), self._choices, strict=False):
            if row.region.contains(event.screen_x, event.screen_y):
                self.post_message(self.Chosen(choice.value))
