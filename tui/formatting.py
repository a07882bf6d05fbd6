"""Formatting of counts, lists, durations and sizes, for the commands and the app."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from commonfinder.plugin import Reason

_TIME_UNITS = (("day", 86_400), ("hour", 3600))


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_truncated_list(names: Sequence[str], max_count: int) -> str:
    """Join at most `max_count` names, as in "Ann, Bo and 3 more"."""
    if len(names) > max_count:
        return f"{', '.join(names[:max_count])} and {len(names) - max_count:,} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def format_reason(reason: Reason) -> str:
    """Explain a suggestion in one sentence."""
    mutual_friends = format_count(reason.mutual, "mutual friend")
    subject = mutual_friends
    if reason.count < reason.mutual:
        subject = f"{reason.count:,} of {mutual_friends}"
    match reason.kind:
        case "recent_links":
            return f"{subject} recently became friends with them."
        case "new_friends":
            return f"{subject} recently became friends with you."
        case "connected" if reason.count == reason.mutual * (reason.mutual - 1) // 2:
            return f"{mutual_friends} who know each other."
        case "connected":
            return f"{mutual_friends}, with {format_count(reason.count, 'friendship')} among them."
        case "close_friends":
            return f"{subject} {'shares' if reason.count == 1 else 'share'} many friends with you."
        case _:
            return f"{mutual_friends}."


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in _TIME_UNITS:
        if seconds >= 1.5 * unit_seconds:
            return format_count(round(seconds / unit_seconds), unit)
    return format_count(max(1, round(seconds / 60)), "minute")


def format_time_ago(timestamp: float) -> str:
    seconds = time.time() - timestamp
    return "just now" if seconds < 60 else f"{format_duration(seconds)} ago"


def format_byte_count(byte_count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if byte_count < 999.5:
            return f"{byte_count:.3g} {unit}"
        byte_count /= 1000
    return f"{byte_count:,.1f} GB"
