"""The Dynamic Bloom Filter's error rate and size (CommonFinder, section 9.2)."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from commonfinder.plugin.crypto import bloom
from commonfinder.plugin.limits import SECRET_BYTES

from ..graphs.graph import Graph
from ..graphs.hops import find_candidates, get_friends
from .definition import Plot, Row, experiment
from .scoring import OURS, sample_scored_users

_SLICE_BITS = (500, 1000, 2000, 4000)
_CAPACITIES = (50, 100, 200)
_MAX_QUERIERS = 20

# Builds a filter from (member count, non-member count), and returns each non-member's test result.
_Trial = Callable[[int, int], NDArray[np.bool_]]


class _Owner(NamedTuple):
    friend_count: int
    other_count: int
    """The number of the queriers' friends who are not the owner's friends."""
    tested: list[NDArray[np.intp]]
    """For each querier, the indices of the non-members that it tests."""


def compute_false_positive_rate(bits: int, probes: int, capacity: int, member_count: int) -> float:
    """Eq. 21 of the paper."""
    full_slices, remainder = divmod(member_count, capacity)
    rates = [(1 - math.exp(-probes * n / bits)) ** probes for n in (capacity, remainder)]
    return float(1 - (1 - rates[0]) ** full_slices * (1 - rates[1]))


@experiment(
    "filters",
    "CommonFinder",
    "Filter error and size",
    keys=("filter", "bits"),
    plots=(
        Plot("bits", "wrong_counts", "filter", log_x=True),
        Plot("bits", "bytes", "filter", log_x=True, log_y=True),
    ),
)
def measure_filters(graph: Graph, seed: int) -> Iterator[Row]:
    """Dynamic Bloom Filters with slices of m bits for c friends each, and the optimal number of
    ideal hash functions (Figs. 5 to 7, Table 4). Up to 200 users each build one, and up to 20 users
    two hops away test their own friends against it. The table gives the measured false positive
    rate, the rate that Eq. 21 predicts, the fraction of incorrect counts, and the mean filter size.
    The paper uses m = 2,000 and c = 100. Ours is the plugin's keyed filter, padded to whole slices.
    """
    rng = np.random.default_rng(seed)
    owners = [_sample_owner(graph, user, rng) for user in sample_scored_users(graph, seed)]

    def make_row(name: str, bits: int, probes: int, capacity: int, trial: _Trial) -> Row:
        matches = [trial(owner.friend_count, owner.other_count) for owner in owners]
        slices = [math.ceil(owner.friend_count / capacity) for owner in owners]
        loads = [owner.friend_count for owner in owners]
        if name == OURS:  # Our filter is padded to whole slices.
            loads = [slice_count * capacity for slice_count in slices]
        test_count = max(1, sum(map(len, matches)))
        expected = sum(
            len(mask) * compute_false_positive_rate(bits, probes, capacity, member_count)
            for mask, member_count in zip(matches, loads, strict=True)
        )
        return {
            "filter": name,
            "bits": bits,
            "false_positives": sum(int(mask.sum()) for mask in matches) / test_count,
            "expected_false_positives": expected / test_count,
            "wrong_counts": fmean(
                bool(mask[tested].any())
                for mask, owner in zip(matches, owners, strict=True)
                for tested in owner.tested
            ),
            "bytes": fmean(slices) * bits / 8,
        }

    for capacity in _CAPACITIES:
        for bits in _SLICE_BITS:
            probes = max(1, round(bits / capacity * math.log(2)))
            trial = partial(_test_ideal_filter, rng, bits, probes, capacity)
            yield make_row(f"c = {capacity}", bits, probes, capacity, trial)
    trial = partial(_test_keyed_filter, rng)
    yield make_row(OURS, bloom.SLICE_BITS, bloom.PROBE_COUNT, bloom.SLICE_CAPACITY, trial)


def _sample_owner(graph: Graph, user: int, rng: Generator) -> _Owner:
    friends = get_friends(graph, user)
    queriers = rng.permutation(find_candidates(graph, user)[0])[:_MAX_QUERIERS].tolist()
    lists = [np.setdiff1d(get_friends(graph, q), friends, assume_unique=True) for q in queriers]
    others = np.unique(np.concatenate(lists))
    return _Owner(len(friends), len(others), [others.searchsorted(each) for each in lists])


def _test_ideal_filter(
    rng: Generator, bits: int, probes: int, capacity: int, member_count: int, other_count: int
) -> NDArray[np.bool_]:
    slices = np.zeros((math.ceil(member_count / capacity), bits), np.bool_)
    member_bits = rng.integers(bits, size=(probes, member_count))
    other_bits = rng.integers(bits, size=(probes, other_count))
    slices[np.arange(member_count) // capacity, member_bits] = True
    return np.asarray(slices[:, other_bits].all(axis=1).any(axis=0))


def _test_keyed_filter(rng: Generator, member_count: int, other_count: int) -> NDArray[np.bool_]:
    secrets = rng.bytes(SECRET_BYTES * (2 + member_count + other_count))
    salt, pad_key, *keys = map(bytes, batched(secrets, SECRET_BYTES, strict=True))
    batches = batched(keys[:member_count], bloom.SLICE_CAPACITY, strict=False)
    slices = [bloom.build_slice(batch, salt, pad_key, index) for index, batch in enumerate(batches)]
    witnesses = bloom.expand_witnesses(keys[member_count:])
    return np.asarray(bloom.match_witnesses([(salt, slices)], witnesses)[0])


EXPERIMENTS = [measure_filters]
