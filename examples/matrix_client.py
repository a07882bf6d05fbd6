"""A matrix-nio client that prints its first suggestion. Arguments: homeserver, user id, profile."""

import asyncio
import os
import sys

from nio import AsyncClient

from commonfinder.matrix import attach_client
from commonfinder.plugin import open_asyncio, open_peer


async def main(homeserver: str, user_id: str, path: str) -> None:
    client = AsyncClient(homeserver, user_id)
    await client.login(os.environ["MATRIX_PASSWORD"])  # a real client restores its session
    secret = os.environ["PROFILE_PASSPHRASE"]
    peer = open_peer(path, passphrase=secret, name=user_id, account=client.user_id)
    async with open_asyncio(peer) as me, attach_client(client, me):
        await me.set_consent(discoverable=True, introducer=True)  # ask your user first
        while not (suggestions := await me.recommend(10)):
            await client.sync(timeout=30_000)  # or `sync_forever`
    print(f"You may know {suggestions[0].name} ({suggestions[0].account})")
    await client.logout()
    await client.close()


asyncio.run(main(*sys.argv[1:]))
