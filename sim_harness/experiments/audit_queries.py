"""How much of a search query its recipient can recover."""

import random
from collections.abc import AsyncIterator
from itertools import batched, chain
from statistics import fmean

from commonfinder.plugin import Settings
from commonfinder.plugin.algorithms import terms
from commonfinder.plugin.crypto import similarity
from commonfinder.plugin.wire.search import SearchBatch, SearchQuery

from ..baselines import paper_masking
from ..graphs.graph import Graph
from ..swarm import open_swarm
from .definition import Plot, Row, experiment
from .real_peers import run_simulation

_VALUE_COUNT, _QUERY_SIZE, _QUERY_COUNT = 50, 3, 100


def _split_points(blinded: bytes) -> set[bytes]:
    return set(map(bytes, batched(blinded, similarity.POINT_BYTES, strict=True)))


def _compute_unblinded_points(values: set[int]) -> set[bytes]:
    """A constant secret makes the blinding key and the padding known."""
    tokens = terms.build_profile_tokens("", {"wants": [*map(str, values)]}, is_text=False)
    return _split_points(similarity.Query(tokens, bytes(32)).blinded)


def _make_row(scheme: str, queries: list[set[int]], recovered: list[set[int]]) -> Row:
    pairs = [*zip(queries, recovered, strict=True)]
    return {
        "scheme": scheme,
        "queries_read": fmean(expected == actual for expected, actual in pairs),
        "values_read": fmean(len(expected & actual) / len(expected) for expected, actual in pairs),
    }


@experiment(
    "audit-queries",
    "Privacy audit",
    "Queries recovered by a recipient",
    keys=("scheme",),
    plots=(Plot("scheme", "queries_read", kind="bar"),),
)
def audit_queries(graph: Graph, seed: int) -> list[Row]:
    """100 random queries each contain 3 of 50 known values; the graph is not used. ARMOR's masking
    (a 512-bit modulus, a 200-bit alpha, 128 bits of noise) appends two masked zeros, whose ratio
    reveals the mask. Our queries are captured between two real peers. They contain no such zeros,
    so the attack on them is a lookup of each point in a dictionary of all 50 values. The same
    lookup with a known blinding key is the positive control. One failed attack is not a proof.
    """
    rng = random.Random(seed)
    queries = [set(rng.sample(range(_VALUE_COUNT), _QUERY_SIZE)) for _ in range(_QUERY_COUNT)]
    padding = _compute_unblinded_points(set())
    dictionary = {v: _compute_unblinded_points({v}) - padding for v in range(_VALUE_COUNT)}

    def look_up_values(points: set[bytes]) -> set[int]:
        return {value for value, point in dictionary.items() if point & points}

    def unmask_query(values: set[int]) -> set[int]:
        message, _ = paper_masking.mask_query([int(v in values) for v in range(_VALUE_COUNT)], rng)
        return {v for v, bit in enumerate(paper_masking.recover_query(message) or ()) if bit}

    async def generate_rows() -> AsyncIterator[Row]:
        yield _make_row("ARMOR's masking", queries, [*map(unmask_query, queries)])
        pair, settings = Graph.from_links([("asks", "reads")]), Settings(training_interval=None)
        async with open_swarm(pair, settings=settings, seed=seed, record=True) as swarm:
            await swarm.settle()
            for values in queries:
                await swarm["asks"].search({"wants": sorted(values)}, budget=0)
            messages = [each.message for each in swarm.received("reads")]
        batches = [each.messages for each in messages if isinstance(each, SearchBatch)]
        captured = [
            _split_points(each.blinded)
            for each in chain.from_iterable(batches)
            if isinstance(each, SearchQuery)
        ]
        yield _make_row("Ours", queries, [*map(look_up_values, captured)])
        unblinded = map(_compute_unblinded_points, queries)
        yield _make_row("Ours without blinding", queries, [*map(look_up_values, unblinded)])

    return run_simulation(generate_rows, seed)


EXPERIMENTS = [audit_queries]
