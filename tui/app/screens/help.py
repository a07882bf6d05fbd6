"""The help screen, generated from the key bindings."""

from collections.abc import Iterable, Mapping

from textual.app import App
from textual.binding import Binding
from textual.content import Content

from ..content import KEY_STYLE, join_lines, style_text
from .text import TextScreen

_NAVIGATION_KEYS = {
    "1-5 ← →": "Change tab",
    "↑ ↓ j k": "Move in a list; also Page Up, Page Down, Home and End",
    "Enter": "Act on the selected line",
    "/": "Filter a list; Esc clears the filter",
    "Ctrl+P": "Find any command, or any person by name",
}
_SYMBOLS = {
    "3+": "At least three: some friends have not answered yet",
    "?": "Not known yet",
    "● ○": "Online and offline",
}


def _render_entries(entries: Mapping[str, str]) -> Content:
    rows = (style_text(f"{key:<9}", KEY_STYLE) + style_text(text) for key, text in entries.items())
    return join_lines(*rows)


def create_help_screen(app: App[None], bindings: Mapping[str, Iterable[Binding]]) -> TextScreen:
    sections = [
        (title, {app.get_key_display(binding): binding.tooltip for binding in section_bindings})
        for title, section_bindings in bindings.items()
    ]
    sections.insert(1, ("Moving", _NAVIGATION_KEYS))
    sections.insert(3, ("Signs", _SYMBOLS))
    return TextScreen("Help", {title: _render_entries(entries) for title, entries in sections})
