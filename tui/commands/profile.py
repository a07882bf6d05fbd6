"""Commands that create, show, back up, restore and export a profile."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from ..client import passphrases
from ..client.addresses import MATRIX_ONLY, assign_free_ports, get_matrix_status, get_network_config
from ..client.paths import get_socket_path, write_export
from ..formatting import format_count
from ..notices import DELIVERY_DESCRIPTIONS, RECOVERY_FINISHED
from ..wording import MIN_MUTUAL_FRIENDS_QUESTION
from .context import open_context, open_local_context, try_passphrases
from .errors import CommandError
from .options import (
    mailbox_options,
    network_options,
    parse_mailbox_options,
    parse_network_options,
    profile_command,
    sync_option,
    yes_option,
)
from .output import format_mailbox, print_fields, print_json, print_result, print_stderr
from .privacy import CONSENT_DESCRIPTIONS, MIN_MUTUAL_FRIENDS_TYPE, consent_options, format_consent
from .prompts import (
    choose_passphrase,
    is_interactive,
    prompt_confirmation,
    require_confirmation,
)

_NEW_PASSPHRASE_VARIABLE = "COMMONFINDER_NEW_PASSPHRASE"


def _require_unused_path(profile: Path) -> None:
    if profile.exists():
        reason = "is a directory" if profile.is_dir() else "already exists"
        raise CommandError(f"{profile} {reason}: name a new file with --profile")


def _validate_name(name: str) -> str:
    """Validate `name` before the remaining prompts."""
    from commonfinder.plugin import InvalidInputError, clean_name

    try:
        return clean_name(name)
    except InvalidInputError as error:
        raise click.BadParameter(str(error), param_hint="--name") from None


@profile_command("init")
@click.option("--name", help="What others see you as.")
@consent_options
@network_options
@mailbox_options
@click.option("--matrix", is_flag=True, help="Use no libp2p: `commonfinder matrix login` is next.")
@click.option("--remember/--no-remember", default=None, help="Keep the passphrase in the keyring.")
def create_profile(
    profile: Path,
    as_json: bool,
    name: str | None,
    matrix: bool,
    remember: bool | None,
    **options: Any,
) -> None:
    """Create your profile.

    In a terminal it prompts for each option that is not given. Otherwise each consent is off unless
    given, and the passphrase comes from COMMONFINDER_PASSPHRASE.

    Without network options, friends can connect on any network that this device is on, at a port
    that is picked now and then kept.
    """
    flags = {flag: options.pop(flag) for flag in (*CONSENT_DESCRIPTIONS, "public")}
    min_mutual_friends = options.pop("min_mutual_friends")
    mailboxes = parse_mailbox_options(options.pop("mailbox"), options.pop("no_mailbox"))
    changes = parse_network_options(**options)
    if matrix and (changes or mailboxes):
        raise click.UsageError("give --matrix or network options, not both")
    network = get_network_config(changes)
    network["listen"] = assign_free_ports(network["listen"])
    _require_unused_path(profile)
    if name is None and not is_interactive():
        raise click.UsageError("--name is needed when there is no terminal to ask in")
    if name is None:
        name = click.prompt("Your name, as others will see it", err=True, value_proc=_validate_name)
    name = _validate_name(name)
    passphrase = choose_passphrase("A passphrase for your profile (it cannot be recovered)", name)
    was_typed = is_interactive() and not passphrases.read_from_environment()
    if remember is None and was_typed and passphrases.has_keyring():
        remember = prompt_confirmation("Keep it in this computer's keyring?", default=True)
    for flag, description in CONSENT_DESCRIPTIONS.items():
        if flags[flag] is None:
            flags[flag] = is_interactive() and prompt_confirmation(f"{description} Allow?")
    if min_mutual_friends is None and flags["discoverable"] and is_interactive():
        min_mutual_friends = click.prompt(
            f"{MIN_MUTUAL_FRIENDS_QUESTION} (1 to {MIN_MUTUAL_FRIENDS_TYPE.max})",
            1,
            type=MIN_MUTUAL_FRIENDS_TYPE,
            err=True,
        )

    connect_error = None
    with open_local_context(profile, passphrase, name) as me:
        me.set_consent(**flags, min_mutual_friends=min_mutual_friends)
        for key, value in network.items():
            me.set_preference(key=key, value=value)
        try:
            if mailboxes is not None:
                me.set_mailboxes(mailboxes)
            if matrix:
                me.set_preference(key=MATRIX_ONLY, value=True)
            else:  # Connect once, to store the addresses and to register at the mailboxes.
                me.ensure_online()
                me.flush_updates()
                me.print_warnings()
        except CommandError as error:
            connect_error = error
        identity = {"name": me.name(), "peer_id": me.peer_id(), "addresses": me.addresses()}
        result = {
            **identity,
            "mailboxes": me.describe_mailboxes(),
            "consent": me.consent(),
            "profile": str(profile),
        }
    if connect_error:
        profile.unlink()  # Created above; it would make a second `init` fail.
        raise CommandError(connect_error.cause, connect_error.error_type, "No profile was made.")
    print_result(as_json, result, f"Made {result['name']}'s profile: {profile}")
    if remember and not passphrases.store_in_keyring(profile, passphrase):
        print_stderr("No secure keyring could store the passphrase, so you will be asked for it.")
    if not as_json:
        if not any(flags.values()):
            print_stderr("You have consented to nothing. `commonfinder consent` shows the choices.")
        if matrix:
            print_stderr("Next: `commonfinder matrix login @you:example.org`.")
            return
        if not result["mailboxes"]:
            print_stderr(
                "Without a mailbox you receive updates only while their sender is online too."
                " A friend's invite may offer one, or use `commonfinder network --mailbox ADDRESS`."
            )
        print_stderr("Next: `commonfinder invite`, or `commonfinder join` with a friend's code.")


@profile_command("id")
@click.option("--set-name", metavar="NAME", help="Change what others see you as.")
def manage_identity(profile: Path, as_json: bool, set_name: str | None) -> None:
    """Print your id, or change your name."""
    with open_context(profile) as me:
        if set_name is not None:
            me.set_name(set_name)
            me.try_flush_updates()
        peer_id, name = me.peer_id(), me.name()
        identity = {
            "peer_id": peer_id,
            "name": name,
            "addresses": me.addresses(),
            "mailboxes": me.describe_mailboxes(),
        }
        if set_name is None:
            print_result(as_json, identity, peer_id)
        else:
            me.print_change_result(as_json, identity, f"You are {name}.", me.get_delivery_status())


@profile_command("status")
@sync_option
def show_status(profile: Path, as_json: bool, sync: bool) -> None:
    """Show whether you are online, and what is waiting.

    Mailboxes are checked only while the app or `commonfinder serve` is online, or with --sync.
    """
    with open_context(profile) as me:
        if sync:
            me.sync_with_friends()
        me.ask_name_searchable(as_json)
        friends, is_online = me.friends(), me.online()
        status: dict[str, Any] = {
            "name": me.name(),
            "peer_id": me.peer_id(),
            "online": is_online,
            "addresses": me.addresses(),
            "consent": me.consent(),
            "profile": str(profile),
            "name_searchable": me.name_searchable(),
            "running": me.is_remote,
            "socket": str(get_socket_path(profile)),
            "friends": len(friends),
            "friends_online": sum(friend.online for friend in friends) if is_online else None,
            "requests": len(me.requests()),
            "sent_requests": len(me.sent_requests()),
            "unacknowledged": len(me.unacknowledged()),
            "delivery": me.get_delivery_status(),
            "mailboxes": me.describe_mailboxes(),
            "matrix": get_matrix_status(me.preferences()),
            "recovering": me.recovering(),
            "incompatible": list(map(me.describe_person, me.list_incompatible_peers())),
            "bytes_sent": me.bytes_sent() if me.is_remote else None,
            "bytes_received": me.bytes_received() if me.is_remote else None,
        }
    if as_json:
        print_json(status)
        return
    state = "online" if is_online else "running, but offline"
    fields = {
        "Name": status["name"],
        "Id": status["peer_id"],
        "Profile": str(profile),
        "State": state if me.is_remote else "offline: `commonfinder serve` keeps you online",
        "Network addresses": status["addresses"],
        "Mailboxes": list(map(format_mailbox, status["mailboxes"])),
        "Friends": f"{len(friends):,}" + f", {status['friends_online']} online" * is_online,
        "Requests": f"{status['requests']} to answer, {status['sent_requests']} sent",
        "Consent": format_consent(status["consent"]),
        "Last change": DELIVERY_DESCRIPTIONS[status["delivery"]],
    }
    if login := status["matrix"]:
        fields["Matrix"] = login["user_id"] + f" (failed: {login['error']})" * bool(login["error"])
    if status["recovering"]:
        fields["Recovery"] = "waiting for most of your friends: see `commonfinder recover`"
    if status["incompatible"]:
        fields["Must upgrade"] = [person["label"] for person in status["incompatible"]]
    if peer_count := status["unacknowledged"]:
        fields["Unconfirmed"] = (
            f"{format_count(peer_count, 'person', 'people')} yet to confirm your last change"
        )
    if me.is_remote:
        fields["Bytes"] = f"{status['bytes_sent']:,} sent, {status['bytes_received']:,} received"
    print_fields(fields)


@profile_command("passphrase")
@click.option("--remember", "action", flag_value="remember", help="Only store it in the keyring.")
@click.option("--forget", "action", flag_value="forget", help="Only delete it from the keyring.")
def manage_passphrase(profile: Path, as_json: bool, action: str | None) -> None:
    """Change your passphrase, or keep it in the keyring.

    Without a terminal, the new one comes from COMMONFINDER_NEW_PASSPHRASE.
    """
    if action == "forget":
        was_stored = passphrases.delete_from_keyring(profile)
        line = "Deleted it from the keyring." if was_stored else "The keyring did not hold it."
        print_result(as_json, {"remembered": False}, line)
        return
    with open_context(profile) as me:
        current_passphrase = me.get_verified_passphrase()
        if action == "remember":
            if not passphrases.store_in_keyring(profile, current_passphrase):
                raise CommandError("no secure keyring can store the passphrase")
            print_result(as_json, {"remembered": True}, "The keyring now holds the passphrase.")
            return
        new_passphrase = choose_passphrase("New passphrase", me.name(), _NEW_PASSPHRASE_VARIABLE)
        me.change_passphrase(passphrase=new_passphrase, current_passphrase=current_passphrase)
    is_stored = passphrases.update_keyring(profile, new_passphrase)
    line = f"Changed the passphrase{', in the keyring too' * is_stored}. Backups are unchanged."
    print_result(as_json, {"remembered": is_stored}, line)


@profile_command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def write_backup(profile: Path, as_json: bool, file: Path) -> None:
    """Write an encrypted copy of your profile to FILE.

    The copy has the profile's passphrase, which is required even while the app is running.
    """
    with open_context(profile) as me:
        me.backup(path=str(file.absolute()), passphrase=me.get_verified_passphrase())
    print_result(as_json, {"backup": str(file.absolute())}, f"Wrote {file}.")


@profile_command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore_profile(profile: Path, as_json: bool, file: Path) -> None:
    """Create your profile from the backup in FILE. It never overwrites one."""
    _require_unused_path(profile)

    import trio

    from commonfinder.plugin import restore_backup

    def restore_with_passphrase(passphrase: str) -> None:
        trio.run(partial(restore_backup, file, profile, passphrase=passphrase))

    try_passphrases(profile, restore_with_passphrase, "The backup's passphrase: ")
    print_result(
        as_json, {"profile": str(profile)}, f"Restored {profile}, with the same passphrase."
    )
    print_stderr("Run `commonfinder recover` next. Stop using any other copy of this profile.")


@profile_command("recover")
@click.option("--finish", is_flag=True, help="Stop waiting for the friends who have not answered.")
@yes_option
def recover_profile(profile: Path, as_json: bool, finish: bool, yes: bool) -> None:
    """After a restore, fetch the decisions that you made since the backup.

    Recovery finishes once most friends have answered. With --finish it ends now, so a block or a
    withdrawal of consent that no friend has returned yet does not apply.
    """
    with open_context(profile) as me:
        if was_recovering := me.recovering():
            me.try_flush_updates()
        if finish and me.recovering():
            require_confirmation(
                "Finish without the blocks and consent changes not yet returned?", yes
            )
            me.finish_recovery()
            me.try_flush_updates()
        line = RECOVERY_FINISHED if was_recovering else "This profile is not being recovered."
        if is_recovering := me.recovering():
            line = "Recovery is waiting for your friends. Run this again later."
        print_result(as_json, {"recovering": is_recovering}, line)
        me.print_warnings()


@profile_command("export")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new file that only you can read.  [default: standard output]",
)
def export_data(profile: Path, as_json: bool, output: Path | None) -> None:
    """Print your own data as JSON, unencrypted."""
    with open_context(profile) as me:
        data = me.export()
    if output is None:
        print_json(data)
        return
    write_export(output, data)
    print_result(
        as_json, {"export": str(output.absolute())}, f"Wrote {output}. It is not encrypted."
    )
