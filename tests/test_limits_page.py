"""The table in docs/limits.md gives the numbers that the code uses."""

import re
from pathlib import Path
from pkgutil import resolve_name

PAGE = Path(__file__).parents[1] / "docs/limits.md"
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "minutes": 60, "days": 86_400}


def quantities(text):
    found = re.findall(r"(\d[\d,]*(?:\.\d+)?) ?(\w*)", text)
    return [float(number.replace(",", "")) * UNITS.get(unit, 1) for number, unit in found]


def test_each_row_states_the_value_of_its_constants():
    table = PAGE.read_text().split("\n## ")[0]
    module, checked = "", 0
    for row in re.findall(r"^\|[^|]*\|(.*)\|([^|]*)\|$", table, re.MULTILINE):
        for named, name in re.findall(r"`(?:([\w.]+):)?([\w.]+)`", row[1]):
            module, checked = named or module, checked + 1
            assert resolve_name(f"commonfinder.{module}:{name}") in quantities(row[0]), name
    assert checked
