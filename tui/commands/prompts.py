"""Prompts. Without a terminal there is no prompt, so a script never blocks."""

import getpass
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from commonfinder.text import plain

from ..client import passphrases
from ..passphrase_strength import WEAK_PASSPHRASE, is_weak_passphrase
from .errors import CommandError
from .output import print_stderr

_MAX_ATTEMPTS = 3


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def prompt_confirmation(question: str, default: bool = False) -> bool:
    return click.confirm(plain(question), default=default, err=True)


def require_confirmation(question: str, is_confirmed: bool) -> None:
    """In a terminal, abort unless `is_confirmed` or the user answers yes to `question`."""
    if not is_confirmed and is_interactive() and not prompt_confirmation(question):
        raise click.Abort


def _prompt_secret(prompt: str, variable: str) -> str:
    # getpass opens the terminal directly, so standard input may be a pipe.
    if not (is_interactive() or sys.stderr.isatty()):
        raise CommandError(
            f"a passphrase is needed: set {variable}, or run this in a terminal",
            "WrongPassphraseError",
        )
    try:
        while not (secret := getpass.getpass(prompt)):
            print_stderr("A passphrase cannot be empty.")
    except EOFError:
        raise click.Abort from None
    return secret


def _prompt_new_passphrase(prompt: str, variable: str) -> str:
    read_secret = partial(_prompt_secret, variable=variable)
    while (secret := read_secret(f"{prompt}: ")) != read_secret("Once more: "):
        print_stderr("The passphrases are not the same.")
    return secret


def choose_passphrase(
    prompt: str, name: str, variable: str = passphrases.ENVIRONMENT_VARIABLE
) -> str:
    """Return the passphrase in `variable`, or else prompt for one. Warn if it is weak."""
    if passphrase := os.environ.get(variable, ""):
        if is_weak_passphrase(passphrase, [name]):
            print_stderr(WEAK_PASSPHRASE)
        return passphrase
    while is_weak_passphrase(passphrase := _prompt_new_passphrase(prompt, variable), [name]):
        print_stderr(WEAK_PASSPHRASE)
        if not is_interactive() or prompt_confirmation("Use it anyway?"):
            break
    return passphrase


def iter_passphrases(profile: Path, prompt: str = "Passphrase: ") -> Iterator[str]:
    """Yield the environment's passphrase alone, or else the keyring's and then prompted ones."""
    if passphrase := passphrases.read_from_environment():
        yield passphrase
        return
    if stored_passphrase := passphrases.read_from_keyring(profile):
        if warning := passphrases.get_insecure_storage_warning(profile):
            print_stderr(warning)
        yield stored_passphrase
        print_stderr("The passphrase in the keyring is wrong.")
    for attempt in range(_MAX_ATTEMPTS):
        if attempt:
            print_stderr("Wrong passphrase.")
        yield _prompt_secret(prompt, passphrases.ENVIRONMENT_VARIABLE)
