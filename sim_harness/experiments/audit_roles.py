"""How much of other users' friend lists each role recovers in 30 days of requests."""

import random
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import replace
from math import nan
from statistics import fmean

import numpy as np
import trio

from commonfinder.plugin import Consent, Settings, UnknownError
from commonfinder.plugin.algorithms.coordinates import DIMENSIONS
from commonfinder.plugin.crypto import tags
from commonfinder.plugin.crypto.secret_sharing import compute_share
from commonfinder.plugin.limits import DAY, HOUR, MAX_MUTUAL_THRESHOLD
from commonfinder.plugin.wire.threshold_cards import SealedCard, derive_card_seed

from ..audit import link_guesser
from ..audit.link_guesser import Matrix, Task, compute_precisions
from ..audit.mailbox_operator import MailboxOperator
from ..audit.observer import Observer
from ..graphs.graph import Graph
from ..swarm import Swarm, open_swarm
from .definition import Plot, Row, experiment
from .real_peers import run_simulation
from .scoring import require_candidates

DAY_COUNT, OBSERVER_COUNT, TRAINING_ROUNDS = 30, 8, 10
_MAX_USERS = 200
_STRANGER_INTERVAL_DAYS = 10
_NON_INTRODUCER_SHARE = _THRESHOLD_SHARE = 0.15
_CONSENT = Consent(discoverable=True, introducer=True, searchable=True)
_SETTINGS = Settings(cards=0, training_interval=None)
_STRANGER = "(stranger)"


def _make_row(role: str, evidence: str, precisions: list[float]) -> Row:
    return {"role": role, "evidence": evidence, "recovered": fmean(precisions or [nan])}


def _score_graph_guess(role: str, evidence: str, graph: Graph, scores: Matrix) -> Row:
    is_link, is_other = graph.adjacency().toarray() > 0, ~np.eye(graph.user_count, dtype=np.bool_)
    return _make_row(role, evidence, compute_precisions(scores, is_link, is_other))


async def _audit_mailbox_operator(graph: Graph, seed: int) -> AsyncIterator[Row]:
    """Each user is online alone, twice, so every envelope passes through the mailbox."""
    unlinked = Graph.from_links([], graph.labels)
    async with open_swarm(
        unlinked, "memory", _SETTINGS, seed, consent=_CONSENT, mailbox=True
    ) as swarm:
        operator = MailboxOperator(swarm.mailbox_server)
        for label in swarm:
            await swarm.set_online(label, False)
        await swarm.grow(graph)
        for label in [*swarm, *swarm]:
            operator.online_label = label
            await swarm.set_online(label, True)
            await swarm.settle()
            await swarm.set_online(label, False)
        peer_ids = {label: swarm[label].peer_id for label in swarm}
    for evidence, has_ip_addresses in (("Requests", False), ("Control: IP addresses", True)):
        scores = np.zeros((graph.user_count, graph.user_count))
        for pair in operator.infer_links(peer_ids, has_ip_addresses=has_ip_addresses):
            one, other = map(graph.index, pair)
            scores[one, other] = scores[other, one] = 1
        yield _score_graph_guess("Mailbox operator", evidence, graph, scores)


async def _collect_as_stranger(swarm: Swarm, graph: Graph, collected: Matrix) -> None:
    for user, label in enumerate(graph.labels):
        with suppress(UnknownError):
            peer = swarm[label]
            collected[user] = await swarm[_STRANGER].coordinate_of(peer.peer_id, peer.addresses)


def _score_stranger(swarm: Swarm, graph: Graph, collected: Matrix) -> Iterator[Row]:
    withheld = np.array([swarm[label].coordinate for label in graph.labels])
    evidence = {"Chance": 0 * withheld, "Responses": collected, "Control: coordinates": withheld}
    for name, vectors in evidence.items():
        unit = link_guesser.normalize_rows(vectors)
        yield _score_graph_guess("Stranger", name, graph, unit @ unit.T)


def _map_tags_to_labels(swarm: Swarm, observer: Observer) -> dict[int, str]:
    """Name every tag, even those whose cards the observer cannot open."""
    labels, listed = {}, set().union(*observer.digests.values())
    for label in swarm:
        opening = tags.derive_opening(swarm.get_listing_key(label), swarm[observer.label].peer_id)
        if (tag := tags.compute_tag(opening, swarm[label].peer_id)) in listed:
            labels[tag] = label
    return labels


def _score_observer(swarm: Swarm, observer: Observer) -> Iterator[tuple[str, str, list[float]]]:
    graph, labels = swarm.graph, _map_tags_to_labels(swarm, observer)
    if not labels:
        return
    user_tags, users = [*labels], [*map(graph.index, labels.values())]
    is_link = graph.adjacency().toarray()[np.ix_(users, users)] > 0
    is_friend = np.array([label in observer.digests for label in labels.values()])
    is_open = np.array([bool(observer.digests.get(label)) for label in labels.values()])
    is_hidden = ~np.logical_or.outer(is_open, is_open) & ~np.eye(len(users), dtype=np.bool_)
    masks = {
        "Friend": is_hidden & np.outer(is_friend, ~is_friend),
        "Friend's friend": is_hidden & np.outer(~is_friend, ~is_friend),
    }
    membership, held = (
        link_guesser.build_membership(observer, user_tags),
        observer.friend_coordinates,
    )
    known = {tag: held[label] for tag, label in labels.items() if label in held}
    arguments = observer, user_tags, membership, known
    evidence = {
        "Digests": None,
        "Digests, samples and scores": link_guesser.solve_coordinates(*arguments, observer.scores),
        "The same, with false coordinates": link_guesser.solve_coordinates(
            *arguments, observer.scores + observer.probe_scores
        ),
        "Control: coordinates": np.array([swarm[label].coordinate for label in labels.values()]),
    }
    for name, vectors in evidence.items():
        features = link_guesser.compute_features(membership, vectors)
        scores = link_guesser.guess_links(Task(features, is_link, is_hidden))
        for role, mask in masks.items():
            yield role, name, compute_precisions(scores, is_link, mask)


def _score_thresholds(swarm: Swarm, observers: list[Observer]) -> Iterator[Row]:
    """Of the listed users whose threshold an observer does not meet, the share that it names."""
    results: defaultdict[str, list[float]] = defaultdict(list)
    for observer in observers:
        protected = {
            label: tag
            for tag, label in _map_tags_to_labels(swarm, observer).items()
            if sum(tag in listed for listed in observer.digests.values())
            < swarm[label].consent.min_mutual_friends
        }
        withheld = [s for pair in protected.items() for s in _forge_shares(swarm, observer, *pair)]
        for evidence, shares in (("Cards and shares", []), ("Control: further shares", withheld)):
            named_ids = observer.named_ids | observer.open_sealed_cards(shares)
            results[evidence] += [swarm[label].peer_id in named_ids for label in protected]
    for evidence, outcomes in results.items():
        yield _make_row("Friend, below a threshold", evidence, outcomes)


def _forge_shares(swarm: Swarm, observer: Observer, label: str, tag: int) -> list[SealedCard]:
    """Return the shares that further mutual friends would send."""
    threshold, requester_id = swarm[label].consent.min_mutual_friends, swarm[observer.label].peer_id
    seed = derive_card_seed(swarm.get_listing_key(label), threshold, requester_id)
    packed_tag = tag.to_bytes(tags.TAG_BYTES, "little")
    return [
        SealedCard(packed_tag, threshold, compute_share(seed, threshold, bytes([holder])), b"")
        for holder in range(threshold)
    ]


async def _assign_consent(swarm: Swarm, graph: Graph, rng: random.Random) -> None:
    for label in graph.labels:
        if rng.random() < _NON_INTRODUCER_SHARE:
            await swarm[label].set_consent(introducer=False)
        if rng.random() < _THRESHOLD_SHARE:
            await swarm[label].set_consent(min_mutual_friends=rng.randint(2, MAX_MUTUAL_THRESHOLD))


async def _audit_peers(graph: Graph, seed: int, consent: Consent) -> AsyncIterator[Row]:
    rng, labels = random.Random(seed), [*graph.labels, _STRANGER]
    unlinked = Graph.from_links([], labels)
    async with open_swarm(
        unlinked, settings=_SETTINGS, seed=seed, consent=consent, record=True
    ) as swarm:
        await _assign_consent(swarm, graph, rng)
        await swarm.grow(Graph.from_links(graph.links(), labels))
        await swarm.train(TRAINING_ROUNDS)
        selected = rng.sample(graph.labels, min(OBSERVER_COUNT, graph.user_count))
        observers = [Observer(swarm, label) for label in selected]
        collected, probe_rng = np.zeros((graph.user_count, DIMENSIONS)), np.random.default_rng(seed)
        for day in range(DAY_COUNT + 1):
            if day % _STRANGER_INTERVAL_DAYS == 0:
                await _collect_as_stranger(swarm, graph, collected)
            for observer in observers:
                if day in (0, DAY_COUNT):
                    await observer.request_cards()
                await observer.request_samples_and_scores(probe_rng if day else None)
            # One hourly maintenance run follows each jump, which is cheaper than a day of them.
            for label in swarm:
                swarm.set_clock(label, (day + 1) * (DAY - HOUR))
            await trio.sleep(HOUR)
        results: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        for observer in observers:
            for role, evidence, precisions in _score_observer(swarm, observer):
                results[role, evidence] += precisions
        rows = [_make_row(*key, results[key]) for key in sorted(results, key=lambda key: key[0])]
        rows += [*_score_stranger(swarm, graph, collected), *_score_thresholds(swarm, observers)]
    for row in rows:
        yield row


def run_audit(graph: Graph, seed: int, *, is_public: bool = False) -> list[Row]:
    async def generate_rows() -> AsyncIterator[Row]:
        async for row in _audit_peers(graph, seed, replace(_CONSENT, public=is_public)):
            yield row
        async for row in _audit_mailbox_operator(graph, seed):
            yield row

    return run_simulation(generate_rows, seed)


@experiment(
    "audit-roles",
    "Privacy audit",
    "Friend lists recovered by each role",
    keys=("role", "evidence"),
    plots=(Plot("role", "recovered", "evidence", kind="bar"),),
    max_users=_MAX_USERS,
)
def audit_roles(graph: Graph, seed: int) -> list[Row]:
    """Real peers, none of them public, train for 10 rounds. 15% are not introducers, and 15% have a
    threshold. For 30 days, eight users ask each friend for every card, sample and score, also under
    a new false coordinate each day, and a stranger dials everyone. A classifier then guesses the
    links that digests do not show: those of friends who are not introducers, and those among
    friends' friends. Recovered is the precision of the top k guesses for a user with k such links,
    or, below a threshold, the share of users named. Each control adds the withheld data.
    """
    require_candidates(graph)
    return run_audit(graph, seed)


EXPERIMENTS = [audit_roles]
