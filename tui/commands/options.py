"""Options and arguments that many commands share."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from commonfinder.text import fold_text

from ..attributes import AttributeSyntaxError, parse_attribute_arguments
from ..client.paths import get_socket_path, is_served, resolve_profile_path
from .context import open_context
from .errors import CommandError

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def combine_options(*options: Decorator) -> Decorator:
    def apply_decorators(function: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            function = option(function)
        return function

    return apply_decorators


def _resolve_profile_option(context: click.Context, _: object, value: str | None) -> Path:
    return resolve_profile_path(value or context.find_root().params.get("profile"))


def profile_option(**kwargs: Any) -> Decorator:
    return click.option(
        "--profile",
        type=click.Path(readable=False),
        help="The profile's file.  [default: COMMONFINDER_PROFILE, or one in your data directory]",
        **kwargs,
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
sync_option = click.option("--sync", is_flag=True, help="Go online and fetch updates first.")
private_option = click.option(
    "--private", is_flag=True, help="Keep the friendship out of suggestions and searches."
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


def profile_command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """Declare a command that receives the `profile` and `as_json` arguments."""

    def apply_decorators(function: Callable[..., None]) -> click.Command:
        command = click.command(name)(function)
        return profile_option(callback=_resolve_profile_option)(json_option(command))  # type: ignore[return-value]

    return apply_decorators


def _complete_person(context: click.Context, _: object, incomplete: str) -> list[CompletionItem]:
    """Complete from a running peer only, because completion must not prompt for a passphrase."""
    profile = _resolve_profile_option(context, None, context.params.get("profile"))
    if is_served(get_socket_path(profile)):
        with suppress(CommandError), open_context(profile) as me:
            labels = sorted(me.labels().values())
            prefix = fold_text(incomplete)
            return [CompletionItem(name) for name in labels if fold_text(name).startswith(prefix)]
    return []


def person_argument(required: bool = True) -> Decorator:
    return click.argument("person", required=required, shell_complete=_complete_person)


network_options = combine_options(
    click.option(
        "--listen",
        multiple=True,
        metavar="ADDRESS",
        help="Accept connections here, such as /ip4/0.0.0.0/tcp/4001.",
    ),
    click.option("--no-listen", is_flag=True, help="Accept no direct connections."),
    click.option(
        "--relay", multiple=True, metavar="ADDRESS", help="Let friends connect through this server."
    ),
    click.option("--no-relay", is_flag=True, help="Use no relay."),
)


def parse_network_options(
    listen: tuple[str, ...], no_listen: bool, relay: tuple[str, ...], no_relay: bool
) -> dict[str, list[str]]:
    """Return the preferences that the `network_options` override."""
    if (listen and no_listen) or (relay and no_relay):
        name = "listen" if listen and no_listen else "relay"
        raise click.UsageError(f"give --{name} or --no-{name}, not both")
    options = {"listen": (listen, no_listen), "relays": (relay, no_relay)}
    return {key: list(value) for key, (value, is_cleared) in options.items() if value or is_cleared}


mailbox_options = combine_options(
    click.option(
        "--mailbox",
        multiple=True,
        metavar="ADDRESS[#TOKEN]",
        help="A server that keeps your messages while you are offline. Up to two."
        "  [default: your relay's, or one that an invite offers]",
    ),
    click.option(
        "--no-mailbox", is_flag=True, help="Use no mailbox, not even a relay's or an invite's."
    ),
)


def parse_mailbox_options(mailbox: tuple[str, ...], no_mailbox: bool) -> list[str] | None:
    """Return the mailboxes that the `mailbox_options` choose, or None if neither is given."""
    if mailbox and no_mailbox:
        raise click.UsageError("give --mailbox or --no-mailbox, not both")
    return list(mailbox) if mailbox or no_mailbox else None


def parse_attributes(arguments: tuple[str, ...]) -> dict[str, list[str]]:
    try:
        return parse_attribute_arguments(arguments)
    except AttributeSyntaxError as error:
        raise click.UsageError(f"{error}. Quote a value with spaces: 'city=New York'") from None
