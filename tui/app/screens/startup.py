"""The base class of the screens that collect credentials before a profile is open."""

import asyncio
from dataclasses import dataclass, field

from textual.content import Content

from commonfinder.plugin import Consent

from ..content import dim_text, join_lines, style_text, update_static
from ..widgets.toggle import Toggle
from .dialog import FormScreen

REMEMBER_LABEL = "Remember it on this computer"
BANNER = join_lines(
    Content.assemble(("●", "$accent"), dim_text(" ── "), ("●", "$primary"), dim_text(" ── "), "○"),
    style_text("CommonFinder", "bold $text-primary"),
    dim_text("People you may know, with no server in between"),
)


@dataclass(frozen=True)
class Credentials:
    passphrase: str | None = field(repr=False)
    remember: bool = False
    name: str | None = None
    """`name` and `consent` are set only when creating a profile."""
    consent: Consent | None = None


class StartupScreen(FormScreen[None]):
    def __init__(self, can_remember: bool) -> None:
        super().__init__()
        self.can_remember = can_remember
        self.submissions: asyncio.Queue[Credentials] = asyncio.Queue()
        self.is_busy = False

    @property
    def should_remember(self) -> bool:
        return any(toggle.value for toggle in self.query(Toggle))

    def submit_credentials(self, credentials: Credentials, activity: str) -> None:
        if not self.is_busy:
            self.is_busy = True
            self.show_status(dim_text(activity))
            self.submissions.put_nowait(credentials)

    def show_error(self, reason: str) -> None:
        self.is_busy = False
        self.show_status(style_text(reason, "$text-error"))

    def show_status(self, content: Content) -> None:
        update_static(self, "#status", content)
