"""Install extras of CommonFinder into the running interpreter's environment, with pip or uv."""

import argparse
import importlib
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator
from importlib.metadata import metadata, requires
from importlib.util import find_spec

# Requirements of libp2p that have no wheel, each with its replacement, if any. pip has no
# overrides, so libp2p is installed without dependencies. overrides.txt has the same for uv.
LIBP2P_OVERRIDES = {
    "coincurve": None,
    "fastecdsa": "fastecdsa>=4,<5; sys_platform != 'win32'",
    "miniupnpc": None,
}


def get_distribution_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement, maxsplit=1)[0]


def iterate_requirements(distribution: str, extras: Collection[str] = ()) -> Iterator[str]:
    """Yield the base requirements of the installed `distribution`, and those of its `extras`."""
    for line in requires(distribution) or []:
        marker = re.search(r"""(?:;| and) *extra == ["'](.+)["']$""", line)
        if marker is None:
            yield line
        elif marker[1] in extras:
            requirement = line[: marker.start()]
            if included := re.fullmatch(rf"{distribution}\[(.+)]", requirement):
                yield from iterate_requirements(distribution, included[1].split(","))
            else:
                yield requirement


def run_installer(*arguments: str) -> None:
    if find_spec("pip"):
        command = [sys.executable, "-m", "pip", "install", "--no-warn-conflicts"]
    elif uv_path := shutil.which("uv"):
        command = [uv_path, "pip", "install", "--python", sys.executable]
    else:
        sys.exit(f"{sys.executable} has no pip module, and uv is not on PATH. Install either.")
    if exit_status := subprocess.call([*command, *arguments]):
        sys.exit(exit_status)
    importlib.invalidate_caches()


def install_extras(extras: Collection[str]) -> None:
    requirements = set(iterate_requirements("commonfinder", extras))
    if libp2p_pins := {line for line in requirements if get_distribution_name(line) == "libp2p"}:
        run_installer("--no-deps", *libp2p_pins)
        requirements -= libp2p_pins
        for line in iterate_requirements("libp2p"):
            if replacement := LIBP2P_OVERRIDES.get(get_distribution_name(line), line):
                requirements.add(replacement)
    run_installer(*sorted(requirements))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    extra_names = metadata("commonfinder").get_all("Provides-Extra")
    parser.add_argument("extras", nargs="+", choices=extra_names)
    install_extras(parser.parse_args().extras)


if __name__ == "__main__":
    main()
