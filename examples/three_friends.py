"""Alice and Carol each know Bob. Alice learns that she may know Carol."""

import tempfile
from pathlib import Path

import trio

from commonfinder.plugin import open_peer


async def main(directory: Path) -> None:
    async with (
        open_peer(directory / "alice", passphrase="one secret", name="Alice") as alice,
        open_peer(directory / "bob", passphrase="another", name="Bob") as bob,
        open_peer(directory / "carol", passphrase="a third", name="Carol") as carol,
    ):
        for peer in (alice, bob, carol):
            await peer.set_consent(discoverable=True, introducer=True)  # ask your user first
        for peer in (alice, carol):
            await peer.add_friend(bob.peer_id, bob.addresses)
            await bob.add_friend(peer.peer_id)  # it takes both sides

        await carol.sync()  # peers also do this by themselves
        await alice.sync()
        names = {friend.peer_id: friend.name for friend in alice.friends()}
        for person in await alice.recommend(10):
            print(f"Alice may know {person.name}, through", *map(names.get, person.via))


with tempfile.TemporaryDirectory() as directory:
    trio.run(main, Path(directory))
