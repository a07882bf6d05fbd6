"""Searches in a swarm, and access to their messages."""

import random
from itertools import pairwise

from commonfinder.plugin.wire.search import SearchBatch

from .messages import rewrite_messages

DOCTOR = {"job": "cardiologist"}
LINE = "me-r1 r1-r2 r2-r3 r3-doc"


async def set_doctors(swarm, *labels):
    for label in labels:
        await swarm[label].set_attributes(DOCTOR)
    await swarm.settle()


async def set_random_attributes(swarm, seed):
    rng = random.Random(seed)
    for label in swarm:
        await swarm[label].set_attributes({key: rng.choice("wxyz") for key in "abc"})
    await swarm.settle()


async def set_chain_trust(swarm, labels, value):
    for label, next_label in pairwise(labels):
        await swarm[label].set_trust(swarm[next_label].peer_id, value, value, value)


async def run_search(swarm, searcher="me", query=DOCTOR, **options):
    await swarm.settle()
    found = await swarm[searcher].search(query, **options)
    await swarm.settle()
    return found


def get_names(matches):
    return [match.name for match in matches]


def count_strangers(found):
    return len(found.matches) + len(found.unnamed_matches)


def get_search_messages(swarm, receiver, message_type=object, sender=None):
    """Return the distinct search messages that `receiver` has applied."""
    messages = []
    for received in swarm.received(receiver):
        if isinstance(batch := received.message, SearchBatch) and sender in (None, received.sender):
            messages += [each for each in batch.messages if each not in messages]
    return [message for message in messages if isinstance(message, message_type)]


def rewrite_search_messages(peer, message_type, transform):
    """Apply `transform` to each `message_type` that `peer` sends. A result of None drops it."""

    def rewrite_batch(batch):
        results = (
            transform(each) if isinstance(each, message_type) else each for each in batch.messages
        )
        return SearchBatch([each for each in results if each is not None])

    rewrite_messages(peer, SearchBatch, rewrite_batch)


def drop_search_messages(peer, message_type):
    rewrite_search_messages(peer, message_type, lambda _: None)
