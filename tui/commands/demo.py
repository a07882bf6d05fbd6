"""The `demo` command, which needs no profile."""

import sys
from pathlib import Path
from typing import Literal

import click

from commonfinder.extras import require_extra

from .discovery import limit_option, rank_option
from .errors import CommandError
from .prompts import is_interactive


@click.command("demo")
@click.argument("graph", required=False, type=click.Path(path_type=Path))
@click.option("--user", metavar="LABEL", help="The user to act as.  [default: a typical user]")
@click.option(
    "--transport",
    type=click.Choice(["libp2p", "memory"], case_sensitive=False),
    help="[default: libp2p on loopback if it is installed and the graph is small, else memory]",
)
@click.option("--print", "as_table", is_flag=True, help="Print a table, even in a terminal.")
@rank_option
@limit_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def run_demo_command(
    graph: Path | None,
    user: str | None,
    transport: Literal["libp2p", "memory"] | None,
    as_table: bool,
    rank: Literal["best", "mutual", "estimate"],
    limit: int,
    as_json: bool,
) -> None:
    """Try it as one user of a simulated network.

    It runs a peer for each user of GRAPH: an edge list, or a .mat, .mtx, .gml or .graphml file.
    Without one, the users are the 34 members of Zachary's karate club.

    In a terminal it opens the app. Otherwise, or with --print, --json, --rank or --limit, it prints
    the user's suggestions with the true counts from the graph.
    """
    require_extra("sim", "The demo", CommandError)
    if transport == "libp2p":
        require_extra("p2p", "--transport libp2p", CommandError)

    from ..demo import print_demo, resolve_demo_options

    demo_options = resolve_demo_options(graph, user, transport)
    get_source = click.get_current_context().get_parameter_source
    has_table_options = any(
        get_source(name) is not click.core.ParameterSource.DEFAULT for name in ("rank", "limit")
    )
    if as_json or as_table or has_table_options or not (is_interactive() and sys.stdout.isatty()):
        print_demo(*demo_options, rank, limit, as_json)
    else:
        from ..app import run_demo

        run_demo(*demo_options)
