"""Unique display labels for peers, and resolution of user input to a peer id."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from commonfinder.text import fold_text

from ..errors import InvalidInputError
from ..limits import MAX_FRIENDS

_SHARED_ID_PREFIX = "12D3KooW"
_SHORT_ID_LENGTH = 6
_MIN_ID_PREFIX_LENGTH = 3
_MAX_LISTED_CANDIDATES = 8
_BLANK_CHARACTERS = "\u115f\u1160\u3164\uffa0\u2800"  # Hangul fillers and the blank Braille cell.


def short_id(peer_id: str, length: int = _SHORT_ID_LENGTH) -> str:
    """Return the first `length` characters after the prefix that all peer ids share."""
    return peer_id[len(_SHARED_ID_PREFIX) :][:length]


def build_labels(names: Mapping[str, str]) -> dict[str, str]:
    """Map each peer id to its name, with an id suffix if the name is confusable with another."""
    labels = {peer_id: _build_initial_label(peer_id, name) for peer_id, name in names.items()}
    # Repeat with longer suffixes, because a name can imitate another peer's suffixed label.
    for suffix_length in range(_SHORT_ID_LENGTH, 48, 4):
        keys = {peer_id: _compute_folded_key(label) for peer_id, label in labels.items()}
        key_counts = Counter(keys.values())
        if len(key_counts) == len(labels):
            break
        for peer_id, key in keys.items():
            if key_counts[key] > 1:
                labels[peer_id] = _append_short_id(names[peer_id], peer_id, suffix_length)
    return labels


def resolve_peer_id(
    text: str, labels: Mapping[str, str], *name_tables: Mapping[str, str], exact: bool = False
) -> str:
    """Return the one peer id that `text` identifies, or raise `InvalidInputError`.

    An identical name has priority over one that differs in case, and that over a similar name.
    At each level, `labels` has priority over `name_tables`. A first name has the lowest priority.
    With `exact`, a similar name or an id prefix shorter than `short_id` is an error.
    """
    text = text.strip()
    tables = (labels, *name_tables)
    exact_matches = _find_exact(text, tables)
    matches = exact_matches or _find_similar(text, tables)
    # A name can imitate a displayed id, so both count. A short name can prefix an id by chance.
    if not matches or len(text) >= _SHORT_ID_LENGTH:
        id_matches = _find_by_id_prefix(text, labels)
        matches = matches | id_matches
        exact_matches = exact_matches | {
            peer_id
            for peer_id in id_matches
            if text.removeprefix(_SHARED_ID_PREFIX).startswith(short_id(peer_id))
        }
    if not matches:
        # Every table counts, so a first name must be unique among names and nicknames together.
        for first_names in map(_extract_first_names, name_tables):
            exact_matches |= _find_exact(text, [first_names])
            matches |= _find_similar(text, [first_names])
    if len(matches) > 1:
        raise InvalidInputError(f"name or id is ambiguous: {_format_candidates(matches, labels)}")
    if not matches:
        key = _compute_folded_key(text)
        partial_matches = {
            peer_id
            for peer_id, label in labels.items()
            if key and key in _compute_folded_key(label)
        }
        hint = f": did you mean {_format_candidates(partial_matches, labels)}?"
        raise InvalidInputError(
            f"nobody known has that name, nickname or id{hint if partial_matches else ''}"
        )
    (peer_id,) = matches
    if exact and peer_id not in exact_matches:
        raise InvalidInputError(
            f"an exact name or id is required: did you mean {labels[peer_id]}?"
            f" Use that name or the id {short_id(peer_id)}"
        )
    return peer_id


def _build_initial_label(peer_id: str, name: str) -> str:
    if not any(map(_is_visible, name)):
        return short_id(peer_id)
    return _append_short_id(name, peer_id) if _has_mixed_scripts(name) else name


def _append_short_id(name: str, peer_id: str, length: int = _SHORT_ID_LENGTH) -> str:
    return f"{name} ({short_id(peer_id, length)})".lstrip()


def _is_visible(char: str) -> bool:
    return unicodedata.category(char)[0] not in "MCZ" and char not in _BLANK_CHARACTERS


def _has_mixed_scripts(name: str) -> bool:
    """Return whether `name` mixes Latin, Greek or Cyrillic, which have homoglyphs."""
    if name.isascii():
        return False
    return len(set(map(_get_script, name)) & {"LATIN", "GREEK", "CYRILLIC"}) > 1


def _get_script(char: str) -> str:
    return unicodedata.name(char, "").partition(" ")[0]


def _normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


@lru_cache(maxsize=2 * MAX_FRIENDS)
def _compute_folded_key(name: str) -> str:
    return fold_text(name).replace(" ", "")


def _extract_non_latin_letters(name: str) -> str:
    return "".join(
        char
        for char in unicodedata.normalize("NFKD", name).casefold()
        if unicodedata.category(char) in ("Ll", "Lo") and _get_script(char) != "LATIN"
    )


def _find_by_key(
    text: str, tables: Sequence[Mapping[str, str]], compute_key: Callable[[str], object]
) -> set[str]:
    """Return the matching peer ids from the first table that has any."""
    if key := compute_key(text):
        for table in tables:
            if matches := {peer_id for peer_id, name in table.items() if compute_key(name) == key}:
                return matches
    return set()


def _find_exact(text: str, tables: Sequence[Mapping[str, str]]) -> set[str]:
    return _find_by_key(text, tables, _normalize_name) or _find_by_key(
        text, tables, lambda name: _normalize_name(name).lower()
    )


def _find_similar(text: str, tables: Sequence[Mapping[str, str]]) -> set[str]:
    if not _extract_non_latin_letters(text):
        return _find_by_key(text, tables, _compute_folded_key)
    # Homophones such as 李明 and 黎明 fold equally, so non-Latin letters must also be equal.
    return _find_by_key(
        text, tables, lambda name: (_compute_folded_key(name), _extract_non_latin_letters(name))
    )


def _extract_first_names(names: Mapping[str, str]) -> dict[str, str]:
    return {peer_id: _normalize_name(name).partition(" ")[0] for peer_id, name in names.items()}


def _find_by_id_prefix(text: str, labels: Mapping[str, str]) -> set[str]:
    if len(text) < _MIN_ID_PREFIX_LENGTH:
        return set()
    return {
        peer_id
        for peer_id in labels
        if peer_id.startswith(text) or short_id(peer_id, len(text)) == text
    }


def _format_candidates(peer_ids: set[str], labels: Mapping[str, str]) -> str:
    listed = sorted(labels[peer_id] for peer_id in peer_ids)[:_MAX_LISTED_CANDIDATES]
    if omitted_count := len(peer_ids) - len(listed):
        listed.append(f"{omitted_count} more")
    return " or ".join(listed)
