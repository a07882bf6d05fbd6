"""The dialog that accepts an invite code."""

from textual import events, on, work
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input, Static

from commonfinder.plugin import CommonFinderError, InviteDetails

from ...client.addresses import ensure_network
from ..content import dim_text, join_lines, style_text, update_static
from ..session import Session
from ..widgets.toggle import Toggle
from .dialog import PRIVATE_LABEL, Dialog


class CodeInput(Input):
    def on_paste(self, event: events.Paste) -> None:
        # `Input` keeps only the first line of a paste, and chat apps wrap long codes.
        event.prevent_default()
        event.stop()
        self.replace("".join(event.text.split()), *self.selection)


def _render_invite(invite: InviteDetails) -> Content:
    sender = style_text(f"From {invite.name}.", "bold")
    if invite.is_expired:
        return sender + style_text(" It has expired: ask for a new one.", "$text-error")
    offer = "It comes with a mailbox, which holds your messages while you are away."
    return join_lines(sender, offer if invite.adopts_mailbox else None)


class JoinDialog(Dialog):
    def __init__(self, session: Session) -> None:
        hint = "Paste the code that your friend sent. Spaces, line breaks and case do not matter."
        super().__init__("Enter an invite", hint, "Become friends")
        self._session = session

    def compose_body(self) -> ComposeResult:
        yield Static(dim_text("Code"), classes="label")
        yield CodeInput(compact=True)
        yield Static(id="sender")
        yield Toggle(PRIVATE_LABEL, False)

    @on(Input.Changed)
    @work(exclusive=True, group="inspect")
    async def _show_sender(self, event: Input.Changed) -> None:
        try:
            content = _render_invite(await self._session.client.inspect_invite(event.value))
        except CommonFinderError:
            content = Content()  # the code is incomplete; `submit` reports why
        update_static(self, "#sender", content)

    async def submit(self) -> str | None:
        session = self._session
        await session.connection_attempt_done.wait()
        await ensure_network(session.client)
        code, private = self.query_one(Input).value, self.query_one(Toggle).value or None
        peer_id = await session.commit_change(session.client.accept_invite(code, private=private))
        if peer_id not in session.view.pending:
            return None
        name = session.view.get_label(peer_id)
        return (
            f"{name} is not online. You become friends when your answer reaches them, unless the"
            " invite was used or cancelled. Press 3 to follow it."
        )
