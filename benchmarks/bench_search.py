"""Searches for a non-friend's major, dorm and year with everyone online: success rate and cost.

The rates come from the plugin's wave planning in plaintext. Real peers then repeat the searches at
the nine deciles of cost. Their swarm has only the friendships of searchers and recommenders, which
are the only ones that carry a message.
"""

import random
import time
from collections import Counter
from collections.abc import AsyncIterator
from functools import partial
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from measure import SCHOOLS, Row, format_duration, load_school, run_with_mock_clock

from commonfinder.plugin import Settings, Trust
from commonfinder.plugin.algorithms.trust import SCALE
from commonfinder.plugin.algorithms.waves import STRATEGIES, Strategy
from commonfinder.sim_harness import Graph, Swarm, open_swarm
from commonfinder.sim_harness.baselines.plaintext_search import (
    Outcome,
    PlaintextSearch,
    draw_qualities,
)
from commonfinder.sim_harness.experiments.holdout import filter_links

_KEYS = ("major", "dorm", "year")
_SEARCH_COUNT = 500
_SWARM_SCHOOL = "Haverford76"
_TARGET_RATE, _TARGET_SECONDS, _TARGET_BYTES = 0.95, 1.1, 372_000


class _Run(NamedTuple):
    searcher: int
    target: int
    outcome: Outcome

    def list_senders(self) -> list[int]:
        """Return the users who send the query to their friends."""
        return [self.searcher, *(node.user for node in self.outcome.recommenders)]

    def has_full_match(self) -> bool:
        return any(match.similarity == len(_KEYS) for match in self.outcome.non_friends)


def _run_plaintext(graph: Graph, search: PlaintextSearch, strategy: Strategy) -> list[_Run]:
    rng, runs = random.Random(0), list[_Run]()
    targets = [label for label in graph.labels if graph.attributes(label).keys() >= set(_KEYS)]
    while len(runs) < _SEARCH_COUNT:
        searcher, target = rng.choice(graph.labels), rng.choice(targets)
        if target != searcher and target not in graph.friends(searcher):
            users = graph.index(searcher), graph.index(target)
            runs.append(_Run(*users, search.search(*users, _KEYS, strategy)))
    return runs


async def _copy_trust(swarm: Swarm, search: PlaintextSearch, user: int) -> None:
    labels = swarm.graph.labels
    trusts = {
        swarm[labels[friend]].peer_id: Trust(*(value / SCALE for value in quality))
        for friend, quality in search.get_links(user)
    }
    await swarm[labels[user]].set_trusts(trusts)


async def _measure_swarm(
    graph: Graph, search: PlaintextSearch, runs: list[_Run]
) -> AsyncIterator[Row]:
    """Needs a mock clock: under load, real timeouts would start extra waves."""
    by_cost = sorted(runs, key=lambda run: graph.degrees[run.list_senders()].sum())
    runs = [by_cost[len(runs) * decile // 10] for decile in range(1, 10)]
    senders = sorted({user for run in runs for user in run.list_senders()})
    is_used = np.isin(graph.sources, senders) | np.isin(graph.indices, senders)
    byte_counts = Counter[str]()
    durations, searcher_bytes, asked_counts, agreement_count = [], [], [], 0

    def count_bytes(sender_id: str, receiver_id: str, frame: bytes) -> None:
        byte_counts[sender_id] += len(frame)
        byte_counts[receiver_id] += len(frame)

    used_graph = filter_links(graph, is_used)
    settings = Settings(cards=0, training_interval=None)
    async with open_swarm(used_graph, settings=settings, tap=count_bytes) as swarm:
        for user in senders:
            await _copy_trust(swarm, search, user)
        for run in runs:
            peer = swarm[graph.labels[run.searcher]]
            attributes = graph.attributes(graph.labels[run.target])
            await swarm.settle()
            byte_counts.clear()
            start = time.process_time()
            found = await peer.search({key: attributes[key] for key in _KEYS}, deadline=600)
            durations.append(time.process_time() - start)
            searcher_bytes.append(byte_counts[peer.peer_id])
            asked_counts.append(found.asked)
            strangers = *found.matches, *found.unnamed_matches
            has_full_match = any(match.similarity == len(_KEYS) for match in strangers)
            agreement_count += has_full_match == run.has_full_match()
    yield Row(
        f"{_SWARM_SCHOOL}: real searches with the same success as in plaintext",
        f"{agreement_count} of {len(runs)}",
    )
    yield Row(
        f"{_SWARM_SCHOOL}: processor time of a default search, all peers together",
        f"median {format_duration(median(durations))};"
        f" ninth decile {format_duration(durations[-1])}",
        format_duration(_TARGET_SECONDS),
        median(durations) <= _TARGET_SECONDS,
    )
    yield Row(
        f"{_SWARM_SCHOOL}: bytes that the searcher sends and receives",
        f"median {median(searcher_bytes):,}; ninth decile {searcher_bytes[-1]:,}",
        f"{_TARGET_BYTES:,}",
        median(searcher_bytes) <= _TARGET_BYTES,
    )
    yield Row(f"{_SWARM_SCHOOL}: people who answer", f"median {median(asked_counts):,}")


async def _collect_rows(rows: AsyncIterator[Row]) -> list[Row]:
    return [row async for row in rows]


async def measure() -> AsyncIterator[Row]:
    for name in SCHOOLS:
        graph = load_school(name)
        search = PlaintextSearch(graph, draw_qualities(graph, np.random.default_rng(0)))
        runs = {strategy: _run_plaintext(graph, search, strategy) for strategy in STRATEGIES}
        rates = {key: fmean(run.has_full_match() for run in each) for key, each in runs.items()}
        yield Row(
            f"{name}: {_SEARCH_COUNT} searches that find a full match among strangers",
            f"{rates['best-first']:.1%}; greedy {rates['greedy']:.1%}",
            f"{_TARGET_RATE:.0%}",
            rates["best-first"] >= _TARGET_RATE,
        )
        if name == _SWARM_SCHOOL:
            collect_rows = partial(_collect_rows, _measure_swarm(graph, search, runs["best-first"]))
            for row in await run_with_mock_clock(collect_rows):
                yield row
