"""The status bar, which shows the user's name and the connection state."""

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from ...formatting import format_count
from ..content import dim_text, format_hint, style_text, update_static
from ..view_model import ViewModel


def _render_network_status(view: ViewModel) -> Content:
    if view.connecting:
        return Content.assemble(("◌ Connecting…", "$text-warning"), dim_text(" showing saved data"))
    if not view.online:
        state = "○ Could not go online" if view.network_error else "○ Offline"
        return Content.assemble((state, "$text-error"), format_hint(" · `o` to connect"))
    if view.recovering:
        hint = format_hint(" · waiting for friends, see `5`")
        return Content.assemble(("◌ Restoring", "$text-warning"), hint)
    if any(mailbox.error for mailbox in view.mailboxes):
        return Content.assemble(
            ("● Mailbox not working", "$text-warning"), format_hint(" · see `5`")
        )
    friends = f" with {view.online_friend_count:,} of {format_count(len(view.friends), 'friend')}"
    detail = dim_text(friends if view.friends else "")
    return Content.assemble(("● Online", "$text-success"), detail)


class StatusBar(Horizontal):
    def compose(self) -> ComposeResult:
        yield Static(id="identity")
        yield Static(id="network")

    def update_view(self, view: ViewModel, is_demo: bool) -> None:
        badge = Content.assemble(" ", (" DEMO ", "bold $text-warning on $warning 20%"))
        title = Content.assemble(("CommonFinder", "bold $text-primary"), badge if is_demo else "")
        update_static(self, "#identity", Content.assemble(title, "  ", style_text(view.name)))
        update_static(self, "#network", _render_network_status(view))
