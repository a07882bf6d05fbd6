"""Commands that synchronize, configure addresses, and run a peer."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import click

from ..client.addresses import MATRIX_ONLY, assign_free_ports, get_matrix_status, get_network_config
from ..client.paths import get_socket_path, is_served
from ..formatting import format_count
from .context import CommandContext, open_context, require_profile, try_passphrases
from .errors import CommandError
from .options import (
    mailbox_options,
    network_options,
    parse_mailbox_options,
    parse_network_options,
    profile_command,
)
from .output import (
    format_mailbox,
    print_fields,
    print_json,
    print_result,
    print_stderr,
    print_stdout,
)
from .prompts import choose_passphrase


def _get_waiting_ids(me: CommandContext) -> set[str]:
    peer_ids = [*me.unacknowledged(), *me.pending(), *(each.peer_id for each in me.sent_requests())]
    return {peer_id for peer_id in peer_ids if me.get_delivery_status(peer_id) == "waiting"}


@profile_command("sync")
def sync_with_friends(profile: Path, as_json: bool) -> None:
    """Go online briefly, to send and receive what is waiting.

    The exit status is 4 if it reached no friend, mailbox or Matrix homeserver.
    """
    with open_context(profile) as me:
        waiting_ids = _get_waiting_ids(me)
        me.sync_with_friends()
        friends, mailboxes = me.friends(), me.describe_mailboxes()
        result: dict[str, Any] = {
            "friends": len(friends),
            "reached": sum(friend.online for friend in friends),
            "mailboxes": len(mailboxes),
            "mailboxes_reached": sum(mailbox["error"] == "" for mailbox in mailboxes),
            "requests": len(me.requests()),
            "unacknowledged": len(me.unacknowledged()),
            "delivery": me.get_delivery_status(),
        }
        if matrix_status := get_matrix_status(me.preferences()):
            result["matrix_reached"] = not matrix_status["error"]
        line = f"Reached {result['reached']:,} of {format_count(len(friends), 'friend')}"
        if mailboxes:
            mailbox_count = format_count(len(mailboxes), "mailbox", "mailboxes")
            line += f" directly, and {result['mailboxes_reached']} of {mailbox_count}"
        line += "."
        if result.get("matrix_reached"):
            line = "Synchronized with Matrix." + f" {line}" * bool(mailboxes or result["reached"])
        if sent_ids := waiting_ids - _get_waiting_ids(me):
            line += f" Sent waiting changes to {format_count(len(sent_ids), 'person', 'people')}."
        if request_count := result["requests"]:
            line += f" {format_count(request_count, 'request')} to answer: `commonfinder requests`."
        print_result(as_json, result, line)
        me.print_warnings()
    if not (
        result["reached"] or result["mailboxes_reached"] or result.get("matrix_reached") or sent_ids
    ):
        if matrix_status:
            raise CommandError("could not synchronize with Matrix", "MatrixError")
        raise CommandError("reached no friend and no mailbox", "NetworkError")


@profile_command("network")
@network_options
@mailbox_options
def manage_network(
    profile: Path, as_json: bool, mailbox: tuple[str, ...], no_mailbox: bool, **options: Any
) -> None:
    """Show or change how friends reach you.

    A mailbox keeps encrypted messages for you while you are offline. A relay connects devices that
    cannot reach each other directly, as is usual behind a home router. `commonfinder relay` runs
    both, and prints the ADDRESS.

    Repeat --listen, --relay or --mailbox for several; they replace the old ones. Port 0 picks a
    port, which is then kept. A relay is also your mailbox, unless you have chosen otherwise.
    """
    changes = parse_network_options(**options)
    mailboxes = parse_mailbox_options(mailbox, no_mailbox)
    with open_context(profile) as me:
        config = get_network_config(me.preferences() | changes)
        if changes and me.is_remote:
            raise CommandError("stop the running peer before changing its addresses")
        if mailboxes is not None:
            me.set_mailboxes(mailboxes)
        if changes:
            config["listen"] = assign_free_ports(config["listen"])
            # Store the addresses only if `connect` succeeds.
            try:
                me.connect(listen=config["listen"], relays=config["relays"])
            except CommandError as error:
                hint = f"Nothing{' but the mailboxes' * (mailboxes is not None)} was changed."
                raise CommandError(error.cause, error.error_type, hint) from None
            for key, value in config.items():
                me.set_preference(key=key, value=value)
        if changes or mailboxes:
            me.set_preference(key=MATRIX_ONLY, value=None)
        if changes or mailboxes is not None:
            me.try_flush_updates()
            me.print_warnings()
        if not changes and me.preferences().get("listen") is None:
            config["listen"] = []
        addresses, mailbox_states = me.addresses(), me.describe_mailboxes()
    if as_json:
        print_json(config | {"addresses": addresses, "mailboxes": mailbox_states})
        return
    print_fields(
        {
            "Listens on": config["listen"],
            "Relays": config["relays"],
            "Friends connect to": addresses,
            "Mailboxes": list(map(format_mailbox, mailbox_states)),
        }
    )


@profile_command("serve")
@click.option("--stdio", is_flag=True, help="Also serve JSON-RPC on standard input and output.")
@click.option(
    "--socket",
    "extra_socket",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also serve on a socket here.",
)
@click.option("--name", help="Create the profile, with every consent off, if it is missing.")
@click.option("--offline", is_flag=True, help="Stay offline until a client calls `connect`.")
@click.option("--metered", is_flag=True, help="Reduce network traffic.")
@click.option("--mailbox", is_flag=True, help="Be a mailbox for your friends.")
@click.option("--account", help="Use the JSON-RPC client's own channel, as this account.")
@click.option("--max-envelope-size", type=int, metavar="BYTES", help="The limit of that channel.")
@network_options
def serve_peer(
    profile: Path,
    as_json: bool,
    stdio: bool,
    extra_socket: Path | None,
    name: str | None,
    offline: bool,
    metered: bool,
    mailbox: bool,
    account: str | None,
    max_envelope_size: int | None,
    **options: Any,
) -> None:
    """Stay online, for friends and for other programs (JSON-RPC).

    Other commands and the app then use this process, through a socket that only you can open. It
    runs until it is interrupted or, with --stdio, until its input ends. Network options apply to
    this run only. With --account, libp2p is used only if one of them or --mailbox is given.
    """
    if stdio and as_json:
        raise click.UsageError("with --stdio, standard output is for JSON-RPC alone: drop --json")
    if mailbox and offline:
        raise click.UsageError("give --mailbox or --offline, not both")
    if account is not None and offline:
        raise click.UsageError("give --account or --offline, not both")
    if account is None and max_envelope_size is not None:
        raise click.UsageError("--max-envelope-size needs --account")
    changes = parse_network_options(**options)
    uses_network = not offline and (account is None or bool(changes) or mailbox)
    if name is None:
        require_profile(profile)
    if is_served(get_socket_path(profile)):
        raise CommandError("a peer is already running this profile", "ProfileInUseError")

    from commonfinder.plugin import Settings

    from ..services import PeerService

    def print_ready_state(state: dict[str, Any]) -> None:
        if as_json:
            click.echo(json.dumps(state))
        elif not stdio:
            print_stdout(f"{state['name']} is {'online' if state['online'] else 'offline'}.")
            fields = {"Addresses": state["addresses"], "JSON-RPC": state["sockets"]}
            print_fields(fields | ({"Mailbox": state["mailbox_addresses"]} if mailbox else {}))
            if mailbox:
                print_stderr("A friend chooses it with `commonfinder network --mailbox ADDRESS`.")
            print_stderr("Leave this running, and use other commands beside it. Ctrl-C stops it.")

    settings = Settings.metered() if metered else Settings()
    service = PeerService(
        profile,
        name,
        settings,
        changes if uses_network else None,
        stdio,
        extra_socket,
        mailbox,
        account,
        max_envelope_size,
    )
    run_service = partial(service.run, on_ready=print_ready_state, on_warning=print_stderr)
    if profile.exists():
        try_passphrases(profile, run_service)
    else:
        run_service(choose_passphrase("A passphrase", name or ""))
