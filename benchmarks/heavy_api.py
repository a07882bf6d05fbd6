"""Every public call of a peer with many friends, in that peer's own processor time."""

import gc
import inspect
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import networkx
import trio
from measure import measure_awaitable, measure_call
from openmined import measure_intersection
from scripted_friends import ScriptedFriend, open_friends
from terminal import PASSPHRASE

from commonfinder.plugin import Peer, Settings, Trust, new_profile, open_peer, run_peer
from commonfinder.plugin.api.invite_codes import Invite, encode_invite
from commonfinder.store import Store
from commonfinder.transport import (
    MemoryNetwork,
    open_memory_network,
    peer_id_of_seed,
    public_key_of,
)

OPENING, FIRST_RECOMMEND = "Opening, key derivation included", "The first `recommend` after it"
FIRST_SYNC, FIRST_SYNC_STALL = "First sync", "Its longest event-loop stall"
NEW_FRIEND, NEW_KEY = "One friend's new friend", "One friend's new key"
_REPEAT_COUNT = 3
_SINGLE_CALLS = "prepare_search", "events", "pause", "resume"
"""Timed once each, after all the others."""


class PeerTimer:
    """Measures the processor time of one peer, without that of its scripted friends."""

    def __init__(self, peer: Peer, network: MemoryNetwork) -> None:
        self._peer, self._network = peer, network
        self._excluded_seconds = 0.0
        self._step_started = 0.0
        self.longest_stall = 0.0
        """The longest that one task has held the event loop, since this was last reset."""

    def get_time(self) -> float:
        return time.process_time() - self._excluded_seconds

    def exclude_calls(self, function: Callable[..., None]) -> Callable[..., None]:
        def call_untimed(*arguments: object) -> None:
            started = time.process_time()
            function(*arguments)
            self._excluded_seconds += time.process_time() - started

        return call_untimed

    def before_task_step(self, _task: object) -> None:
        """With `after_task_step`, this is a trio instrument."""
        self._step_started = self.get_time()

    def after_task_step(self, _task: object) -> None:
        if self._step_started:
            self.longest_stall = max(self.longest_stall, self.get_time() - self._step_started)

    async def wait_until_idle(self) -> None:
        await trio.lowlevel.checkpoint()
        while not (self._peer.idle and self._network.quiet):
            await trio.lowlevel.checkpoint()

    async def measure_once(self, call: Callable[[], object], *, until_idle: bool = False) -> float:
        """With `until_idle`, include the exchanges that `call` causes."""
        started = self.get_time()
        if inspect.isawaitable(result := call()):
            await result
        duration = self.get_time() - started
        await self.wait_until_idle()
        return self.get_time() - started if until_idle else duration

    async def measure_median(
        self, call: Callable[[int], object], *, until_idle: bool = False
    ) -> float:
        """`call` receives the index of the repetition."""
        calls = [partial(call, index) for index in range(_REPEAT_COUNT)]
        return median([await self.measure_once(each, until_idle=until_idle) for each in calls])

    async def measure_with_stall(self, call: Callable[[], object]) -> tuple[float, float]:
        """Return the time until the peer is idle, and the longest stall in that time."""
        instrument: Any = self
        self.longest_stall = self._step_started = 0
        trio.lowlevel.add_instrument(instrument)
        duration = await self.measure_once(call, until_idle=True)
        trio.lowlevel.remove_instrument(instrument)
        return duration, self.longest_stall


class Hub(NamedTuple):
    """A real peer, and the scripted friends whom it has not added yet."""

    peer: Peer
    friends: list[ScriptedFriend]
    timer: PeerTimer

    @property
    def friend_ids(self) -> list[str]:
        return [friend.person.peer_id for friend in self.friends]

    async def add_friends(self) -> None:
        await self.peer.set_friends(dict.fromkeys(self.friend_ids, ()))


@asynccontextmanager
async def open_hub(friend_count: int, profile_path: Path) -> AsyncIterator[Hub]:
    async with AsyncExitStack() as exit_stack:
        network = await exit_stack.enter_async_context(open_memory_network())
        store = Store.open(profile_path, passphrase=PASSPHRASE, initial=new_profile("Me"))
        settings = Settings(training_interval=None)
        peer_context = run_peer(exit_stack.enter_context(store), network.open, settings=settings)
        peer = await exit_stack.enter_async_context(peer_context)
        await peer.set_consent(discoverable=True, introducer=True)
        friends = await open_friends(friend_count, peer.peer_id, network.open, exit_stack)
        timer = PeerTimer(peer, network)
        untimed = timer.exclude_calls(ScriptedFriend.received)
        exit_stack.enter_context(patch.object(ScriptedFriend, "received", untimed))
        exit_stack.callback(peer.pause)
        gc.freeze()  # the peer's collections must not scan the scripted friends
        exit_stack.callback(gc.unfreeze)
        yield Hub(peer, friends, timer)


def create_unreachable_invite(index: int) -> str:
    public_key = public_key_of(peer_id_of_seed(bytes([100 + index]) * 32))
    return encode_invite(Invite(public_key, bytes(12), int(time.time()) + 3600, (), (), "Nobody"))


def _build_calls(hub: Hub, directory: Path) -> dict[str, Callable[[int], object]]:
    """The calls that take arguments or depend on an order. Each receives a repetition index."""
    peer, friend_ids = hub.peer, hub.friend_ids
    stranger_ids = [peer_id_of_seed(bytes([index]) * 32) for index in range(_REPEAT_COUNT)]
    requester_ids = [request.peer_id for request in peer.requests()]
    codes = [*map(create_unreachable_invite, range(_REPEAT_COUNT))]

    async def request_top_suggestion(_index: int) -> None:
        await peer.request_friend((await peer.recommend(1))[0].peer_id)

    return {
        "resolve": lambda i: peer.resolve(f"friend {i}"),
        "mutual_friends": lambda i: peer.mutual_friends(friend_ids[i]),
        "coordinate_of": lambda i: peer.coordinate_of(friend_ids[i]),
        "estimate": lambda i: peer.estimate(peer.coordinate),
        "estimate_many": lambda i: peer.estimate_many([peer.coordinate] * 50),
        "trust": lambda i: peer.trust(friend_ids[i]),
        "set_trust": lambda i: peer.set_trust(friend_ids[i], 0.9),
        "set_trusts": lambda i: peer.set_trusts(dict.fromkeys(friend_ids, Trust(i / 4))),
        "set_friends": lambda i: hub.add_friends(),
        "set_nickname": lambda i: peer.set_nickname(friend_ids[-1 - i], f"pal {i}"),
        "set_attributes": lambda i: peer.set_attributes({"index": i}),
        "set_preference": lambda i: peer.set_preference("index", i),
        "set_name": lambda i: peer.set_name(f"Me {i}"),
        "set_consent": lambda i: peer.set_consent(searchable=i != 1),
        "set_private": lambda i: peer.set_private(friend_ids[3 + i]),
        "dismiss": lambda i: peer.dismiss(stranger_ids[i]),
        "undismiss": lambda i: peer.undismiss(stranger_ids[i]),
        "add_friend": lambda i: peer.add_friend(stranger_ids[i]),
        "remove_friend": lambda i: peer.remove_friend(friend_ids[6 + i]),
        "block": lambda i: peer.block(stranger_ids[i]),
        "unblock": lambda i: peer.unblock(stranger_ids[i]),
        "inspect_invite": lambda i: peer.inspect_invite(codes[i]),
        "accept_invite": lambda i: peer.accept_invite(codes[i]),
        "request_friend": request_top_suggestion,
        "accept": lambda i: peer.accept(requester_ids[i]),
        "decline": lambda i: peer.decline(requester_ids[3 + i]),
        "search": lambda i: peer.search({"index": i}, budget=0),
        "backup": lambda i: peer.backup(directory / f"backup-{i}", key=bytes(32)),
        "change_passphrase": lambda i: peer.change_passphrase(PASSPHRASE),
        "verify_secret": lambda i: peer.verify_secret(PASSPHRASE),
    }


def _list_parameterless_members() -> list[str]:
    """Return the public properties of `Peer`, and the methods without a required parameter."""

    def has_required_parameter(member: object) -> bool:
        parameters = inspect.signature(member).parameters.values() if callable(member) else ()
        return any(each.default is each.empty and each.name != "self" for each in parameters)

    return [
        name
        for name, member in inspect.getmembers(Peer)
        if not name.startswith("_") and not has_required_parameter(member)
        if name != "take_outgoing_envelopes"  # it requires an app channel
    ]


def _access_member(peer: Peer, name: str, _index: int) -> object:
    member = getattr(peer, name)
    return member() if callable(member) else member


def _measure_alternatives(hub: Hub) -> dict[str, float]:
    """The same results from other libraries. NetworkX is given every friend list."""
    hub_id = hub.peer.peer_id
    graph = networkx.Graph((hub_id, friend_id) for friend_id in hub.friend_ids)
    for friend in hub.friends:
        people = friend.friends_by_tag.values()
        graph.add_edges_from((friend.person.peer_id, person.peer_id) for person in people)

    def rank_candidates() -> object:
        candidates = {other for friend in graph[hub_id] for other in graph[friend]}
        pairs = ((hub_id, other) for other in candidates - {hub_id, *graph[hub_id]})
        return sorted(networkx.resource_allocation_index(graph, pairs), key=lambda t: -t[2])[:10]

    intersection = measure_intersection(hub.friend_ids, [*graph[hub.friend_ids[0]]], 1)
    return {
        "For `recommend`: networkx, given every list": measure_call(rank_candidates, 1),
        "For `mutual_friends`: openmined.psi": intersection.median_seconds,
    }


async def _measure_remote_changes(hub: Hub) -> dict[str, float]:
    friends, timer = hub.friends, hub.timer

    def add_second_degree_friend(index: int) -> None:
        known, candidates = friends[index].friends_by_tag, friends[index + 1].friends_by_tag
        friends[index].add_friend(
            next(p for p in reversed(candidates.values()) if p.tag not in known)
        )

    def rotate_witness_key(index: int) -> None:
        friends[index].person.witness_key = os.urandom(16)
        friends[index].send_messages(friends[index].build_grant_update())

    def revoke_listing() -> None:
        friends[-1].person.is_listed = False
        friends[-1].send_messages(friends[-1].build_grant_update())

    durations = {
        NEW_FRIEND: await timer.measure_median(add_second_degree_friend, until_idle=True),
        NEW_KEY: await timer.measure_median(rotate_witness_key, until_idle=True),
    }
    duration, stall = await timer.measure_with_stall(revoke_listing)
    return durations | {"Rebuilding every digest": duration, "The longest stall in that": stall}


async def measure_opening(profile_path: Path) -> dict[str, float]:
    gc.collect()
    started = time.process_time()
    async with open_peer(profile_path, passphrase=PASSPHRASE, online=False) as peer:
        await trio.lowlevel.checkpoint()
        duration = time.process_time() - started
        durations = {OPENING: duration, FIRST_RECOMMEND: await measure_awaitable(peer.recommend())}
        assert await peer.recommend()
    return durations


async def measure_calls(friend_count: int, directory: Path) -> dict[str, float]:
    """Leaves a profile with pending friend requests at `directory / "profile"`."""
    async with open_hub(friend_count, directory / "profile") as hub:
        peer, timer = hub.peer, hub.timer
        duration, stall = await timer.measure_with_stall(hub.add_friends)
        assert len(peer.friends()) == friend_count
        durations = {FIRST_SYNC: duration, FIRST_SYNC_STALL: stall}
        durations |= await _measure_remote_changes(hub)
        for index in range(12):
            hub.friends[0].forward_request(index)
        await timer.wait_until_idle()
        calls = _build_calls(hub, directory)
        for name in _list_parameterless_members():
            if name not in calls and name not in _SINGLE_CALLS:
                durations[f"`{name}`"] = await timer.measure_median(
                    partial(_access_member, peer, name)
                )
        for name, call in calls.items():
            durations[f"`{name}`"] = await timer.measure_median(call)
        for name in _SINGLE_CALLS:
            durations[f"`{name}`"] = await timer.measure_once(getattr(peer, name))
        durations |= _measure_alternatives(hub)
    del hub, peer, timer, calls
    return await measure_opening(directory / "profile") | durations
