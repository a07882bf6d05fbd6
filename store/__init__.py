"""An encrypted key-value store in a single file, locked exclusively while open."""

from .errors import (
    DamagedError,
    InUseError,
    MissingError,
    NewerFormatError,
    StoreError,
    WrongKeyError,
)
from .records import Change, Store

__all__ = [
    "Change",
    "DamagedError",
    "InUseError",
    "MissingError",
    "NewerFormatError",
    "Store",
    "StoreError",
    "WrongKeyError",
]
