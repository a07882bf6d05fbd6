"""Validation of attributes and queries. They are kept as typed, apart from spacing."""

import unicodedata
from collections.abc import Iterable, Mapping

from commonfinder.text import normalize_attribute

from ..arguments import require_type
from ..errors import InvalidInputError
from ..text import require_plain_text

MAX_ATTRIBUTES = 16
MAX_ATTRIBUTE_LENGTH = 100
MAX_QUERY_LENGTH = 500

Attributes = Mapping[str, str | int | Iterable[str | int]]


def clean_text(text: object, field_name: str, max_length: int = MAX_ATTRIBUTE_LENGTH) -> str:
    if isinstance(text, bool) or not isinstance(text, str | int):
        raise InvalidInputError(
            f"{field_name} must be text or an integer, got {type(text).__name__}"
        )
    words = unicodedata.normalize("NFC", str(text)).split()
    cleaned = " ".join(words)
    if not 1 <= (length := len(cleaned)) <= max_length:
        raise InvalidInputError(
            f"{field_name} must have 1 to {max_length} characters, got {length}"
        )
    return cleaned


def _clean_attribute_text(text: object, field_name: str) -> str:
    require_plain_text(cleaned := clean_text(text, field_name), field_name)
    return cleaned


def clean_attributes(attributes: Attributes, name: str) -> list[str]:
    """Return `key=value` for each value of each key, without duplicates. Keys are case folded."""
    require_type(name, attributes, Mapping)
    pairs: dict[str, str] = {}
    for raw_key, values in attributes.items():
        if "=" in (key := normalize_attribute(_clean_attribute_text(raw_key, "attribute key"))):
            raise InvalidInputError('attribute key cannot contain "="')
        is_list = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)
        for value in values if is_list and isinstance(values, Iterable) else [values]:
            pair = key + "=" + _clean_attribute_text(value, "attribute value")
            pairs.setdefault(normalize_attribute(pair), pair)
            if len(pairs) > MAX_ATTRIBUTES:
                raise InvalidInputError(f"{name} can hold at most {MAX_ATTRIBUTES} values")
    return list(pairs.values())
