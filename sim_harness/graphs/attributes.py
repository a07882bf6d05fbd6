"""Dictionary-encoded user attributes: one integer code per user and attribute."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Attribute(NamedTuple):
    """User `i` has the value `values[codes[i]]`. The code -1 means a missing value."""

    codes: NDArray[np.int32]
    values: tuple[str, ...]

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> Attribute:
        """An empty string is a missing value."""
        code_by_text = {"": -1}
        codes = [code_by_text.setdefault(text, len(code_by_text) - 1) for text in texts]
        return cls(np.array(codes, dtype=np.int32), tuple(code_by_text)[1:])

    @classmethod
    def from_numbers(cls, numbers: NDArray[Any]) -> Attribute:
        """Zero is a missing value, as in Facebook100."""
        is_present = (numbers != 0) & ~np.isnan(numbers)
        codes = np.full(len(numbers), -1, dtype=np.int32)
        values, codes[is_present] = np.unique(numbers[is_present], return_inverse=True)
        return cls(codes, tuple(str(value).removesuffix(".0") for value in values.tolist()))


class AttributeTable(Mapping[str, Attribute]):
    """The attributes of a graph's users, by name."""

    def __init__(self, columns: Mapping[str, Attribute]) -> None:
        self._columns = dict(columns)
        for column in self._columns.values():
            column.codes.flags.writeable = False

    def __getitem__(self, name: str) -> Attribute:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def get_row(self, user: int) -> dict[str, str]:
        return {
            name: values[codes[user]]
            for name, (codes, values) in self._columns.items()
            if codes[user] >= 0
        }

    def take(self, users: NDArray[np.int64]) -> AttributeTable:
        return AttributeTable(
            {name: Attribute(codes[users], values) for name, (codes, values) in self.items()}
        )
