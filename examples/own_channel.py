"""An app with its own accounts, contacts and messaging. Alice learns that she may know Carol."""

import asyncio
import os
import tempfile
from pathlib import Path

from commonfinder.plugin import (
    AsyncioPeer,
    EnvelopesReady,
    SuggestionsChanged,
    open_asyncio,
    open_peer,
)

CONTACTS = {"@alice": ["@bob"], "@bob": ["@alice", "@carol"], "@carol": ["@bob"]}
INBOXES = {account: asyncio.Queue() for account in CONTACTS}  # stands for the app's server
SUGGESTIONS = {account: asyncio.Queue() for account in CONTACTS}  # stands for its screen


async def receive_envelopes(me: AsyncioPeer, account: str) -> None:
    while True:
        sender, data = await INBOXES[account].get()
        await me.receive_envelope(sender, data)


async def run_user(path: Path, account: str) -> None:
    peer = open_peer(path, key=os.urandom(32), name=account[1:].title(), account=account)
    async with open_asyncio(peer) as me, asyncio.TaskGroup() as tasks:
        await me.set_consent(discoverable=True, introducer=True)  # ask your user first
        await me.set_contacts(CONTACTS[account])
        events = me.events()
        tasks.create_task(receive_envelopes(me, account))
        async for event in events:
            match event:
                case EnvelopesReady():
                    for envelope in await me.take_outgoing_envelopes():
                        INBOXES[envelope.account].put_nowait((account, envelope.data))
                case SuggestionsChanged():
                    for person in await me.recommend(10):
                        SUGGESTIONS[account].put_nowait(person)


async def main(directory: Path) -> None:
    async with asyncio.TaskGroup() as tasks:
        users = [tasks.create_task(run_user(directory / each, each)) for each in CONTACTS]
        person = await SUGGESTIONS["@alice"].get()
        print(f"Alice may know {person.name} ({person.account})")
        for task in users:
            task.cancel()


with tempfile.TemporaryDirectory() as directory:
    asyncio.run(main(Path(directory)))
