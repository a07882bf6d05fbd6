"""Buttons that duplicate a key binding for mouse users. They are not focusable."""

from textual.widget import Widget
from textual.widgets import Button


def create_button(label: str, action: str) -> Button:
    button = Button(label, name=action, compact=True)
    button.can_focus = False
    return button


class ButtonActionMixin(Widget):
    """Runs the action named by a descendant button when that button is pressed."""

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        if event.button.name:
            event.stop()
            await self.run_action(event.button.name)
