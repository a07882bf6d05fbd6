"""`open_peer` with real files, and libp2p on loopback."""

import subprocess
import sys
from contextlib import AsyncExitStack

import pytest
import trio
from support.peers import get_identity

from commonfinder.plugin import (
    ClosedError,
    Consent,
    InvalidInputError,
    NetworkError,
    ProfileDamagedError,
    ProfileError,
    ProfileInUseError,
    ProfileMissingError,
    SaveFailed,
    Settings,
    SuggestionsChanged,
    WrongPassphraseError,
    open_peer,
)
from commonfinder.store import StoreError
from commonfinder.transport import peer_id_of_seed, public_key_of

KEY = bytes(range(32))
NAMES = ("Alice Abernathy", "Bob Brandywine", "Carol Castellano")
STRANGER_ID = peer_id_of_seed(bytes(32))


async def open_peers(stack, directory):
    return [
        await stack.enter_async_context(open_peer(directory / str(n), key=KEY, name=name))
        for n, name in enumerate(NAMES)
    ]


async def add_friendship(first, second):
    await first.add_friend(second.peer_id, second.addresses)
    await second.add_friend(first.peer_id, first.addresses)


async def test_suggestions_arrive_without_sync_and_persist_across_restart(tmp_path):
    async with AsyncExitStack() as stack:
        alice, bob, carol = peers = await open_peers(stack, tmp_path)
        events = alice.events()
        for peer in peers:
            await peer.set_consent(discoverable=True, introducer=True)
        await add_friendship(alice, bob)
        await add_friendship(bob, carol)
        with trio.fail_after(30):
            async for event in events:
                if event == SuggestionsChanged():
                    break
        (suggestion,) = await alice.recommend()
        assert (suggestion.peer_id, suggestion.name, suggestion.via) == (
            carol.peer_id,
            NAMES[2],
            [bob.peer_id],
        )

    files = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    for peer in peers:
        me = get_identity(peer)
        ids = peer.peer_id.encode(), public_key_of(peer.peer_id)
        for secret in (*ids, peer.name.encode(), me.seed, me.witness_key, me.listing_key):
            assert secret not in files

    async with open_peer(tmp_path / "0", key=KEY, name="ignored") as reopened:
        assert (reopened.peer_id, reopened.name) == (alice.peer_id, NAMES[0])
        assert await reopened.recommend() == [suggestion]
        assert await reopened.mutual_friends(carol.peer_id) == [bob.peer_id]
        assert [friend.online for friend in reopened.friends()] == [False]
        async with open_peer(tmp_path / "1", key=KEY):
            await reopened.sync()
            assert [friend.online for friend in reopened.friends()] == [True]


async def test_suggestions_require_consent_and_one_sync(tmp_path):
    async with AsyncExitStack() as stack:
        alice, bob, carol = await open_peers(stack, tmp_path)
        assert alice.consent == Consent(discoverable=False, introducer=False, searchable=False)
        await add_friendship(alice, bob)
        await add_friendship(bob, carol)
        for introducer, discoverable in [
            (False, False),
            (True, False),
            (False, True),
            (True, True),
        ]:
            await bob.set_consent(introducer=introducer)
            await carol.set_consent(discoverable=discoverable)
            await carol.sync()
            await alice.sync()
            assert len(await alice.recommend()) == (introducer and discoverable)


async def test_profile_errors_are_distinct_and_leave_file_unchanged(tmp_path):
    path = tmp_path / "profile"

    async def assert_open_fails(error, **secret):
        before = path.exists() and path.read_bytes()
        with pytest.raises(error):
            async with open_peer(path, **secret):
                pass
        assert (path.exists() and path.read_bytes()) == before

    await assert_open_fails(ProfileMissingError, passphrase="right")
    await assert_open_fails(InvalidInputError, name="Alice")
    await assert_open_fails(InvalidInputError, name="Alice", key=b"short")
    for invalid in ({"settings": None}, {"host": "x"}, {"listen": 5}):
        await assert_open_fails(InvalidInputError, name="Alice", key=KEY, **invalid)
    await assert_open_fails(InvalidInputError, name=" ", passphrase="right")
    async with open_peer(path, passphrase="right", name="Alice"):
        await assert_open_fails(ProfileInUseError, passphrase="right")
    await assert_open_fails(WrongPassphraseError, passphrase="wrong")
    path.write_bytes(path.read_bytes()[:-100])
    await assert_open_fails(ProfileDamagedError, passphrase="right")


async def test_exceptions_propagate_unwrapped_and_release_profile(tmp_path):
    with pytest.raises(NetworkError):
        async with open_peer(tmp_path / "p", key=KEY, name="A", listen=["nonsense"]):
            pass
    with pytest.raises(KeyError):
        async with open_peer(tmp_path / "p", key=KEY, name="A"):
            raise KeyError
    with trio.CancelScope() as scope:
        async with open_peer(tmp_path / "p", key=KEY) as me:
            await me.block(STRANGER_ID)
            scope.cancel()
            await trio.sleep_forever()
    with pytest.raises(ClosedError):
        await me.unblock(STRANGER_ID)
    async with open_peer(tmp_path / "p", key=KEY) as me:
        assert me.blocked() == [STRANGER_ID]


async def test_invalid_arguments_name_cause_and_change_nothing(tmp_path):
    async with open_peer(tmp_path / "p", key=KEY, name="A") as me:
        for cause, call in [
            ("peer id", lambda: me.add_friend("Alice")),
            ("peer id must be text", lambda: me.block(None)),
            ("list of text", lambda: me.add_friend(STRANGER_ID, None)),
            ("mapping", lambda: me.set_friends([STRANGER_ID])),
            ("own id", lambda: me.add_friend(me.peer_id)),
            ("multiaddr", lambda: me.add_friend(STRANGER_ID, ["localhost:80"])),
            ("at most 8", lambda: me.add_friend(STRANGER_ID, [f"/x/{n}" for n in range(9)])),
            ("True or False", lambda: me.set_consent(introducer=True, discoverable="no")),
            ("not a friend", lambda: me.set_private(STRANGER_ID)),
            ("best, mutual", lambda: me.recommend(rank="top")),
            ("limit", lambda: me.recommend(-1)),
            ("cards", lambda: me.sync(cards=1.5)),
            ("control", lambda: me.set_name("a\x1b[31m")),
        ]:
            with pytest.raises(InvalidInputError, match=cause):
                await call()
        assert (me.pending(), me.blocked(), me.consent, me.name) == ([], [], Consent(), "A")
    with pytest.raises(InvalidInputError, match="cards"):
        Settings(cards=-1)


async def test_update_is_not_acknowledged_until_stored(tmp_path, monkeypatch):
    def raise_disk_full(updates):
        raise StoreError("the disk is full")

    async with AsyncExitStack() as stack:
        alice, bob, _ = await open_peers(stack, tmp_path)
        await add_friendship(alice, bob)
        await alice.sync()
        events = bob.events()
        with monkeypatch.context() as patch, trio.fail_after(30):
            patch.setattr(bob._driver.store, "write", raise_disk_full)
            await alice.set_consent(introducer=True)
            async for event in events:
                if event == SaveFailed("the disk is full"):
                    break
            with pytest.raises(ProfileError, match="full"):
                await bob.block(STRANGER_ID)
            assert alice.unacknowledged() == [bob.peer_id]
        await bob.sync()
        await alice.sync()
        assert (alice.unacknowledged(), bob.blocked()) == ([], [STRANGER_ID])


def test_plugin_import_loads_neither_libp2p_nor_extras():
    code = "import sys, commonfinder.plugin; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "commonfinder.plugin" in loaded.split()
    assert not {"libp2p", "scipy", "networkx", "rich", "click"} & set(loaded.split())
