"""The questions that are asked once the profile is open. Each function must run in a worker."""

from .questions import NAME_SEARCHABLE_QUESTION
from .screens.attributes import create_attributes_dialog
from .screens.choice import ChoiceDialog
from .screens.reachability import ask_reachability
from .session import Session


async def set_up_new_profile(session: Session) -> None:
    if session.view.consent.searchable:
        await session.app.push_screen_wait(create_attributes_dialog(session))
    await ask_reachability(session)


async def ask_name_searchable(session: Session) -> None:
    """Ask a user who turned `searchable` on when it covered only attributes."""
    note = "You agreed to be found by your details. Searches can now match names as well."
    dialog = ChoiceDialog(NAME_SEARCHABLE_QUESTION._replace(note=note), False)
    if (answer := await session.app.push_screen_wait(dialog)) is not None:
        await session.apply_change(session.client.set_name_searchable(answer))
