"""A peer in a thread, for asyncio and synchronous apps."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest
import trio
from support.graphs import parse_graph

from commonfinder.plugin import (
    ClosedError,
    Consent,
    FriendRemoved,
    InvalidInputError,
    ProfileMissingError,
    open_asyncio,
    open_peer,
    open_sync,
)
from commonfinder.sim_harness import open_swarm

KEY = bytes(range(32))


@asynccontextmanager
async def open_swarm_peer():
    async with open_swarm(parse_graph("a-b b-c")) as swarm:
        await swarm["c"].set_attributes({"job": "baker"})
        await swarm.settle()
        yield swarm["a"]


def open_offline_peer(path, name=None):
    return open_peer(path, key=KEY, name=name, online=False)


def test_call_reaches_methods_and_properties_until_closed(tmp_path):
    with open_sync(open_offline_peer(tmp_path / "p", "Ann")) as me:
        me.call("set_consent", introducer=True)
        assert (me.call("name"), me.call("friends")) == ("Ann", [])
    with pytest.raises(ClosedError):
        me.call("name")
    with open_sync(open_offline_peer(tmp_path / "p")) as me:
        assert me.run(lambda peer: peer.consent) == Consent(introducer=True)


@pytest.mark.parametrize("method", ["_node", "__class__", "events", "nothing"])
def test_call_rejects_non_public_names(tmp_path, method):
    with (
        open_sync(open_offline_peer(tmp_path / "p", "Ann")) as me,
        pytest.raises(InvalidInputError),
    ):
        me.call(method)


def test_exceptions_propagate_unwrapped(tmp_path):
    with pytest.raises(ProfileMissingError), open_sync(open_offline_peer(tmp_path / "p")):
        pass
    with open_sync(open_offline_peer(tmp_path / "p", "Ann")) as me:
        with pytest.raises(InvalidInputError, match="name must have"):
            me.call("set_name", "")
        with pytest.raises(ZeroDivisionError):
            me.run(lambda _: 1 / 0)
        assert me.call("name") == "Ann"


def test_background_failure_is_raised_on_exit(tmp_path):
    @asynccontextmanager
    async def open_failing_peer():
        async with open_offline_peer(tmp_path / "p", "Ann") as peer:
            yield peer
        raise OSError("on closing")

    with pytest.raises(OSError, match="on closing"), open_sync(open_failing_peer()):
        pass


def test_threads_share_peer_and_event_stream_ends_on_close():
    with ThreadPoolExecutor(4) as pool:
        with open_sync(open_swarm_peer()) as me:
            events = me.events()
            (friend,) = me.call("friends")
            assert list(pool.map(lambda _: len(me.call("recommend")), range(8))) == [1] * 8
            me.call("remove_friend", friend.peer_id)
            assert FriendRemoved(friend.peer_id) in events
            remaining_events = pool.submit(list, events)
        assert FriendRemoved(friend.peer_id) not in remaining_events.result(30)


def test_progress_callback_runs_in_calling_thread():
    threads = []

    def record_thread(_):
        threads.append(threading.current_thread())

    async def main():
        async with open_asyncio(open_swarm_peer()) as me:
            return await me.call("search", {"job": "baker"}, on_progress=record_thread)

    assert len(asyncio.run(main()).matches) == 1
    asyncio_call_count = len(threads)
    with open_sync(open_swarm_peer()) as me:
        me.call("search", {"job": "baker"}, on_progress=record_thread)
    assert 0 < asyncio_call_count < len(threads)
    assert set(threads) == {threading.current_thread()}


def test_cancellation_propagates_and_close_fails_pending_calls(tmp_path):
    started, ended = threading.Semaphore(0), threading.Semaphore(0)

    async def block_until_cancelled(_):
        started.release()
        try:
            await trio.sleep_forever()
        finally:
            ended.release()

    async def main():
        async with open_asyncio(open_offline_peer(tmp_path / "p", "Ann")) as me:
            cancelled, pending = (
                asyncio.create_task(me.run(block_until_cancelled)) for _ in range(2)
            )
            for _ in range(2):
                assert await asyncio.to_thread(started.acquire, timeout=30)
            cancelled.cancel()
            assert await asyncio.to_thread(ended.acquire, timeout=30)
            assert not pending.done()
        with pytest.raises(ClosedError):
            await pending

    asyncio.run(main())


def test_cancellation_during_open_stops_thread():
    stopped = threading.Event()

    @asynccontextmanager
    async def open_blocking_peer():
        try:
            yield await trio.sleep_forever()
        finally:
            stopped.set()

    async def main():
        async with asyncio.timeout(0.01), open_asyncio(open_blocking_peer()):
            pass

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert stopped.is_set()


def test_event_timeout_loses_no_event():
    async def main():
        async with open_asyncio(open_swarm_peer()) as me:
            events = me.events()
            (friend,) = await me.call("friends")
            with pytest.raises(TimeoutError):  # noqa: PT012
                while True:
                    await asyncio.wait_for(anext(events), 0.05)
            await me.call("remove_friend", friend.peer_id)
            async with asyncio.timeout(30):
                while await anext(events) != FriendRemoved(friend.peer_id):
                    pass

    asyncio.run(main())


def test_concurrent_calls_apply_in_order(tmp_path):
    async def main():
        peer_context = open_peer(tmp_path / "p", key=bytes(32), name="A", online=False)
        async with open_asyncio(peer_context) as me:
            for _ in range(20):
                await asyncio.gather(*[me.call("set_name", name) for name in "wxyz"])
                assert await me.call("name") == "z"

    asyncio.run(main())
