"""Generating a graph of YouTube's size, and loading five million links."""

import time
from collections.abc import AsyncIterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measure import Row

from commonfinder.sim_harness import generate_graph, load_graph

_USERS, _LINKS = 1_160_000, 5_000_000


async def measure() -> AsyncIterator[Row]:
    started = time.perf_counter()
    graph = generate_graph(_USERS, _LINKS)
    took = time.perf_counter() - started
    yield Row("Generate 1.16 million users, 5 million links", f"{took:.1f} s", "60 s", took <= 60)

    rng = np.random.default_rng(0)
    sources = graph.sources
    # Shuffled, as a sorted file is kinder to the caches.
    rows = rng.permutation(np.flatnonzero(sources < graph.indices))
    ratings, times = rng.integers(-10, 11, _LINKS), rng.integers(10**9, 2 * 10**9, _LINKS)
    columns = [values.tolist() for values in (sources[rows], graph.indices[rows], ratings, times)]
    for what, line in (
        ("numbered users", "{}\t{}\n"),
        ("numbered users, weights and times", "{},{},{},{}\n"),
        ("named users", "user{},user{}\n"),
    ):
        with TemporaryDirectory() as directory:
            path = Path(directory, "links.txt")
            path.write_text("".join(map(line.format, *columns, strict=True)))
            started = time.perf_counter()
            loaded = load_graph(path)
            took = time.perf_counter() - started
        assert (loaded.user_count, loaded.link_count) == (_USERS, _LINKS)
        del loaded
        yield Row(f"Load 5 million links: {what}", f"{took:.1f} s", "10 s", took <= 10)
