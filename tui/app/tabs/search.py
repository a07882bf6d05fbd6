"""The Search tab: a text box above either the stored searches or the matches of one."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input

from commonfinder.plugin import CommonFinderError, Found, Match, UnnamedMatch

from ... import wording
from ...attributes import AttributeSyntaxError, parse_attribute_line
from ..content import (
    KEY_STYLE,
    dim_text,
    format_error,
    format_hint,
    format_notice,
    join_lines,
    style_text,
)
from ..screens.dialog import ConfirmDialog
from ..screens.request import RequestDialog
from ..session import Session
from ..widgets.chain import render_chain
from . import search_content
from .base import ListTab
from .search_content import AnyMatch

_MAX_NAMED_MATCHES = 20
_SEARCH_FIELDS = ("searches",)

type Row = Found | AnyMatch


class QueryInput(Input):
    passes_shortcuts = True
    """Whether the tab and help keys reach the screen while the input is empty."""

    def check_consume_key(self, key: str, character: str | None) -> bool:
        is_shortcut = character is not None and character in "12345?"
        if is_shortcut and self.passes_shortcuts and not self.value:
            return False
        return super().check_consume_key(key, character)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return bool(self.value) or action not in ("cursor_left", "cursor_right")

    def on_key(self, event: events.Key) -> None:
        if event.is_printable and not self.check_consume_key(event.key, event.character):
            event.prevent_default()


class SearchTab(ListTab[Row]):
    TITLE = "Search"
    COLUMNS = search_content.SEARCH_COLUMNS
    ROW_ACTIONS = ("open_search", "request", "reveal", "delete_search")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "request", "Request", tooltip="Send this person a friend request"),
        Binding("a", "reveal", "Ask who it is", tooltip="Ask an unnamed match who they are"),
        Binding("slash", "edit_query", "Search", tooltip="Search for someone", priority=True),
        Binding("enter", "start_search", show=False, priority=True),
        Binding("escape", "close_search", "Back"),
        Binding("escape", "focus_table", "Stop typing"),
        Binding("down", "focus_table", show=False),
        Binding("s", "stop_search", "Stop", tooltip="Stop waiting for answers to this search"),
        Binding("x", "delete_search", "Delete", tooltip="Delete this search and its results"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._query = QueryInput(placeholder="A name, or words such as: nurse in Oslo", id="query")
        self._query.cursor_blink = False
        self._search_id: str | None = None
        """The search whose matches are listed. None lists the searches."""
        self._error_message = ""

    @property
    def _result(self) -> Found | None:
        return next((s for s in self.view.searches if s.search_id == self._search_id), None)

    @property
    def _selected_search(self) -> Found | None:
        return row if isinstance(row := self.table.current_row, Found) else self._result

    def compose_top(self) -> ComposeResult:
        self._query.border_title = "Who are you looking for?"
        yield self._query

    def focus_default(self) -> None:
        self._query.passes_shortcuts = True
        self.screen.set_focus(self.table if self._result else self._query, scroll_visible=False)

    def update_view(self) -> None:
        columns = search_content.MATCH_COLUMNS if self._result else search_content.SEARCH_COLUMNS
        self.table.columns = columns
        super().update_view()

    def get_rows(self) -> Sequence[Row]:
        if self._error_message:
            return []
        return (
            search_content.list_matches(result) if (result := self._result) else self.view.searches
        )

    def get_row_key(self, row: Row) -> str:
        if isinstance(row, Found):
            return row.search_id
        return row.match_id or (row.peer_id if isinstance(row, Match) else "")

    def _get_label(self, match: AnyMatch) -> str:
        if isinstance(match, UnnamedMatch):
            return wording.UNNAMED_MATCH
        names = [*self.view.labels.values()]
        names += [row.name for row in self.table.rows if isinstance(row, Match)]
        if match.peer_id not in self.view.labels and names.count(match.name) == 1:
            return match.name
        return self.view.get_label(match.peer_id, match.name)

    def _is_friend(self, match: AnyMatch) -> bool:
        return (result := self._result) is not None and match in result.friends

    def render_cells(self, row: Row) -> Sequence[Content]:
        if isinstance(row, Found):
            return search_content.render_search_cells(row)
        name = style_text(self._get_label(row), "bold" if isinstance(row, Match) else "italic")
        is_full_match = (result := self._result) and row.similarity >= len(result.terms)
        is_friend = self._is_friend(row)
        return (
            name + style_text(" · asked" * row.is_requested, "$text-accent"),
            style_text(", ".join(row.matched_terms), "$text-success" if is_full_match else ""),
            dim_text("friend" if is_friend else wording.format_distance(row)),
            dim_text("" if is_friend else self.view.get_label(row.first_hop)),
        )

    def render_summary(self) -> Content:
        if self._error_message or not self.view.searches:
            return Content()
        if result := self._result:
            return search_content.render_result_summary(result)
        return format_hint("`↓` picks a search, and `Enter` opens it")

    def render_details(self, row: Row) -> Content:
        if isinstance(row, Found):
            description = search_content.describe_search(row)
            return self.join_details(search_content.format_query(row), Content(), description)
        if (result := self._result) is None:
            return Content()
        label, first_hop = self._get_label(row), self.view.get_label(row.first_hop)
        chain = render_chain(first_hop, 1 if self._is_friend(row) else row.hops, label)
        terms = search_content.describe_matched_terms(row, result)
        return self.join_details(label, chain, terms, "", self._render_next_step(row))

    def _render_next_step(self, match: AnyMatch) -> Content:
        if isinstance(match, UnnamedMatch) and match.is_requested:
            return dim_text("You have asked who it is. Their name appears here if they answer.")
        if isinstance(match, UnnamedMatch):
            return format_hint("Their name is not shown unasked. Press `a` to ask who it is.")
        if self._is_friend(match):
            return dim_text("You are already friends.")
        if match.is_requested:
            return format_hint("You have asked them to be friends. Press `3` to follow it.")
        return format_hint("Press `r` to ask them to be friends.")

    def render_empty_state(self) -> Content:
        if self._error_message:
            heading = style_text("That search did not run", "bold $text-error")
            footer = format_hint("Change it, and press `Enter`.")
            return join_lines(heading, "", self._error_message, footer)
        if result := self._result:
            return search_content.render_empty_result(result, self.view.online)
        if not self.view.friends:
            hint = "Press `Esc`, then `i` to invite one."
            return format_notice("A search travels through friends", hint)
        notice = format_notice(
            "Ask your friends, and theirs",
            "Type a name, a job, a place or an interest, and press `Enter`. Nobody sees your words,"
            " and those who match are not told.",
        )
        if not (self.session.demo and (example := self.session.demo.example_query)):
            return notice
        return join_lines(notice, "", Content.assemble("Try: ", style_text(example, KEY_STYLE)))

    def is_action_enabled(self, action: str, row: Row) -> bool:
        if isinstance(row, Found):
            return action in ("open_search", "delete_search")
        if row.is_requested or self._is_friend(row):
            return False
        return action == ("request" if isinstance(row, Match) else "reveal")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        is_typing = self._query.has_focus
        match action:
            case "stop_search":
                return (search := self._selected_search) is not None and not search.is_finished
            case "close_search":
                return not is_typing and bool(self._result or self._error_message)
            case "focus_table" | "start_search":
                return is_typing
            case "edit_query":
                return not (is_typing and self._query.value)
        return super().check_action(action, parameters)

    def update_details(self) -> None:
        super().update_details()
        self.refresh_bindings()  # `stop_search` depends on the selected search's state

    def _show_search(self, search_id: str | None) -> None:
        self._search_id, self._error_message = search_id, ""
        self._query.value = search_content.format_query(result) if (result := self._result) else ""
        self.table.reset_cursor()
        self.update_view()
        self.screen.set_focus(self.table)

    async def action_start_search(self) -> None:
        if not (line := self._query.value.strip()):
            self.action_focus_table()
            return
        try:
            query = parse_attribute_line(line) if "=" in line else line
            change = self.client.start_search(query, _MAX_NAMED_MATCHES)
            self._show_search(await self.session.commit_change(change, _SEARCH_FIELDS))
        except (AttributeSyntaxError, CommonFinderError) as error:
            self._search_id, self._error_message = None, format_error(error)
            self.update_view()

    def action_open_search(self) -> None:
        if isinstance(row := self.table.current_row, Found):
            self._show_search(row.search_id)

    def action_close_search(self) -> None:
        self._show_search(None)

    def action_edit_query(self) -> None:
        self._query.passes_shortcuts = False  # the user asked to type, as in "3D artist"
        self._query.select_all()
        self.screen.set_focus(self._query)

    def action_focus_table(self) -> None:
        self.screen.set_focus(self.table)

    async def action_stop_search(self) -> None:
        if search := self._selected_search:
            change = self.client.cancel_search(search.search_id)
            await self.session.apply_change(change, "Stopped the search", fields=_SEARCH_FIELDS)

    async def action_delete_search(self) -> None:
        if search := self._selected_search:
            change = self.client.delete_search(search.search_id)
            await self.session.apply_change(change, "Deleted the search", fields=_SEARCH_FIELDS)

    def action_request(self) -> None:
        if isinstance(row := self.table.current_row, Match):
            self.app.push_screen(RequestDialog(self.session, row.peer_id, self._get_label(row)))

    def action_reveal(self) -> None:
        if not isinstance(row := self.table.current_row, UnnamedMatch):
            return

        async def reveal_match() -> None:
            change = self.client.reveal_match(row.match_id, deadline=0)
            await self.session.apply_change(change, fields=_SEARCH_FIELDS)

        description = (
            "They may see your name, but not what you searched for. Some people answer"
            " automatically. Others get it as a friend request, and you become friends if they"
            " accept."
        )
        dialog = ConfirmDialog("Ask who it is?", description, "Ask", "primary")
        self.confirm_action(dialog, reveal_match)
