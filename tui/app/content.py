"""Functions that convert strings to sanitized, styled `Content`.

Textual parses markup in any `str` that it renders, so widgets receive only `Content`.
"""

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from commonfinder.plugin import plain

DIM_STYLE = "$foreground 68%"  # Content ignores the transparency of $text-muted
KEY_STYLE = "bold $text-accent"
UNKNOWN_VALUE = Content.styled("?", DIM_STYLE)


def style_text(text: str, style: str = "") -> Content:
    return Content.styled(plain(text), style) if style else Content(plain(text))


def dim_text(text: str) -> Content:
    return style_text(text, DIM_STYLE)


def join_lines(*parts: Content | str | None) -> Content:
    """Join `parts` with newlines, skipping None."""
    lines = (style_text(part) if isinstance(part, str) else part for part in parts)
    return Content("\n").join(line for line in lines if line is not None)


def update_static(parent: Widget, selector: str, content: Content, *, layout: bool = True) -> None:
    """Set the content of the `Static` that `selector` matches, unless it is unchanged."""
    if (static := parent.query_one_optional(selector, Static)) is None:
        return  # a worker can finish while the app is removing its widgets
    if not (isinstance(static.content, Content) and static.content.is_same(content)):
        static.update(content, layout=layout)


def format_hint(template: str) -> Content:
    """Highlight the text between backticks as key names. `template` must be trusted text."""
    parts = template.split("`")
    return Content.assemble(*((part, KEY_STYLE) if n % 2 else part for n, part in enumerate(parts)))


def format_notice(title: str, hint: str) -> Content:
    return join_lines(style_text(title, "bold"), "", format_hint(hint))


def format_error(error: BaseException) -> str:
    """Return the message of `error`, capitalized and ending in a period."""
    text = plain(str(error)).rstrip(".") or type(error).__name__
    return f"{text[0].upper()}{text[1:]}."


def render_bar(fraction: float, width: int, color: str = "$primary") -> Content:
    half_cells = max(fraction > 0, round(min(1, fraction) * width * 2))
    filled = "━" * (half_cells // 2) + "╸" * (half_cells % 2)
    return Content.assemble((filled, color), ("─" * (width - len(filled)), "$foreground 20%"))
