"""pyproject.toml lists by hand what setuptools cannot find by itself."""

import re
import tomllib
from pathlib import Path

import pytest

from commonfinder.extras import EXTRA_MODULE_NAMES
from commonfinder.extras.__main__ import (
    LIBP2P_OVERRIDES,
    get_distribution_name,
    iterate_requirements,
)

ROOT = Path(__file__).parents[1]
TOOL = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]
PACKAGE_DIRECTORIES = [ROOT / directory for directory in TOOL["setuptools"]["package-dir"].values()]
FILES = [
    file.relative_to(ROOT)
    for directory in PACKAGE_DIRECTORIES
    for file in directory.rglob("*")
    if file.is_file() and "__pycache__" not in file.parts and not file.name.startswith(".")
]


def test_every_package_is_listed():
    found = {".".join(("commonfinder", *file.parent.parts)) for file in FILES}
    assert found == set(TOOL["setuptools"]["packages"])


def test_every_data_file_is_shipped():
    patterns = ["*.py", *TOOL["setuptools"]["package-data"]["*"]]
    assert [file for file in FILES if not any(map(file.match, patterns))] == []


def test_every_package_is_marked_as_typed():
    assert [
        directory.name for directory in PACKAGE_DIRECTORIES if not (directory / "py.typed").exists()
    ] == []


def test_every_installer_has_the_same_overrides():
    expected = TOOL["uv"]["override-dependencies"]
    assert (ROOT / "overrides.txt").read_text().splitlines()[1:] == expected
    documented = re.search(r"```toml\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.S)
    assert tomllib.loads(documented[1])["tool"]["uv"]["override-dependencies"] == expected
    assert [
        replacement or f"{name}; python_version < '3'"
        for name, replacement in LIBP2P_OVERRIDES.items()
    ] == expected


def test_libp2p_still_has_each_overridden_requirement():
    requirements = {line.partition(";")[0] for line in iterate_requirements("libp2p")}
    assert {"coincurve==21.0.0", "fastecdsa==2.3.2", "miniupnpc<3.0,>=2.3"} <= requirements


def get_distribution_names(*extras):
    return set(map(get_distribution_name, iterate_requirements("commonfinder", extras)))


@pytest.mark.parametrize("extra", EXTRA_MODULE_NAMES)
def test_each_requirement_of_an_extra_is_detected(extra):
    # protobuf's module is in the `google` namespace package, and libp2p requires it.
    added_names = get_distribution_names(extra) - get_distribution_names() - {"protobuf"}
    module_names = {name.removeprefix("matrix-").replace("-", "_") for name in added_names}
    assert module_names == set(EXTRA_MODULE_NAMES[extra])


def test_cli_extra_has_the_command_and_the_harness_but_not_libp2p():
    assert get_distribution_names("cli") == get_distribution_names("sim", "tui")
    assert "libp2p" not in get_distribution_names("cli")
