"""Commands for consent, attributes, private friendships, dismissing and blocking."""

from pathlib import Path
from typing import Any

import click

from commonfinder.text import normalize_attribute

from ..client.blocking import as_dict
from ..wording import describe_min_mutual_friends
from .context import open_context
from .options import combine_options, parse_attributes, person_argument, profile_command, yes_option
from .output import format_yes_no, print_json, print_result, print_stderr, print_stdout, print_table
from .prompts import require_confirmation

CONSENT_DESCRIPTIONS = {
    "discoverable": "Friends may suggest you to their friends, who then know of the friendship.",
    "introducer": "You pass on suggestions, requests and searches, and count as a mutual friend.",
    "searchable": "Searches may find you by your name and details, such as your job.",
}

_SWITCH_DESCRIPTIONS = CONSENT_DESCRIPTIONS | {
    "public": "Strangers who reach your device may check which friends they share with you.",
}
MIN_MUTUAL_FRIENDS_TYPE = click.IntRange(1, 5)
"""The plugin's range, repeated because importing the plugin would slow every command."""

consent_options = combine_options(
    *(
        click.option(f"--{name}/--no-{name}", default=None, help=text)
        for name, text in _SWITCH_DESCRIPTIONS.items()
    ),
    click.option(
        "--min-mutual-friends",
        type=MIN_MUTUAL_FRIENDS_TYPE,
        metavar="COUNT",
        help="Suggest you only to people who share at least this many friends with you.",
    ),
)


def format_consent(consent: dict[str, Any]) -> str:
    parts = [name for name in _SWITCH_DESCRIPTIONS if consent[name]]
    if (count := consent["min_mutual_friends"]) > 1:
        parts.append(f"at least {count} mutual friends")
    return ", ".join(parts) or "to nothing"


@profile_command("consent")
@consent_options
def manage_consent(profile: Path, as_json: bool, **flags: Any) -> None:
    """Show or change what you allow."""
    with open_context(profile) as me:
        if is_changed := any(value is not None for value in flags.values()):
            me.set_consent(**flags)
            me.try_flush_updates()
        status = me.get_delivery_status()
        consent, unacknowledged_ids = as_dict(me.consent()), me.unacknowledged()
        if as_json:
            print_json(consent | {"unacknowledged": unacknowledged_ids, "delivery": status})
        else:
            items, count = _SWITCH_DESCRIPTIONS.items(), consent["min_mutual_friends"]
            rows = [(name, format_yes_no(consent[name]), text) for name, text in items]
            rows.append(("min-mutual-friends", str(count), describe_min_mutual_friends(count)))
            print_table(None, rows)
            if unacknowledged_ids:
                labels = ", ".join(map(me.get_label, unacknowledged_ids))
                print_stdout(f"Have not acknowledged your latest change: {labels}")
        if is_changed:
            me.print_delivery_notice(status)


@profile_command("attributes")
@click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--remove", multiple=True, metavar="KEY", help="Remove this key and its values.")
@click.option("--clear", is_flag=True, help="Remove all existing details.")
@click.option("--by-name/--no-by-name", default=None, help="Whether your name also finds you.")
def manage_attributes(
    profile: Path,
    as_json: bool,
    pairs: tuple[str, ...],
    remove: tuple[str, ...],
    clear: bool,
    by_name: bool | None,
) -> None:
    """Show or change the details that a search can find you by.

    A key that you give loses its old values, and other keys stay. Repeat a key for several values:

    \b
        commonfinder attributes job=teacher speaks=nb speaks=en
    """
    updates = parse_attributes(pairs)
    with open_context(profile) as me:
        current = me.attributes()
        if missing_keys := [key for key in remove if normalize_attribute(key) not in current]:
            raise click.BadParameter(f"you have no {missing_keys[0]!r}", param_hint="--remove")
        if updates or remove or clear:
            removed_keys = (
                set(current) if clear else set(map(normalize_attribute, [*remove, *updates]))
            )
            retained = {key: values for key, values in current.items() if key not in removed_keys}
            me.set_attributes(retained | updates)
            current = me.attributes()
        if by_name is not None:
            me.set_name_searchable(by_name)
            me.try_flush_updates()
        me.ask_name_searchable(as_json)
        if as_json:
            print_json(current)
            return
        print_table(None, [(key, ", ".join(values)) for key, values in current.items()])
        if not current:
            print_stderr("You have no details. Add one: commonfinder attributes job=teacher")
        if not me.consent().searchable:
            print_stderr("No search finds you until you run `commonfinder consent --searchable`.")
        elif (is_name_searchable := me.name_searchable()) is not None:
            print_stderr(f"Searches {'can' if is_name_searchable else 'cannot'} find you by name.")


@profile_command("private")
@person_argument()
@click.option("--undo", is_flag=True, help="Make it an ordinary friendship again.")
def set_private(profile: Path, as_json: bool, person: str, undo: bool) -> None:
    """Keep a friendship out of suggestions and searches."""
    with open_context(profile) as me:
        peer_id = me.resolve_person(person)
        me.set_private(peer_id=peer_id, private=not undo)
        status = me.send_change()
        is_private = {friend.peer_id: friend.private for friend in me.friends()}.get(
            peer_id, not undo
        )
        state = (
            "private"
            if not undo
            else "still private, by their choice"
            if is_private
            else "not private"
        )
        line = f"Your friendship with {me.get_label(peer_id)} is {state}."
        me.print_change_result(
            as_json, me.describe_person(peer_id) | {"private": is_private}, line, status
        )


@profile_command("dismiss")
@person_argument(required=False)
@click.option("--undo", is_flag=True, help="Let them be suggested again.")
def dismiss_person(profile: Path, as_json: bool, person: str | None, undo: bool) -> None:
    """Stop suggesting someone, or list those dismissed. Nobody is told."""
    if undo and person is None:
        raise click.UsageError("--undo needs a PERSON")
    with open_context(profile) as me:
        if person is None:
            me.print_people(me.dismissed(), as_json, "You have dismissed nobody.")
            return
        target = me.describe_person(me.resolve_person(person))
        (me.undismiss if undo else me.dismiss)(target["peer_id"])
        print_result(
            as_json,
            target,
            f"{target['label']} {'may' if undo else 'will not'} be suggested again.",
        )


@profile_command("block")
@person_argument(required=False)
@yes_option
def block_person(profile: Path, as_json: bool, person: str | None, yes: bool) -> None:
    """Block someone, or list those blocked.

    It ends any friendship, and neither of you is suggested to the other or found by them.
    """
    with open_context(profile) as me:
        if person is None:
            me.print_people(me.blocked(), as_json, "You have blocked nobody.")
            return
        target = me.describe_person(me.resolve_person(person))
        require_confirmation(f"Block {target['label']}?", yes)
        me.block(target["peer_id"])
        status = me.send_change()
        if status == "acknowledged":  # The overall status omits a blocked person once it is sent.
            status = me.get_delivery_status(target["peer_id"])
        me.print_change_result(as_json, target, f"Blocked {target['label']}.", status)


@profile_command("unblock")
@person_argument()
def unblock_person(profile: Path, as_json: bool, person: str) -> None:
    """Remove a block. It does not restore the friendship."""
    with open_context(profile) as me:
        target = me.describe_person(me.resolve_person(person))
        if target["peer_id"] not in me.blocked():
            print_result(as_json, target, f"{target['label']} was not blocked.")
            return
        me.unblock(target["peer_id"])
        me.print_change_result(as_json, target, f"Unblocked {target['label']}.", me.send_change())
