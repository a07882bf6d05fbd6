"""The dialogs that back up, re-encrypt and export the profile."""

import asyncio
import os
from pathlib import Path

from commonfinder.plugin import InvalidInputError

from ...client.paths import write_export
from ..session import Session
from .dialog import Field, FormDialog
from .passphrase import CONFIRMATION_FIELD, NewPassphraseValidator

DEFAULT_BACKUP_PATH = "~/commonfinder.backup"


def resolve_path(path: str) -> Path:
    # The peer may run in another process with a different working directory.
    return Path(os.path.expanduser(path.strip())).absolute()


class _PassphraseForm:
    """The fields for the current passphrase and a new one."""

    def __init__(self, session: Session, new_label: str) -> None:
        self._view, self._validator = session.view, NewPassphraseValidator()
        current_field = Field("Current passphrase", password=True)
        self.fields = current_field, Field(new_label, password=True), CONFIRMATION_FIELD

    async def validate(self, current: str, new: str, confirmation: str) -> None:
        if not current:
            raise InvalidInputError("enter your current passphrase")
        await asyncio.to_thread(self._validator.validate, new, confirmation, self._view.name)


def create_backup_dialog(session: Session) -> FormDialog:
    form = _PassphraseForm(session, "Passphrase for the backup")

    async def save_backup(path: str, current: str, passphrase: str, confirmation: str) -> str:
        await form.validate(current, passphrase, confirmation)
        path = str(resolve_path(path))
        await session.client.backup(path, passphrase=passphrase, current_passphrase=current)
        return f"Backed up to {path}."

    fields = [Field("File", DEFAULT_BACKUP_PATH), *form.fields]
    description = "A locked copy of your profile, to restore on another computer."
    return FormDialog("Back up", description, fields, save_backup, "Back up")


def create_rekey_dialog(session: Session) -> FormDialog:
    form = _PassphraseForm(session, "New passphrase")

    async def save_passphrase(current: str, passphrase: str, confirmation: str) -> str:
        await form.validate(current, passphrase, confirmation)
        await session.client.change_passphrase(passphrase, current_passphrase=current)
        await asyncio.to_thread(session.on_passphrase_changed, passphrase)
        return "Changed your passphrase."

    description = "Nobody can recover it for you. Old backups keep their own."
    return FormDialog("Change passphrase", description, form.fields, save_passphrase, "Change")


def create_export_dialog(session: Session) -> FormDialog:
    async def save_export(path: str) -> str:
        data = await session.client.export()
        try:
            await asyncio.to_thread(write_export, resolve_path(path), data)
        except OSError as error:
            raise InvalidInputError(f"cannot write there: {error.strerror}") from None
        return f"Exported to {resolve_path(path)}."

    description = "Your own data as a JSON file. It is not locked, and it lists your friends."
    fields = [Field("File", "~/commonfinder.json")]
    return FormDialog("Export", description, fields, save_export, "Export")
