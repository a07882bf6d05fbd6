"""The dialog that edits a friend's nickname and trust values."""

from dataclasses import asdict
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup
from textual.widgets import Checkbox, Input, Static

from commonfinder.plugin import MAX_NAME_LENGTH, Friend, Trust

from ... import wording
from ...trust_levels import TRUST_LEVELS, get_trust_level
from ..content import dim_text
from ..session import Session
from ..widgets.level_picker import LevelPicker
from ..widgets.slider import Slider
from ..widgets.toggle import Toggle
from .dialog import Dialog, Field

_TRUST_DESCRIPTIONS = {
    "trust": "how far you rely on them",
    "intimacy": "how close you are",
    "role": "how much their word counts",
}


class FriendDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "submit", "Save")]

    def __init__(self, session: Session, friend: Friend, trust: Trust) -> None:
        hint = "They are not told. Your searches favour people found through friends you trust."
        super().__init__(session.view.get_label(friend.peer_id), hint, "Save")
        self._session, self._friend, self._trust = session, friend, trust

    def compose_body(self) -> ComposeResult:
        nickname, name = self._friend.nickname or "", self._friend.name
        yield from Field("Nickname", nickname, name, max_length=MAX_NAME_LENGTH).compose()
        yield Static(dim_text(f"{wording.TRUST} (← → to change)"), classes="label")
        yield LevelPicker(list(TRUST_LEVELS), get_trust_level(self._trust.trust))
        yield Toggle("Advanced", False)
        with VerticalGroup(id="advanced"):
            for name, value in asdict(self._trust).items():
                yield Slider(name.capitalize(), _TRUST_DESCRIPTIONS[name], value)

    @on(Checkbox.Changed)
    def _toggle_advanced(self, event: Checkbox.Changed) -> None:
        self.query_one("#advanced").display = event.value

    @on(LevelPicker.Picked)
    def _apply_level(self) -> None:
        self.query(Slider).first().value = TRUST_LEVELS[self.query_one(LevelPicker).value]

    def on_mount(self) -> None:
        self.watch(self.query(Slider).first(), "value", self._show_level)

    def _show_level(self, rating: float) -> None:
        self.query_one(LevelPicker).value = get_trust_level(rating)

    async def submit(self) -> str:
        peer_id, session = self._friend.peer_id, self._session
        nickname = self.query_one(Input).value.strip() or None
        if nickname != (self._friend.nickname or None):
            await session.commit_change(session.client.set_nickname(peer_id, nickname))
        ratings = [slider.value for slider in self.query(Slider)]
        if Trust(*ratings) != self._trust:
            await session.client.set_trust(peer_id, *ratings)
        return "Saved."
