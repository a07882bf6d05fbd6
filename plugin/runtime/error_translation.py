"""Converts the errors of the store and the transport to the plugin's own."""

from collections.abc import Iterator
from contextlib import contextmanager

from commonfinder import store, transport

from .. import errors

_PROFILE_ERRORS: dict[type[store.StoreError], type[errors.ProfileError]] = {
    store.MissingError: errors.ProfileMissingError,
    store.WrongKeyError: errors.WrongPassphraseError,
    store.DamagedError: errors.ProfileDamagedError,
    store.InUseError: errors.ProfileInUseError,
    store.NewerFormatError: errors.ProfileTooNewError,
}


@contextmanager
def translate_errors(
    transport_error_type: type[errors.CommonFinderError] = errors.NetworkError,
) -> Iterator[None]:
    try:
        yield
    except store.StoreError as error:
        raise _PROFILE_ERRORS.get(type(error), errors.ProfileError)(str(error)) from error
    except transport.TransportError as error:
        raise transport_error_type(str(error)) from error
