"""Commands that log in to Matrix, and choose which contacts take part."""

import os
from functools import partial
from pathlib import Path

import click

from commonfinder.extras import require_extra

from ..client.addresses import get_matrix_status
from ..formatting import format_count
from .context import CommandContext, open_context
from .errors import CommandError
from .options import profile_command
from .output import format_yes_no, print_json, print_result, print_stderr, print_table
from .prompts import is_interactive, prompt_confirmation

_PASSWORD_VARIABLE = "COMMONFINDER_MATRIX_PASSWORD"

_all_option = click.option(
    "--all", "chooses_all", is_flag=True, help="Every direct chat takes part, future ones too."
)


@click.group("matrix")
def matrix_group() -> None:
    """Find people through your Matrix contacts."""
    require_extra("matrix", "This command", CommandError)


def _get_socket_passphrase(me: CommandContext) -> str | None:
    """A running peer gives out the access token only for the passphrase."""
    return me.get_verified_passphrase() if me.is_remote else None


def _read_password(user_id: str) -> str:
    if password := os.environ.get(_PASSWORD_VARIABLE):
        return password
    if not is_interactive():
        raise CommandError(f"a password is needed: set {_PASSWORD_VARIABLE}, or use a terminal")
    return str(click.prompt(f"Matrix password of {user_id}", hide_input=True, err=True))


def _prompt_contacts(contacts: dict[str, bool]) -> list[str] | None:
    print_stderr("Each contact that you choose can tell that you use CommonFinder.")
    if prompt_confirmation(f"Include all {len(contacts):,} direct chats, and future ones?"):
        return None
    return [key for key, value in contacts.items() if prompt_confirmation(f"Include {key}?", value)]


def _apply_choice(
    me: CommandContext, accounts: list[str] | None, passphrase: str | None
) -> dict[str, bool]:
    from commonfinder.matrix import choose_contacts, list_direct_contacts

    me.run_async(partial(choose_contacts, accounts=accounts, passphrase=passphrase))
    me.try_flush_updates()
    return me.run_async(partial(list_direct_contacts, passphrase=passphrase))


def _require_direct_contacts(accounts: tuple[str, ...], contacts: dict[str, bool]) -> None:
    for account in accounts:
        if account not in contacts:
            raise CommandError(f"you have no direct chat that {account} has joined")


def _format_chosen_count(contacts: dict[str, bool]) -> str:
    return f"{sum(contacts.values()):,} of {format_count(len(contacts), 'direct chat')} included."


@profile_command("login")
@click.argument("user_id")
@click.option("--homeserver", metavar="URL", help="[default: discovered from USER_ID]")
@_all_option
def log_in_command(
    profile: Path, as_json: bool, user_id: str, homeserver: str | None, chooses_all: bool
) -> None:
    """Log in as a new device of USER_ID, such as @ann:example.org.

    The password is prompted for, or comes from COMMONFINDER_MATRIX_PASSWORD, and is not stored. In
    a terminal it then asks which contacts take part; otherwise none does, unless --all is given.
    """
    from ..client.matrix_setup import log_in_to_matrix

    with open_context(profile) as me:
        passphrase, password = _get_socket_passphrase(me), _read_password(user_id)
        contacts = me.run_async(
            lambda client: log_in_to_matrix(client, user_id, password, homeserver, passphrase)
        )
        if chooses_all:
            contacts = _apply_choice(me, None, passphrase)
        elif is_interactive() and contacts and not any(contacts.values()):
            contacts = _apply_choice(me, _prompt_contacts(contacts), passphrase)
        status = get_matrix_status(me.preferences()) or {}
        line = f"Logged in as {status['user_id']}. {_format_chosen_count(contacts)}"
        print_result(as_json, status | {"contacts": contacts}, line)
    print_stderr("`commonfinder matrix contacts` changes the choice. `commonfinder sync` syncs.")


@profile_command("contacts")
@click.option("--add", multiple=True, metavar="USER_ID", help="Include this contact.")
@click.option("--remove", multiple=True, metavar="USER_ID", help="Leave out this contact.")
@_all_option
def manage_contacts(
    profile: Path, as_json: bool, add: tuple[str, ...], remove: tuple[str, ...], chooses_all: bool
) -> None:
    """Show or change which of your direct chats take part.

    After --add or --remove, future chats are left out until you add them.
    """
    if chooses_all and (add or remove):
        raise click.UsageError("give --all, or --add and --remove, not both")
    from commonfinder.matrix import list_direct_contacts

    with open_context(profile) as me:
        passphrase = _get_socket_passphrase(me)
        contacts = me.run_async(partial(list_direct_contacts, passphrase=passphrase))
        _require_direct_contacts(add + remove, contacts)
        if chooses_all:
            contacts = _apply_choice(me, None, passphrase)
        elif add or remove:
            chosen = {account for account, is_chosen in contacts.items() if is_chosen}
            contacts = _apply_choice(me, sorted(chosen.union(add).difference(remove)), passphrase)
        friend_accounts = {friend.account for friend in me.friends()}
    rows = [(key, value, key in friend_accounts) for key, value in contacts.items()]
    if as_json:
        print_json([dict(zip(("account", "included", "friend"), row, strict=True)) for row in rows])
        return
    print_table(
        ("Contact", "Included", "Friend"), [(row[0], *map(format_yes_no, row[1:])) for row in rows]
    )
    print_stderr(f"{_format_chosen_count(contacts)} A friend is one who includes you too.")


@profile_command("logout")
@click.option("--force", is_flag=True, help="Delete the token even if the homeserver is down.")
def log_out_command(profile: Path, as_json: bool, force: bool) -> None:
    """Remove this device from your Matrix account.

    Friendships with Matrix contacts are suspended until you log in and choose them again.
    """
    from commonfinder.matrix import log_out

    with open_context(profile) as me:
        passphrase = _get_socket_passphrase(me)
        is_removed = me.run_async(partial(log_out, force=force, passphrase=passphrase))
    print_result(as_json, {"device_removed": is_removed}, "Logged out of Matrix.")
    if not is_removed:
        print_stderr("Your contacts were not told. Remove the device in another Matrix client.")


for command in (log_in_command, manage_contacts, log_out_command):
    matrix_group.add_command(command)
