"""A virtualized table: it renders only the visible rows.

Textual's `DataTable` measures every cell when its rows are replaced, which is too slow for
thousands of rows.
"""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from textual import events
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual

_GAP, _MARGIN, _CURSOR_MARK = Content("  "), Content(" "), Content.styled("▌", "$primary")


class Column(NamedTuple):
    title: str
    width: int = 0
    flex: int = 0
    """The column's weight when the remaining width is distributed."""
    align_right: bool = False


class Table[Row](ScrollView, can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"table--header", "table--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("home,g", "jump(0)", show=False),
        Binding("end,G", "jump(-1)", show=False),
        Binding("enter", "select_row", show=False),
    ]

    class CursorMoved(Message):
        pass

    class RowSelected(Message):
        pass

    def __init__(
        self,
        columns: Sequence[Column],
        render_cells: Callable[[Row], Sequence[Content]],
        get_key: Callable[[Row], str],
    ) -> None:
        super().__init__()
        self.columns = columns
        self.rows: Sequence[Row] = ()
        self._render_cells, self._get_key = render_cells, get_key
        self._cursor = 0
        self._user_moved_cursor = False
        self._line_cache: LRUCache[object, Strip] = LRUCache(512)

    @property
    def current_row(self) -> Row | None:
        return self.rows[self._cursor] if self.rows else None

    def set_rows(self, rows: Sequence[Row]) -> None:
        """Replace the rows. If the user has moved the cursor, it stays on the same key."""
        selected = self.current_row if self._user_moved_cursor else None
        self.rows = rows
        self.virtual_size = Size(0, len(rows) + self._header_height)
        found_index = self._find_index(self._get_key(selected)) if selected else None
        index = max(0, min(len(rows) - 1, self._cursor if found_index is None else found_index))
        if index != self._cursor:
            self._cursor = index
            self._scroll_to_cursor()
        self.refresh()

    def select_row(self, key: str) -> None:
        if (found_index := self._find_index(key)) is not None:
            self._move_cursor(found_index)

    def reset_cursor(self) -> None:
        self._cursor, self._user_moved_cursor = 0, False
        self._scroll_to_cursor()

    def action_move(self, step: int) -> None:
        self._move_cursor(self._cursor + step)

    def action_page(self, step: int) -> None:
        self._move_cursor(self._cursor + step * self._page_size)

    def action_jump(self, index: int) -> None:
        self._move_cursor(index % max(1, len(self.rows)))

    def action_select_row(self) -> None:
        if self.rows:
            self.post_message(self.RowSelected())

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y < self._header_height:
            return
        if (index := offset.y - self._header_height + self.scroll_offset.y) < len(self.rows):
            self._move_cursor(index)
            if event.chain == 2:
                self.action_select_row()

    def on_resize(self) -> None:
        self._scroll_to_cursor()

    @property
    def _page_size(self) -> int:
        return max(1, self.size.height - self._header_height)

    @property
    def _header_height(self) -> int:
        return int(any(column.title for column in self.columns))

    def _find_index(self, key: str) -> int | None:
        return next((n for n, row in enumerate(self.rows) if self._get_key(row) == key), None)

    def _move_cursor(self, index: int) -> None:
        self._cursor, self._user_moved_cursor = max(0, min(len(self.rows) - 1, index)), True
        self._scroll_to_cursor()
        self.refresh()
        self.post_message(self.CursorMoved())

    def _scroll_to_cursor(self) -> None:
        top = min(self._cursor, max(self.scroll_offset.y, self._cursor - self._page_size + 1))
        if top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, immediate=True, force=True)

    def render_line(self, y: int) -> Strip:
        width = self.scrollable_content_region.width
        index = y - self._header_height + self.scroll_offset.y
        if not self.rows or index >= len(self.rows):
            return Strip.blank(width, self.visual_style.rich_style)
        if y < self._header_height:
            titles = [Content(column.title) for column in self.columns]
            return self._render_strip(
                [_MARGIN, *titles], width, self.get_visual_style("table--header")
            )
        cells = self._render_cells(self.rows[index])
        if index == self._cursor:
            return self._render_strip(
                [_CURSOR_MARK, *cells], width, self.get_visual_style("table--cursor")
            )
        return self._render_strip([_MARGIN, *cells], width, self.visual_style)

    def _render_strip(self, cells: Sequence[Content], width: int, style: Style) -> Strip:
        key = (
            self.app.theme,
            style,
            width,
            *self.columns,
            *((cell.plain, *cell.spans) for cell in cells),
        )
        if (strip := self._line_cache.get(key)) is None:
            line = cells[0] + _GAP.join(self._fit_cells(cells[1:], width - 2))
            strips = Visual.to_strips(self, line, width, 1, style, apply_selection=False)
            strip = Strip.join(strips[:1]).adjust_cell_length(width, style.rich_style)
            self._line_cache[key] = strip
        return strip

    def _fit_cells(self, cells: Sequence[Content], width: int) -> list[Content]:
        free_width = width - sum(column.width + len(_GAP) for column in self.columns) + len(_GAP)
        total_flex = sum(column.flex for column in self.columns) or 1
        fitted = []
        for column, cell in zip(self.columns, cells, strict=True):
            cell_width = max(1, column.width + max(0, free_width) * column.flex // total_flex)
            if column.align_right:
                cell = cell.pad_left(max(0, cell_width - cell.cell_length))
            fitted.append(cell.truncate(cell_width, ellipsis=True, pad=True))
        return fitted
