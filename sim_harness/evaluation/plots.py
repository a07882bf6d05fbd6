"""Render a result's plots as SVG."""

import io
import warnings
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..experiments.definition import Plot
from .results import Cell, Result, format_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Series = dict[str, list[dict[str, Cell]]]

# The Okabe-Ito palette, which is colour-blind safe. Each series also has its own marker.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
_MARKERS = "osD^vPX*"
_WORD_FORMATS = {"nmae": "NMAE", "auc": "AUC", "cpu": "CPU", "ms": "(ms)", "kb": "(kB)"}


def format_heading(column: str) -> str:
    words = " ".join(_WORD_FORMATS.get(word, word) for word in column.split("_"))
    return (words[:1].upper() + words[1:]).replace("Top ", "Top-")


def render_plot(result: Result, plot: Plot) -> bytes:
    import matplotlib
    from matplotlib.figure import Figure

    series: Series = {}
    for row in result.rows:
        if row.get(plot.y) is not None:
            name = format_value(row[plot.series]) if plot.series else ""
            series.setdefault(name, []).append(row)
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams["text.parse_math"] = False
        matplotlib.rcParams["svg.hashsalt"] = "commonfinder"  # Makes element ids deterministic.
        matplotlib.rcParams["svg.fonttype"] = "none"
        # The browser renders the text, so glyphs missing from matplotlib's font do not matter.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        legend_rows = -(-len(series) // 2) if plot.series else 0
        height = min(3.3, 1 + 0.35 * len(result.rows)) if plot.kind == "bar" else 3.3
        canvas = Figure((5.8, height + 0.25 * legend_rows), layout="constrained")
        axes = canvas.subplots()
        (_draw_bars if plot.kind == "bar" else _draw_lines)(axes, plot, series)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
        if legend_rows:
            title = None if plot.series in ("method", None) else format_heading(plot.series or "")
            canvas.legend(
                loc="outside lower center", ncols=2, edgecolor="#cccccc", fontsize=9, title=title
            )
        svg = io.BytesIO()
        canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def _get_column(rows: list[dict[str, Cell]], name: str) -> NDArray[np.float64]:
    return np.array([row[name] or 0 for row in rows], np.float64)


def _select_spaced_ticks(positions: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return a mask of the ascending `positions` whose tick labels do not overlap."""
    mask, previous = np.zeros(len(positions), np.bool_), -np.inf
    for index, position in enumerate(positions):
        if position - previous >= np.ptp(positions) / 13:
            mask[index], previous = True, position
    return mask


def _draw_lines(axes: Axes, plot: Plot, series: Series) -> None:
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    all_rows = [row for rows in series.values() for row in rows]
    log_y = plot.log_y and (_get_column(all_rows, plot.y) > 0).any()
    for index, (name, rows) in enumerate(series.items()):
        rows = [rows[i] for i in _get_column(rows, plot.x).argsort()]
        x, y, deviation = (_get_column(rows, key) for key in (plot.x, plot.y, f"{plot.y}_sd"))
        colour, marker = _COLOURS[index % len(_COLOURS)], _MARKERS[index % len(_MARKERS)]
        axes.plot(x, y, color=colour, marker=marker, markersize=4.5, label=name, clip_on=log_y)
        low = np.maximum(y - deviation, y / 10 if log_y else np.minimum(y, 0))
        axes.fill_between(x, low, y + deviation, color=colour, alpha=0.15, linewidth=0)
    positions = np.unique(_get_column(all_rows, plot.x))
    if plot.log_x and len(positions) and positions[0] > 0:
        axes.set_xscale("log")
        axes.set_xticks([], minor=True)
        axes.set_xticks(positions[_select_spaced_ticks(np.log(positions))])
    elif _select_spaced_ticks(positions).all():
        axes.set_xticks(positions)
    if log_y:
        axes.set_yscale("log", nonpositive="mask")
        y_min, y_max = axes.get_ylim()
        if y_max < 100 * y_min:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(_get_column(all_rows, plot.y).min(initial=0), 1.05 * axes.get_ylim()[1])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: format_value(value)))
    axes.set(xlabel=format_heading(plot.x), ylabel=format_heading(plot.y))
    axes.grid(color="#e6e6e6")


def _draw_bars(axes: Axes, plot: Plot, series: Series) -> None:
    """The bars are horizontal, so that long category names fit."""
    from matplotlib.ticker import FuncFormatter

    all_rows = [row for rows in series.values() for row in rows]
    categories = [*dict.fromkeys(format_value(row[plot.x]) for row in all_rows)]
    height = 0.75 / max(1, len(series))
    for index, (name, rows) in enumerate(series.items()):
        offset = (index - (len(series) - 1) / 2) * height
        positions = [categories.index(format_value(row[plot.x])) + offset for row in rows]
        lengths, deviations = _get_column(rows, plot.y), _get_column(rows, f"{plot.y}_sd")
        colour = _COLOURS[index % len(_COLOURS)]
        errors = deviations if deviations.any() else None
        bars = axes.barh(positions, lengths, height, xerr=errors, color=colour, label=name)
        axes.bar_label(bars, [*map(format_value, lengths)], padding=3, fontsize=8)
    axes.set_yticks(range(len(categories)), categories)
    axes.invert_yaxis()
    if plot.log_y and all_rows and (_get_column(all_rows, plot.y) > 0).all():
        axes.set_xscale("log")
        axes.set_xticks([], minor=True)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_value(value)))
    axes.margins(x=0.15)
    axes.set_xlabel(format_heading(plot.y))
    axes.grid(axis="x", color="#e6e6e6")
