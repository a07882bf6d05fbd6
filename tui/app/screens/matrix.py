"""The dialogs that log in to Matrix, choose the contacts that take part, and log out.

Only `ask_matrix_login` and `ask_matrix_logout` require the `matrix` extra, when they are called.
"""

from collections.abc import Mapping

from textual.app import ComposeResult
from textual.widgets import SelectionList

from commonfinder.extras import describe_missing_extra, is_extra_installed

from ...client.addresses import get_matrix_status
from ..content import style_text
from ..session import Session
from ..widgets.toggle import Toggle
from .dialog import Dialog, Field, FormDialog

_LOGIN_FIELDS = (
    Field("Your Matrix address", placeholder="@ann:example.org"),
    Field("Its password, which is not stored", password=True),
    Field("Server, only if it is not found by itself", placeholder="https://matrix.example.org"),
)


class ContactsDialog(Dialog):
    def __init__(
        self, session: Session, contacts: Mapping[str, bool], passphrase: str | None
    ) -> None:
        description = (
            "Who may take part? Each one you choose can tell that you use CommonFinder, and becomes"
            " your friend here if they choose you too. Space selects, and Tab moves on."
        )
        super().__init__("Your Matrix contacts", description, "Save")
        self._session, self._contacts, self._passphrase = session, contacts, passphrase

    def compose_body(self) -> ComposeResult:
        yield Toggle("Everyone I chat with directly, now and later", False)
        options = ((style_text(key), key, is_chosen) for key, is_chosen in self._contacts.items())
        yield SelectionList(*options, compact=True)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return not (isinstance(self.focused, SelectionList) and action == "move_focus")

    async def submit(self) -> str:
        from commonfinder.matrix import choose_contacts

        accounts = None if self.query_one(Toggle).value else self.query_one(SelectionList).selected
        change = choose_contacts(self._session.client, accounts, passphrase=self._passphrase)
        await self._session.commit_change(change)
        return "Saved your Matrix contacts."


def _get_passphrase_fields(session: Session) -> list[Field]:
    """A peer in another process gives out the access token only for the passphrase."""
    return [Field("Your CommonFinder passphrase", password=True)] if session.is_remote else []


def _require_extra(session: Session) -> bool:
    if not (is_installed := is_extra_installed("matrix")):
        message = f"{describe_missing_extra('matrix', 'Logging in to Matrix')}."
        session.app.notify(message, severity="warning", timeout=20)
    return is_installed


async def ask_matrix_login(session: Session) -> bool:
    """Log in unless the stored login works, then choose contacts. Must run in a worker."""
    if not _require_extra(session):
        return False
    from commonfinder.matrix import list_direct_contacts

    from ...client.matrix_setup import log_in_to_matrix

    contacts: dict[str, bool] = {}
    profile_passphrase: str | None = None

    async def log_in(
        user_id: str, password: str, server: str, passphrase: str | None = None
    ) -> None:
        nonlocal contacts, profile_passphrase
        credentials = user_id.strip(), password, server.strip() or None, passphrase
        contacts = await session.commit_change(log_in_to_matrix(session.client, *credentials))
        profile_passphrase = passphrase

    async def fetch_contacts(passphrase: str | None = None) -> None:
        nonlocal contacts, profile_passphrase
        contacts = await list_direct_contacts(session.client, passphrase=passphrase)
        profile_passphrase = passphrase

    fields = _get_passphrase_fields(session)
    if (status := get_matrix_status(session.view.preferences)) and not status.get("error"):
        description = f"You are logged in as {status['user_id']}."
        dialog = FormDialog("Matrix", description, fields, fetch_contacts, "Choose contacts")
    else:
        description = "This adds CommonFinder as a device of your Matrix account."
        fields = [*_LOGIN_FIELDS, *fields]
        dialog = FormDialog("Log in to Matrix", description, fields, log_in, "Log in")
    if not await session.app.push_screen_wait(dialog):
        return False
    await session.app.push_screen_wait(ContactsDialog(session, contacts, profile_passphrase))
    return True


async def ask_matrix_logout(session: Session) -> bool:
    """Return whether the user is logged out afterwards. Must run in a worker."""
    if not get_matrix_status(session.view.preferences):
        return True
    if not _require_extra(session):
        return False
    from commonfinder.matrix import log_out

    async def submit_logout(passphrase: str | None = None) -> str:
        await session.commit_change(log_out(session.client, passphrase=passphrase))
        return "Logged out of Matrix."

    description = "Friendships with your Matrix contacts pause until you log in again."
    fields = _get_passphrase_fields(session)
    dialog = FormDialog("Log out of Matrix?", description, fields, submit_logout, "Log out")
    return await session.app.push_screen_wait(dialog)
