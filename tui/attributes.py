"""The `key=value` syntax of attributes and queries: `job=nurse, speaks=nb, speaks=en`."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence

_PAIR_AFTER_SPACE = re.compile(r"\s[^\s=]+=")
_PAIR_AFTER_COMMA = re.compile(r",\s*[^\s=,]+=")


class AttributeSyntaxError(ValueError):
    """The text is not a list of `key=value` pairs."""


def parse_attribute_line(line: str) -> dict[str, list[str]]:
    """Parse comma-separated pairs. A pair in double quotes may contain commas."""
    return _group_pairs(_split_line(line))


def parse_attribute_arguments(arguments: Iterable[str]) -> dict[str, list[str]]:
    """Parse command-line arguments. Each is a whole line, or one pair that needs no quotes."""
    pairs: list[str] = []
    for argument in arguments:
        is_line = argument.startswith('"') or _PAIR_AFTER_COMMA.search(argument)
        pairs += _split_line(argument) if is_line else [argument.strip(" ,")]
    return _group_pairs(pairs)


def format_attribute_line(attributes: Mapping[str, Sequence[str]]) -> str:
    """Return the line that `parse_attribute_line` parses to `attributes`."""
    pairs = (f"{key}={value}" for key, values in attributes.items() for value in values)
    return ", ".join(_quote_pair(pair) if re.search('[,"]|=.*=', pair) else pair for pair in pairs)


def _split_line(line: str) -> list[str]:
    try:
        pairs = next(csv.reader([line], skipinitialspace=True), [])
    except csv.Error:
        raise AttributeSyntaxError("expected one short line of key=value pairs") from None
    for pair in pairs:
        # Parsed as one value, "job=nurse city=oslo" would silently match nobody.
        value = pair.partition("=")[2].strip()
        if _PAIR_AFTER_SPACE.search(value) and _quote_pair(pair) not in line:
            raise AttributeSyntaxError("put a comma between one key=value and the next")
    return pairs


def _group_pairs(pairs: Iterable[str]) -> dict[str, list[str]]:
    attributes: dict[str, list[str]] = {}
    for pair in filter(None, map(str.strip, pairs)):
        key, _, value = map(str.strip, pair.partition("="))
        if not key or not value:
            raise AttributeSyntaxError(f"write “{pair}” as key=value, such as job=teacher")
        attributes.setdefault(key, []).append(value)
    return attributes


def _quote_pair(pair: str) -> str:
    return '"' + pair.replace('"', '""') + '"'
