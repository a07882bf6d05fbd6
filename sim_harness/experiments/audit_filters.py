"""Which friendships an honest-but-curious peer can infer from the messages it receives."""

import random
from collections.abc import AsyncIterator
from hashlib import sha1
from math import nan

from commonfinder.plugin import Settings
from commonfinder.plugin.crypto import bloom, tags
from commonfinder.plugin.limits import SECRET_BYTES
from commonfinder.plugin.wire.friendship import GrantUpdate
from commonfinder.plugin.wire.suggestions import DigestUpdate, FilterUpdate
from commonfinder.transport import public_key_of

from ..baselines import paper_dbf
from ..graphs.graph import Graph
from ..swarm import Swarm, open_swarm
from .definition import Plot, Row, experiment
from .real_peers import run_simulation
from .scoring import require_candidates

InferredLinks = set[tuple[str, str]]
"""Pairs of an observer's friend and a user whom the observer infers to be that friend's friend."""

_PEER_COUNT, _OBSERVER_COUNT = 100, 10


def _infer_from_paper_filters(graph: Graph, observer: str) -> InferredLinks:
    probes = paper_dbf.compute_probes([sha1(label.encode()).digest() for label in graph.labels])
    inferred = set()
    for owner in graph.friends(observer):
        slices = paper_dbf.build_filter(probes[[*map(graph.index, graph.friends(owner))]])
        matches = paper_dbf.contains_each(slices, probes).nonzero()[0].tolist()
        inferred |= {(owner, graph.labels[user]) for user in matches}
    return inferred


def _infer_from_messages(swarm: Swarm, observer: str) -> tuple[InferredLinks, InferredLinks]:
    """Test every id against the filters and digests, using its public key and any granted key."""
    received = [(each.sender, each.message) for each in swarm.received(observer)]
    grants = {sender: m.grant for sender, m in received if isinstance(m, GrantUpdate)}
    ids = {label: swarm[label].peer_id for label in swarm}
    public_keys = [(label, public_key_of(id_)[:SECRET_BYTES]) for label, id_ in ids.items()]
    witnesses = public_keys + [(user, g.witness_key) for user, g in grants.items() if g.witness_key]
    listings = public_keys + [(user, g.listing_key) for user, g in grants.items() if g.listing_key]
    expanded = bloom.expand_witnesses(bloom.bind_witness(key, ids[user]) for user, key in witnesses)
    openings = [(label, tags.derive_opening(key, ids[observer])) for label, key in listings]
    label_by_tag = {tags.compute_tag(opening, ids[label]): label for label, opening in openings}
    from_filters, from_digests = set(), set()
    for owner, message in received:
        if isinstance(message, FilterUpdate) and any(message.slices):
            salt = bloom.derive_salt(message.opening, ids[owner])
            matches = bloom.match_witnesses([(salt, [*filter(None, message.slices)])], expanded)[0]
            from_filters |= {(owner, witnesses[index][0]) for index in matches.nonzero()[0]}
        elif isinstance(message, DigestUpdate):
            matched_tags = label_by_tag.keys() & tags.unpack(message.added).tolist()
            from_digests |= {(owner, label_by_tag[tag]) for tag in matched_tags}
    return from_filters, from_digests


async def _infer_from_cards(swarm: Swarm, observer: str) -> InferredLinks:
    results = await swarm[observer].recommend(len(swarm))
    return {(swarm.label(via), swarm.label(each.peer_id)) for each in results for via in each.via}


def _score_inferences(graph: Graph, source: str, inferences: dict[str, InferredLinks]) -> Row:
    hits, totals, wrong_count = [0, 0], [0, 0], 0
    for observer, inferred in inferences.items():
        friends = set(graph.friends(observer))
        expected = {(owner, other) for owner in friends for other in graph.friends(owner)}
        wrong_count += len(inferred - expected)
        for owner, other in expected:
            if other != observer:
                totals[other in friends] += 1
                hits[other in friends] += (owner, other) in inferred
    non_friend_rate, mutual_rate = (h / t if t else nan for h, t in zip(hits, totals, strict=True))
    return {
        "source": source,
        "strangers_named": non_friend_rate,
        "mutual_friends_named": mutual_rate,
        "wrong_names": wrong_count,
    }


@experiment(
    "audit-filters",
    "Privacy audit",
    "Friend lists inferred by a friend",
    keys=("source",),
    plots=tuple(Plot("source", y, kind="bar") for y in ("strangers_named", "mutual_friends_named")),
    max_users=_PEER_COUNT,
)
def audit_filters(graph: Graph, seed: int) -> list[Row]:
    """Ten users who know every peer id try to identify their friends' friends. The paper's filter
    (m = 2,000, c = 100) is built from ids. Our filters and digests are captured in a swarm of real
    peers, and tested with each id's public key and the keys granted by friends. Identifying mutual
    friends is intended, and is the positive control; identifying non-friends is a leak. Cards
    identify discoverable non-friends by design: a friend can request all, up to a daily quota.
    """
    require_candidates(graph)
    observers = random.Random(seed).sample(graph.labels, min(_OBSERVER_COUNT, graph.user_count))

    async def generate_rows() -> AsyncIterator[Row]:
        inferred = {user: _infer_from_paper_filters(graph, user) for user in observers}
        yield _score_inferences(graph, "The paper's filters", inferred)
        settings = Settings(cards=0, training_interval=None)
        async with open_swarm(graph, settings=settings, seed=seed, record=True) as swarm:
            await swarm.settle()
            captured = {observer: _infer_from_messages(swarm, observer) for observer in observers}
            for index, source in enumerate(("Our filters", "Our digests")):
                inferred = {user: captured[user][index] for user in observers}
                yield _score_inferences(graph, source, inferred)
            for observer in observers:
                await swarm[observer].sync(cards=len(swarm))
            inferred = {user: await _infer_from_cards(swarm, user) for user in observers}
            yield _score_inferences(graph, "Our cards, all asked for", inferred)

    return run_simulation(generate_rows, seed)


EXPERIMENTS = [audit_filters]
