"""The screen that shows an invite code as text and as a QR code."""

from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalGroup
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from commonfinder.plugin import CommonFinderError

from ...client.addresses import ensure_network
from ...qr import render_qr_lines
from ..content import dim_text, format_error, format_hint, join_lines, style_text, update_static
from ..session import Session
from ..widgets.buttons import ButtonActionMixin, create_button

_EXPIRY_DAYS = 7
_MIN_TEXT_WIDTH = 33


class InviteScreen(ModalScreen[bool], ButtonActionMixin):
    """Its result is True if the user chose to enter a code instead."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,enter", "dismiss(False)", "Done"),
        Binding("y", "copy", "Copy"),
        Binding("c", "dismiss(True)", "Enter a code"),
        Binding("p", "toggle_private", "Private"),
        Binding("v", "toggle_qr", "Text only"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.code = session, ""
        self._qr_size = 0, 0
        self._qr_enabled = True
        self._private = False

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Static(id="qr")
            with VerticalGroup():
                yield Static(style_text("Invite a friend", "bold $text-primary"))
                yield Static(dim_text("Going online, so that they can reach you…"), id="status")
                yield Static(id="code")
                yield Static(id="keys")
                with Horizontal(classes="buttons"):
                    yield create_button("Copy", "copy")
                    yield create_button("Done", "dismiss(False)")

    def on_mount(self) -> None:
        self._update_layout()
        self._create_invite()

    @work(exclusive=True)
    async def _create_invite(self) -> None:
        await self._session.connection_attempt_done.wait()
        try:
            await ensure_network(self._session.client)
            change = self._session.client.invite(_EXPIRY_DAYS * 24, private=self._private)
            self.code = await self._session.commit_change(change, ["invites"])
        except CommonFinderError as error:
            hint = format_hint("Press `Esc`, then `o` to go online and `i` to try again.")
            self._show_status(style_text(format_error(error), "$text-error"), hint)
            return
        kind = " The friendship will be private." * self._private
        status = f"Send this to one person only. It works once, within {_EXPIRY_DAYS} days.{kind}"
        reminder = "With no mailbox, you must both be online to finish."
        self._show_status(status, *[dim_text(reminder)] * (not self._session.view.mailboxes))
        update_static(self, "#code", style_text(self.code))
        qr = [style_text(line, "#000000 on #ffffff") for line in render_qr_lines(self.code)]
        self._qr_size = qr[0].cell_length, len(qr)
        update_static(self, "#qr", join_lines(*qr))
        self._update_layout()

    def show_joined_notice(self, names: str) -> None:
        hint = format_hint("If by this code, it is used up: press `Esc`, and `i` for another.")
        self._show_status(style_text(f"{names} has joined.", "bold $text-success"), hint)

    def _show_status(self, *lines: Content | str) -> None:
        update_static(self, "#status", join_lines(*lines))

    def on_resize(self) -> None:
        self._update_layout()

    def _update_layout(self) -> None:
        # A clipped QR code cannot be scanned, so it is hidden unless it fits.
        (width, height), size = self._qr_size, self.app.size
        fits = width + _MIN_TEXT_WIDTH <= size.width and height <= size.height
        self.set_class(bool(self.code) and fits and self._qr_enabled, "-qr")
        self.set_class(bool(self.code), "-ready")
        self.query(Button).first().disabled = not self.code
        qr_hint = f"`v` {'hides' if self._qr_enabled else 'shows'} the QR code"
        qr_hint = qr_hint if fits else "A larger window shows a QR code"
        kind = "an ordinary" if self._private else "a private"
        keys = ["`y` copies it", f"`p` makes {kind} invite", qr_hint]
        keys = [*keys * bool(self.code), "`c` if you were sent a code", "`Esc` when you are done"]
        update_static(self, "#keys", join_lines(*map(format_hint, keys)))

    def action_toggle_qr(self) -> None:
        self._qr_enabled = not self._qr_enabled
        self._update_layout()

    def action_toggle_private(self) -> None:
        self._private, self.code = not self._private, ""
        self._update_layout()
        self._create_invite()

    def action_copy(self) -> None:
        if self.code:
            self.app.copy_to_clipboard(self.code)
            self.app.notify("Copied, if your terminal allows it. If not, press v and select it.")
