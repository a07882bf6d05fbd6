"""`commonfinder demo`: one user's suggestions from a live swarm, checked against the graph."""

import json
import time
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import trio
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from commonfinder.extras import describe_missing_extra, is_extra_installed
from commonfinder.plugin import Rank, Settings, plain
from commonfinder.sim_harness import (
    Graph,
    GraphError,
    ProgressCallback,
    TransportName,
    karate_club,
    load_graph,
    open_swarm,
)

from .commands.output import print_stderr
from .formatting import format_count, format_truncated_list
from .progress import open_progress_bar

_MAX_LIBP2P_LINKS = 500  # Each connection takes about 20 ms to open.
_MAX_VIA_NAMES = 6


@dataclass(frozen=True)
class SuggestionRow:
    user: str
    peer_id: str
    mutual: int
    exact: bool
    true_mutual: int
    score: float
    via: list[str]


@dataclass(frozen=True)
class DemoReport:
    users: int
    links: int
    transport: TransportName
    user: str
    friends: int
    rank: Rank
    suggestions: list[SuggestionRow]
    bytes_received: int
    seconds: float


def resolve_demo_options(
    path: Path | None, user: str | None, transport: TransportName | None
) -> tuple[Graph, str, TransportName]:
    """Load the graph at `path`, and choose a default for each argument that is None."""
    graph = karate_club() if path is None else load_graph(path)
    user = select_default_user(graph) if user is None else graph.labels[graph.index(user)]
    return graph, user, transport or _select_transport(graph)


def _select_transport(graph: Graph) -> TransportName:
    if graph.link_count > _MAX_LIBP2P_LINKS:
        return "memory"
    if is_extra_installed("p2p"):
        return "libp2p"
    print_stderr(f"Running in memory. {describe_missing_extra('p2p', 'A demo over libp2p')}.")
    return "memory"


def print_demo(
    graph: Graph, user: str, transport: TransportName, rank: Rank, limit: int, as_json: bool
) -> None:
    with open_progress_bar() as progress:
        # Outside a checkpoint, a finalizer or a library's handler could swallow KeyboardInterrupt.
        report = trio.run(
            partial(_run_swarm, graph, user, transport, rank, limit, progress),
            restrict_keyboard_interrupt_to_checkpoints=True,
        )
    if as_json:
        print(json.dumps(asdict(report), indent=2), flush=True)
    else:
        _print_report(report, Console(markup=False, highlight=False, emoji=False))


def select_default_user(graph: Graph) -> str:
    """Return the user at the 75th percentile of degree, who is likely to have suggestions."""
    if not graph.user_count:
        raise GraphError("the graph has no users")
    users_by_degree = np.argsort(graph.degrees, kind="stable")
    return graph.labels[int(users_by_degree[graph.user_count * 3 // 4])]


async def _run_swarm(
    graph: Graph,
    user: str,
    transport: TransportName,
    rank: Rank,
    limit: int,
    progress: ProgressCallback,
) -> DemoReport:
    start_time = time.perf_counter()
    friends = set(graph.friends(user))
    async with open_swarm(graph, transport, progress=progress) as swarm:
        await (swarm.train() if rank == "estimate" else swarm.settle())
        me = swarm[user]
        if limit > Settings().cards:
            await me.sync(cards=limit)
        rows = [
            SuggestionRow(
                user=(label := swarm.label(suggestion.peer_id)),
                peer_id=suggestion.peer_id,
                mutual=suggestion.mutual,
                exact=suggestion.exact,
                true_mutual=len(friends.intersection(graph.friends(label))),
                score=round(suggestion.score, 3),
                via=sorted(map(swarm.label, suggestion.via), key=graph.index),
            )
            for suggestion in await me.recommend(limit, rank)
        ]
        return DemoReport(
            users=graph.user_count,
            links=graph.link_count,
            transport=transport,
            user=user,
            friends=len(friends),
            rank=rank,
            suggestions=rows,
            bytes_received=swarm.bytes_received(user),
            seconds=round(time.perf_counter() - start_time, 2),
        )


def _print_report(report: DemoReport, console: Console) -> None:
    transport_text = "over libp2p on loopback" if report.transport == "libp2p" else "in memory"
    console.print(
        f"{report.users:,} peers with {report.links:,} friendships settled {transport_text}"
        f" in {report.seconds:.1f} s.\n"
        f"User {plain(report.user)} has {format_count(report.friends, 'friend')},"
        f" and received {report.bytes_received:,} bytes."
    )
    if not report.suggestions:
        console.print("Their friends know nobody new. Try another --user.")
        return
    numeric_columns = (Column(title, justify="right") for title in ("Mutual", "True", "Score"))
    table = Table("May know", *numeric_columns, "Through", box=box.SIMPLE_HEAD)
    for row in report.suggestions:
        table.add_row(
            Text(plain(row.user), style="bold"),
            f"{'' if row.exact else 'at least '}{row.mutual}",
            Text(str(row.true_mutual), style="green" if row.true_mutual == row.mutual else "red"),
            f"{row.score:.2f}",
            Text(plain(format_truncated_list(row.via, _MAX_VIA_NAMES))),
        )
    console.print(table)
    console.print("Mutual is what the peer computed from tags. True is read from the graph.")
