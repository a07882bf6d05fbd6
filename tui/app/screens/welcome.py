"""The first-run screen, which collects a name, a passphrase and the consent settings."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalGroup
from textual.content import Content
from textual.widgets import Button, Input, Static

from commonfinder.plugin import MAX_NAME_LENGTH, Consent, InvalidInputError, clean_name

from ..content import format_error, format_hint, style_text, update_static
from ..questions import CONSENT_QUESTIONS
from ..widgets.choice_list import ChoiceList
from ..widgets.toggle import Toggle
from .dialog import DialogBody, Field, FormDialog
from .passphrase import CONFIRMATION_FIELD, NewPassphraseValidator
from .profile_files import DEFAULT_BACKUP_PATH, resolve_path
from .startup import BANNER, REMEMBER_LABEL, Credentials, StartupScreen

_QUESTION_ORDER = ("discoverable", "introducer", "searchable", "min_mutual_friends", "public")

type RestoreFunction = Callable[[Path, str], Awaitable[None]]


class WelcomeScreen(StartupScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back"),
        Binding("ctrl+r", "restore", "Restore a backup"),
    ]

    def __init__(self, can_remember: bool, restore_backup: RestoreFunction) -> None:
        super().__init__(can_remember)
        self._restore_backup = restore_backup
        self._validator = NewPassphraseValidator()
        self._answers: dict[str, Any] = {}
        self._setting: str | None = None
        """The consent setting being asked, or None during the name and passphrase step."""

    def compose(self) -> ComposeResult:
        with DialogBody(classes="dialog"):
            yield Static(BANNER, classes="banner")
            with VerticalGroup(id="identity"):
                label = "Your name, as friends know it"
                yield from Field(label, max_length=MAX_NAME_LENGTH).compose()
                label = "A passphrase to lock your profile. Nobody can recover it."
                yield from Field(label, password=True).compose()
                yield from CONFIRMATION_FIELD.compose()
                if self.can_remember:
                    yield Toggle(REMEMBER_LABEL, False)
            yield ChoiceList()
            yield Static(id="status")
            with Horizontal(classes="buttons"):
                yield Static(id="keys")
                yield Button("Continue", "primary", id="continue", compact=True)
                yield Button("Restore a backup (Ctrl+R)", id="restore", compact=True)

    def on_mount(self) -> None:
        self._show_step(None)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        # During a question, the arrow keys and Enter belong to the choice list.
        return action == "back" if self._setting else action != "back"

    def _show_step(self, setting: str | None) -> None:
        self._setting = setting
        self.set_class(setting is not None, "-question-step")
        step = _QUESTION_ORDER.index(setting) + 2 if setting else 1
        self.query_one(DialogBody).border_subtitle = f"Step {step} of {len(_QUESTION_ORDER) + 1}"
        hint = "You can change this later. `Esc` goes back." if setting else "`Ctrl+Q` quits"
        update_static(self, "#keys", format_hint(hint))
        if setting is None:
            self.set_focus(self.query(Input).first())
            return
        # The default is selected, so that an accidental Enter grants no consent.
        choice_list = self.query_one(ChoiceList)
        choice_list.set_question(CONSENT_QUESTIONS[setting], getattr(Consent(), setting))
        self.set_focus(choice_list)

    @on(Input.Submitted)
    @on(Button.Pressed, "#continue")
    async def _submit_identity(self) -> None:
        name, passphrase, confirmation = self.query(Input)
        try:
            clean_name(name.value)
        except InvalidInputError as error:
            self.show_status(style_text(format_error(error), "$text-error"))
            name.focus()
            return
        try:
            values = passphrase.value, confirmation.value, name.value
            await asyncio.to_thread(self._validator.validate, *values)
        except InvalidInputError as error:
            self.show_status(style_text(format_error(error), "$text-error"))
            if not passphrase.value or passphrase.value != confirmation.value:
                passphrase.value = confirmation.value = ""
                passphrase.focus()
            return
        self.show_status(Content())
        self._show_step(_QUESTION_ORDER[0])

    @on(ChoiceList.Chosen)
    def _record_answer(self, event: ChoiceList.Chosen) -> None:
        if self._setting is None or self.is_busy:
            return
        if type(event.value) is not type(getattr(Consent(), self._setting)):
            return  # a key that was typed for the previous question
        self._answers[self._setting] = event.value
        if self._setting != _QUESTION_ORDER[-1]:
            self._show_step(_QUESTION_ORDER[_QUESTION_ORDER.index(self._setting) + 1])
            return
        name, passphrase, _ = (field.value for field in self.query(Input))
        credentials = Credentials(passphrase, self.should_remember, name, Consent(**self._answers))
        self.submit_credentials(credentials, "Making your profile…")

    def action_back(self) -> None:
        if self._setting and not self.is_busy:
            index = _QUESTION_ORDER.index(self._setting)
            self._show_step(_QUESTION_ORDER[index - 1] if index else None)

    @on(Button.Pressed, "#restore")
    def action_restore(self) -> None:
        async def restore_profile(path: str, passphrase: str) -> None:
            if not passphrase:
                raise InvalidInputError("enter the backup's passphrase")
            await self._restore_backup(resolve_path(path), passphrase)
            credentials = Credentials(passphrase, self.should_remember)
            self.submit_credentials(credentials, "Opening your profile…")

        fields = Field("File", DEFAULT_BACKUP_PATH), Field("Its passphrase", password=True)
        description = "Your profile gets the backup's passphrase. Stop using any other copy of it."
        dialog = FormDialog("Restore a backup", description, fields, restore_profile, "Restore")
        self.app.push_screen(dialog)
