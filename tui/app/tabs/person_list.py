"""The base class of the tabs that list people and have a filter."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input

from commonfinder.plugin import fold_text, short_id

from ... import wording
from ..content import dim_text, format_notice
from ..session import Session
from .base import ListTab


class Person(Protocol):
    @property
    def peer_id(self) -> str: ...

    @property
    def name(self) -> str: ...


def _render_no_match() -> Content:
    return format_notice("Nobody matches that filter", "Press `Esc` to clear it.")


class PersonListTab[Row: Person](ListTab[Row]):
    BINDINGS: ClassVar[list[BindingType]] = [
        # Without priority, characters typed right after these keys would reach the wrong widget.
        Binding("slash", "filter", "Filter", show=False, priority=True),
        Binding("enter", "submit_filter", show=False, priority=True),
        Binding("escape", "clear", "Clear"),
        Binding("down", "focus_table", show=False),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._filter = Input(placeholder="/ filters by name", id="filter", compact=True)
        self._filter.cursor_blink = False
        self._filter_index: list[tuple[str, str]] = []
        self._filter_index_key: object = None

    def get_row_key(self, row: Row) -> str:
        return row.peer_id

    def get_label(self, row: Row) -> str:
        return self.view.get_label(row.peer_id, row.name)

    def get_filter_text(self, row: Row) -> str:
        """Return the text that the filter matches against."""
        return f"{self.get_label(row)} {row.name}"

    def format_details(self, row: Row, *parts: Content | str | None) -> Content:
        labelled_id = dim_text(f"{wording.PEER_ID}: {short_id(row.peer_id)}")
        return self.join_details(self.get_label(row), labelled_id, *parts)

    def compose_summary(self) -> ComposeResult:
        yield from super().compose_summary()
        yield self._filter

    def update_view(self) -> None:
        all_rows, query = self.get_rows(), self._filter.value.strip()
        self.set_class(not all_rows and not query, "-no-data")
        if not query:
            self.show_rows(all_rows, self.render_summary(), self.render_empty_state)
            return
        rows = self._filter_rows(all_rows, query)
        summary = dim_text(f"{len(rows):,} of {len(all_rows):,} match the filter")
        self.show_rows(rows, summary, _render_no_match)

    def _filter_rows(self, rows: Sequence[Row], query: str) -> list[Row]:
        if self._filter_index_key != (cache_key := (rows, self.view.labels)):
            self._filter_index_key = cache_key
            names = (fold_text(self.get_filter_text(row)) for row in rows)
            ids = (f" {row.peer_id} {short_id(row.peer_id)}".lower() for row in rows)
            self._filter_index = list(zip(names, ids, strict=True))
        if not (folded_query := fold_text(query)):  # Some letters have no transliteration.
            return [row for row in rows if query in self.get_filter_text(row)]
        # Ids are random, so a substring or a short prefix would match by chance.
        id_prefix = f" {query.lower()}" if len(query) > 3 else "\n"
        entries = zip(rows, self._filter_index, strict=True)
        return [row for row, (names, ids) in entries if folded_query in names or id_prefix in ids]

    def select_row(self, peer_id: str) -> None:
        self._filter.value = ""
        self.update_view()
        self.table.select_row(peer_id)
        self.table.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "submit_filter":
            return self._filter.has_focus
        if action == "clear":
            return self._filter.has_focus or bool(self._filter.value)
        return super().check_action(action, parameters)

    @on(Input.Changed, "#filter")
    def _handle_filter_changed(self) -> None:
        self.update_view()

    def action_submit_filter(self) -> None:
        self.action_focus_table()

    def action_focus_table(self) -> None:
        self.screen.set_focus(self.table)

    def action_filter(self) -> None:
        if not self.has_class("-no-data"):
            self.screen.set_focus(self._filter)

    def action_clear(self) -> None:
        self._filter.value = ""
        self.table.focus()
        self.refresh_bindings()
