"""The message registry agrees with the tables of handlers, topics and notifications."""

import inspect
import pkgutil
from collections import Counter
from importlib import import_module

import pytest

from commonfinder.plugin import wire
from commonfinder.plugin.core import pipeline
from commonfinder.plugin.delivery.payload import TOPIC_IDS
from commonfinder.plugin.protocols import notifications
from commonfinder.plugin.wire import friendship, suggestions, training
from commonfinder.plugin.wire.fields import Message
from commonfinder.plugin.wire.registry import MESSAGE_TYPES, EnvelopeFrame

TRANSIENT_TYPES = [
    friendship.Ping,
    friendship.Pong,
    suggestions.FilterRequest,
    suggestions.FilterResponse,
    training.CoordinateRequest,
    training.CoordinateResponse,
]


@pytest.fixture
async def components(swarm_of):
    return (await swarm_of("a"))["a"]._components


def find_subclasses(module, base):
    return {
        member
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, base) and member is not base
    }


def test_every_message_type_is_registered_once():
    defined = {
        message_type
        for module in pkgutil.iter_modules(wire.__path__, f"{wire.__name__}.")
        for message_type in find_subclasses(import_module(module.name), Message)
        if isinstance(message_type.__struct_config__.tag, int)
    }
    assert Counter([EnvelopeFrame, *MESSAGE_TYPES]) == Counter(defined)


def test_topic_ids_are_unique_and_fit_one_byte():
    assert len(set(TOPIC_IDS.values())) == len(MESSAGE_TYPES)
    assert set(TOPIC_IDS.values()) <= set(range(1, 256))


async def test_every_message_type_has_exactly_one_handler(components):
    handled = *pipeline.build_peer_handlers(components), *pipeline.build_friend_handlers(components)
    assert Counter(handled) == Counter(MESSAGE_TYPES)


async def test_every_message_type_is_transient_or_has_exactly_one_builder(components):
    topics = [
        *pipeline.build_peer_topics(components),
        *pipeline.build_offer_topics(components),
        *pipeline.build_friend_topics(components),
    ]
    assert Counter(topics + TRANSIENT_TYPES) == Counter(MESSAGE_TYPES)


async def test_topic_and_handler_have_same_audience(components):
    peer_topics = pipeline.build_peer_topics(components).keys()
    assert peer_topics == pipeline.build_peer_handlers(components).keys() - set(TRANSIENT_TYPES)


async def test_every_notification_has_a_subscriber(components):
    subscriptions = pipeline.build_subscriptions(components)
    assert subscriptions.keys() == find_subclasses(notifications, notifications.Notification)
    assert all(subscriptions.values())
