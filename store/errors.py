"""Store exceptions. No message contains a key, a passphrase or a record."""


class StoreError(Exception):
    """The profile cannot be opened, read or written."""


class MissingError(StoreError):
    """No file exists at the path."""


class WrongKeyError(StoreError):
    """The profile is encrypted with a different key or passphrase."""


class DamagedError(StoreError):
    """The file is truncated, corrupt, or not a profile."""


class InUseError(StoreError):
    """The profile is locked by another `Store`, in this process or another."""


class NewerFormatError(StoreError):
    """The profile's format version is greater than `FORMAT_VERSION`."""
