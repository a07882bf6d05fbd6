"""Transport errors. Their messages never contain a remote peer's id or address."""


class TransportError(Exception):
    """A transport operation failed. The message states the cause."""


class UnreachableError(TransportError):
    """No link to the peer could be established."""


class MalformedError(TransportError):
    """The remote peer sent bytes that are not a valid message."""
