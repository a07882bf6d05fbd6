"""The cost of a search (ARMOR, section 6.2)."""

import random
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from itertools import batched, islice, repeat
from statistics import fmean

from commonfinder.plugin import Settings
from commonfinder.plugin.algorithms.trust import SCALE, Quality
from commonfinder.plugin.crypto import similarity
from commonfinder.plugin.wire import search_sealing
from commonfinder.plugin.wire.search_sealing import Answer, AnswerFlags

from ..baselines import paillier
from ..baselines import paillier_chain as chain
from ..graphs.graph import Graph
from ..swarm import open_swarm
from .definition import Plot, Row, experiment
from .real_peers import run_simulation
from .scoring import require_candidates

_PEER_COUNT, _SEARCH_COUNT = 120, 5
_BUDGETS = (0, 1, 2, 4, 8)
_FRIEND_COUNTS = (10, 30, 100, 300)
_TRIAL_COUNT = 3


@experiment(
    "search-time",
    "ARMOR",
    "Cost by number of recommenders",
    keys=("budget",),
    plots=(Plot("budget", "cpu_ms"), Plot("budget", "traffic_kb")),
    timing_columns=("cpu_ms",),
    max_users=_PEER_COUNT,
)
def measure_search_time(graph: Graph, seed: int) -> list[Row]:
    """Five real peers each run a best-first search for three of their own attributes, for each
    budget of recommenders (Fig. 9a). CPU time is the total for all peers on one core, with no
    network delay; in a real network the candidates work in parallel.
    Traffic counts every received frame. A graph without attributes gives lower costs.
    """
    require_candidates(graph)
    users = random.Random(seed).sample(graph.labels, min(_SEARCH_COUNT, graph.user_count))

    async def generate_rows() -> AsyncIterator[Row]:
        settings = Settings(cards=0, training_interval=None)
        async with open_swarm(graph, settings=settings, seed=seed) as swarm:
            for budget in _BUDGETS:
                runs = []
                for user in users:
                    peer = swarm[user]
                    query = dict(islice(peer.attributes.items(), 3)) or {"absent": ["no match"]}
                    await peer.prepare_search()
                    await swarm.settle()
                    start_bytes, start = sum(map(swarm.bytes_received, swarm)), time.thread_time()
                    result = await peer.search(query, budget=budget)
                    cpu_ms = (time.thread_time() - start) * 1e3
                    traffic_kb = (sum(map(swarm.bytes_received, swarm)) - start_bytes) / 1e3
                    runs.append((len(result.recommenders), result.asked, traffic_kb, cpu_ms))
                columns = "recommenders", "people_asked", "traffic_kb", "cpu_ms"
                means = map(fmean, zip(*runs, strict=True))
                yield {"budget": budget, **dict(zip(columns, means, strict=True))}

    return run_simulation(generate_rows, seed)


@experiment(
    "search-stages",
    "ARMOR",
    "Time by stage",
    keys=("stage", "friends"),
    plots=(Plot("friends", "cpu_ms", "stage", log_x=True, log_y=True),),
    timing_columns=("cpu_ms",),
)
def measure_search_stages(graph: Graph, seed: int) -> Iterator[Row]:
    """CPU time per stage, by the number of friends of one recommender, excluding messaging
    (Fig. 9b). The query has three values and each candidate has seven. The candidates' time is
    their total. The three Paillier stages are ARMOR's method for trust, as a baseline: the plugin
    seals values on a coarse grid instead. The result depends on the machine, not on the graph.
    """
    rng = random.Random(seed)
    durations: defaultdict[tuple[str, int], float] = defaultdict(float)
    for _ in range(_TRIAL_COUNT):
        for friend_count in _FRIEND_COUNTS:
            for stage, seconds in _time_stages(friend_count, rng).items():
                durations[stage, friend_count] += seconds / _TRIAL_COUNT
    for (stage, friend_count), seconds in durations.items():
        yield {"stage": stage, "friends": friend_count, "cpu_ms": seconds * 1e3}


def _time_stages(friend_count: int, rng: random.Random) -> dict[str, float]:
    durations, random_bytes = {}, rng.randbytes

    @contextmanager
    def time_stage(name: str) -> Iterator[None]:
        start = time.thread_time()
        yield
        durations[name] = time.thread_time() - start

    attributes, weights = [f"key={number}" for number in range(7)], Quality(1, 1, 1)
    links = [Quality(*rng.choices(range(SCALE + 1), k=3)) for _ in range(friend_count)]
    with time_stage("Searcher makes a key"):
        primes = filter(None, map(paillier.try_generate_prime, repeat(random_bytes)))
        key = paillier.PrivateKey(next(primes), next(primes))
        zeros = [key.encrypt_zero(random_bytes) for _ in range(4)]
    reply_key = search_sealing.load_key(random_bytes(32))
    public_key = search_sealing.get_public_bytes(reply_key)
    query = similarity.Query(attributes[:3], random_bytes(32))
    chain_state = chain.start_chain(key.public, links[0], weights, zeros)
    with time_stage("Candidates answer"):
        sealed = []
        for _ in links:
            intersection = similarity.answer_query(query.blinded, attributes, random_bytes)
            answer = Answer(AnswerFlags.MATCH, bytes(search_sealing.LINK_TOKEN_BYTES), intersection)
            sealed.append(search_sealing.seal_answer(answer, random_bytes(32), public_key))
    with time_stage("Recommender adds trust"):
        pack, slot_count = chain.create_packer(key.public, chain_state, 2), chain.count_slots(2)
        packed = [pack(batch, random_bytes) for batch in batched(links, slot_count, strict=False)]
    with time_stage("Searcher decrypts trust"):
        for ciphertext in packed:
            chain.decrypt_utilities(key, ciphertext, 2, weights)
    with time_stage("Searcher counts matches"):
        for each in sealed:
            query.match_tokens(search_sealing.open_answer(reply_key, each).intersection)
    return durations


EXPERIMENTS = [measure_search_time, measure_search_stages]
