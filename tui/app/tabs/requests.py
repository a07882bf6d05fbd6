"""The Requests tab: friend requests in both directions, pending friendships and unused invites."""

import time
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Literal, NamedTuple

from textual.binding import Binding, BindingType
from textual.content import Content

from commonfinder.plugin import DeliveryStatus, Request, SentInvite

from ... import wording
from ...formatting import format_duration, format_time_ago
from ...notices import DELIVERY_DESCRIPTIONS
from ..content import dim_text, format_notice, style_text
from ..screens.dialog import ConfirmDialog
from ..session import HIDING_FIELDS, Undo
from ..widgets.table import Column
from .person_list import PersonListTab

_REQUEST_HINTS: dict[DeliveryStatus, str] = {
    "waiting": "It has not left yet. It goes when you and a friend in between can connect.",
    "sent": "It has left this device, and reaches them when they are next online.",
    "acknowledged": "It has reached their device. You are told only if they accept.",
}
_PENDING_HINTS: dict[DeliveryStatus, str] = {
    "waiting": "You become friends once your devices have exchanged messages. Yours has not left"
    " yet: it goes when they, or their mailbox, can be reached.",
    "sent": "You become friends once your devices have exchanged messages. Yours has left, and"
    " reaches them when they are next online.",
    "acknowledged": "Your message has reached their device. You become friends once they have"
    " added you too.",
}
_ACTIONS_BY_KIND = {
    "received": ("accept", "accept_privately", "decline", "block"),
    "sent": ("withdraw", "block"),
    "pending": ("withdraw", "block"),
    "invite": ("cancel_invite",),
}


class RequestRow(NamedTuple):
    kind: Literal["received", "sent", "pending", "invite"]
    peer_id: str
    """For an invite, its `invite_id`."""
    name: str = ""
    request: Request | None = None
    invite: SentInvite | None = None


def _format_expiry(expires: float) -> str:
    return f"It expires in {format_duration(expires - time.time())}."


class RequestsTab(PersonListTab[RequestRow]):
    TITLE = "Requests"
    COLUMNS = (
        Column("Name", 16, flex=1),
        Column("", 14),
        Column(wording.DELIVERY_STATUS, 22),
        Column("Note", 12, flex=2),
    )
    ROW_ACTIONS = ("accept", "accept_privately", "decline", "withdraw", "cancel_invite", "block")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "accept", "Accept", tooltip="Accept this friend request"),
        Binding("d", "decline", "Decline", tooltip="Decline this friend request"),
        Binding(
            "p",
            "accept_privately",
            "Accept as private",
            tooltip="Accept, and keep the friendship out of suggestions and searches",
        ),
        Binding("x", "withdraw", "Withdraw", tooltip="Withdraw your request"),
        Binding("x", "cancel_invite", "Cancel invite", tooltip="Withdraw or cancel what you sent"),
        Binding("b", "block", "Block", tooltip="Block this person", show=False),
    ]

    def get_rows(self) -> Sequence[RequestRow]:
        view = self.view
        rows = {r.peer_id: RequestRow("received", r.peer_id, r.name, r) for r in view.requests}
        for sent in view.sent_requests:
            rows.setdefault(sent.peer_id, RequestRow("sent", sent.peer_id, sent.name, sent))
        for peer_id in view.pending:
            rows.setdefault(peer_id, RequestRow("pending", peer_id))
        invite_rows = [RequestRow("invite", each.invite_id, invite=each) for each in view.invites]
        return [*rows.values(), *invite_rows]

    def get_label(self, row: RequestRow) -> str:
        if row.invite:
            return "Private invite" if row.invite.private else "Invite"
        return super().get_label(row)

    def _get_delivery(self, row: RequestRow) -> DeliveryStatus:
        if row.request:
            return row.request.delivery
        return self.view.pending_deliveries.get(row.peer_id, "waiting")

    def render_cells(self, row: RequestRow) -> Sequence[Content]:
        if row.invite:
            age = dim_text(f"made {format_time_ago(row.invite.created_at)}")
            return style_text(self.get_label(row)), Content(), dim_text("not used yet"), age
        name = style_text(self.get_label(row), "bold")
        note = style_text(row.request.note if row.request else "", "italic")
        if row.kind == "received":
            return name, style_text("asks you", "$text-accent"), dim_text("for you to answer"), note
        delivery = self._get_delivery(row)
        status_style = {"waiting": "$text-warning", "sent": "", "acknowledged": "$text-success"}
        status = style_text(DELIVERY_DESCRIPTIONS[delivery], status_style[delivery])
        return name, dim_text("you asked" if row.request else "almost friends"), status, note

    def render_summary(self) -> Content:
        received_count = len(self.view.requests)
        outgoing_count = len(self.get_rows()) - received_count
        outgoing = dim_text(f", {outgoing_count:,} from you" if outgoing_count else "")
        return Content.assemble(f"{received_count or 'None'} for you to answer", outgoing)

    def render_details(self, row: RequestRow) -> Content:
        if row.invite:
            text = "The first person who enters its code becomes your friend."
            expiry = _format_expiry(row.invite.expires)
            return self.join_details(self.get_label(row), Content(), text, "", expiry)
        if not (request := row.request):
            return self.format_details(row, _PENDING_HINTS[self._get_delivery(row)])
        via = f"{wording.THROUGH} {self.view.get_label(request.via)}. " if request.via else ""
        hint = _REQUEST_HINTS[request.delivery]
        if row.kind == "received":
            hint = "Anyone can pick any name: if in doubt, ask the friend in between."
        note = style_text(f"“{request.note}”", "italic") if request.note else None
        expiry = via + _format_expiry(request.expires)
        return self.format_details(row, note, note and "", expiry, "", dim_text(hint))

    def render_empty_state(self) -> Content:
        hint = "To send one, press `r` on someone in Suggestions (`1`) or Search (`4`)."
        if not self.view.online and not self.view.connecting:
            hint = "You are offline. Press `o` to go online and receive any."
        return format_notice("No requests", hint)

    def is_action_enabled(self, action: str, row: RequestRow) -> bool:
        return action in _ACTIONS_BY_KIND[row.kind]

    async def run_default_action(self) -> None:
        """Confirm before accepting, because the footer does not show what Enter does."""
        if (row := self.table.current_row) and row.kind == "received":
            question = f"Become friends with {self.get_label(row)}?"
            description = "They can then connect to your device, and see the friends you share."
            dialog = ConfirmDialog(question, description, "Accept", "primary")
            self.confirm_action(dialog, partial(self._accept_request, row))

    async def action_accept(self) -> None:
        if row := self.table.current_row:
            await self._accept_request(row)

    async def action_accept_privately(self) -> None:
        if row := self.table.current_row:
            await self._accept_request(row, private=True)

    async def _accept_request(self, row: RequestRow, private: bool | None = None) -> None:
        message = f"Accepted {self.get_label(row)}{' as a private friend' if private else ''}"
        await self.session.apply_change(self.client.accept(row.peer_id, private=private), message)

    async def action_decline(self) -> None:
        if row := self.table.current_row:
            message = f"Declined {self.get_label(row)}, who is not told and is no longer suggested"
            undo = Undo(self.client.undo_decline, row.peer_id, HIDING_FIELDS)
            change = self.client.decline(row.peer_id)
            await self.session.apply_change(change, message, undo, HIDING_FIELDS)

    async def action_block(self) -> None:
        if row := self.table.current_row:
            undo = Undo(self.client.unblock, row.peer_id, HIDING_FIELDS)
            change, message = self.client.block(row.peer_id), f"Blocked {self.get_label(row)}"
            await self.session.apply_change(change, message, undo, HIDING_FIELDS)

    async def action_withdraw(self) -> None:
        if row := self.table.current_row:
            self.session.discard_undo(row.peer_id)
            message = f"Withdrew your request to {self.get_label(row)}"
            await self.session.apply_change(self.session.withdraw_request(row.peer_id), message)

    async def action_cancel_invite(self) -> None:
        if (row := self.table.current_row) and row.invite:
            change = self.client.cancel_invite(row.invite.invite_id)
            message = "Cancelled the invite. Its code no longer works"
            await self.session.apply_change(change, message, fields=["invites"])
