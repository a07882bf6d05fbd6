"""Serves the mailbox database in argv[1] from a child process, and forks again when it exits.

Each child prints its pid and address. A line on standard input starts the next child, and the end
of the input stops this process. Forking avoids importing libp2p at each restart.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

import trio

from commonfinder.transport import open_mailbox_server, open_relay


async def serve_mailbox():
    async with (
        open_mailbox_server(Path(sys.argv[1])) as server,
        open_relay(bytes(32), ["/ip4/127.0.0.1/tcp/0"], server) as relay,
    ):
        print(os.getpid(), relay.addresses[0], flush=True)
        await trio.sleep(120)


if __name__ == "__main__":
    import_module("commonfinder.transport.p2p.relay")
    for _ in sys.stdin:
        if not (pid := os.fork()):
            trio.run(serve_mailbox)
            sys.exit()
        os.waitpid(pid, 0)
