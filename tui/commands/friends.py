"""Commands that list, remove, rename and rate friends."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import wording
from ..client.blocking import as_dict
from ..formatting import format_time_ago
from ..trust_levels import TRUST_LEVELS, get_trust_level
from .context import open_context
from .errors import CommandError
from .options import person_argument, profile_command, sync_option, yes_option
from .output import print_json, print_result, print_stderr, print_table
from .prompts import require_confirmation

if TYPE_CHECKING:
    from commonfinder.plugin import Friend


@profile_command("friends")
@sync_option
def list_friends(profile: Path, as_json: bool, sync: bool) -> None:
    """List your friends."""
    with open_context(profile) as me:
        if sync:
            me.sync_with_friends()
        is_online, pending_ids = me.online(), me.pending()
        friends = [(me.get_label(friend.peer_id), friend) for friend in me.friends()]
    friends.sort(key=lambda entry: entry[0].casefold())
    if as_json:
        overrides = {} if is_online else {"online": None}
        print_json([as_dict(friend) | {"label": label} | overrides for label, friend in friends])
        return
    if friends:
        rows = [_format_friend_row(label, friend, is_online) for label, friend in friends]
        print_table(("Name", wording.LAST_SEEN, wording.MUTUAL_FRIENDS, wording.PEER_ID, ""), rows)
    else:
        print_stderr("No friends yet. Run `commonfinder invite` or `commonfinder join CODE`.")
    if pending_ids:
        print_stderr(f"{len(pending_ids):,} not confirmed yet: see `commonfinder requests`.")


def _format_friend_row(label: str, friend: Friend, is_online: bool) -> tuple[object, ...]:
    last_seen = "unknown" if friend.last_seen is None else format_time_ago(friend.last_seen)
    presence = "online" if is_online and friend.online else last_seen
    mutual_count = "unknown" if friend.mutual is None else friend.mutual
    return label, presence, mutual_count, friend.peer_id, "private" * friend.private


@profile_command("remove")
@person_argument()
@yes_option
def remove_friend(profile: Path, as_json: bool, person: str, yes: bool) -> None:
    """End a friendship, or withdraw a request."""
    with open_context(profile) as me:
        target = me.describe_person(peer_id := me.resolve_person(person))
        is_friend = me.is_friend(peer_id)
        pending_ids = me.pending() + [request.peer_id for request in me.sent_requests()]
        if not is_friend and peer_id not in pending_ids:
            raise CommandError(f"{target['label']} is not a friend, and you have not asked them")
        require_confirmation(f"Unfriend {target['label']}?", yes or not is_friend)
        me.remove_friend(peer_id)
        action = "You are no longer friends with" if is_friend else "Withdrew your request to"
        me.print_change_result(as_json, target, f"{action} {target['label']}.", me.send_change())


@profile_command("nickname")
@person_argument()
@click.argument("nickname", metavar="[NICKNAME]", required=False)
@click.option("--clear", is_flag=True, help="Go back to their own name.")
def set_nickname(
    profile: Path, as_json: bool, person: str, nickname: str | None, clear: bool
) -> None:
    """Give someone a name that only you see."""
    if (nickname is None) != clear:
        raise click.UsageError("give either a NICKNAME or --clear")
    with open_context(profile) as me:
        peer_id = me.resolve_person(person)
        me.set_nickname(peer_id=peer_id, nickname=nickname)
        target = me.describe_person(peer_id)
        print_result(as_json, target, f"They are now shown as {target['label']}.")


def _parse_trust_level(_context: click.Context, _: object, text: str | None) -> float | None:
    if text is None:
        return None
    if rating := TRUST_LEVELS.get(text.strip().lower()):
        return rating
    with suppress(ValueError):
        if 0 <= (rating := float(text)) <= 1:
            return rating
    raise click.BadParameter(f"{text!r} is not {', '.join(TRUST_LEVELS)} or a number from 0 to 1")


@profile_command("trust")
@person_argument(required=False)
@click.argument("level", metavar="[LEVEL]", callback=_parse_trust_level, required=False)
@click.option(
    "--intimacy", metavar="LEVEL", callback=_parse_trust_level, help="Advanced: how close you are."
)
@click.option(
    "--role",
    metavar="LEVEL",
    callback=_parse_trust_level,
    help="Advanced: how much their recommendations count.",
)
def manage_trust(
    profile: Path, as_json: bool, person: str | None, level: float | None, **factors: float | None
) -> None:
    """Show or set how far searches rely on a friend.

    LEVEL is lowest, low, normal, high or highest, or a number from 0 to 1. It is normal (0.5)
    until you set it. The friend is not told.
    """
    changes = {
        key: value for key, value in (factors | {"trust": level}).items() if value is not None
    }
    if changes and person is None:
        raise click.UsageError("name the PERSON whose values change")
    with open_context(profile) as me:
        if person is None:
            peer_ids = [friend.peer_id for friend in me.friends()]
        else:
            peer_ids = [me.resolve_person(person, exact=bool(changes))]
        if changes:
            me.set_trust(peer_id=peer_ids[0], **changes)
        rows = [me.describe_person(peer_id) | as_dict(me.trust(peer_id)) for peer_id in peer_ids]
    for row in rows:
        row["level"] = get_trust_level(row["trust"])
    if as_json:
        print_json(rows if person is None else rows[0])
    elif rows:
        print_table(
            ("Name", wording.TRUST, "As a number", "Intimacy", "Role"),
            [[row[key] for key in ("label", "level", "trust", "intimacy", "role")] for row in rows],
        )
    else:
        print_stderr("No friends yet.")
