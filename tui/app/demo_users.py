"""The demo's simulated users: synthetic names and attributes, absences and automatic replies."""

import random
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import chain

import trio

from commonfinder.plugin import CommonFinderError, Peer, RequestsChanged, Settings
from commonfinder.sim_harness import Attribute, Graph, ProgressCallback, TransportName, open_swarm

from .session import DemoInfo

_NAMES = """Maya Jonas Priya Tomás Ingrid Kwame Yuki Leila Oscar Amara Felix Noor Mateo Sigrid Chen
Zofia Idris Hana Luca Asha Emil Rosa Tariq Freya Diego Mei Anders Nia Pavel Salma Hugo Aiko Ravi
Elin Omar Clara Bao Ines Viktor Zara""".split()  # noqa: SIM905
_VALUE_POOLS = {
    "job": ("teacher", "nurse", "carpenter", "cardiologist", "programmer", "chef"),
    "city": ("Oslo", "Lisbon", "Nairobi", "Osaka"),
    "hobby": ("climbing", "chess", "choir", "sailing", "gardening"),
}
_REQUEST_NOTES = ("We keep meeting at the same parties. Shall we make it official?", "")
_ACCEPT_DELAY_SECONDS = 2
_ONLINE_SECONDS = 20
_POLL_INTERVAL_SECONDS = 0.25
# All peers train in one process, so the training interval grows with the swarm size.
_ROUNDS_PER_SECOND = 30


def prepare_demo_graph(graph: Graph, user: str) -> tuple[Graph, str, DemoInfo]:
    """Add synthetic names if all labels are numeric, and synthetic attributes if there are none."""
    index, generated = graph.index(user), []
    if all(label.isdecimal() for label in graph.labels):
        generated.append("names")
        graph = Graph(
            _generate_names(graph.labels),
            graph.sources,
            graph.indices,
            weights=graph.trusts(),
            attributes=graph.attribute_table,
            name=graph.name,
        )
    if not graph.attribute_table:
        generated.append("details")
        sample = partial(random.Random(0).choices, k=graph.user_count)
        columns = {key: Attribute.from_texts(sample(pool)) for key, pool in _VALUE_POOLS.items()}
        graph = graph.with_attributes(columns)
    user = graph.labels[index]
    summary = f"You are {user}, one of {graph.user_count:,} simulated people."
    if generated:
        summary += f" Their {' and '.join(generated)} are invented."
    summary += " Some are offline, and return soon after you send a request or a search."
    return graph, user, DemoInfo(summary, _build_example_query(graph, user))


def _generate_names(labels: Sequence[str]) -> list[str]:
    if len(labels) <= len(_NAMES):
        return _NAMES[: len(labels)]
    return [f"{_NAMES[n % len(_NAMES)]} #{label}" for n, label in enumerate(labels)]


def _rank_friends_of_friends(graph: Graph, user: str) -> list[str]:
    """Return the users two hops from `user`, by descending mutual friend count."""
    friends = graph.friends(user)
    excluded, counts = {user, *friends}, Counter(chain.from_iterable(map(graph.friends, friends)))
    return [label for label, _ in counts.most_common() if label not in excluded]


def _build_example_query(graph: Graph, user: str) -> str:
    labels = [*_rank_friends_of_friends(graph, user), *graph.friends(user)]
    attributes = next(filter(None, map(graph.attributes, labels)), {})
    if "job" in attributes and "city" in attributes:
        return f"{attributes['job']} in {attributes['city']}"
    return " ".join(list(attributes.values())[:2])


@asynccontextmanager
async def open_demo_swarm(
    graph: Graph,
    user: str,
    transport: TransportName,
    progress: ProgressCallback,
    get_return_delay: Callable[[], float],
) -> AsyncIterator[Peer]:
    """Start a live swarm and yield the peer of `user`, with up to two incoming requests.

    The first suggestion, the example query's match and every fourth friend start offline.
    """
    settings = Settings(training_interval=max(1, graph.user_count / _ROUNDS_PER_SECOND))
    async with (
        open_swarm(graph, transport, settings, progress=progress, live=True) as swarm,
        trio.open_nursery() as nursery,
    ):
        local_peer, candidates = swarm[user], _rank_friends_of_friends(graph, user)
        # Background training can keep the swarm from ever being idle, hence the timeout.
        with trio.move_on_after(5 + graph.link_count / 500):
            await swarm.settle()
        await local_peer.sync()
        for label in swarm:
            if label != user:
                nursery.start_soon(_accept_requests, swarm[label])
        # Senders come from the lower half, so the top suggestions remain available to request.
        senders = candidates[len(candidates) // 2 or 1 :]
        for label, note in zip(senders, _REQUEST_NOTES, strict=False):
            with suppress(CommonFinderError):
                await swarm[label].sync(cards=len(_rank_friends_of_friends(graph, label)[:500]))
                await swarm[label].request_friend(local_peer.peer_id, note)
        with trio.move_on_after(_ACCEPT_DELAY_SECONDS):
            await swarm.settle()
        suggested_labels = [swarm.label(each.peer_id) for each in await local_peer.recommend(1)]
        absent_labels = {*suggested_labels, *candidates[:1], *graph.friends(user)[3::4]}
        absent_peers = [swarm[label] for label in absent_labels]
        for peer in absent_peers:
            peer.pause()
        nursery.start_soon(_simulate_absence, absent_peers, local_peer, get_return_delay)
        yield local_peer
        nursery.cancel_scope.cancel()


def _is_awaiting_answers(peer: Peer) -> bool:
    has_open_search = any(not result.is_finished for result in peer.list_searches())
    return has_open_search or bool(peer.sent_requests() or peer.pending())


async def _simulate_absence(
    peers: Sequence[Peer],
    local_peer: Peer,
    get_return_delay: Callable[[], float],
) -> None:
    """Resume the paused `peers` for a while whenever `local_peer` has waited for answers."""
    waited_seconds = 0.0
    while True:
        await trio.sleep(_POLL_INTERVAL_SECONDS)
        is_waiting = _is_awaiting_answers(local_peer)
        waited_seconds = waited_seconds + _POLL_INTERVAL_SECONDS if is_waiting else 0
        if waited_seconds > get_return_delay():
            for peer in peers:
                peer.resume()
            await trio.sleep(_ONLINE_SECONDS)
            for peer in peers:
                peer.pause()
            waited_seconds = 0


async def _accept_requests(peer: Peer) -> None:
    async for event in peer.events():
        if isinstance(event, RequestsChanged) and peer.requests():
            await trio.sleep(_ACCEPT_DELAY_SECONDS)
            for request in peer.requests():
                with suppress(CommonFinderError):  # the request was withdrawn during the delay
                    await peer.accept(request.peer_id)
