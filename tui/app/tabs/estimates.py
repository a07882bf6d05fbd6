"""The diagnostics screen's plot of drift, and its estimated and exact mutual friend counts."""

import asyncio
from collections.abc import Sequence
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from commonfinder.plugin import Suggestion

from ... import wording
from ...formatting import format_count
from ..content import UNKNOWN_VALUE, dim_text, format_notice, render_bar, style_text
from ..session import Session
from ..widgets.drift_plot import DriftPlot
from ..widgets.table import Column
from .person_list import PersonListTab
from .suggestions import format_mutual_count

_BAR_WIDTH = 12


class EstimatesTab(PersonListTab[Suggestion]):
    TITLE = "Estimates"
    COLUMNS = (
        Column("Name", 12, flex=1),
        Column(wording.MUTUAL_FRIENDS, 6, align_right=True),
        Column("", _BAR_WIDTH),
        Column("Estimate", 8, align_right=True),
        Column("", _BAR_WIDTH),
        Column("Off by", 6, align_right=True),
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "train", "Train now", tooltip="Take one training round"),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._plot = DriftPlot()
        self._estimates: dict[str, int] = {}
        self._estimates_key: object = None
        self._max_count = 1

    def compose_top(self) -> ComposeResult:
        yield self._plot

    def update_view(self) -> None:
        self._plot.set_history(self.view.drift_history)
        if (cache_key := (self.view.suggestions, self.view.drift_history)) != self._estimates_key:
            self._estimates_key = cache_key
            self._fetch_estimates()
        super().update_view()

    @work(exclusive=True, group="estimate")
    async def _fetch_estimates(self) -> None:
        rows = self.view.suggestions
        coordinates = {row.peer_id: row.coordinate for row in rows if row.coordinate}
        with self.session.notify_on_error():
            calls = map(self.client.estimate, coordinates.values())
            counts = [estimate.mutual for estimate in await asyncio.gather(*calls)]
            self._estimates = dict(zip(coordinates, counts, strict=True))
            super().update_view()

    def get_rows(self) -> Sequence[Suggestion]:
        people = sorted(self.view.suggestions, key=lambda person: -person.mutual)
        self._max_count = max([1, *self._estimates.values(), *(person.mutual for person in people)])
        return people

    def _get_error(self, person: Suggestion) -> int | None:
        estimate = self._estimates.get(person.peer_id)
        return None if estimate is None or not person.exact else estimate - person.mutual

    def render_cells(self, row: Suggestion) -> Sequence[Content]:
        estimate, error = self._estimates.get(row.peer_id), self._get_error(row)
        error_cell = (f"{error:+,}", "$text-warning") if error else ("✓", "$text-success")
        bar = render_bar((estimate or 0) / self._max_count, _BAR_WIDTH, "$secondary")
        return (
            style_text(self.get_label(row), "bold"),
            style_text(format_mutual_count(row)),
            render_bar(row.mutual / self._max_count, _BAR_WIDTH),
            UNKNOWN_VALUE if estimate is None else style_text(f"{estimate:,}"),
            Content() if estimate is None else bar,
            UNKNOWN_VALUE if error is None else style_text(*error_cell),
        )

    def render_summary(self) -> Content:
        errors = [abs(e) for e in map(self._get_error, self.view.suggestions) if e is not None]
        mean = f", off by {sum(errors) / len(errors):.1f} on average" if errors else ""
        return Content.assemble("Mutual friends", dim_text(mean))

    def render_details(self, row: Suggestion) -> Content:
        estimate = self._estimates.get(row.peer_id)
        return self.format_details(
            row,
            f"Counted: {'at least ' * (not row.exact)}{format_count(row.mutual, 'mutual friend')}",
            "No estimate: that needs them to answer strangers"
            if estimate is None
            else f"Estimated: {estimate:,}",
            "",
            dim_text(
                "Estimates let a friend with thousands of friends send you only those likely to"
                " matter. The counts under Suggestions are never estimates."
            ),
        )

    def render_empty_state(self) -> Content:
        hint = "Estimates are for the people in Suggestions."
        return format_notice("Nothing to compare yet", hint)

    def action_train(self) -> None:
        if self.view.online and self.view.online_friend_count:
            self.run_worker(self.session.apply_change(self.client.train()), group="train")
        else:
            self.app.notify("Training needs you and at least one friend to be online.")
