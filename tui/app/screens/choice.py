"""A dialog that asks one question."""

from typing import Any, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen

from ..widgets.choice_list import ChoiceList, Question
from .dialog import DialogBody


class ChoiceDialog(ModalScreen[Any]):
    """Its result is the chosen value, or None if cancelled."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Cancel")]

    def __init__(self, question: Question, selected_value: object) -> None:
        super().__init__()
        self._question, self._selected_value = question, selected_value

    def compose(self) -> ComposeResult:
        with DialogBody(classes="dialog") as box:
            box.border_subtitle = "Enter chooses · Esc leaves it for now"
            yield ChoiceList()

    def on_mount(self) -> None:
        self.query_one(ChoiceList).set_question(self._question, self._selected_value)

    @on(ChoiceList.Chosen)
    def _handle_chosen(self, event: ChoiceList.Chosen) -> None:
        if self.is_active:
            self.dismiss(event.value)
