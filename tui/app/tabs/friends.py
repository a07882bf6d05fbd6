"""The Friends tab: online status, mutual friend counts, nicknames and trust."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.content import Content

from commonfinder.plugin import CommonFinderError, Friend, Trust

from ... import wording
from ...formatting import format_count, format_time_ago, format_truncated_list
from ...trust_levels import get_trust_level
from ..content import UNKNOWN_VALUE, dim_text, format_notice, style_text
from ..screens.dialog import ConfirmDialog
from ..screens.friend import FriendDialog
from ..session import PeerAction, Undo
from ..widgets.table import Column
from .person_list import PersonListTab

_SORT_KEYS: dict[str, Callable[[Friend], Any]] = {
    "by name": lambda friend: 0,
    "online first": lambda friend: (0, 0) if friend.online else (1, -(friend.last_seen or 0)),
    "most mutual first": lambda friend: 1 if friend.mutual is None else -friend.mutual,
}
_DEBOUNCE_SECONDS = 0.08


class FriendsTab(PersonListTab[Friend]):
    TITLE = "Friends"
    COLUMNS = (
        Column("Name", 16, flex=1),
        Column(wording.MUTUAL_FRIENDS, 6, align_right=True),
        Column(wording.LAST_SEEN, 14),
        Column("", 7, flex=1),
    )
    ROW_ACTIONS = ("edit", "toggle_private", "remove", "block")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("e", "edit", "Edit", tooltip="Set this friend's nickname and your trust in them"),
        Binding(
            "p",
            "toggle_private",
            "Private",
            tooltip="Keep this friendship out of suggestions and searches",
        ),
        Binding("x", "remove", "Remove", tooltip="Remove this friend"),
        Binding("b", "block", "Block", tooltip="Block this friend", show=False),
        Binding("s", "sort", "Sort", tooltip="Sort your friends another way"),
    ]

    _sort_key = "by name"
    _sorted_rows: Sequence[Friend] = ()
    _sorted_rows_key: object = None
    _requested_friend: Friend | None = None
    _loaded_details: tuple[str, Trust, list[str]] | None = None

    def get_rows(self) -> Sequence[Friend]:
        friends, key = self.view.friends, _SORT_KEYS[self._sort_key]
        if self._sorted_rows_key != (cache_key := (friends, self.view.labels, self._sort_key)):
            self._sorted_rows_key = cache_key
            by_name = sorted(friends, key=lambda row: self.get_label(row).casefold())
            self._sorted_rows = sorted(by_name, key=key)
        return self._sorted_rows

    def render_cells(self, row: Friend) -> Sequence[Content]:
        dot = style_text("● ", "$text-success") if row.online else dim_text("○ ")
        return (
            dot + style_text(self.get_label(row), "bold"),
            UNKNOWN_VALUE if row.mutual is None else style_text(f"{row.mutual:,}"),
            self._render_last_seen(row),
            style_text("private" if row.private else "", "$text-accent"),
        )

    def _render_last_seen(self, friend: Friend) -> Content:
        if friend.online:
            return style_text("online", "$text-success")
        last_seen = friend.last_seen
        return dim_text("offline" if last_seen is None else format_time_ago(last_seen))

    def render_summary(self) -> Content:
        friends = format_count(len(self.view.friends), "friend")
        return Content.assemble(friends, dim_text(f", {self._sort_key}"))

    def render_details(self, row: Friend) -> Content:
        if row != self._requested_friend:
            self._requested_friend = row
            self._load_details(row)
        trust, mutual_ids = None, list[str]()
        if self._loaded_details and self._loaded_details[0] == row.peer_id:
            _, trust, mutual_ids = self._loaded_details
        if row.mutual is None:
            mutual = dim_text("Mutual friends are not known yet")
        else:
            mutual = style_text(format_count(row.mutual, "mutual friend"), "bold")
        labels = self.view.get_sorted_labels(mutual_ids)
        names = format_truncated_list(labels, 16 if self.is_wide else 3)
        mutual += style_text(names and f": {names}")
        level = get_trust_level(trust.trust) if trust else "…"
        alias = dim_text(f"  Calls themselves {row.name}" if row.nickname else "")
        private = "Private: this friendship is left out of suggestions and searches."
        footer = style_text(private, "$text-accent") if row.private else None
        trust_line = Content.assemble(f"{wording.TRUST}: {level}", alias)
        return self.format_details(row, trust_line, "", mutual, "", footer)

    @work(exclusive=True, group="details")
    async def _load_details(self, friend: Friend) -> None:
        await asyncio.sleep(_DEBOUNCE_SECONDS)  # skip the rows passed during key repeat
        with suppress(CommonFinderError):
            trust = await self.client.trust(friend.peer_id)
            self._loaded_details = friend.peer_id, trust, []
            self.update_details()
            if friend.mutual:
                mutual_ids = await self.client.mutual_friends(friend.peer_id)
                self._loaded_details = friend.peer_id, trust, mutual_ids
                self.update_details()

    def render_empty_state(self) -> Content:
        hint = "Press `i` to invite one, or `c` to enter an invite that you were sent."
        if self.view.pending:
            hint = "One is on the way: press `3` to see who, or `i` to invite another."
        return format_notice("No friends yet", hint)

    async def action_edit(self) -> None:
        if row := self.table.current_row:
            with self.session.notify_on_error():
                trust = await self.client.trust(row.peer_id)
                self.app.push_screen(FriendDialog(self.session, row, trust), self._reload_details)

    def _reload_details(self, _: bool | None) -> None:
        self._requested_friend = None
        self.update_details()

    async def action_toggle_private(self) -> None:
        if not (row := self.table.current_row):
            return
        name = self.get_label(row)
        message = f"Your friendship with {name} is {'no longer ' * row.private}private"
        undo = Undo(lambda peer_id: self.client.set_private(peer_id, row.private), row.peer_id)
        change = self.client.set_private(row.peer_id, not row.private)
        succeeded = await self.session.apply_change(change, message, undo)
        is_still_private = any(f.private for f in self.view.friends if f.peer_id == row.peer_id)
        if succeeded and row.private and is_still_private:
            self.session.discard_undo(row.peer_id)
            self.app.clear_notifications()
            self.app.notify(f"{name} has marked this friendship private, so it stays so.")

    def action_remove(self) -> None:
        consequence = "You stop being friends, and they are not suggested to you again."
        self._confirm_removal("Remove", "Removed", self.client.remove_friend, consequence)

    def action_block(self) -> None:
        consequence = "You stop being friends, and neither of you is suggested to the other."
        self._confirm_removal("Block", "Blocked", self.client.block, consequence)

    def _confirm_removal(self, verb: str, past_tense: str, method: PeerAction, effect: str) -> None:
        if not (row := self.table.current_row):
            return
        name = self.get_label(row)

        async def remove_friend() -> None:
            self.session.discard_undo(row.peer_id)
            await self.session.apply_change(method(row.peer_id), f"{past_tense} {name}")

        warning = f"{effect} To be friends again, you both have to agree."
        self.confirm_action(ConfirmDialog(f"{verb} {name}?", warning, verb), remove_friend)

    def action_sort(self) -> None:
        orders = list(_SORT_KEYS)
        self._sort_key = orders[(orders.index(self._sort_key) + 1) % len(orders)]
        self.table.reset_cursor()
        self.update_view()
