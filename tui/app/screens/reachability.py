"""The dialogs that choose how friends reach the user while the app is closed."""

from ...client.addresses import ensure_network
from ..questions import REACHABILITY_QUESTION
from ..session import Session
from .choice import ChoiceDialog
from .dialog import Field, FormDialog
from .join import JoinDialog
from .matrix import ask_matrix_login, ask_matrix_logout


def _create_mailbox_dialog(session: Session) -> FormDialog:
    displayed_addresses = [mailbox.address for mailbox in session.view.mailboxes]

    async def save_mailboxes(text: str) -> str | None:
        if text.split() == displayed_addresses:
            return None  # saving them would drop the admission tokens, which are not displayed
        await session.connection_attempt_done.wait()
        await ensure_network(session.client)
        await session.commit_change(session.client.set_mailboxes(text.split()))
        return "Saved. The top line warns you if a mailbox does not answer."

    description = (
        "A mailbox is a computer that stays on and holds your messages, without being able to read"
        " them. A friend can run one with “commonfinder serve --mailbox”."
    )
    label = "Its address, as its owner gave it to you"
    field = Field(label, " ".join(displayed_addresses), "/ip4/…/p2p/…")
    return FormDialog("Your mailbox", description, [field], save_mailboxes)


async def ask_reachability(session: Session) -> None:
    """Ask until a choice is applied or the question is cancelled. Must run in a worker."""
    show_dialog = session.app.push_screen_wait
    choice: str | None = "mailbox" if session.view.mailboxes else "invite"
    while choice := await show_dialog(ChoiceDialog(REACHABILITY_QUESTION, choice)):
        match choice:
            case "invite":
                is_applied = await show_dialog(JoinDialog(session))
            case "mailbox":
                is_applied = await show_dialog(_create_mailbox_dialog(session))
            case "matrix":
                is_applied = await ask_matrix_login(session)
            case _:
                if is_applied := await ask_matrix_logout(session):
                    await session.apply_change(session.client.set_mailboxes([]))
        if is_applied:
            return
