"""The diagnostics screen: the peer's id, addresses and traffic, and the quality of estimates."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Static

from ... import wording
from ...formatting import format_byte_count
from ..content import dim_text, join_lines, style_text, update_static
from ..session import Session
from ..tabs.estimates import EstimatesTab
from ..widgets.key_bar import KeyBar


class DiagnosticsScreen(Screen[None]):
    AUTO_FOCUS = "Table"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Back")]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._view, self._estimates = session.view, EstimatesTab(session)

    def compose(self) -> ComposeResult:
        yield Static(style_text("Diagnostics", "bold $text-primary"), id="heading")
        yield Static(id="network-fields")
        yield self._estimates
        yield KeyBar()

    def on_mount(self) -> None:
        self.update_view()

    def update_view(self) -> None:
        update_static(self, "#network-fields", self._render_network_fields())
        self._estimates.update_view()

    def _render_network_fields(self) -> Content:
        view = self._view
        received, sent = map(format_byte_count, (view.bytes_received, view.bytes_sent))
        addresses = [address.removesuffix(f"/p2p/{view.peer_id}") for address in view.addresses]
        fields = [
            (wording.PEER_ID, view.peer_id),
            ("Network", ", ".join(addresses) or "no address while offline"),
            *(("Mailbox", f"{each.address} {each.error}") for each in view.mailboxes),
            ("Traffic", f"{received} in, {sent} out, since opening"),
        ]
        return join_lines(*(dim_text(f"{name:<9}") + style_text(value) for name, value in fields))
