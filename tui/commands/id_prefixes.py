"""The hexadecimal ids of invites and searches, which commands print and accept as prefixes."""

from collections.abc import Iterable

from .errors import CommandError

_SHORT_ID_LENGTH = 6


def shorten_id(full_id: str) -> str:
    return full_id[:_SHORT_ID_LENGTH]


def find_by_id_prefix(text: str, full_ids: Iterable[str]) -> str | None:
    """Return the id that starts with `text`, which must include all of `shorten_id`."""
    prefix = text.strip().lower()
    if len(prefix) < _SHORT_ID_LENGTH:
        return None
    matches = [full_id for full_id in full_ids if full_id.startswith(prefix)]
    if len(matches) > 1:
        raise CommandError(f"id {prefix} is ambiguous: give {' or '.join(matches)}")
    return matches[0] if matches else None
