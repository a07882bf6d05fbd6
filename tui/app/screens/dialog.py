"""Dialog base classes, a confirmation dialog and a form dialog."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Literal

from textual import on, work
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widgets import Button, Input, Static

from commonfinder.plugin import CommonFinderError

from ..content import dim_text, format_error, style_text

type Variant = Literal["primary", "error"]

PRIVATE_LABEL = "Private friendship: left out of suggestions and searches"


@dataclass(frozen=True)
class Field:
    label: str
    value: str = ""
    placeholder: str = ""
    password: bool = False
    max_length: int = 0

    def compose(self) -> ComposeResult:
        yield Static(dim_text(self.label), classes="label")
        value, limit = self.value, self.max_length
        yield Input(value, self.placeholder, password=self.password, max_length=limit, compact=True)


class FormScreen[Result](Screen[Result]):
    """A screen that moves the focus between inputs with priority bindings.

    Textual forwards a key before the previous key is handled. Without priority, a passphrase
    typed quickly would appear in the previous, unmasked input.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", show=False, priority=True),
        Binding("shift+tab", "app.focus_previous", show=False, priority=True),
        Binding("down", "move_focus(1)", show=False, priority=True),
        Binding("up", "move_focus(-1)", show=False, priority=True),
        Binding("enter", "next_field", show=False, priority=True),
    ]

    def action_move_focus(self, step: int) -> None:
        if step > 0:
            self.focus_next()
        else:
            self.focus_previous()

    def action_next_field(self) -> None:
        for field, next_field in pairwise(self.query(Input)):
            if field is self.focused:
                self.set_focus(next_field)
                return
        raise SkipAction


class Dialog(FormScreen[bool], ModalScreen[bool]):
    """A modal dialog. Its result is True if submitted and False if cancelled."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel", "Cancel")]
    variant: Variant = "primary"

    def __init__(self, heading: str, description: str, submit_label: str) -> None:
        super().__init__()
        self._heading, self._description, self._submit_label = heading, description, submit_label

    def compose_body(self) -> ComposeResult:
        yield from ()

    async def submit(self) -> str | None:
        """Apply the input and return a notification. `CommonFinderError` keeps the dialog open."""
        return None

    def compose(self) -> ComposeResult:
        with DialogBody(classes="dialog") as box:
            box.border_title = style_text(self._heading)
            yield Static(style_text(self._description))
            yield from self.compose_body()
            yield Static(id="status")
            with Horizontal(classes="buttons"):
                yield Button("Cancel", id="cancel", compact=True)
                yield Button(self._submit_label, self.variant, id="submit", compact=True)

    @on(Button.Pressed, "#cancel")
    def action_cancel(self) -> None:
        if self.is_active:
            self.dismiss(False)

    @on(Input.Submitted)
    @on(Button.Pressed, "#submit")
    def action_submit(self) -> None:
        if not self.has_class("-busy"):
            self.add_class("-busy")
            self._run_submit()

    @work
    async def _run_submit(self) -> None:
        status = self.query_one("#status", Static)
        status.update(dim_text("Working…"))
        try:
            message = await self.submit()
        except CommonFinderError as error:
            status.update(style_text(format_error(error), "$text-error"))
            self.remove_class("-busy")
            return
        if message:
            self.app.notify(message)
        if self.is_active:
            self.dismiss(True)


class DialogBody(VerticalScroll, can_focus=False, inherit_bindings=False):
    """Scrolls to the focused widget and leaves the arrow key bindings to the screen."""


class ConfirmDialog(Dialog):
    AUTO_FOCUS = "#cancel"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "submit", "Yes"),
        Binding("n", "cancel", "No"),
        Binding("left,right", "app.focus_next", show=False),
    ]

    def __init__(
        self, question: str, description: str, submit_label: str, variant: Variant = "error"
    ) -> None:
        super().__init__(question, description, f"{submit_label} (y)")
        self.variant = variant


class FormDialog(Dialog):
    def __init__(
        self,
        heading: str,
        description: str,
        fields: Sequence[Field],
        on_submit: Callable[..., Awaitable[str | None]],
        submit_label: str = "Save",
    ) -> None:
        super().__init__(heading, description, submit_label)
        self._fields, self._on_submit = fields, on_submit

    def compose_body(self) -> ComposeResult:
        for field in self._fields:
            yield from field.compose()

    async def submit(self) -> str | None:
        return await self._on_submit(*(field.value for field in self.query(Input)))
