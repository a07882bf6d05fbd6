"""The cost of a user with 150 friends, who are never online together and share one mailbox.

The swarm is a Caltech36 user, their friends, and their best candidates, with training off. The user
wakes six times a day and everyone else once. `DAYS` is the length of the idle period.
"""

import os
import random
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from unittest.mock import patch

import trio
import trio.testing
from measure import Row, build_duration_row, load_school, run_with_mock_clock
from terminal import PASSPHRASE

from commonfinder.plugin import Settings, run_peer
from commonfinder.plugin.limits import DAY
from commonfinder.sim_harness import Graph, Swarm, open_swarm
from commonfinder.sim_harness.graphs.hops import find_candidates
from commonfinder.store import Store
from commonfinder.transport.mailbox.client import MailboxClient

_FRIEND_COUNT, _CANDIDATE_COUNT = 150, 60
_WAKE_UPS_PER_DAY = 6
_CARD_RENEWAL_DAYS = 10
_IDLE_DAYS = int(os.environ.get("DAYS", 30))
_NEW_FRIENDSHIP_COUNT = 30
_SETTINGS = Settings(training_interval=None)


def _build_graph() -> tuple[Graph, str]:
    school = load_school("Caltech36")
    user = min(school.labels, key=lambda label: abs(len(school.friends(label)) - _FRIEND_COUNT))
    candidates, counts = find_candidates(school, school.index(user))
    best = [school.labels[index] for index in candidates[counts.argsort()[-_CANDIDATE_COUNT:]]]
    return school.subgraph([user, *school.friends(user), *best]), user


async def _wake_user(swarm: Swarm, label: str) -> None:
    await swarm.set_online(label, True)
    while not swarm[label].idle:
        await trio.lowlevel.checkpoint()
    await swarm.set_online(label, False)


async def _run_day(swarm: Swarm, user: str, *, is_user_awake: bool = True) -> None:
    clock = trio.lowlevel.current_clock()
    assert isinstance(clock, trio.testing.MockClock)
    others = [label for label in swarm if label != user]
    for period in range(_WAKE_UPS_PER_DAY):
        clock.jump(DAY / _WAKE_UPS_PER_DAY)
        await swarm.settle()
        for label in others[period::_WAKE_UPS_PER_DAY]:
            await _wake_user(swarm, label)
        if is_user_awake:
            await _wake_user(swarm, user)


async def _stagger_card_renewals(swarm: Swarm, user: str) -> None:
    """Users who joined on different days renew on different days. A rename issues a card."""
    for index, label in enumerate(swarm):
        swarm.set_clock(label, -(index % _CARD_RENEWAL_DAYS) * DAY)
        await swarm[label].set_name(swarm[label].name)
        swarm.set_clock(label, 0)
    for _ in range(2):
        await _run_day(swarm, user)


async def _measure_idle_traffic(swarm: Swarm, user: str) -> Row:
    peer = swarm[user]
    initial_bytes = peer.bytes_sent + peer.bytes_received
    for _ in range(_IDLE_DAYS):
        await _run_day(swarm, user)
    daily_bytes = (peer.bytes_sent + peer.bytes_received - initial_bytes) / _IDLE_DAYS
    assert len(await peer.recommend(10)) == 10
    name = f"Bytes sent and received each day, over {_IDLE_DAYS} days with no changes"
    return Row(name, f"{daily_bytes:,.0f}", "30,000", daily_bytes <= 30_000)


async def _create_daily_changes(swarm: Swarm, user: str) -> None:
    """While `user` is offline, some of their friends each gain a friend."""
    rng, graph = random.Random(0), swarm.graph
    for friend in rng.sample(list(graph.friends(user)), _NEW_FRIENDSHIP_COUNT):
        strangers = sorted(set(graph.labels) - {friend, *graph.friends(friend)})
        await swarm.befriend(friend, rng.choice(strangers))
    for _ in range(3):  # the offer, its answer and the digest each take up to a day
        await _run_day(swarm, user, is_user_awake=False)


async def _measure_wake_up(swarm: Swarm, user: str, profile_path: Path) -> list[Row]:
    """The time includes the mailbox's own work, because it runs in this process."""
    member = swarm._get_member(user)
    member.request_stop()
    await member.stopped.wait()
    Store.create(profile_path, passphrase=PASSPHRASE, records=swarm.snapshot(user))
    with patch.object(MailboxClient, "call", autospec=True, side_effect=MailboxClient.call) as call:
        started = time.process_time()
        with Store.open(profile_path, passphrase=PASSPHRASE) as store:
            async with run_peer(
                store, swarm._network.opener, settings=_SETTINGS, environment=member._environment
            ) as peer:
                while not peer.idle:
                    await trio.lowlevel.checkpoint()
                assert len(await peer.recommend(10)) == 10
                byte_count = peer.bytes_sent + peer.bytes_received
        duration = time.process_time() - started
    request_names = [type(each.args[1]).__name__ for each in call.call_args_list]
    return [
        build_duration_row("A wake-up: open, fetch, process, deposit, rank and close", duration, 1),
        Row(
            "Its round trips to the mailbox",
            f"{call.call_count} ({', '.join(request_names)}); {byte_count:,} bytes",
            "3",
            call.call_count <= 3,
        ),
    ]


async def _simulate() -> list[Row]:
    graph, user = _build_graph()
    async with open_swarm(graph, settings=_SETTINGS, mailbox=True) as swarm:
        await swarm.settle()
        for label in swarm:
            await swarm.set_online(label, False)
        await _stagger_card_renewals(swarm, user)
        rows = [
            Row("The user's friends; users in all", f"{len(graph.friends(user))}; {len(swarm)}"),
            await _measure_idle_traffic(swarm, user),
        ]
        await _create_daily_changes(swarm, user)
        with tempfile.TemporaryDirectory() as directory:
            return rows + await _measure_wake_up(swarm, user, Path(directory, "profile"))


async def measure() -> AsyncIterator[Row]:
    for row in await run_with_mock_clock(_simulate):
        yield row
