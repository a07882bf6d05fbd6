"""The command palette, which searches the actions of every tab, and people's names."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from heapq import nsmallest
from typing import Any, NamedTuple

from textual.binding import Binding
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from commonfinder.plugin import fold_text

from .content import dim_text, style_text
from .screens.home import HomeScreen, get_documented_bindings
from .tabs.base import ListTab

_MAX_PERSON_HITS = 20
# Search terms for an action or a tab, in addition to the words of its description.
_SYNONYMS = {
    "accept": "approve yes",
    "backup": "backup save copy",
    "block": "ban mute ignore",
    "choose_reachability": "offline away relay server login",
    "decline": "reject refuse deny",
    "screen.diagnostics": "estimates training address traffic network debug",
    "dismiss": "hide ignore",
    "edit": "rename rate",
    "edit_attributes": "attributes job city profile",
    "edit_query": "find look",
    "help": "help shortcuts",
    "invite": "add new share link qr",
    "join": "join paste redeem add friend",
    "app.quit": "exit close",
    "rekey": "password",
    "remove": "unfriend delete",
    "rename": "rename profile",
    "request": "add ask",
    "show_hidden": "unblock unhide undismiss",
    "show_visibility": "privacy",
    "toggle_online": "connect disconnect",
    "toggle_theme": "theme colours colors",
    "undo": "back revert",
    "Me": "settings preferences options privacy profile public searchable discoverable mutual",
    "Requests": "invites pending inbox",
    "Friends": "contacts",
}


class Command(NamedTuple):
    name: str
    key: str
    callback: Callable[[], Any]
    synonyms: str = ""

    def matches(self, query: str) -> bool:
        """Whether each word of `query` starts a word of the name or the synonyms."""
        words = re.findall(r"\w+", f"{self.name} {self.synonyms}".casefold())
        prefixes = query.casefold().split()
        return all(any(word.startswith(prefix) for word in words) for prefix in prefixes)


def _format_prompt(name: str, detail: str) -> Content:
    # Textual's match highlighting would parse `name` as markup.
    return style_text(name) + dim_text(f"  {detail}")


class CommandProvider(Provider):
    def _iter_commands(self) -> Iterator[Command]:
        if not isinstance(home := self.screen, HomeScreen):
            yield Command("Quit", "^q", self.app.action_quit)
            return
        yield from self._iter_tab_commands(home, home.tab)
        for binding in get_documented_bindings(home.BINDINGS):
            yield self._create_command(binding, partial(self.app.run_action, binding.action, home))
        for tab in home.tabs.values():
            if tab is not home.tab:
                yield from self._iter_tab_commands(home, tab)
        for number, title in enumerate(home.tabs, 1):
            callback = partial(home.action_open_tab, title)
            yield Command(f"Go to {title}", str(number), callback, _SYNONYMS.get(title, ""))
        yield Command("Choose another theme", "", self.app.search_themes)

    def _iter_tab_commands(self, home: HomeScreen, tab: ListTab[Any]) -> Iterator[Command]:
        for binding in get_documented_bindings(tab.BINDINGS):
            if binding.action in tab.ROW_ACTIONS or tab.check_action(binding.action, ()):
                callback = partial(home.run_tab_binding, tab.TITLE, binding)
                yield self._create_command(binding, callback, f" in {tab.TITLE}")

    def _create_command(
        self, binding: Binding, callback: Callable[[], Any], key_suffix: str = ""
    ) -> Command:
        key = self.app.get_key_display(binding) + key_suffix
        return Command(binding.tooltip, key, callback, _SYNONYMS.get(binding.action, ""))

    async def discover(self) -> Hits:
        for name, key, callback, _ in self._iter_commands():
            yield DiscoveryHit(_format_prompt(name, key), callback, name)

    async def search(self, query: str) -> Hits:
        commands = [command for command in self._iter_commands() if command.matches(query)]
        commands.sort(key=lambda command: not command.name.casefold().startswith(query.casefold()))
        entries = [(command.name, command.key, command.callback) for command in commands]
        for rank, (name, detail, callback) in enumerate([*entries, *self._find_people(query)]):
            yield Hit(1 / (rank + 1), _format_prompt(name, detail), callback, name)

    def _find_people(self, query: str) -> Iterator[tuple[str, str, Callable[[], Any]]]:
        if not isinstance(home := self.screen, HomeScreen):
            return
        view, folded_query = home.session.view, fold_text(query)
        lists = ("Friends", view.friends), ("Suggestions", view.suggestions)
        people = (
            (len(name), name, title, person.peer_id)
            for title, members in (*lists, ("Requests", [*view.requests, *view.sent_requests]))
            for person in members
            if query in (name := view.get_label(person.peer_id, person.name))
            or (folded_query and folded_query in fold_text(name))
        )
        for _, name, title, peer_id in nsmallest(_MAX_PERSON_HITS, people):
            yield name, f"in {title}", partial(home.select_person, title, peer_id)
