"""The main screen of an open profile: status bar, tabs and footer."""

from collections.abc import Iterable
from typing import Any, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.message import Message
from textual.screen import Screen
from textual.widget import Widget

from ...formatting import format_truncated_list
from ..session import Session
from ..tabs.base import ListTab
from ..tabs.friends import FriendsTab
from ..tabs.me import MeTab
from ..tabs.person_list import PersonListTab
from ..tabs.requests import RequestsTab
from ..tabs.search import SearchTab
from ..tabs.suggestions import SuggestionsTab
from ..themes import DARK_THEME, LIGHT_THEME
from ..widgets.key_bar import KeyBar
from ..widgets.status_bar import StatusBar
from ..widgets.tab_bar import TabBar
from .diagnostics import DiagnosticsScreen
from .help import create_help_screen
from .invite import InviteScreen
from .join import JoinDialog

_TAB_CLASSES: tuple[type[ListTab[Any]], ...] = (
    SuggestionsTab,
    FriendsTab,
    RequestsTab,
    SearchTab,
    MeTab,
)


def get_documented_bindings(bindings: Iterable[BindingType]) -> list[Binding]:
    """Return the bindings that have a tooltip. The help screen and the palette list these."""
    return [binding for binding in bindings if isinstance(binding, Binding) and binding.tooltip]


class HomeScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(str(n), f"open_tab('{tab.TITLE}')", show=False)
            for n, tab in enumerate(_TAB_CLASSES, 1)
        ),
        Binding("6", "diagnostics", show=False),
        Binding("left", "cycle_tab(-1)", show=False),
        Binding("right", "cycle_tab(1)", show=False),
        Binding("i", "invite", "Invite", tooltip="Invite a friend"),
        Binding("c", "join", "Enter invite", tooltip="Enter an invite that you were sent"),
        Binding("u", "undo", "Undo", tooltip="Undo the latest change", show=False),
        Binding("o", "toggle_online", "Online", tooltip="Go offline, or online", show=False),
        Binding("t", "toggle_theme", "Theme", tooltip="Switch light and dark", show=False),
        Binding("question_mark", "help", "Help", tooltip="Show every key"),
        Binding("q", "app.quit", "Quit", tooltip="Quit"),
    ]

    class ViewChanged(Message):
        def can_replace(self, message: Message) -> bool:
            return isinstance(message, HomeScreen.ViewChanged)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.tabs = {tab_class.TITLE: tab_class(session) for tab_class in _TAB_CLASSES}
        self.tab = self.tabs[SuggestionsTab.TITLE]
        for tab in self.tabs.values():
            tab.display = tab is self.tab
        self._friend_ids = {friend.peer_id for friend in session.view.friends}
        self._requester_ids = {request.peer_id for request in session.view.requests}
        self._request_peer_ids: set[str] = set()
        self._requested_ids: set[str] = set()
        session.on_change = lambda: self.post_message(self.ViewChanged())

    def compose(self) -> ComposeResult:
        yield StatusBar()
        yield TabBar(list(self.tabs))
        yield Container(*self.tabs.values(), id="panes")
        yield KeyBar()

    def on_mount(self) -> None:
        self._update_view()
        self.tab.focus_default()
        # Sorting thousands of friends now keeps it out of the first switch to their tab.
        self.call_after_refresh(self.tabs[FriendsTab.TITLE].get_rows)

    def _update_tab_bar(self) -> None:
        badge_counts = {RequestsTab.TITLE: len(self.session.view.requests)}
        self.query_one(TabBar).set_state(self.tab.TITLE, badge_counts)

    @on(ViewChanged)
    def _update_view(self) -> None:
        self.query_one(StatusBar).update_view(self.session.view, bool(self.session.demo))
        self._update_tab_bar()
        self.tab.update_view()
        if isinstance(screen := self.app.screen, DiagnosticsScreen) and screen.is_mounted:
            screen.update_view()
        self._notify_new_contacts()

    def _notify_new_contacts(self) -> None:
        view = self.session.view
        friend_ids = {friend.peer_id for friend in view.friends if friend.name}
        requester_ids = {request.peer_id for request in view.requests}
        if new_ids := friend_ids - self._friend_ids:
            names = format_truncated_list(view.get_sorted_labels(new_ids), 3)
            self.app.notify(f"You are now friends with {names}.")
            if isinstance(self.app.screen, InviteScreen) and new_ids - self._request_peer_ids:
                self.app.screen.show_joined_notice(names)
        if new_ids := requester_ids - self._requester_ids:
            names = format_truncated_list(view.get_sorted_labels(new_ids), 3)
            self.app.notify(f"From {names}. Press 3.", title="Friend request")
        if accepted_ids := self._requested_ids.intersection(view.pending):
            names = format_truncated_list(view.get_sorted_labels(accepted_ids), 3)
            self.app.notify(f"{names} accepted your request.")
        self._requested_ids |= {sent.peer_id for sent in view.sent_requests}
        self._requested_ids -= accepted_ids | friend_ids
        self._friend_ids, self._requester_ids = friend_ids, requester_ids
        self._request_peer_ids |= requester_ids | {sent.peer_id for sent in view.sent_requests}

    def on_resize(self) -> None:
        self.post_message(self.ViewChanged())

    def action_open_tab(self, title: str) -> None:
        if title == self.tab.TITLE:
            return
        previous_tab, self.tab = self.tab, self.tabs[title]
        self.tab.display = True
        self.tab.update_view()
        self.tab.focus_default()
        previous_tab.display = False
        self._update_tab_bar()

    @on(TabBar.Clicked)
    def _handle_tab_clicked(self, event: TabBar.Clicked) -> None:
        self.action_open_tab(event.title)

    def action_cycle_tab(self, offset: int) -> None:
        titles = list(self.tabs)
        self.action_open_tab(titles[(titles.index(self.tab.TITLE) + offset) % len(titles)])

    def select_person(self, title: str, peer_id: str) -> None:
        self.action_open_tab(title)
        if isinstance(self.tab, PersonListTab):
            self.tab.select_row(peer_id)

    async def run_tab_binding(self, title: str, binding: Binding) -> None:
        """Open a tab and run `binding`, unless it would act on a row that the user has not seen."""
        was_open = title == self.tab.TITLE
        self.action_open_tab(title)
        is_row_action = binding.action in self.tab.ROW_ACTIONS
        if is_row_action and not (was_open and self.tab.check_action(binding.action, ())):
            key = self.app.get_key_display(binding)
            self.app.notify(f"Select a line with ↑ and ↓, then press {key}.", title=binding.tooltip)
        else:
            await self.app.run_action(binding.action, self.tab)

    def action_diagnostics(self) -> None:
        self.app.push_screen(DiagnosticsScreen(self.session))

    def action_invite(self) -> None:
        screen = InviteScreen(self.session)
        self.app.push_screen(screen, lambda join: self.action_join() if join else None)

    def action_join(self) -> None:
        self.app.push_screen(JoinDialog(self.session))

    async def action_undo(self) -> None:
        await self.session.undo_last_change()

    async def action_toggle_online(self) -> None:
        if self.session.view.online:
            await self.session.apply_change(self.session.client.pause())
        elif not self.session.view.connecting:
            self.run_worker(self.session.go_online())

    def action_toggle_theme(self) -> None:
        self.app.theme = (LIGHT_THEME if self.app.current_theme.dark else DARK_THEME).name

    def action_help(self) -> None:
        owners: dict[str, Widget] = {self.tab.TITLE: self.tab, "Anywhere": self, **self.tabs}
        sections = {title: get_documented_bindings(each.BINDINGS) for title, each in owners.items()}
        self.app.push_screen(create_help_screen(self.app, sections))
