"""A plot of drift: the distance that the local coordinate moved in each training round."""

import math
from collections.abc import Sequence

from textual.app import RenderResult
from textual.color import Color
from textual.content import Content
from textual_plotext import PlotextPlot

from ..content import dim_text, format_notice

_MIN_DRIFT = 0.1  # a logarithmic axis cannot represent 0


class DriftPlot(PlotextPlot):
    _history: Sequence[float] | None = None

    def on_mount(self) -> None:
        self.theme = "textual-clear"

    def set_history(self, history: Sequence[float]) -> None:
        if history == self._history:
            return
        self._history = history
        title = Content("Training")
        if history:
            state = "settled", "$text-success"
            if history[-1] > 1:
                state = "still learning", "$text-warning"
            title = Content.assemble(title, " · ", state, dim_text(f" · drift {history[-1]:.2f}"))
        self.border_title = title
        self.border_subtitle = "drift by round: under the line, it has settled" if history else ""
        self.set_class(not history, "-empty")
        self.refresh()

    def render(self) -> RenderResult:
        if not self._history:
            hint = "Rounds run while a friend is online. Press `r` to take one now."
            return format_notice("No training round yet", hint)
        log_drifts = [math.log10(min(1e6, max(_MIN_DRIFT, drift))) for drift in self._history]
        rounds, x_max = range(1, len(log_drifts) + 1), max(10, len(log_drifts))
        y_max = max(1, math.ceil(max(log_drifts)))
        line_color, threshold_color = (
            Color.parse(self.app.theme_variables[name]).rgb for name in ("primary", "accent")
        )
        plot = self.plt
        plot.clear_data()
        plot.frame(False)
        plot.plot([1, x_max], [0, 0], marker="┄", color=threshold_color)
        plot.plot(list(rounds), log_drifts, marker="braille", color=line_color)
        plot.xlim(1, x_max)
        plot.ylim(-1, y_max)
        plot.xticks(sorted({1, x_max // 2, x_max}))
        powers = range(-1, y_max + 1)
        plot.yticks(list(powers), [f"{10.0**power:g} " for power in powers])
        return super().render()
