"""The Me tab: a list of the user's settings."""

from collections.abc import Sequence
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.content import Content

from commonfinder.plugin import MAX_NAME_LENGTH

from ..content import dim_text, format_hint, style_text
from ..questions import CONSENT_QUESTIONS
from ..screens import profile_files
from ..screens.attributes import create_attributes_dialog
from ..screens.choice import ChoiceDialog
from ..screens.dialog import ConfirmDialog, Field, FormDialog
from ..screens.hidden import HiddenScreen
from ..screens.reachability import ask_reachability
from ..screens.text import TextScreen
from ..visibility import describe_visibility
from ..widgets.table import Column
from ..widgets.toggle import render_switch
from .base import ListTab
from .me_rows import SettingRow, build_setting_rows, describe_unacknowledged

_PROFILE_FILE_ACTIONS = ("backup", "rekey")
_CONSENT_FIELDS = ("consent", "name_searchable", "unacknowledged")


class MeTab(ListTab[SettingRow]):
    TITLE = "Me"
    COLUMNS = (Column("", 34), Column("", 20, flex=1))
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "change", "Change"),
        Binding("n", "rename", tooltip="Change your name", show=False),
        Binding("a", "edit_attributes", tooltip="Change your details for searches", show=False),
        Binding("m", "choose_reachability", tooltip="Choose a mailbox or Matrix", show=False),
        Binding("w", "show_visibility", tooltip="See who can see what", show=False),
        Binding("h", "show_hidden", tooltip="See blocked and dismissed people", show=False),
        Binding("y", "copy_id", tooltip="Copy your id", show=False),
        Binding("b", "backup", tooltip="Back up your profile", show=False),
        Binding("p", "rekey", tooltip="Change your passphrase", show=False),
        Binding("e", "export", tooltip="Export your data", show=False),
        Binding("f", "finish_recovery", tooltip="Finish restoring a backup", show=False),
        Binding("d", "screen.diagnostics", tooltip="Show diagnostics", show=False),
    ]

    def get_rows(self) -> Sequence[SettingRow]:
        return build_setting_rows(self.view, bool(self.session.demo))

    def get_row_key(self, row: SettingRow) -> str:
        return row.action

    def render_cells(self, row: SettingRow) -> Sequence[Content]:
        if isinstance(row.value, bool):
            return style_text(row.title), render_switch(row.value)
        value = style_text(row.value, "$text-warning") if row.is_warning else dim_text(row.value)
        return style_text(row.title), value

    def render_summary(self) -> Content:
        if warning := describe_unacknowledged(self.view):
            return style_text(warning, "$text-warning")
        return format_hint("Your settings. `Enter` changes the selected one.")

    def render_details(self, row: SettingRow) -> Content:
        return self.join_details(row.title.strip(), Content(), row.description)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "finish_recovery":
            return self.view.recovering
        return not (self.session.demo and action in _PROFILE_FILE_ACTIONS)

    async def run_default_action(self) -> None:
        await self.action_change()

    async def action_change(self) -> None:
        if row := self.table.current_row:
            await self.run_action(row.action)

    async def action_toggle_consent(self, setting: str) -> None:
        change = self.client.set_consent(**{setting: not getattr(self.view.consent, setting)})
        await self.session.apply_change(change, fields=_CONSENT_FIELDS)

    async def action_toggle_name_searchable(self) -> None:
        change = self.client.set_name_searchable(not self.view.name_searchable)
        await self.session.apply_change(change, fields=_CONSENT_FIELDS)

    @work
    async def action_choose_threshold(self) -> None:
        question = CONSENT_QUESTIONS["min_mutual_friends"]
        dialog = ChoiceDialog(question, self.view.consent.min_mutual_friends)
        if count := await self.app.push_screen_wait(dialog):
            change = self.client.set_consent(min_mutual_friends=count)
            await self.session.apply_change(change, fields=_CONSENT_FIELDS)

    @work
    async def action_choose_reachability(self) -> None:
        await ask_reachability(self.session)

    def action_finish_recovery(self) -> None:
        async def finish_recovery() -> None:
            await self.session.apply_change(self.client.finish_recovery())

        description = (
            "Anyone you blocked or removed after making the backup may be a friend again, and"
            " settings you turned off since may be on. Check Friends and Me first."
        )
        dialog = ConfirmDialog("Stop waiting for your friends?", description, "Finish")
        self.confirm_action(dialog, finish_recovery)

    def action_rename(self) -> None:
        async def save_name(name: str) -> str:
            await self.session.commit_change(self.client.set_name(name), ["name"])
            return f"Your name is now {self.view.name}."

        field = Field("Name", self.view.name, max_length=MAX_NAME_LENGTH)
        description = "Your friends see it, and so does anyone to whom you are suggested."
        self.app.push_screen(FormDialog("Your name", description, [field], save_name))

    def action_edit_attributes(self) -> None:
        self.app.push_screen(create_attributes_dialog(self.session))

    def action_show_visibility(self) -> None:
        self.app.push_screen(TextScreen("Who can see what", describe_visibility(self.view.consent)))

    def action_show_hidden(self) -> None:
        self.app.push_screen(HiddenScreen(self.session))

    def action_copy_id(self) -> None:
        self.app.copy_to_clipboard(self.view.peer_id)
        self.app.notify("Copied your id, if your terminal allows it.")

    def action_backup(self) -> None:
        self.app.push_screen(profile_files.create_backup_dialog(self.session))

    def action_rekey(self) -> None:
        self.app.push_screen(profile_files.create_rekey_dialog(self.session))

    def action_export(self) -> None:
        self.app.push_screen(profile_files.create_export_dialog(self.session))
