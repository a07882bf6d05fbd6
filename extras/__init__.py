"""Detects a missing extra, and names the command that adds it. Uses only the standard library."""

import shlex
import sys
from importlib.util import find_spec

# The top-level modules that each extra provides.
EXTRA_MODULE_NAMES = {
    "matrix": ("aiohttp", "nio"),
    "p2p": ("libp2p", "trio_websocket"),
    "sim": (
        "gmpy2",
        "jinja2",
        "loky",
        "matplotlib",
        "networkx",
        "scipy",
        "threadpoolctl",
        "webencodings",
    ),
    "tui": (
        "click",
        "keyring",
        "platformdirs",
        "rich",
        "segno",
        "textual",
        "textual_plotext",
        "zxcvbn",
    ),
}


_INSTALL_ADVICE = "which is not installed. Add it with"


def is_extra_installed(extra: str) -> bool:
    return all(map(find_spec, EXTRA_MODULE_NAMES[extra]))


def describe_missing_extra(extra: str, feature: str) -> str:
    """Return an error message with the command that installs `extra` for this interpreter."""
    command = shlex.join([sys.executable, "-m", __name__, extra])
    return f"{feature} needs the {extra} extra, {_INSTALL_ADVICE} `{command}`"


def is_missing_extra_message(message: str) -> bool:
    """Identify the error by its message, which is all that a JSON-RPC client receives."""
    return _INSTALL_ADVICE in message


def require_extra(extra: str, feature: str, error_type: type[BaseException]) -> None:
    """Raise `error_type` with the install command unless `extra` is installed."""
    if not is_extra_installed(extra):
        raise error_type(describe_missing_extra(extra, feature))
