"""One set intersection, both sides, against OpenMined's."""

import os
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from statistics import median

from measure import Row, format_duration
from openmined import measure_intersection

from commonfinder.plugin.crypto import similarity

_REPEAT_COUNT, _TARGET_SPEEDUP = 101, 4


def _intersect_uncached(queried: list[str], held: list[str]) -> int:
    """Each side hashes every token to the curve, as in a process's first search."""
    similarity._hash_to_curve.cache_clear()
    query = similarity.Query(queried, os.urandom(32))
    similarity._hash_to_curve.cache_clear()
    return _intersect_cached(query, held)


def _intersect_cached(query: similarity.Query, held: list[str]) -> int:
    """A search blinds its query once, and a candidate hashes its own tokens once."""
    return query.match_tokens(similarity.answer_query(query.blinded, held, os.urandom)).bit_count()


def _measure_seconds(function: Callable[[], object]) -> float:
    durations = []
    for _ in range(_REPEAT_COUNT):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return median(durations)


async def measure() -> AsyncIterator[Row]:
    for query_size, profile_size in ((3, 7), (8, 16)):
        queried = [f"k={number}" for number in range(query_size)]
        held = [f"k={number}" for number in range(1, profile_size + 1)]
        theirs = measure_intersection(queried, held, _REPEAT_COUNT)
        variants = {
            "empty caches": partial(_intersect_uncached, queried, held),
            "each further candidate": partial(
                _intersect_cached, similarity.Query(queried, os.urandom(32)), held
            ),
        }
        for name, intersect in variants.items():
            assert intersect() == theirs.size == query_size - 1
            seconds = _measure_seconds(intersect)
            speedup = theirs.median_seconds / seconds
            yield Row(
                f"Set intersection, {query_size} terms against {profile_size}, {name}",
                f"{format_duration(seconds)};"
                f" openmined.psi {format_duration(theirs.median_seconds)}: {speedup:.1f} times",
                f"{_TARGET_SPEEDUP} times",
                speedup >= _TARGET_SPEEDUP,
            )
