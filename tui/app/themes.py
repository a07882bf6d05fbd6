"""The app's dark and light themes."""

from textual.theme import Theme

DARK_THEME = Theme(
    name="commonfinder-dark",
    primary="#5fb3b3",
    secondary="#8aa6e8",
    accent="#f0b46a",
    success="#86c98b",
    warning="#f0b46a",
    error="#ec7f85",
    foreground="#dde3ea",
    background="#141a21",
    surface="#1c242e",
    panel="#27323f",
    dark=True,
    variables={"input-selection-background": "#5fb3b3 35%"},
)

LIGHT_THEME = Theme(
    name="commonfinder-light",
    primary="#16787a",
    secondary="#3b5bb5",
    accent="#b85c00",
    success="#2c8038",
    warning="#b85c00",
    error="#c0323c",
    foreground="#222b35",
    background="#fbfaf7",
    surface="#efede7",
    panel="#dfddd5",
    dark=False,
    variables={"input-selection-background": "#16787a 30%"},
)
