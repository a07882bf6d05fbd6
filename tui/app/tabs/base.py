"""Base classes for tabs. Each tab is a table with a summary line and a details panel."""

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.containers import Container, Horizontal, Vertical
from textual.content import Content
from textual.widgets import Static

from ..content import join_lines, style_text, update_static
from ..screens.dialog import ConfirmDialog
from ..session import Session
from ..widgets.table import Column, Table


class ListTab[Row](Vertical):
    TITLE: ClassVar[str]
    COLUMNS: ClassVar[Sequence[Column]]
    ROW_ACTIONS: ClassVar[Sequence[str]] = ()
    """The actions that require a selected row."""

    def __init__(self, session: Session) -> None:
        super().__init__(id=self.TITLE.lower())
        self.session, self.client, self.view = session, session.client, session.view
        self.table = Table[Row](self.COLUMNS, self.render_cells, self.get_row_key)
        self._enabled_actions: list[str] = []

    def get_rows(self) -> Sequence[Row]:
        raise NotImplementedError

    def get_row_key(self, row: Row) -> str:
        """Return the identity of `row`, which the cursor follows when the rows change."""
        raise NotImplementedError

    def render_cells(self, row: Row) -> Sequence[Content]:
        raise NotImplementedError

    def render_summary(self) -> Content:
        raise NotImplementedError

    def render_details(self, row: Row) -> Content:
        raise NotImplementedError

    def render_empty_state(self) -> Content:
        """Explain why the list is empty and what the user can do next."""
        raise NotImplementedError

    def is_action_enabled(self, action: str, row: Row) -> bool:
        return True

    @property
    def is_wide(self) -> bool:
        return self.screen.has_class("-wide")

    def join_details(self, title: str, subtitle: Content, *parts: Content | str | None) -> Content:
        """Put `parts` under a heading. The narrow layout omits blank lines."""
        heading = style_text(title, "bold $text-primary")
        if self.is_wide:
            return join_lines(heading, subtitle or None, "", *parts)
        return join_lines(Content.assemble(heading, "  ", subtitle), *filter(None, parts))

    def compose_top(self) -> ComposeResult:
        yield from ()

    def compose_summary(self) -> ComposeResult:
        yield Static(id="summary")

    def compose(self) -> ComposeResult:
        yield from self.compose_top()
        with Horizontal(classes="summary"):
            yield from self.compose_summary()
        with Container(classes="body"):
            with Container(classes="list"):
                yield self.table
                yield Static(id="empty")
            yield Static(id="details")

    def focus_default(self) -> None:
        self.screen.set_focus(self.table, scroll_visible=False)

    def update_view(self) -> None:
        """Update the widgets from `self.view`."""
        self.show_rows(self.get_rows(), self.render_summary(), self.render_empty_state)

    def show_rows(
        self, rows: Sequence[Row], summary: Content, render_empty_state: Callable[[], Content]
    ) -> None:
        self.table.set_rows(rows)
        self.set_class(not rows, "-empty")
        update_static(self, "#summary", summary, layout=False)
        if not rows:
            update_static(self, "#empty", render_empty_state())
        self.update_details()

    @on(Table.CursorMoved)
    def update_details(self) -> None:
        row = self.table.current_row
        details = self.render_details(row) if row else Content()
        update_static(self, "#details", details, layout=False)
        enabled = [name for name in self.ROW_ACTIONS if row and self.is_action_enabled(name, row)]
        if enabled != self._enabled_actions:
            self._enabled_actions = enabled
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action not in self.ROW_ACTIONS or action in self._enabled_actions

    @on(Table.RowSelected)
    async def _handle_row_selected(self) -> None:
        await self.run_default_action()

    async def run_default_action(self) -> None:
        """Handle Enter or a double click by running the first enabled action."""
        if self._enabled_actions:
            await self.run_action(self._enabled_actions[0])

    def confirm_action(self, dialog: ConfirmDialog, action: Callable[[], Awaitable[None]]) -> None:
        async def handle_result(confirmed: bool | None) -> None:
            if confirmed:
                await action()

        self.app.push_screen(dialog, handle_result)
