"""Split delimited text into rows and cells."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from .graph import GraphError

SEPARATORS = "\t;, |"  # In order of preference. The space means any run of spaces and tabs.
SAMPLE_ROW_COUNT = 200
MAX_TITLE_ROWS = 20

# An integer, also as pandas ("7.0"), R ("1e+05") and numpy.savetxt write it.
INTEGER = re.compile(r"-?[0-9]+|(?P<float>[0-9]{1,15}\.0|[0-9](\.[0-9]+)?[eE]\+(0[0-9]|1[0-4]))")
SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")
COMMENT = re.compile(rf"\s*(?!{SPREADSHEET_ERROR.pattern})[#%]")
TRAILING_COMMENT = re.compile(r"\s+#\s.*")


class Row(NamedTuple):
    line_number: int
    cells: list[str]

    def get_cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def get_pair(self, columns: tuple[int, int]) -> tuple[str, str]:
        return normalise_cell(self.get_cell(columns[0])), normalise_cell(self.get_cell(columns[1]))


def split_lines(text: str) -> list[str]:
    if "\0" in text:
        raise GraphError("the file is not UTF-8 text: it contains null bytes")
    # str.splitlines also splits at form feeds and U+2028, which would shift the line numbers.
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def read_rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the cells of each non-blank row."""
    if separator == " ":
        source = (line.replace("\t", " ").strip() for line in lines)
    else:
        source = (line.rstrip(" ") for line in lines)
    # Comments are removed before CSV parsing, because one may contain an unmatched quote.
    source = ("" if COMMENT.match(line) else line + "\n" for line in source)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
    line_number = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as exc:
        raise GraphError(f"line {line_number} has a misplaced or unclosed quote ({exc})") from exc


def sample_rows(lines: list[str], separator: str) -> list[Row]:
    rows = []
    # A wrong separator causes quoting errors. The full read reports the real ones.
    with suppress(GraphError):
        for row in islice(read_rows(lines, separator), SAMPLE_ROW_COUNT):
            rows.append(Row(*row))
    return rows


def normalise_cell(cell: str) -> str:
    if cell.isascii() and cell.isalnum():
        return cell
    text = unicodedata.normalize("NFC", TRAILING_COMMENT.sub("", cell)).strip().lstrip("\ufeff")
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    match = INTEGER.fullmatch(text)
    return str(int(float(text))) if match and match["float"] and float(text).is_integer() else text
