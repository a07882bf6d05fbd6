"""Validation of a new passphrase."""

from commonfinder.plugin import InvalidInputError

from ...passphrase_strength import WEAK_PASSPHRASE, is_weak_passphrase
from .dialog import Field

CONFIRMATION_FIELD = Field("The same again", password=True)


class NewPassphraseValidator:
    """Rejects a weak passphrase once. Submitting it again keeps it."""

    def __init__(self) -> None:
        self._warned_passphrase: str | None = None

    def validate(self, passphrase: str, confirmation: str, user_name: str) -> None:
        if not passphrase:
            raise InvalidInputError("choose a passphrase: it is all that protects the file")
        if passphrase != confirmation:
            raise InvalidInputError("the two passphrases differ")
        if passphrase != self._warned_passphrase and is_weak_passphrase(passphrase, [user_name]):
            self._warned_passphrase = passphrase
            raise InvalidInputError(f"{WEAK_PASSPHRASE} Change it, or press Enter to keep it.")
