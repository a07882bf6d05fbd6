"""The plugin's exceptions. No message contains a peer id or a key."""


class CommonFinderError(Exception):
    """The base of every public error. The message names the cause."""


class InvalidInputError(CommonFinderError, ValueError):
    """An argument is invalid or exceeds a limit. Nothing was changed."""


class UnknownError(CommonFinderError):
    """The result is unknown, because the other peer is unreachable or refuses."""


class NetworkError(CommonFinderError):
    """This peer's transport cannot be set up."""


class ClosedError(CommonFinderError):
    """The peer was used after its `async with` block."""


class ProfileError(CommonFinderError):
    """The profile cannot be read or written."""


class ProfileMissingError(ProfileError):
    """There is no profile at `path`, and no `name` to create one with."""


class WrongPassphraseError(ProfileError):
    """The passphrase or key does not decrypt this profile."""


class ProfileDamagedError(ProfileError):
    """The file is corrupt, or is not a profile."""


class ProfileInUseError(ProfileError):
    """The profile is already open, in this process or another."""


class ProfileTooNewError(ProfileError):
    """A newer release wrote this profile."""


class RemoteProtocolError(Exception):
    """A well-formed message violates the protocol. The engine handles it; callers never see it."""
