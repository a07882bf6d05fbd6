"""The js-libp2p client in interop/, which follows the protocol pages, against real peers."""

import shutil
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest
import trio

from commonfinder.plugin import open_peer
from commonfinder.plugin.core import publisher

INTEROP = Path(__file__).parent.parent / "interop"

pytestmark = [
    pytest.mark.skipif(not shutil.which("node"), reason="node is not installed"),
    pytest.mark.skipif(
        not (INTEROP / "node_modules").is_dir(), reason="`make interop` installs js-libp2p"
    ),
]


async def run_script(script, *arguments, **options):
    with trio.fail_after(90):
        command = ["node", INTEROP / script, *arguments]
        process = await trio.run_process(command, capture_stdout=True, **options)
    return process.stdout.decode().splitlines()


@asynccontextmanager
async def open_peers(directory, *names):
    async with AsyncExitStack() as stack:
        peers = [
            await stack.enter_async_context(open_peer(directory / name, key=bytes(32), name=name))
            for name in names
        ]
        for peer in peers:
            await peer.set_consent(discoverable=True, introducer=True)
        yield peers


async def create_friendships(*pairs):
    for invitee, inviter in pairs:
        await invitee.accept_invite(await inviter.invite())
    for peer in [peer for pair in pairs for peer in pair] * 2:
        await peer.sync()


async def get_suggestions(peer):
    return {(person.name, *sorted(person.via)) for person in await peer.recommend()}


async def test_javascript_reproduces_the_test_vectors():
    (line,) = await run_script("vectors.mjs")
    assert line.endswith("vectors agree")


@pytest.mark.parametrize("is_fragmented", [False, True])
async def test_javascript_makes_friends_finds_people_and_introduces(
    is_fragmented, tmp_path, monkeypatch
):
    if is_fragmented:
        monkeypatch.setattr(publisher, "_MAX_LINK_ENVELOPE_BYTES", 512)
    async with open_peers(tmp_path, "Bob", "Cy", "Di", "Ève") as (bob, cy, di, eve):
        await create_friendships((bob, cy), (di, cy), (bob, di))
        codes = [await peer.invite() for peer in (bob, di, eve)]
        first_line, *results = await run_script("join.mjs", "Jo", *codes)

        assert results == [
            "In common with Bob: Di",
            "In common with Di: Bob",
            "In common with Ève: nobody",
            f"May know Cy ({cy.peer_id}) through Bob, Di",
        ]
        jo_id = first_line.removeprefix("Jo is ")
        assert list(await bob.mutual_friends(jo_id)) == [di.peer_id]
        assert await get_suggestions(eve) == {("Bob", jo_id), ("Di", jo_id)}
        assert [(person.name, person.mutual) for person in await cy.recommend()] == [("Jo", 2)]
        assert [peer.get_delivery_status(jo_id) for peer in (bob, di, eve)] == ["acknowledged"] * 3


async def test_javascript_seals_and_opens_threshold_cards(tmp_path):
    async with open_peers(tmp_path, "Ann", "Bob", "Cy", "Di", "Fay") as (ann, bob, cy, di, fay):
        for peer in (ann, bob, fay):
            await peer.set_consent(min_mutual_friends=2)
        await create_friendships((ann, bob), (bob, cy), (cy, fay))
        assert await get_suggestions(cy) == set()
        codes = [await peer.invite() for peer in (ann, cy, di)]
        first_line, *results = await run_script("join.mjs", "Jo", *codes)

        # Jo has two shares of Bob's card, and only Cy's share of Fay's.
        assert results[3:] == [f"May know Bob ({bob.peer_id}) through Ann, Cy"]
        jo_id = first_line.removeprefix("Jo is ")
        assert await get_suggestions(cy) == {("Ann", *sorted([bob.peer_id, jo_id])), ("Di", jo_id)}
        assert await get_suggestions(di) == {("Cy", jo_id)}


async def test_javascript_is_refused_a_used_invite(tmp_path):
    async with open_peers(tmp_path, "Ann", "Bob") as (ann, bob):
        code = await ann.invite()
        await bob.accept_invite(code)
        with pytest.raises(subprocess.CalledProcessError) as failure:
            await run_script("join.mjs", "Jo", code, capture_stderr=True)
        assert f"{ann.peer_id} refused the invite" in failure.value.stderr.decode()
        assert [friend.name for friend in ann.friends()] == ["Bob"]
