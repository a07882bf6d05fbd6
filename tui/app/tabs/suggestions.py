"""The Suggestions tab: recommended friends."""

from collections.abc import Sequence
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.content import Content

from commonfinder.plugin import Rank, Suggestion

from ... import wording
from ...formatting import format_count, format_reason, format_truncated_list
from ..content import dim_text, format_hint, format_notice, style_text
from ..screens.request import RequestDialog
from ..session import HIDING_FIELDS, PeerAction, Undo
from ..view_model import PAGE_SIZE
from ..widgets.table import Column
from .person_list import PersonListTab

_RANK_LABELS: dict[Rank, str] = {
    "best": "best first",
    "mutual": "most mutual friends first",
}


def format_mutual_count(person: Suggestion) -> str:
    return f"{person.mutual:,}" if person.exact else f"{person.mutual:,}+"


class SuggestionsTab(PersonListTab[Suggestion]):
    TITLE = "Suggestions"
    COLUMNS = (
        Column("Name", 16, flex=1),
        Column(wording.MUTUAL_FRIENDS, 6, align_right=True),
        Column(wording.REASON, 50, flex=1),
    )
    ROW_ACTIONS = ("request", "dismiss", "block")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "request", "Request", tooltip="Send this person a friend request"),
        Binding("d", "dismiss", "Dismiss", tooltip="Dismiss this suggestion"),
        Binding("b", "block", "Block", tooltip="Block this person"),
        Binding("s", "sort", "Sort", tooltip="Sort the suggestions another way"),
        Binding("m", "fetch_more", "More", tooltip="Fetch more suggestions", show=False),
    ]

    def get_rows(self) -> Sequence[Suggestion]:
        return self.view.suggestions

    def render_cells(self, row: Suggestion) -> Sequence[Content]:
        return (
            style_text(self.get_label(row), "bold"),
            style_text(format_mutual_count(row)),
            dim_text(format_reason(row.reason).removesuffix(".")),
        )

    def get_filter_text(self, row: Suggestion) -> str:
        return " ".join((super().get_filter_text(row), *map(self.view.get_label, row.via)))

    def render_summary(self) -> Content:
        row_count = len(self.view.suggestions)
        more = format_hint(" · `m` more") if row_count >= self.view.limit else ""
        people = format_count(row_count, "person", "people")
        return Content.assemble(people, dim_text(f", {_RANK_LABELS[self.view.rank]}"), more)

    def render_details(self, row: Suggestion) -> Content:
        labels = self.view.get_sorted_labels(row.via)
        names = format_truncated_list(labels, 24 if self.is_wide else 3)
        caveat = (
            None if row.exact else dim_text("There may be more: some friends have not answered.")
        )
        reason = format_reason(row.reason)
        return self.format_details(row, reason, "", f"{wording.THROUGH} {names}.", "", caveat)

    def render_empty_state(self) -> Content:
        view = self.view
        if not view.friends:
            hint = "Press `i` to invite a friend, or `c` to enter an invite that you were sent."
            return format_notice("Suggestions come from your friends", hint)
        if view.connecting:
            return format_notice("Connecting…", "Suggestions appear here as your friends answer.")
        if not view.online:
            return format_notice("You are offline", "Press `o` to go online and ask your friends.")
        if not view.online_friend_count:
            hint = "Suggestions arrive after one has been. Press `i` to invite another."
            return format_notice("None of your friends is online", hint)
        return format_notice(
            "Nobody new for now",
            "Your friends can suggest only those who agreed to it. Press `i` to invite someone,"
            " or `4` to search further out.",
        )

    def action_request(self) -> None:
        if row := self.table.current_row:
            self.app.push_screen(RequestDialog(self.session, row.peer_id, self.get_label(row)))

    async def action_dismiss(self) -> None:
        await self._hide_selected("Dismissed", self.client.dismiss, self.client.undismiss)

    async def action_block(self) -> None:
        await self._hide_selected("Blocked", self.client.block, self.client.unblock)

    async def _hide_selected(self, past_tense: str, hide: PeerAction, revert: PeerAction) -> None:
        """Remove the row without waiting for the peer to rerank. `SuggestionsChanged` follows."""
        if not (row := self.table.current_row):
            return
        self.view.suggestions = [each for each in self.view.suggestions if each is not row]
        self.update_view()
        message, undo = (
            f"{past_tense} {self.get_label(row)}",
            Undo(revert, row.peer_id, HIDING_FIELDS),
        )
        fields = "blocked", "dismissed"
        if not await self.session.apply_change(hide(row.peer_id), message, undo, fields):
            with self.session.notify_on_error():
                await self.session.refresh_view("suggestions")

    async def action_sort(self) -> None:
        ranks = list(_RANK_LABELS)
        self.view.rank = ranks[(ranks.index(self.view.rank) + 1) % len(ranks)]
        self.table.reset_cursor()
        with self.session.notify_on_error():
            await self.session.refresh_view("suggestions")
        self.update_view()

    def action_fetch_more(self) -> None:
        self._fetch_more()

    @work(exclusive=True, group="more")
    async def _fetch_more(self) -> None:
        previous_count = len(self.view.suggestions)
        self.view.limit = max(self.view.limit, previous_count + PAGE_SIZE)
        self.app.notify("Asking your friends for more…")
        with self.session.notify_on_error():
            await self.session.commit_change(self.client.sync(self.view.limit))
            self.app.clear_notifications()
            if (added_count := len(self.view.suggestions) - previous_count) > 0:
                self.app.notify(f"Found {added_count} more.")
            else:
                self.app.notify("The friends who are online know nobody else.")
