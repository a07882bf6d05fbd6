"""Validation of API arguments. Errors name the parameter, and never quote text from it."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real

from .errors import InvalidInputError

_TYPE_DESCRIPTIONS: dict[object, str] = {bool: "True or False", str: "text", Mapping: "a mapping"}


def require_type(name: str, value: object, expected_type: type) -> None:
    """Booleans are checked too, because a truthy value such as "no" must not grant consent."""
    if not isinstance(value, expected_type):
        expected = _TYPE_DESCRIPTIONS.get(expected_type, expected_type.__name__)
        raise InvalidInputError(f"{name} must be {expected}, got {type(value).__name__}")


def require_optional_bool(name: str, value: bool | None) -> None:
    if value is not None:
        require_type(name, value, bool)


def require_count(name: str, value: int, minimum: int = 0, maximum: int | None = None) -> None:
    is_integer = hasattr(value, "__index__") and not isinstance(value, bool)
    if not is_integer or value < minimum or (maximum is not None and value > maximum):
        bounds = f"of {minimum} or more" if maximum is None else f"from {minimum} to {maximum}"
        raise InvalidInputError(f"{name} must be an integer {bounds}, got {value!r}")


def require_number(name: str, value: object, minimum: float, maximum: float) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and isinstance(value, Real) and minimum <= float(value) <= maximum):
        actual = value if is_number else type(value).__name__
        raise InvalidInputError(
            f"{name} must be a number from {minimum} to {maximum}, got {actual}"
        )


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InvalidInputError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def require_secret(passphrase: str | None, key: bytes | None) -> None:
    if (passphrase is None) == (key is None):
        raise InvalidInputError("pass either a passphrase or a key")
    if key is not None and not (isinstance(key, bytes) and len(key) == 32):
        raise InvalidInputError("key must be 32 bytes")
    if passphrase is not None and not (isinstance(passphrase, str) and passphrase):
        raise InvalidInputError("passphrase must be text, and not empty")


def require_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InvalidInputError(f"path must be text or a Path, got {type(path).__name__}")


def normalize_addresses(addresses: Iterable[object]) -> tuple[str, ...]:
    """Accept one address or several, as text or as `Multiaddr` objects."""
    if isinstance(addresses, str) or hasattr(addresses, "protocols"):
        addresses = [addresses]
    if not isinstance(addresses, Iterable) or isinstance(addresses, Mapping):
        raise InvalidInputError(f"addresses must be a list of text, got {type(addresses).__name__}")
    return tuple(dict.fromkeys(str(address).strip() for address in addresses))


def require_text_list(name: str, values: Iterable[str]) -> list[str]:
    """A single string is refused, because it would be read as a list of characters."""
    if not isinstance(values, Iterable) or isinstance(values, str | bytes):
        raise InvalidInputError(f"{name} must be a list of text, got {type(values).__name__}")
    return [value if isinstance(value, Hashable) else repr(value) for value in values]
