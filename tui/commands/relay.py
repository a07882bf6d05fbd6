"""Commands for the operator of a relay and its mailbox."""

import json
import os
from pathlib import Path
from typing import Any

import click

from ..client.paths import get_data_directory
from ..formatting import format_byte_count
from .errors import CommandError
from .options import json_option
from .output import print_fields, print_json, print_stderr, print_stdout

_TOKEN_VARIABLE = "COMMONFINDER_ADMISSION_TOKEN"

_identity_option = click.option(
    "--identity",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The relay's key, made on the first run.  [default: one in your data directory]",
)


def _get_paths(identity: Path | None) -> tuple[Path, Path]:
    """Return the paths of the relay's key and of its mailbox database."""
    key_path = identity or get_data_directory() / "relay.key"
    return key_path, key_path.with_name(f"{key_path.name}.mailbox")


def _encode_admission_token(token: str) -> bytes:
    from commonfinder.transport import MAX_ADMISSION_TOKEN_BYTES

    if not token.isprintable() or " " in token:
        raise click.UsageError("the admission token must be printable, and contain no spaces")
    if not 0 < (length := len(token.encode())) <= MAX_ADMISSION_TOKEN_BYTES:
        raise click.UsageError(
            f"the admission token has {length} bytes; expected 1 to {MAX_ADMISSION_TOKEN_BYTES}"
        )
    return token.encode()


@click.group("relay", invoke_without_command=True)
@click.option(
    "--listen",
    multiple=True,
    metavar="ADDRESS",
    default=["/ip4/0.0.0.0/tcp/4001"],
    show_default=True,
)
@_identity_option
@click.option(
    "--admission-token",
    metavar="TOKEN",
    help=f"Store messages only for users who know this.  [default: {_TOKEN_VARIABLE}, or none]",
)
@click.option(
    "--max-owners",
    type=click.IntRange(min=1),
    metavar="COUNT",
    help="The number of users who may register.  [default: 20000]",
)
@click.option(
    "--max-storage",
    type=click.IntRange(min=1),
    metavar="MIB",
    help="The size of everything that the mailbox stores.  [default: 16384]",
)
@click.option("--no-mailbox", is_flag=True, help="Only relay, and store nothing.")
@json_option
@click.pass_context
def serve_relay(
    context: click.Context,
    listen: tuple[str, ...],
    identity: Path | None,
    admission_token: str | None,
    max_owners: int | None,
    max_storage: int | None,
    no_mailbox: bool,
    as_json: bool,
) -> None:
    """Run a relay and a mailbox.

    The relay connects devices that cannot reach each other directly, and the mailbox keeps
    messages for people who are offline. It needs no profile, and cannot read any message. Its key
    is stored, so its address is stable across restarts. The mailbox's database is beside the key.
    """
    if context.invoked_subcommand is not None:
        return
    if no_mailbox and (admission_token, max_owners, max_storage) != (None, None, None):
        raise click.UsageError(
            "--no-mailbox excludes --admission-token, --max-owners and --max-storage"
        )

    from commonfinder.transport import MailboxLimits

    from ..services import MailboxConfig, run_relay

    key_path, database_path = _get_paths(identity)
    # click would treat an empty variable as unset, and so admit everyone.
    token = os.environ.get(_TOKEN_VARIABLE) if admission_token is None else admission_token
    limits = MailboxLimits()
    if max_owners:
        limits = limits._replace(max_owners=max_owners)
    if max_storage:
        limits = limits._replace(max_stored_bytes=max_storage << 20)
    encoded_token = None if token is None else _encode_admission_token(token)
    mailbox = None if no_mailbox else MailboxConfig(database_path, encoded_token, limits)

    def print_ready_state(state: dict[str, Any]) -> None:
        if as_json:
            click.echo(json.dumps(state | {"mailbox": mailbox and str(database_path)}))
            return
        for address in state["addresses"]:
            print_stdout(address)
        print_stderr("Relaying. Use `commonfinder network --relay ADDRESS`. Ctrl-C stops it.")
        if mailbox:
            users = "those who write ADDRESS#TOKEN" if token else "anyone"
            print_stderr(f"The mailbox is open to {users}. Its database is {database_path}.")

    run_relay(key_path, listen, mailbox, print_ready_state)


@serve_relay.command("status")
@_identity_option
@json_option
@click.pass_context
def show_relay_status(context: click.Context, identity: Path | None, as_json: bool) -> None:
    """Show what the mailbox stores. The relay may be running or stopped."""
    from commonfinder.transport import TransportError, read_mailbox_status

    relay_options = context.parent.params if context.parent else {}
    _, path = _get_paths(identity or relay_options.get("identity"))
    if not path.exists():
        raise CommandError(f"no mailbox database at {path}: give the relay's --identity")
    try:
        status = read_mailbox_status(path)
    except TransportError as error:
        raise CommandError(str(error)) from None
    if as_json or relay_options.get("as_json"):
        print_json({"mailbox": str(path)} | status._asdict())
        return
    print_fields(
        {
            "Database": str(path),
            "Owners": f"{status.owner_count:,}",
            "Capabilities": f"{status.capability_count:,}",
            "Envelopes": f"{status.envelope_count:,}",
            "Stored": format_byte_count(status.stored_bytes),
        }
    )
