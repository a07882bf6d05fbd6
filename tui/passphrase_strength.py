"""The weak-passphrase check, for the commands and the app."""

from collections.abc import Iterable

_MIN_SCORE = 3
"""On zxcvbn's scale from 0 to 4. It means at least 10**8 guesses."""
_MAX_CHECKED_LENGTH = 72  # zxcvbn rejects longer input

WEAK_PASSPHRASE = (
    "This passphrase is easy to guess, and it is all that protects a copy of your profile."
    " Four unrelated words make a strong one."
)


def is_weak_passphrase(passphrase: str, known_words: Iterable[str] = ()) -> bool:
    """`known_words` are what an attacker would try first, such as the user's name."""
    from zxcvbn import zxcvbn  # loading its word lists would slow every command

    if not passphrase.strip():
        return True
    user_inputs = [word for text in known_words for word in (text, *text.split())]
    score: int = zxcvbn(passphrase[:_MAX_CHECKED_LENGTH], user_inputs)["score"]
    return score < _MIN_SCORE
