"""A peer in a separate process. It answers each JSON line, `[member, *arguments]`."""

import inspect
import json
import sys

import msgspec
import trio

from commonfinder.plugin import open_peer


async def main(path, name):
    async with open_peer(path, key=bytes(32), name=name, listen=["/ip4/0.0.0.0/tcp/0"]) as peer:
        await peer.set_consent(discoverable=True, introducer=True, searchable=True)
        while line := await trio.to_thread.run_sync(sys.stdin.readline):
            member, *arguments = json.loads(line)
            value = getattr(peer, member)
            value = value(*arguments) if callable(value) else value
            value = await value if inspect.isawaitable(value) else value
            print(msgspec.json.encode(value).decode(), flush=True)


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])
