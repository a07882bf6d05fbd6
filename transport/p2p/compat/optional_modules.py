"""Lets libp2p be imported without `coincurve` and `miniupnpc`, which have no Python 3.14 wheel.

libp2p imports both at start-up, but uses them only for secp256k1 identities and UPnP.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec

OPTIONAL_MODULE_NAMES = ("coincurve", "miniupnpc")


def register_missing_modules() -> None:
    """Register an empty module under each name in `OPTIONAL_MODULE_NAMES` that is not installed."""
    if find_spec("libp2p") is None:
        return
    for name in OPTIONAL_MODULE_NAMES:
        if name not in sys.modules and find_spec(name) is None:
            sys.modules[name] = module_from_spec(ModuleSpec(name, loader=None))
