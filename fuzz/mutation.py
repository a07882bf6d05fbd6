"""Converts a fuzzer's bytes into choices, and into mutations that preserve a value's structure."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

import msgspec

_BOUNDARY_INTEGERS = [
    0,
    1,
    2,
    5,
    16,
    127,
    255,
    256,
    1023,
    10_000,
    65_535,
    2**32 - 1,
    2**40,
    2**62 - 1,
    -1,
]
_BOUNDARY_STRINGS = [
    "",
    " ",
    "x" * 80,
    "\U0001f600" * 80,
    "\x1b[2J",
    "/memory/0",
    "/ip4/127.0.0.1",
    "/\\",
]
_TAG_BYTES = 8


class Choices:
    """After `data` is exhausted, every choice is the first option."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def __bool__(self) -> bool:
        return bool(self._data)

    def take_bytes(self, count: int) -> bytes:
        taken, self._data = self._data[:count], self._data[count:]
        return taken.ljust(count, b"\0")

    def pick_index(self, limit: int) -> int:
        return int.from_bytes(self.take_bytes(1 if limit <= 256 else 3)) % limit

    def pick[T](self, options: Sequence[T]) -> T:
        return options[self.pick_index(len(options))]


def mutate_value(value: list[Any], donors: Sequence[Any], choices: Choices) -> list[Any]:
    """Return a copy with up to three elements mutated, or replaced by elements of `donors`."""
    value = deepcopy(value)
    for _ in range(choices.pick_index(4)):
        if locations := list(_iterate_locations(value)):
            container, key = choices.pick(locations)
            container[key] = _mutate_element(container[key], donors, choices)
    return value


def encode_variant(value: object, choices: Choices) -> bytes:
    """Encode `value` with its elements mutated, its bytes mutated, or both."""
    elements = msgspec.msgpack.decode(msgspec.msgpack.encode(value))
    encoded = msgspec.msgpack.encode(mutate_value(elements, [elements], choices))
    if choices.pick_index(2):
        return encoded
    index, patch = choices.pick_index(len(encoded)), choices.take_bytes(choices.pick_index(64))
    return encoded[:index] + patch + encoded[index + choices.pick_index(64) :]


def _iterate_locations(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, list | dict):
        for key in range(len(value)) if isinstance(value, list) else value:
            yield value, key
            yield from _iterate_locations(value[key])


def _mutate_element(part: Any, donors: Sequence[Any], choices: Choices) -> Any:
    if part is None or not choices.pick_index(4):
        parts = [container[key] for container, key in _iterate_locations([choices.pick(donors)])]
        same_type = [each for each in parts if part is None or type(each) is type(part)]
        return deepcopy(choices.pick([None, *same_type]))
    match part:
        case bool():
            return not part
        case int() | float():
            return choices.pick([*_BOUNDARY_INTEGERS, part // 2, min(part + 1, 2**63)])
        case str():
            return choices.pick(_BOUNDARY_STRINGS)
        case bytes():
            return mutate_bytes(part, choices)
        case list():
            return choices.pick([[], part[1:], part[:-1], part[::-1], part * 2, [*part, 0]])
        case _:
            return {choices.pick(_BOUNDARY_INTEGERS): inner for inner in part.values()}


def mutate_bytes(part: bytes, choices: Choices) -> bytes:
    index = choices.pick_index(len(part) + 1)
    # A tag set is rejected unless it is ascending, which random bytes rarely are.
    tags = {part[start : start + _TAG_BYTES] for start in range(0, len(part), _TAG_BYTES)}
    ascending = sorted(tags | {choices.take_bytes(_TAG_BYTES)}, key=lambda tag: tag[::-1])
    return choices.pick(
        [
            b"",
            part[:index],
            part[_TAG_BYTES:],
            part * 2,
            bytes(len(part)),
            b"\xff" * len(part),
            (part[:index] + choices.take_bytes(2) + part[index + 2 :])[: len(part)],
            b"".join(ascending),
        ]
    )
