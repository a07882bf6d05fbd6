"""Over real libp2p: invalid frames and floods cost a peer little, and an honest friend is served.

COMMONFINDER_LONG=1 uses 500 strangers, and `-s` prints their cost.
"""

import multiprocessing
import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count

import flood_target
import msgspec
import pytest
import trio
from support.messages import build_unchecked_message
from support.waiting import wait_until

from commonfinder.plugin import Settings, new_profile, run_peer
from commonfinder.plugin.delivery.envelope import ZERO_SEQUENCE, Header, seal_envelopes
from commonfinder.plugin.delivery.keys import NO_PREKEY, KeyRing
from commonfinder.plugin.delivery.payload import Entry, Payload, encode_payload
from commonfinder.plugin.limits import MAX_BLOCKED
from commonfinder.plugin.runtime import driver
from commonfinder.plugin.state.profile import Profile
from commonfinder.plugin.wire.friendship import FriendshipUpdate, GrantUpdate, Ping, RecoveryRequest
from commonfinder.plugin.wire.grants import create_version_token
from commonfinder.plugin.wire.registry import LINK_CODEC, EnvelopeFrame
from commonfinder.plugin.wire.search import ExpandRequest, SearchBatch, SearchQuery
from commonfinder.plugin.wire.suggestions import FilterRequest
from commonfinder.store import Store
from commonfinder.transport import UnreachableError, libp2p_opener
from commonfinder.transport.p2p import limits

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="requires a fork server")

IS_LONG_RUN = bool(os.environ.get("COMMONFINDER_LONG"))
STRANGER_COUNT, LINK_LIMIT = (500, limits.MAX_UNPINNED_LINKS) if IS_LONG_RUN else (16, 8)
MAX_GROWTH_MEGABYTES = 100 if IS_LONG_RUN else 40


def prefix_length(body):
    return len(body).to_bytes(4) + body


def encode_transient(message):
    return encode_payload(Payload(False, None, [Entry(message)]))


def wrap_raw_message(encoded):
    return encode_transient(msgspec.Raw(encoded))


INVALID_FRAMES = {
    "oversized": (limits.PINNED.max_message_bytes + 1).to_bytes(4),
    "4 GiB": b"\xff" * 4,
    "nested arrays": prefix_length(b"\x92\x00" + b"\x91" * 100_000 + b"\0"),
    "bytes that claim 4 GiB": prefix_length(b"\x92\x00\xc6\xff\xff\xff\xff"),
    "truncated": prefix_length(LINK_CODEC.frame(EnvelopeFrame(bytes(200)))[4:-1]),
    "unauthenticated envelope": LINK_CODEC.frame(EnvelopeFrame(b"\x02" + bytes(200))),
}
INVALID_PAYLOADS = {
    "nested arrays": wrap_raw_message(b"\x92\x05" + b"\x91" * 100_000 + b"\0"),
    "nested maps": wrap_raw_message(b"\x92\x05" + b"\x81\x00" * 50_000 + b"\0"),
    "an array that claims 4 billion items": wrap_raw_message(b"\x92\x07\xdd\xff\xff\xff\xff"),
    "bytes that claim 4 GiB": wrap_raw_message(b"\x92\x18\xc6\xff\xff\xff\xff"),
    "truncated": encode_transient(Ping(1))[:-1],
    "a query with a partial point": encode_transient(
        SearchBatch([build_unchecked_message(SearchQuery, bytes(32), bytes(4 * 33), True)])
    ),
    "a chain that is too long": encode_transient(
        SearchBatch(
            [
                build_unchecked_message(
                    ExpandRequest, SearchQuery(bytes(32), bytes(4 * 32), True), 0, 3, [0, 0, 0]
                )
            ]
        )
    ),
}

# Below the frame timeout, which would close a link in any case.
WAIT_TIMEOUT_SECONDS = limits.FRAME_TIMEOUT_SECONDS - 10


class NullListener:
    def link_up(self, peer_id): ...
    def link_down(self, peer_id): ...
    def received(self, peer_id, message): ...
    def addresses_changed(self): ...


class RawSender:
    """Seals arbitrary payloads under an identity, and sends them on its transport."""

    def __init__(self, transport, identity, take_sequence):
        self.transport, self._key_ring = transport, KeyRing(identity)
        self._take_sequence = take_sequence

    @classmethod
    def from_peer(cls, peer):
        def take_sequence():
            return peer._context.runs.take_sequence(trio.current_time())

        return cls(peer._driver.transport, peer._profile.identity, take_sequence)

    def seal_frame(self, receiver_id, payload):
        key_ring, sequence = self._key_ring, self._take_sequence()
        static_key = key_ring.get_static_key(receiver_id)
        keys = static_key, key_ring.derive_body_key(static_key, NO_PREKEY, b"")
        prekey = key_ring.public_prekey, key_ring.prekey_index
        header = Header(*prekey, NO_PREKEY, sequence, ZERO_SEQUENCE)
        (data,) = seal_envelopes(header, payload, keys, self.transport.peer_id, 120_000, os.urandom)
        return LINK_CODEC.frame(EnvelopeFrame(data))

    def send_messages(self, receiver_id, messages):
        """One envelope for each message, which costs the receiver the most."""
        frames = [self.seal_frame(receiver_id, encode_transient(each)) for each in messages]
        assert self.transport.links[receiver_id].queue_frames(b"".join(frames))


class FloodClient:
    def __init__(self, exit_stack, pipe, peer_id, addresses, invites):
        self._exit_stack, self._pipe, self._invites, self._names = (
            exit_stack,
            pipe,
            invites,
            count(),
        )
        self.peer_id, self.addresses = peer_id, addresses

    async def get_usage(self, **changed_limits):
        self._pipe.send(changed_limits)
        return await trio.to_thread.run_sync(self._pipe.recv)

    async def add_friend(self):
        store = self._exit_stack.enter_context(Store.in_memory(new_profile("Friend")))
        context = run_peer(store, libp2p_opener([]), settings=Settings(training_interval=None))
        friend = await self._exit_stack.enter_async_context(context)
        await friend.accept_invite(self._invites.pop())
        await self.assert_served(friend)
        return friend

    @asynccontextmanager
    async def open_stranger(self):
        with Store.in_memory(new_profile("Stranger")) as store:
            identity, counter = Profile(store.read).identity, count(1)
        async with libp2p_opener([])(identity.seed, LINK_CODEC, ()) as transport:
            transport.serve(NullListener())
            yield RawSender(transport, identity, lambda: next(counter).to_bytes(len(ZERO_SEQUENCE)))

    async def open_link(self, transport):
        await transport.connect(self.peer_id, self.addresses)
        return transport.links[self.peer_id]

    async def assert_served(self, friend):
        await friend.set_name(f"Friend {next(self._names)}")
        await wait_until(
            lambda: friend.friends() and not friend.unacknowledged(), WAIT_TIMEOUT_SECONDS
        )


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """One process for all the tests, since importing libp2p takes longer than any of them."""
    context, path = (
        multiprocessing.get_context("forkserver"),
        tmp_path_factory.mktemp("client") / "me",
    )
    parent_pipe, child_pipe = context.Pipe()
    process = context.Process(target=flood_target.main, args=(child_pipe, path), daemon=True)
    process.start()
    child_pipe.close()
    with parent_pipe:
        yield parent_pipe, *parent_pipe.recv()
        parent_pipe.send(None)
        process.join()
    assert process.exitcode == 0


@asynccontextmanager
async def open_client(target):
    async with AsyncExitStack() as exit_stack:
        yield FloodClient(exit_stack, *target)


async def test_invalid_and_slow_frames_close_only_their_link(target):
    async with open_client(target) as client, AsyncExitStack() as exit_stack:
        honest, liar = await client.add_friend(), await client.add_friend()
        stranger = await exit_stack.enter_async_context(client.open_stranger())
        before = await client.get_usage()
        for sender in (stranger, RawSender.from_peer(liar)):
            for frame in INVALID_FRAMES.values():
                link = await client.open_link(sender.transport)
                link.queue_frames(frame)
                await wait_until(link.down.is_set, WAIT_TIMEOUT_SECONDS)
            for payload in INVALID_PAYLOADS.values():
                link = await client.open_link(sender.transport)
                link.queue_frames(sender.seal_frame(client.peer_id, payload))
                await wait_until(link.down.is_set, WAIT_TIMEOUT_SECONDS)
            await client.assert_served(honest)

        await client.get_usage(FRAME_TIMEOUT_SECONDS=0.5)
        link = await client.open_link(stranger.transport)
        link.queue_frames((100_000).to_bytes(4))
        # One byte at a time, so that the read timeout never expires.
        await wait_until(lambda: not link.queue_frames(b"\0"), WAIT_TIMEOUT_SECONDS)
        await client.assert_served(honest)
        after = await client.get_usage(FRAME_TIMEOUT_SECONDS=limits.FRAME_TIMEOUT_SECONDS)
        assert after.peak_megabytes < before.peak_megabytes + MAX_GROWTH_MEGABYTES


async def test_friends_flood_costs_few_writes_and_little_memory(target):
    async with open_client(target) as client:
        honest, liar = await client.add_friend(), await client.add_friend()
        sender = RawSender.from_peer(liar)
        contact = liar._profile.contacts[client.peer_id]
        grant = liar._components.identity.build_grant(is_private=False)
        before = await client.get_usage()

        def build_update(revision_offset, **changes):
            changed = msgspec.structs.replace(grant, **changes)
            revision, fingerprint = (
                contact.sent_revision + revision_offset,
                changed.compute_fingerprint(),
            )
            pad_key = liar._profile.identity.pad_key
            token = create_version_token(pad_key, client.peer_id, revision, fingerprint)
            lineage.append(fingerprint)
            return GrantUpdate(changed, token, lineage[-2])

        lineage = list(contact.grant_lineage)
        updates = [build_update(index, name=str(index)) for index in range(1, 2001)]
        sender.send_messages(client.peer_id, updates)
        await client.assert_served(honest)
        with trio.fail_after(120):
            while "2000" not in (after := await client.get_usage()).friend_names:
                await trio.sleep(0.2)
        assert after.message_count > before.message_count + len(updates)
        elapsed = after.monotonic_time - before.monotonic_time
        max_write_count = (driver._BURST_SECONDS + elapsed) / driver._WRITE_COST_SECONDS
        assert after.write_count - before.write_count <= max_write_count + 2

        # A response of 64 KiB to each of these small requests would total 500 MB.
        deny = b"".join(tag.to_bytes(8, "little") for tag in range(1, MAX_BLOCKED + 1))
        sender.send_messages(client.peer_id, [build_update(2001, deny_set=deny)])
        sender.send_messages(client.peer_id, map(RecoveryRequest, range(1, 8001)))
        for _ in range(5):
            await client.assert_served(honest)
        assert (
            await client.get_usage()
        ).peak_megabytes < before.peak_megabytes + MAX_GROWTH_MEGABYTES


async def test_stranger_flood_causes_no_write_and_evicts_no_friend(target):
    requests = [
        Ping(1),
        FilterRequest(),
        RecoveryRequest(1),
        FriendshipUpdate(1, 0, None, bytes(12)),
    ] * 125
    incomplete_frame = limits.UNPINNED.max_message_bytes.to_bytes(4) + bytes(
        limits.UNPINNED.max_message_bytes - 1
    )
    # Fewer concurrent dials than link slots, or a link could be evicted before it is returned.
    dial_limiter, link_results, finished = (
        trio.CapacityLimiter(min(16, LINK_LIMIT // 4)),
        [],
        trio.Event(),
    )

    async def run_stranger(index):
        async with client.open_stranger() as sender:
            link = None
            async with dial_limiter:
                with suppress(UnreachableError):
                    link = await client.open_link(sender.transport)
                    if index % 2:
                        sender.send_messages(client.peer_id, requests)
                    else:
                        link.queue_frames(incomplete_frame)
            link_results.append(link is not None)
            await finished.wait()

    async with open_client(target) as client:
        honest = await client.add_friend()
        await honest.sync()
        friend_link = honest._driver.transport.links[client.peer_id]
        before, latencies = await client.get_usage(MAX_UNPINNED_LINKS=LINK_LIMIT), []
        async with trio.open_nursery() as nursery:
            for index in range(STRANGER_COUNT):
                nursery.start_soon(run_stranger, index)
            while len(link_results) < STRANGER_COUNT or len(latencies) < 3:
                started = trio.current_time()
                await client.assert_served(honest)
                latencies.append(trio.current_time() - started)
                await trio.sleep(0.2)
            after = await client.get_usage()
            finished.set()
        print(f"\n{before}\n{after}\nserved {len(latencies)} times, max {max(latencies):.2f} s")
        assert (
            sum(link_results) > LINK_LIMIT
        )  # not all of them: a busy peer may let a dial time out
        assert not friend_link.down.is_set()
        assert 1 < after.link_count <= LINK_LIMIT + 1
        assert after.write_count - before.write_count <= 3 * len(latencies)
        assert after.peak_megabytes < before.peak_megabytes + MAX_GROWTH_MEGABYTES
