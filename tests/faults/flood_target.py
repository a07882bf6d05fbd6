"""The peer under flood. It has its own process on loopback, so that its memory is measurable."""

import resource
import sys
import time
from typing import NamedTuple

import trio

from commonfinder.plugin import open_peer
from commonfinder.transport.p2p import limits


class Usage(NamedTuple):
    peak_megabytes: float
    cpu_seconds: float
    monotonic_time: float
    write_count: int
    link_count: int
    message_count: int
    friend_names: list[str]


async def _serve_peer(pipe, path):
    async with open_peer(path, key=bytes(32), name="Me") as me:
        await me.set_consent(discoverable=True, introducer=True, searchable=True)
        store, writes = me._driver.store, []
        write = store.write
        store.write = lambda changes: (writes.append(None), write(changes))
        pipe.send((me.peer_id, me.addresses, [await me.invite() for _ in range(8)]))
        while (changed_limits := await trio.to_thread.run_sync(pipe.recv)) is not None:
            vars(limits).update(changed_limits)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            peak /= 1e6 if sys.platform == "darwin" else 1e3
            counts = len(writes), len(me._context.links), me._context.received_count
            names = [friend.name for friend in me.friends()]
            pipe.send(Usage(peak, time.process_time(), time.monotonic(), *counts, names))


def main(pipe, path):
    trio.run(_serve_peer, pipe, path)
