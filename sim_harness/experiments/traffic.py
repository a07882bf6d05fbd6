"""The traffic that suggestions require, and their quality when peers are offline."""

import random
from collections.abc import AsyncIterator

import numpy as np

from commonfinder.plugin import Settings
from commonfinder.plugin.crypto import similarity
from commonfinder.plugin.wire.suggestions import (
    CardRequest,
    CardResponse,
    DigestUpdate,
    FilterUpdate,
    Subscription,
)

from ..graphs.graph import Graph
from ..graphs.hops import find_candidates
from ..swarm import Swarm, open_swarm
from .definition import Plot, Row, experiment
from .holdout import filter_links
from .real_peers import run_simulation
from .scoring import require_candidates

_TRAFFIC_PEER_COUNT, _ONLINE_PEER_COUNT = 300, 120
_ID_BYTES = 38
_ONLINE_FRACTIONS = (0.1, 0.25, 0.5, 0.75, 1.0)
_NO_TRAINING = Settings(training_interval=None)
_MESSAGE_GROUPS = {
    "Ours: filters and digests": (Subscription, FilterUpdate, DigestUpdate),
    "Ours: cards": (CardRequest, CardResponse),
}


def compute_baseline_bytes(graph: Graph) -> dict[str, float]:
    """Return the mean bytes received per user for the schemes that are calculated, not run."""
    degrees = graph.degrees.astype(np.int64)
    pair_counts = np.array(
        [len(find_candidates(graph, user)[0]) for user in range(graph.user_count)]
    )
    # For each pair, a friend list is sent as points in both directions, and once more as hashes.
    hash_bytes = similarity.TAG_BYTES
    bytes_per_friend = 2 * similarity.POINT_BYTES + hash_bytes
    return {
        "Plain friend lists": float(np.mean(degrees**2)) * _ID_BYTES,
        "PSI with each candidate": float(np.mean(pair_counts * degrees)) * bytes_per_friend,
    }


@experiment(
    "bytes",
    "Beyond the papers",
    "Bytes for the first suggestions",
    keys=("method",),
    plots=(Plot("method", "received_kb", kind="bar"),),
    max_users=_TRAFFIC_PEER_COUNT,
)
def measure_traffic(graph: Graph, seed: int) -> list[Row]:
    """The mean bytes that a new user receives before having exact suggestions. Ours is measured in
    a swarm of real peers with default settings and no training; its total is the sealed and padded
    envelopes, which include keys and the signed cards that identify users.
    The others are calculated, and exclude names: a list
    of 38-byte ids from each friend, and a set intersection in each direction with every user two
    hops away, at the message sizes of this project's Diffie-Hellman PSI. A small graph has short
    lists and few candidates, which favours both.
    """
    require_candidates(graph)

    async def generate_rows() -> AsyncIterator[Row]:
        async with open_swarm(graph, settings=_NO_TRAINING, seed=seed, record=True) as swarm:
            await swarm.settle()
            frames = [(e.message, len(e.frame)) for user in swarm for e in swarm.received(user)]
            total_bytes = sum(map(swarm.bytes_received, swarm))
        sizes = {"Ours, in all": total_bytes / len(swarm)} | {
            name: sum(size for message, size in frames if isinstance(message, types)) / len(swarm)
            for name, types in _MESSAGE_GROUPS.items()
        }
        for method, size in (sizes | compute_baseline_bytes(graph)).items():
            yield {"method": method, "received_kb": size / 1e3}

    return run_simulation(generate_rows, seed)


async def _measure_quality(swarm: Swarm, users: list[str]) -> dict[str, float]:
    ratios, errors = [], []
    for label in users:
        candidates, counts = find_candidates(swarm.graph, swarm.graph.index(label))
        count_by_user = dict(zip(candidates.tolist(), counts.tolist(), strict=True))
        if count_by_user:
            results = await swarm[label].recommend(10, "mutual")
            expected = [
                count_by_user[swarm.graph.index(swarm.label(each.peer_id))] for each in results
            ]
            ratios.append(sum(expected) / np.sort(counts)[-10:].sum())
            errors += [each.mutual != count for each, count in zip(results, expected, strict=True)]
    return {
        "top_10_ratio": float(np.mean(ratios)) if ratios else np.nan,
        "counts_right": 1 - float(np.mean(errors)) if errors else np.nan,
    }


@experiment(
    "online-share",
    "Beyond the papers",
    "Quality against the share of peers online",
    keys=("the_others", "share_online"),
    plots=tuple(Plot("share_online", y, "the_others") for y in ("top_10_ratio", "counts_right")),
    max_users=_ONLINE_PEER_COUNT,
)
def measure_online_share(graph: Graph, seed: int) -> list[Row]:
    """Real peers come online in steps, and then go offline in the same steps. Online peers rank by
    mutual count and are scored against the whole graph, including offline users; counts right is
    the fraction of displayed counts that are correct. A user who has never been online has not
    consented and cannot be suggested. A user who has gone offline still can be, from the data their
    friends stored. No time passes and no friendship changes.
    """
    require_candidates(graph)
    order = random.Random(seed).sample(graph.labels, graph.user_count)
    stages = [
        ("Have never been online", _ONLINE_FRACTIONS),
        ("Were online before", _ONLINE_FRACTIONS[::-1]),
    ]

    async def generate_rows() -> AsyncIterator[Row]:
        unlinked = filter_links(graph, np.zeros(len(graph.indices), np.bool_))
        async with open_swarm(unlinked, settings=_NO_TRAINING, seed=seed) as swarm:
            for user in order:
                await swarm.set_online(user, False)
            await swarm.grow(graph)
            for history, fractions in stages:
                for fraction in fractions:
                    online = order[: max(1, round(fraction * len(order)))]
                    for user in order:
                        await swarm.set_online(user, user in online)
                    await swarm.settle()
                    quality = await _measure_quality(swarm, online)
                    yield {"the_others": history, "share_online": fraction, **quality}

    return run_simulation(generate_rows, seed)


EXPERIMENTS = [measure_traffic, measure_online_share]
