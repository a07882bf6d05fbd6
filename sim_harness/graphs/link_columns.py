"""Parse an edge list's extra columns, and identify the weight and time columns.

Weights become trust values, so a column that could be either a weight or a time is ignored.
"""

import math
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import numpy as np

from .delimited import Row
from .graph import Floats, GraphError

Role = Literal["weight", "time"]

MISSING_MARKERS = frozenset({"", "\\n", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"})
_FULL_TIME_NAME = re.compile(
    r"\b(time|timestamp|unixtime|datetime|date|ts|epoch|since|created|when)\b"
)
_TIME_NAME = re.compile(rf"{_FULL_TIME_NAME.pattern}|(?<!per )\b(year|month|week|day)\b")
_WEIGHT_NAME = re.compile(r"\b(weights?|trust|rating|strength|sign)\b")
_KONECT_HEADER = re.compile(r"%\s*(sym|asym|bip)\s+(\w+)", re.IGNORECASE)
_NUMERIC_DATE_FORMATS = ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y")
_MONTH_NAME_DATE_FORMATS = ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")
_DATE_FORMATS = [
    date_format + time_format
    for date_format in _NUMERIC_DATE_FORMATS + _MONTH_NAME_DATE_FORMATS
    for time_format in ("", " %H:%M", " %H:%M:%S")
]
_UNIX_SECONDS_RANGE = (3e8, 4.2e9)  # 1979 to 2103.


class NumericColumn(NamedTuple):
    """A parsed column, with NaN for each missing or invalid cell."""

    values: Floats
    has_dates: bool = False
    invalid_count: int = 0
    first_error: str = ""
    """The location and text of the first invalid cell."""


def parse_column(cells: Sequence[str], format_location: Callable[[int], str]) -> NumericColumn:
    """`format_location` maps an index into `cells` to its location, for error messages."""
    parsed: dict[str, float] = {}
    dates: dict[str, float] = {}
    for cell in set(cells):
        try:
            parsed[cell] = parse_number(cell)
        except ValueError:
            with suppress(ValueError):
                dates[cell] = _parse_iso_date(cell)
    dates |= _parse_local_dates(set(cells) - parsed.keys() - dates.keys())
    # In a column of dates, 20200101 is a date and not a number of seconds.
    for cell in [cell for cell in parsed if dates and 0 < parsed[cell] < _UNIX_SECONDS_RANGE[0]]:
        del parsed[cell]
        with suppress(ValueError):
            dates[cell] = _parse_iso_date(cell)
    parsed |= dates
    values = np.array([parsed.get(cell, math.nan) for cell in cells], dtype=np.float64)
    invalid_rows = [row for row, cell in enumerate(cells) if cell not in parsed]
    if not invalid_rows:
        return NumericColumn(values, bool(dates))
    first_error = f"{format_location(invalid_rows[0])} has {cells[invalid_rows[0]][:40]!r}"
    return NumericColumn(values, bool(dates), len(invalid_rows), first_error)


def parse_number(cell: str) -> float:
    """Return NaN for a missing value. Raise ValueError if `cell` is not a finite number."""
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if text.lower() in MISSING_MARKERS:
        return math.nan
    value = float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    # 1,234 may have a thousands separator or a decimal comma.
    if math.isinf(value) or ("," in text and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text)):
        raise ValueError(cell)
    return value


def _parse_iso_date(cell: str) -> float:
    """Return Unix seconds. The default time zone is UTC."""
    parsed = datetime.fromisoformat(cell.strip())
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def _parse_local_dates(cells: set[str]) -> dict[str, float]:
    """Return Unix seconds by cell, or {} if the format is unknown or ambiguous (01/02/2024)."""
    results = []
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            dates = {cell: datetime.strptime(cell.strip(), date_format) for cell in cells}
            results.append({c: d.replace(tzinfo=UTC).timestamp() for c, d in dates.items()})
    return results[0] if results and all(other == results[0] for other in results) else {}


def _split_words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()


def infer_roles_from_names(names: Sequence[str]) -> dict[int, Role]:
    """A date split across columns is ignored, because a single part sorts incorrectly."""
    roles = {c: role for c, name in enumerate(names) if (role := infer_role_from_name(name))}
    time_columns = [column for column, role in roles.items() if role == "time"]
    if len(time_columns) < 2:
        return roles
    full_columns = [c for c in time_columns if _FULL_TIME_NAME.search(_split_words(names[c]))]
    if not full_columns:
        quoted_names = " and ".join(repr(names[column]) for column in time_columns)
        message = f"times are ignored: {quoted_names} are parts of a date; use one date column"
        warnings.warn(message, stacklevel=2)
    # If there is also a date column, "time" is the time of day.
    best = min(full_columns, key=lambda c: _split_words(names[c]) == "time", default=None)
    return {c: role for c, role in roles.items() if c not in time_columns or c == best}


def infer_role_from_name(name: str) -> Role | None:
    words = _split_words(name)
    if _TIME_NAME.search(words):
        return "time"
    return "weight" if _WEIGHT_NAME.search(words) else None


def find_declared_roles(names: Sequence[str], comments: Sequence[str]) -> dict[int, Role] | None:
    """Return the roles that the header or a KONECT comment declares, or None without either."""
    if konect := next(filter(None, map(_KONECT_HEADER.match, comments)), None):
        # In other KONECT types, column 3 is a multiplicity or an added/removed flag.
        is_weighted = re.fullmatch(r"(multi)?(pos)?(weighted|signed)", konect[2].lower())
        return {2: "weight", 3: "time"} if is_weighted else {3: "time"}
    if not any(name.strip() for name in names[2:]):
        return None
    return infer_roles_from_names(names)


def find_declared_direction(
    names: Sequence[str], comments: Sequence[str], rows: Sequence[Row]
) -> bool | None:
    """Return whether the file declares its links directed, or None if it declares nothing."""
    for column in [c for c, name in enumerate(names) if name.strip().lower() == "type"]:
        link_types = {row.get_cell(column).strip().lower() for row in rows}
        if link_types in ({"directed"}, {"undirected"}):  # Gephi's format.
            return link_types == {"directed"}
    for comment in comments:
        if match := re.match(r"[#%\s]*(asym|directed|sym|undirected)\b", comment.lower()):
            return match[1] in ("asym", "directed")
    directed_name = re.compile(r"from|follower|sender|rater|trust[eo]r", re.IGNORECASE)
    return True if any(map(directed_name.match, names)) else None


def select_weights_and_times(
    columns: Mapping[int, NumericColumn], roles: Mapping[int, Role] | None, strict: bool
) -> tuple[Floats | None, Floats | None]:
    """If `strict`, a column whose values do not match its role in `roles` is an error."""
    selected: dict[Role, Floats] = {}
    for index, column in columns.items():
        present = column.values[~np.isnan(column.values)]
        role = _infer_role_from_values(column, present) if roles is None else roles.get(index)
        if role is None or role in selected:
            continue
        if column.invalid_count:
            expected = "a number such as 0.5" if role == "weight" else "a number or YYYY-MM-DD"
            message = f"{column.first_error} as its {role}: write {expected}, or leave it empty"
            if strict or len(present) > column.invalid_count:
                raise GraphError(message)
            # A mostly invalid column uses an unsupported notation. The links are still valid.
            warnings.warn(f"{role}s are ignored: {message}", stacklevel=2)
            continue
        if not len(present) or (role == "weight" and column.has_dates):
            if strict:
                raise GraphError(f"column {index + 1} contains no {role}s")
        elif strict or role == "time" or not are_unix_times(present):
            selected[role] = column.values
    return selected.get("weight"), selected.get("time")


def _infer_role_from_values(column: NumericColumn, present: Floats) -> Role | None:
    if not len(present):
        return None
    if column.has_dates or are_unix_times(present):
        return "time"
    low, high = present.min(), present.max()
    are_fractions = 0 <= low < high <= 1 and bool((present % 1).any())
    are_ratings = -100 <= low < 0 < high <= 100
    # Ascending values may be timestamps with an arbitrary origin and unit.
    is_ascending = len(present) > 9 and bool((np.diff(present) >= 0).all())
    return "weight" if (are_fractions or are_ratings) and not is_ascending else None


def are_unix_times(values: Floats) -> bool:
    """Accept seconds or milliseconds. Zeros are skipped: some files use 0 for an unknown time."""
    values = values[values != 0]
    low, high = _UNIX_SECONDS_RANGE
    return len(values) > 0 and any(
        low * unit <= values.min() <= values.max() <= high * unit for unit in (1, 1000)
    )
