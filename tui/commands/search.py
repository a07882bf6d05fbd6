"""Commands that start a search, show stored searches, and ask an unnamed match who they are."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from commonfinder.text import fold_text

from .. import wording
from ..attributes import format_attribute_line
from ..formatting import format_count, format_duration, format_time_ago
from .context import CommandContext, open_context
from .errors import CommandError
from .id_prefixes import find_by_id_prefix, shorten_id
from .options import parse_attributes, profile_command, sync_option
from .output import print_json, print_result, print_stderr, print_table

if TYPE_CHECKING:
    from commonfinder.plugin import Found, Match, UnnamedMatch

_MAX_UNNAMED_ROWS = 10


@profile_command("search")
@click.argument("words", nargs=-1, required=True)
@click.option(
    "--limit",
    type=click.IntRange(0, 100),
    default=5,
    show_default=True,
    help="How many people to show by name, besides your friends.",
)
@click.option(
    "--deadline",
    type=float,
    metavar="SECONDS",
    help="Wait this long, for offline people too.  [default: until those online have answered]",
)
@click.option(
    "--strategy",
    type=click.Choice(["best-first", "greedy"], case_sensitive=False),
    default="best-first",
    show_default=True,
    help="Follow several chains of friends, or only the best one.",
)
@click.option("--budget", type=int, help="How many people may pass it on.  [default: 8 to 12]")
@click.option(
    "--max-hops", type=int, default=6, show_default=True, help="How many steps away to look."
)
def search_people(profile: Path, as_json: bool, words: tuple[str, ...], **options: Any) -> None:
    """Find someone by name, job or other details, through your friends.

    Nobody learns your words. People who are offline answer when they return, and `commonfinder
    searches` shows the results for two weeks. KEY=VALUE matches only that kind of detail.

    \b
        commonfinder search nurse oslo
        commonfinder search Maria Lopez
        commonfinder search job=nurse city=Oslo
    """
    query = parse_attributes(words) if any("=" in word for word in words) else " ".join(words)
    with open_context(profile) as me:
        me.ask_name_searchable(as_json)
        me.sync_with_friends()
        if sys.stderr.isatty():
            options["on_progress"] = _print_progress
        try:
            result = me.search(query=query, **options)
        finally:
            if sys.stderr.isatty():
                click.echo("\r\x1b[K", err=True, nl=False)
        me.try_flush_updates()  # The search continues through the mailboxes.
        result = me.get_search(result.search_id)
        if not (result.asked or result.awaited or _count_matches(result)):
            me.delete_search(result.search_id)
            hint = "It travels through friends who introduce or can be found."
            raise CommandError("the search reached nobody", "UnknownError", hint)
        _print_search(me, result, as_json)


@profile_command("searches")
@click.argument("words", nargs=-1, metavar="[SEARCH]")
@click.option("--cancel", is_flag=True, help="Stop SEARCH, and keep its results.")
@click.option("--delete", is_flag=True, help="Stop SEARCH, and delete its words and results.")
@sync_option
def manage_searches(
    profile: Path, as_json: bool, words: tuple[str, ...], cancel: bool, delete: bool, sync: bool
) -> None:
    """List your searches, or show the results of one.

    SEARCH is the id in the list, or the words of the search. New answers are fetched first.
    """
    if (cancel or delete) and not words:
        raise click.UsageError(f"--{'delete' if delete else 'cancel'} needs a SEARCH")
    with open_context(profile) as me:
        if cancel or delete:
            result = _find_search(me, " ".join(words))
            (me.delete_search if delete else me.cancel_search)(result.search_id)
            me.try_flush_updates()
            line = f"{'Deleted' if delete else 'Stopped'} the search for “{_format_query(result)}”."
            print_result(as_json, {"search_id": result.search_id}, line)
            return
        if sync:
            me.sync_with_friends()
        elif me.list_searches():
            me.try_flush_updates()
        if words:
            _print_search(me, _find_search(me, " ".join(words)), as_json)
        else:
            _print_search_list(me.list_searches(), as_json)


@profile_command("reveal")
@click.argument("match")
def reveal_match(profile: Path, as_json: bool, match: str) -> None:
    """Ask an unnamed match of a search who they are.

    MATCH is the id beside "Someone" in the results. They may learn your name. Someone who is not
    suggested to others gets this as a friend request, and is named only if they accept.
    """
    search_prefix, _, number = match.strip().partition("-")
    with open_context(profile) as me:
        search_ids = [result.search_id for result in me.list_searches()]
        search_id = find_by_id_prefix(search_prefix, search_ids)
        if search_id is None:
            raise CommandError("no match has that id: `commonfinder searches` lists the searches")
        me.sync_with_friends()
        named_match = me.reveal_match(f"{search_id}-{number}")
        me.try_flush_updates()
        if named_match:
            line = f"That is {me.get_label(named_match.peer_id)}."
        else:
            line = f"Asked. `commonfinder searches {shorten_id(search_id)}` will show any answer."
        print_result(as_json, {"match": named_match}, line)


def _find_search(me: CommandContext, text: str) -> Found:
    """Return the latest search whose query is `text`, or else the one with that id prefix."""
    results = {result.search_id: result for result in me.list_searches()}
    for result in results.values():
        if _normalize_query(_format_query(result)) == _normalize_query(text):
            return result
    if search_id := find_by_id_prefix(text, results):
        return results[search_id]
    raise CommandError("no search has that id or those words: `commonfinder searches` lists them")


def _normalize_query(text: str) -> list[str]:
    return (fold_text(text) or text).replace(",", " ").split()


def _format_query(result: Found) -> str:
    return result.query if isinstance(result.query, str) else format_attribute_line(result.query)


def _count_matches(result: Found) -> int:
    return len(result.friends) + len(result.matches) + result.unnamed


def _print_progress(result: Found) -> None:
    line = f"{wording.format_search_progress(result)}, {_count_matches(result):,} found"
    click.echo(f"\r\x1b[K{line}", err=True, nl=False)


def _format_state(result: Found) -> str:
    if result.is_finished:
        return "stopped" if result.is_cancelled else "finished"
    return f"open for {format_duration(result.expires - time.time())}"


def _print_search_list(results: list[Found], as_json: bool) -> None:
    if as_json:
        print_json(results)
    elif results:
        rows = [
            (
                shorten_id(result.search_id),
                _format_query(result),
                _count_matches(result),
                format_time_ago(result.started_at),
                f"{_format_state(result)}: {wording.format_search_progress(result)}",
            )
            for result in results
        ]
        print_table(("Search id", "Words", "Found", "Started", wording.DELIVERY_STATUS), rows)
    else:
        print_stderr("No searches. Start one: commonfinder search nurse")


def _format_row(me: CommandContext, name: str, match: Match | UnnamedMatch) -> tuple[str, ...]:
    return (
        name + ", asked" * match.is_requested,
        ", ".join(match.matched_terms),
        wording.format_distance(match),
        me.get_label(match.first_hop) if match.hops > 1 else "",
    )


def _format_unnamed(match: UnnamedMatch) -> str:
    search_id, _, number = match.match_id.partition("-")
    return f"{wording.UNNAMED_MATCH} (id {shorten_id(search_id)}-{number})"


def _print_search(me: CommandContext, result: Found, as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    unnamed_matches = result.unnamed_matches[:_MAX_UNNAMED_ROWS]
    rows = [
        *(_format_row(me, me.get_label(m.peer_id), m) for m in result.friends + result.matches),
        *(_format_row(me, _format_unnamed(match), match) for match in unnamed_matches),
    ]
    if rows:
        print_table(("Name", wording.MATCHED_TERMS, wording.DISTANCE, wording.THROUGH), rows)
    print_stderr(f"{wording.format_search_progress(result)}.")
    if not (_count_matches(result) or result.hidden):
        print_stderr(f"Nobody found. {wording.describe_empty_search(result)}")
    if omitted_count := result.unnamed - len(unnamed_matches):
        print_stderr(f"Not shown: {format_count(omitted_count, 'more match', 'more matches')}.")
    if result.hidden:
        hidden_text = format_count(result.hidden, "match", "matches")
        print_stderr(f"Not shown: {hidden_text} whom you dismissed or blocked.")
    if result.matches:
        print_stderr("Ask one to be your friend with `commonfinder request NAME`.")
    if unnamed_matches:
        print_stderr("Ask who someone is with `commonfinder reveal ID`.")
    if not result.is_finished:
        print_stderr(f"Later answers: `commonfinder searches {shorten_id(result.search_id)}`.")
