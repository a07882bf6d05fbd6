"""An asyncio app that has its own friend list, and prints the first suggestion."""

import asyncio
import os
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from commonfinder.plugin import AsyncioPeer, SuggestionsChanged, open_asyncio, open_peer

CONTACTS = {"Alice": ["Bob"], "Bob": ["Alice", "Carol"], "Carol": ["Bob"]}


async def show_first_suggestion(me: AsyncioPeer) -> None:
    events = me.events()  # subscribe before the first read, so that no change is missed
    while not (suggestions := await me.recommend(10)):
        while not isinstance(await anext(events), SuggestionsChanged):
            pass
    print(f"Alice may know {suggestions[0].name}: {suggestions[0].mutual} mutual friend")


async def main(directory: Path) -> None:
    async with AsyncExitStack() as stack:
        peers, peer_ids, addresses = {}, {}, {}
        for name in CONTACTS:  # a real app opens one, with a stored key
            peer_context = open_peer(directory / name, key=os.urandom(32), name=name)
            me = peers[name] = await stack.enter_async_context(open_asyncio(peer_context))
            peer_ids[name], addresses[name] = await me.peer_id(), await me.addresses()
            await me.set_consent(discoverable=True, introducer=True)  # ask your user first
        for name, me in peers.items():
            await me.set_friends({peer_ids[other]: addresses[other] for other in CONTACTS[name]})

        alice = peers["Alice"]
        await show_first_suggestion(alice)
        await alice.pause()  # as the app goes to the background
        print("Offline, she still has", len(await alice.recommend()), "suggestion")
        await alice.resume()


with tempfile.TemporaryDirectory() as directory:
    asyncio.run(main(Path(directory)))
