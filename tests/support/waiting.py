"""Polling under trio."""

import trio


async def wait_until(condition, timeout_seconds=10):
    """Poll `condition` until it is true. The timeout only prevents a hang."""
    with trio.fail_after(timeout_seconds):
        while not condition():
            await trio.sleep(0.005)
