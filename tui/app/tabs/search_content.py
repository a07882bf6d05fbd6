"""Renders stored searches and their matches."""

import time

from textual.content import Content

from commonfinder.plugin import Found, Match, UnnamedMatch

from ... import wording
from ...attributes import format_attribute_line
from ...formatting import format_count, format_duration, format_time_ago
from ..content import dim_text, join_lines, style_text
from ..widgets.table import Column

type AnyMatch = Match | UnnamedMatch

SEARCH_COLUMNS = (
    Column("Your searches", 16, flex=1),
    Column("Found", 5, align_right=True),
    Column(wording.DELIVERY_STATUS, 22),
    Column("Started", 14),
)
MATCH_COLUMNS = (
    Column("Name", 16, flex=1),
    Column(wording.MATCHED_TERMS, 16, flex=2),
    Column(wording.DISTANCE, 18),
    Column(wording.THROUGH, 10, flex=1),
)


def format_query(result: Found) -> str:
    return result.query if isinstance(result.query, str) else format_attribute_line(result.query)


def list_matches(result: Found) -> list[AnyMatch]:
    """Return all matches, with those that have more terms first, then by score."""
    matches: list[AnyMatch] = [*result.matches, *result.friends, *result.unnamed_matches]
    return sorted(matches, key=lambda match: (-match.similarity, -match.score))


def count_matches(result: Found) -> int:
    return len(result.matches) + len(result.friends) + result.unnamed


def _render_state(result: Found) -> Content:
    if result.is_finished:
        return dim_text("stopped" if result.is_cancelled else "finished")
    awaited = f", waiting for {result.awaited:,}" if result.awaited else ""
    return style_text(f"open{awaited}", "$text-warning")


def render_search_cells(result: Found) -> tuple[Content, ...]:
    return (
        style_text(format_query(result), "bold"),
        style_text(f"{count_matches(result):,}"),
        _render_state(result),
        dim_text(format_time_ago(result.started_at)),
    )


def describe_search(result: Found) -> Content:
    progress = f"{wording.format_search_progress(result)}."
    if result.is_finished:
        return style_text(progress)
    remaining = format_duration(result.expires - time.time())
    return join_lines(progress, dim_text(f"Answers can arrive for another {remaining}."))


def render_result_summary(result: Found) -> Content:
    marker = ("◌ ", "$text-warning") if not result.is_finished else ""
    progress = wording.format_search_progress(result) + " · stopped" * result.is_cancelled
    found = f"{count_matches(result):,} found"
    if omitted_count := result.unnamed - len(result.unnamed_matches):
        found += f" ({omitted_count:,} not listed)"
    return Content.assemble(marker, found, dim_text(f" · {progress}"))


def render_empty_result(result: Found, is_online: bool) -> Content:
    title = "Nobody found" if result.is_finished else "Nobody found yet"
    explanation = wording.describe_empty_search(result)
    if result.hidden:
        hidden = format_count(result.hidden, "match is", "matches are")
        explanation = f"{hidden} hidden, because you dismissed or blocked them."
    elif not (result.is_finished or is_online):
        explanation = "You are offline. The search goes out when you are online again."
    return join_lines(style_text(title, "bold"), "", explanation)


def describe_matched_terms(match: AnyMatch, result: Found) -> Content:
    matched = Content.assemble(
        f"{wording.MATCHED_TERMS}: ", style_text(", ".join(match.matched_terms), "$text-success")
    )
    if missing := [term for term in result.terms if term not in match.matched_terms]:
        return matched + dim_text(f". Not: {', '.join(missing)}")
    return matched
