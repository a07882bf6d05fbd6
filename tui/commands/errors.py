"""Converting exceptions and signals to a one-line message and an exit status."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import click

from commonfinder.extras import is_missing_extra_message
from commonfinder.text import plain

from ..client.blocking import RpcError

EXIT_PROFILE_ERROR, EXIT_NETWORK_ERROR = 3, 4

_HINTS = {
    "ProfileMissingError": "Make one with `commonfinder init`, or name another with --profile.",
    "NetworkError": "`commonfinder network` shows and changes the addresses.",
}


class CommandError(click.ClickException):
    """`error_type` is the name of the plugin's error class, as JSON-RPC transmits it."""

    def __init__(self, message: str, error_type: str = "", hint: str | None = None) -> None:
        if hint is None and not is_missing_extra_message(message):
            hint = _HINTS.get(error_type)
        super().__init__(plain(f"{message.rstrip('.')}. {hint}" if hint else message))
        self.cause, self.error_type = message, error_type
        if error_type.startswith("Profile") or error_type == "WrongPassphraseError":
            self.exit_code = EXIT_PROFILE_ERROR  # type: ignore[misc]
        elif error_type in ("MatrixError", "NetworkError", "UnknownError"):
            self.exit_code = EXIT_NETWORK_ERROR  # type: ignore[misc]


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except RpcError as error:
        raise CommandError(*error.args) from None
    except Exception as error:
        # If the plugin was never imported, it cannot have raised the error.
        plugin = sys.modules.get("commonfinder.plugin")
        if plugin and isinstance(error, plugin.CommonFinderError):
            raise CommandError(str(error), type(error).__name__) from None
        raise


@contextmanager
def handle_exit_errors() -> Iterator[None]:
    """Exit without a traceback on a plugin error, an `OSError`, a signal or a closed pipe."""
    stop_signal = signal.SIGINT

    def handle_sigterm(signal_number: int, frame: FrameType | None) -> None:
        nonlocal stop_signal
        stop_signal = signal.SIGTERM
        # An event loop installs its own SIGINT handler, which interrupts at a safe point.
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handler = signal.signal(signal.SIGTERM, handle_sigterm) if is_main_thread else None
    try:
        with warnings.catch_warnings(), translate_errors():
            warnings.showwarning = _show_warning
            yield
    except KeyboardInterrupt:
        raise click.exceptions.Exit(128 + stop_signal) from None
    except BaseExceptionGroup as group:
        # KeyboardInterrupt is raised in the running task, whose nurseries wrap it in groups.
        if group.subgroup(KeyboardInterrupt):
            raise click.exceptions.Exit(128 + stop_signal) from None
        raise
    except BrokenPipeError:
        # Python flushes standard output at exit, which would raise the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        raise click.exceptions.Exit(141) from None
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        raise CommandError(f"{prefix}{error.strerror or error}") from None
    finally:
        if previous_handler is not None:
            signal.signal(signal.SIGTERM, previous_handler)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    click.echo("Warning: " + plain(" ".join(str(message).split())), err=True)
