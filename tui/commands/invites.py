"""Commands that make, list, cancel and accept invites, and add a friend without one."""

import shutil
import sys
import time
from pathlib import Path

import click

from ..formatting import format_duration, format_time_ago
from ..notices import ONLINE_HINT, format_invite_failure
from ..qr import render_qr_lines
from .context import open_context
from .errors import CommandError
from .id_prefixes import find_by_id_prefix, shorten_id
from .options import private_option, profile_command
from .output import print_json, print_result, print_stderr, print_stdout, print_table
from .prompts import is_interactive

_MAX_STDIN_LENGTH = 1 << 19
"""Above the plugin's input limit, so that excess input is rejected and not truncated."""


@profile_command("invite")
@click.option(
    "--hours",
    type=click.IntRange(1, 24 * 366),
    default=168,
    show_default=True,
    help="Hours until it expires.",
)
@click.option("--qr/--no-qr", default=None, help="Draw a QR code.  [default: in a terminal]")
@private_option
def create_invite(profile: Path, as_json: bool, hours: int, qr: bool | None, private: bool) -> None:
    """Create a code that lets one person become your friend."""
    with open_context(profile) as me:
        if not me.addresses():
            me.ensure_online()  # A profile that has never been online has no addresses.
        elif me.mailboxes():
            me.try_flush_updates()  # The invite's capability must be registered at the mailboxes.
        code = me.invite(hours=hours, private=private)
        invite_id = me.inspect_invite(code).invite_id
        has_mailbox = any(mailbox["error"] == "" for mailbox in me.describe_mailboxes())
        is_reachable = has_mailbox or (me.is_remote and me.online())
        me.print_warnings()
    if as_json:
        print_json({"code": code, "hours": hours, "invite_id": invite_id})
        return
    if sys.stdout.isatty() if qr is None else qr:
        _print_qr_code(code, is_forced=bool(qr))
    print_stdout(code)
    print_stderr(
        "Send this privately to one person, who runs `commonfinder join` with it. It works once,"
        f" within {format_duration(hours * 3600)}."
    )
    if not is_reachable:
        print_stderr(
            f"Without a working mailbox, they can join only while you are online. {ONLINE_HINT}"
        )


@profile_command("invites")
@click.option("--cancel", metavar="ID", help="Make this invite stop working.")
def manage_invites(profile: Path, as_json: bool, cancel: str | None) -> None:
    """List your unused invites, or cancel one.

    The codes are not stored, so they cannot be shown again.
    """
    with open_context(profile) as me:
        if cancel is not None:
            # Nothing is fetched first: an acceptance that waits in a mailbox must be refused.
            invite_id = find_by_id_prefix(cancel, [each.invite_id for each in me.list_invites()])
            if invite_id is None:
                raise CommandError("no unused invite has that id: see `commonfinder invites`")
            me.cancel_invite(invite_id)
            print_result(as_json, {"invite_id": invite_id}, "Cancelled. That code no longer works.")
            return
        invites = me.list_invites()
    if as_json:
        print_json(invites)
    elif invites:
        rows = [
            (
                shorten_id(invite.invite_id),
                format_time_ago(invite.created_at),
                format_duration(invite.expires - time.time()),
                "private" * invite.private,
            )
            for invite in invites
        ]
        print_table(("Invite id", "Made", "Expires in", ""), rows)
        print_stderr("Cancel one with `commonfinder invites --cancel ID`.")
    else:
        print_stderr("No unused invites. Make one with `commonfinder invite`.")


def _print_qr_code(code: str, is_forced: bool) -> None:
    lines = render_qr_lines(code)
    if len(lines[0]) > shutil.get_terminal_size().columns and not is_forced:
        print_stderr(f"The QR code needs a window of {len(lines[0])} columns.")
        return
    for line in lines:
        click.secho(line, fg=16, bg=231)


def _read_invite_code() -> str:
    if not is_interactive():
        return sys.stdin.read(_MAX_STDIN_LENGTH)
    print_stderr("Paste the code, then press Enter on an empty line.")
    words: list[str] = []
    while (line := sys.stdin.readline()) and (line.strip() or not words):
        words += line.split()
    return " ".join(words)


@profile_command("join")
@click.argument("code", nargs=-1)
@private_option
def accept_invite(profile: Path, as_json: bool, code: tuple[str, ...], private: bool) -> None:
    """Become friends with someone who sent you an invite.

    Spaces, line breaks and letter case in CODE do not matter. Without CODE, or with -, it is read
    from standard input, which keeps it out of your shell's history. If you have no mailbox, you
    use the one that the invite offers.
    """
    with open_context(profile) as me:
        text = _read_invite_code() if code in ((), ("-",)) else " ".join(code)
        if not text.strip():
            raise click.UsageError("there is no code: give the one that your friend sent")
        invite = me.inspect_invite(text)
        me.ensure_online()
        try:
            me.accept_invite(code=text, private=private or None)
        except CommandError as error:
            raise CommandError(f"{invite.name}'s invite: {error.cause}", error.error_type) from None
        status = me.send_change(invite.peer_id)
        if invite.peer_id not in me.pending() and not me.is_friend(invite.peer_id):
            raise CommandError(format_invite_failure(invite.name))
        condition = "when they are next online, if the invite is still unused"
        me.print_offer_result(invite.peer_id, as_json, condition, status)
        if invite.adopts_mailbox:
            print_stderr(
                f"You now use {invite.name}'s mailbox, which keeps encrypted messages for you while"
                " you are offline. `commonfinder network` changes it."
            )


@profile_command("add")
@click.argument("peer_id")
@click.option("--address", multiple=True, metavar="ADDRESS", help="Their network address.")
@click.option("--mailbox", multiple=True, metavar="ADDRESS", help="Their mailbox. Up to two.")
@private_option
def add_friend(
    profile: Path,
    as_json: bool,
    peer_id: str,
    address: tuple[str, ...],
    mailbox: tuple[str, ...],
    private: bool,
) -> None:
    """Add a friend by their id, without an invite.

    They must add you too. `commonfinder id --json` prints the values that the other side needs.
    """
    with open_context(profile) as me:
        me.add_friend(peer_id, address, private=private or None, mailboxes=mailbox)
        condition = "once they have added you and received this"
        me.print_offer_result(peer_id, as_json, condition, me.send_change(peer_id))
