"""Commands for suggestions and mutual friends."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..client.blocking import as_dict
from ..formatting import format_reason, format_truncated_list
from .context import open_context
from .errors import CommandError
from .options import person_argument, profile_command, sync_option
from .output import print_json, print_stderr, print_stdout, print_table

if TYPE_CHECKING:
    from commonfinder.plugin import Rank

_DEFAULT_CARD_COUNT = 50

rank_option = click.option(
    "--rank",
    type=click.Choice(["best", "mutual", "estimate"], case_sensitive=False),
    default="best",
    show_default=True,
    help="Order by likeliest, by mutual friends, or by estimate (for research).",
)
limit_option = click.option("--limit", type=click.IntRange(1, 1000), default=10, show_default=True)


@profile_command("recommend")
@limit_option
@rank_option
@sync_option
def list_suggestions(profile: Path, as_json: bool, limit: int, rank: Rank, sync: bool) -> None:
    """List people you may know.

    It works offline, from what your friends last sent.
    """
    with open_context(profile) as me:
        if sync or (limit > _DEFAULT_CARD_COUNT and me.online()):
            me.sync_with_friends(max(limit, _DEFAULT_CARD_COUNT))
        suggestions = me.recommend(limit=limit, rank=rank)
        if as_json:
            print_json(
                [as_dict(person) | me.describe_person(person.peer_id) for person in suggestions]
            )
        elif suggestions:
            rows = [
                (
                    me.get_label(person.peer_id),
                    f"{'' if person.exact else 'at least '}{person.mutual}",
                    format_truncated_list(sorted(map(me.get_label, person.via)), 4),
                    format_reason(person.reason),
                )
                for person in suggestions
            ]
            print_table(("May know", "Mutual", "Through", "Why"), rows)
            print_stderr(
                "Ask one with `commonfinder request NAME`, or `commonfinder dismiss NAME`."
            )
        elif not me.friends():
            print_stderr("Suggestions come from friends. Start with `commonfinder invite`.")
        elif not me.online():
            print_stderr("No suggestions yet. Add --sync to ask your friends.")
        else:
            print_stderr(
                "No suggestions. They come from friends who introduce people, and only of people"
                " who agreed to be suggested."
            )


@profile_command("mutual")
@person_argument()
@click.option("--address", multiple=True, metavar="ADDRESS", help="A stranger's network address.")
def list_mutual_friends(
    profile: Path, as_json: bool, person: str, address: tuple[str, ...]
) -> None:
    """List the friends you share with someone."""
    with open_context(profile) as me:
        peer_id = me.resolve_person(person, exact=False)
        if not me.is_friend(peer_id):
            # Querying a non-friend discloses the query to that peer.
            peer_id = me.resolve_person(person)
        try:
            mutual_ids = me.mutual_friends(peer_id=peer_id, addresses=address)
        except CommandError as error:
            if error.error_type not in ("UnknownError", "NetworkError") or me.online():
                raise
            me.sync_with_friends()
            mutual_ids = me.mutual_friends(peer_id=peer_id, addresses=address)
        if as_json:
            print_json(list(map(me.describe_person, mutual_ids)))
            return
        for label in sorted(map(me.get_label, mutual_ids)):
            print_stdout(label)
        if not mutual_ids:
            print_stderr(
                f"You share no friend with {me.get_label(peer_id)}, among those who introduce."
            )
