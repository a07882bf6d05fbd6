"""Query terms and profile tokens. A token is a stem for a text query, `key=stem` for a mapping."""

import csv
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from commonfinder.text import normalize_attribute

from .words import Word, list_alternative_tokens, normalize_text, split_han_compound, split_words

type Attributes = Mapping[str, Sequence[str]]

MAX_QUERY_TOKENS = 32
MAX_PROFILE_TOKENS = 256
MAX_QUERY_LENGTH = 4000
NAME_KEY = "name"

_KEY = re.compile(r"(?<![^\s,;])[^\s=,;]+\s*=")
_PAIR_SEPARATOR = re.compile(rf"[\s,;]+(?={_KEY.pattern})")


class QueryTerm(NamedTuple):
    """A word of a text query or a value of a mapping. It matches if all its `tokens` do."""

    text: str
    tokens: tuple[str, ...]


class ParsedQuery(NamedTuple):
    terms: tuple[QueryTerm, ...]
    is_text: bool


def parse_query(query: str | Attributes) -> ParsedQuery:
    """Return the distinct terms of `query`. Raise `ValueError` if it is empty or too long."""
    if not isinstance(query, str):
        parsed = _parse_mapping((key, value) for key in query for value in query[key])
    elif len(query) > MAX_QUERY_LENGTH:
        raise ValueError(f"query must have at most {MAX_QUERY_LENGTH} characters, got {len(query)}")
    elif pairs := _split_pairs(query):
        parsed = _parse_mapping(pairs)
    else:
        parsed = _parse_text(_KEY.sub("", normalize_text(query)))
    if not parsed.terms:
        raise ValueError("query must contain at least one word")
    if (token_count := len(list_tokens(parsed))) > MAX_QUERY_TOKENS:
        raise ValueError(
            f"query must have at most {MAX_QUERY_TOKENS} words (character pairs in scripts without"
            f" spaces), got {token_count}"
        )
    return parsed


def list_tokens(query: ParsedQuery) -> list[str]:
    """Return the distinct tokens of `query`, in order of first occurrence."""
    return list(dict.fromkeys(token for term in query.terms for token in term.tokens))


def get_matched_terms(query: ParsedQuery, matched_tokens: Collection[str]) -> list[str]:
    """Return the text of each term whose tokens are all in `matched_tokens`."""
    return [
        term.text for term in query.terms if all(token in matched_tokens for token in term.tokens)
    ]


def build_profile_tokens(name: str, attributes: Attributes, *, is_text: bool) -> list[str]:
    """Return at most `MAX_PROFILE_TOKENS` distinct tokens. `name` is "" if it is not searchable."""
    pairs = [(NAME_KEY, name)] if name else []
    pairs += [(key, value) for key, values in attributes.items() for value in values]
    return list(_build_pair_tokens(tuple(pairs), is_text))


@lru_cache(maxsize=4096)
def _build_pair_tokens(pairs: tuple[tuple[str, str], ...], is_text: bool) -> tuple[str, ...]:
    tokens_by_value = []
    for key, value in pairs:
        prefix = "" if is_text else _build_key_prefix(key)
        words = sorted(_split_value(value), key=lambda word: word.is_stop_word)
        value_tokens = [token for word in words for token in word.tokens]
        value_tokens += list_alternative_tokens(value)
        tokens_by_value.append([prefix + token for token in value_tokens])
    # Round-robin order, so that truncation removes only the ends of the longest values.
    tokens = (token for row in zip_longest(*tokens_by_value) for token in row if token)
    return tuple(dict.fromkeys(tokens))[:MAX_PROFILE_TOKENS]


@lru_cache(maxsize=256)
def _build_key_prefix(key: str) -> str:
    return " ".join(token for word in _split_value(key) for token in word.tokens) + "="


def _split_value(value: str) -> list[Word]:
    """Return the words of `value`. A value without any, such as "?", is one literal token."""
    literal = normalize_attribute(normalize_text(value))
    return split_words(value) or ([Word(value, (literal,), False)] if literal else [])


def _remove_stop_words(words: list[Word]) -> list[Word]:
    """Return `words` without stop words, or unchanged if all are stop words."""
    return [word for word in words if not word.is_stop_word] or words


def _deduplicate_terms(terms: Iterable[QueryTerm]) -> tuple[QueryTerm, ...]:
    terms_by_tokens: dict[frozenset[str], QueryTerm] = {}
    for term in terms:
        terms_by_tokens.setdefault(frozenset(term.tokens), term)
    return tuple(terms_by_tokens.values())


def _parse_text(text: str) -> ParsedQuery:
    words = _remove_stop_words(split_words(text))
    terms = (
        QueryTerm(part.text, part.tokens) for word in words for part in split_han_compound(word)
    )
    return ParsedQuery(_deduplicate_terms(terms), is_text=True)


def _parse_mapping(pairs: Iterable[tuple[str, str]]) -> ParsedQuery:
    terms = []
    for key, value in pairs:
        words = _split_value(value)
        if not words or not _split_value(key):
            raise ValueError(f"query item {f'{key}={value}'!r} must have a key and a value")
        prefix = _build_key_prefix(key)
        # Every word is significant in a name ("An Nguyen") and in a code ("A 12").
        if prefix != _build_key_prefix(NAME_KEY) and not any(map(str.isdigit, value)):
            words = _remove_stop_words(words)
        tokens = dict.fromkeys(prefix + token for word in words for token in word.tokens)
        terms.append(QueryTerm(f"{key}={value}", tuple(tokens)))
    return ParsedQuery(_deduplicate_terms(terms), is_text=False)


def _split_pairs(text: str) -> list[tuple[str, str]]:
    """Split `key=value` items at commas or spaces. A quoted item may contain both.

    The result is empty if `text` does not start with an item.
    """
    pairs: list[tuple[str, str]] = []
    line = " ".join(normalize_text(text).split())
    for field in filter(str.strip, next(csv.reader([line], skipinitialspace=True))):
        first_key, separator, remainder = field.partition("=")
        if not separator:
            if not pairs:
                return []
            key, value = pairs.pop()
            pairs.append((key, f"{value}, {field.strip()}"))
            continue
        is_quoted = '"' + field.replace('"', '""') + '"' in line
        first_value, *items = [remainder] if is_quoted else _PAIR_SEPARATOR.split(remainder)
        pairs.append((first_key.strip(), first_value.strip(" ;")))
        for item in items:
            key, _, value = item.partition("=")
            pairs.append((key.strip(), value.strip(" ;")))
    return pairs
