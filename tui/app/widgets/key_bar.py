"""The footer, which lists the active key bindings and makes them clickable.

Textual's `Footer` rebuilds one widget per binding on every focus change, which doubles the
latency of switching tabs.
"""

from textual import events
from textual.content import Content
from textual.widget import Widget

from ..content import KEY_STYLE

# When the entries do not fit, these actions are omitted in order.
_OPTIONAL_ACTIONS = ("sort", "block", "app.quit", "command_palette", "toggle_private", "invite")


class KeyBar(Widget):
    ALLOW_SELECT = False

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def _get_entries(self) -> list[tuple[str, Content]]:
        entries = {}
        for _, binding, *_ in self.screen.active_bindings.values():
            is_palette = binding.action == "command_palette"
            if label := "Commands" if is_palette else binding.show and binding.description:
                key = self.app.get_key_display(binding), KEY_STYLE
                entries[binding.action] = binding.key, Content.assemble(" ", key, f" {label} ")
        for action in _OPTIONAL_ACTIONS:
            if sum(entry.cell_length for _, entry in entries.values()) > self.size.width + 1:
                entries.pop(action, None)
        return list(entries.values())

    def render(self) -> Content:
        return Content().join(entry for _, entry in self._get_entries())

    def on_click(self, event: events.Click) -> None:
        end = 0
        for key, entry in self._get_entries():
            if event.x < (end := end + entry.cell_length):
                self.app.simulate_key(key)
                return
