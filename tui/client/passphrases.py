"""Passphrases from the environment or the system's keyring.

Only the backends that `keyring` recommends are written to. The others, such as the plaintext file
of `keyrings.alt`, are still read and cleared: one may hold the user's only copy of a passphrase.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

ENVIRONMENT_VARIABLE = "COMMONFINDER_PASSPHRASE"
_SERVICE = "commonfinder"

# Backends raise their own exception types (D-Bus, Keychain) as well as `KeyringError`. A backend
# that raises is treated as absent, and the user is prompted instead.


def read_from_environment() -> str | None:
    return os.environ.get(ENVIRONMENT_VARIABLE) or None


def read_from_keyring(profile: Path) -> str | None:
    backends = _get_backends(recommended=True) + _get_backends(recommended=False)
    return next(filter(None, (_read_entry(backend, profile) for backend in backends)), None)


def has_keyring() -> bool:
    """Whether a recommended backend is available."""
    return bool(_get_backends(recommended=True))


def store_in_keyring(profile: Path, passphrase: str) -> bool:
    """Store `passphrase` in a recommended backend, then delete any insecure copy."""
    for backend in _get_backends(recommended=True):
        with suppress(Exception):
            backend.set_password(_SERVICE, str(profile), passphrase)
        if _read_entry(backend, profile) == passphrase:
            _delete_entries(_get_backends(recommended=False), profile)
            return True
    return False


def delete_from_keyring(profile: Path) -> bool:
    """Delete the passphrase from every backend. Return whether any held it."""
    backends = _get_backends(recommended=True) + _get_backends(recommended=False)
    return _delete_entries(backends, profile)


def update_keyring(profile: Path, new_passphrase: str) -> bool:
    """Replace a stored passphrase, or else delete it. Return whether the new one is stored."""
    if read_from_keyring(profile) is None:
        return False
    if not (is_stored := store_in_keyring(profile, new_passphrase)):
        delete_from_keyring(profile)
    return is_stored


def get_insecure_storage_warning(profile: Path) -> str | None:
    """Return a message for the user if a backend that is not recommended holds the passphrase."""
    for backend in _get_backends(recommended=False):
        if _read_entry(backend, profile):
            return (
                f"Your passphrase is stored in an insecure keyring ({backend.name}). Run"
                " `commonfinder passphrase` to change it and delete that copy."
            )
    return None


def _get_backends(*, recommended: bool) -> list[KeyringBackend]:
    """Return the active backends that `keyring` does, or does not, recommend."""
    import keyring.core
    from keyring.backends.chainer import ChainerBackend

    try:
        active = keyring.get_keyring()
        # A chainer has priority 10 whatever it contains, so its members are checked instead.
        backends = active.backends if isinstance(active, ChainerBackend) else [active]
        return [backend for backend in backends if keyring.core.recommended(backend) == recommended]
    except Exception:
        return []


def _read_entry(backend: KeyringBackend, profile: Path) -> str | None:
    try:
        return backend.get_password(_SERVICE, str(profile))
    except Exception:
        return None


def _delete_entries(backends: list[KeyringBackend], profile: Path) -> bool:
    is_deleted = False
    for backend in backends:
        with suppress(Exception):
            if _read_entry(backend, profile) is not None:
                backend.delete_password(_SERVICE, str(profile))
                is_deleted = True
    return is_deleted
