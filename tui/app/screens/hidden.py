"""The dialog that lists blocked and dismissed people and unhides them."""

from collections.abc import Sequence
from operator import attrgetter
from typing import ClassVar, NamedTuple

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from ..content import dim_text, format_hint, style_text, update_static
from ..session import HIDING_FIELDS, Session
from ..widgets.table import Column, Table


class HiddenPerson(NamedTuple):
    peer_id: str
    blocked: bool


class HiddenScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Close")]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        columns = Column("Name", 12, flex=1), Column("", 9)
        self.table = Table[HiddenPerson](columns, self._render_cells, attrgetter("peer_id"))

    def _render_cells(self, row: HiddenPerson) -> Sequence[Content]:
        state = style_text("blocked", "$text-error") if row.blocked else dim_text("dismissed")
        return style_text(self._session.view.get_label(row.peer_id), "bold"), state

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = "Hidden people"
            yield self.table
            yield Static(id="hint")

    def on_mount(self) -> None:
        self._update_view()

    def _update_view(self) -> None:
        view = self._session.view
        blocked = set(view.blocked)
        peer_ids = sorted(blocked.union(view.dismissed), key=view.get_label)
        self.table.set_rows([HiddenPerson(peer_id, peer_id in blocked) for peer_id in peer_ids])
        self.table.set_class(not peer_ids, "-empty")
        hint = "`Enter` brings the selected person back." if peer_ids else "You have hidden nobody."
        update_static(self, "#hint", format_hint(f"{hint} `Esc` closes."))

    @on(Table.RowSelected)
    async def _unhide_selected(self) -> None:
        if row := self.table.current_row:
            message = f"{self._session.view.get_label(row.peer_id)} is no longer hidden"
            self._session.discard_undo(row.peer_id)
            change = self._session.unhide_person(row.peer_id)
            await self._session.apply_change(change, message, fields=HIDING_FIELDS)
            self._update_view()
