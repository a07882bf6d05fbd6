"""Drives the app with key presses and mouse clicks, and reads the rendered screen."""

import asyncio
import functools
import inspect
from contextlib import asynccontextmanager

from commonfinder.plugin import open_asyncio
from commonfinder.sim_harness import Graph, open_swarm
from commonfinder.tui.app.base_app import BaseApp
from commonfinder.tui.app.session import Session

# Ann has three mutual friends with Cat, two with Eve and one with Gus. Hal is three hops away.
DEFAULT_LINKS = (
    "Ann-Bob Ann-Dan Ann-Fay Bob-Dan Cat-Bob Cat-Dan Cat-Fay Eve-Bob Eve-Dan Gus-Fay Gus-Hal"
)


def run_on_asyncio(test):
    """Run `test` on asyncio, which Textual requires. pytest-trio would run a coroutine on trio."""

    def run_test(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    functools.update_wrapper(run_test, test)
    run_test.__signature__ = inspect.signature(test)
    del run_test.__wrapped__
    return run_test


class SwarmApp(BaseApp):
    def __init__(self, links, set_up, options):
        super().__init__()
        pairs = [word.split("-") for word in links.split()]
        self._graph = Graph.from_links([pair for pair in pairs if len(pair) == 2], ["Ann"])
        self._set_up, self._options = set_up, options

    @asynccontextmanager
    async def _open_peer(self):
        async with open_swarm(self._graph, **self._options) as self.swarm:
            await self.swarm.settle()
            if self._set_up:
                await self._set_up(self.swarm)
                await self.swarm.settle()
            yield self.swarm["Ann"]

    async def run_peer(self):
        async with open_asyncio(self._open_peer()) as self.client:
            await self.run_session(Session(self, self.client))


class AppDriver:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(self.lines)

    async def wait_until(self, condition):
        for _ in range(1500):
            if await result if inspect.isawaitable(result := condition()) else result:
                return
            await asyncio.sleep(0.02)
        raise AssertionError(f"condition is still false after 1500 polls; screen:\n{self.screen}")

    async def wait_for_text(self, *texts):
        await self.wait_until(lambda: all(text in self.screen for text in texts))

    async def wait_for_no_text(self, text):
        await self.wait_until(lambda: text not in self.screen)

    def find_row(self, *texts):
        """Return the first screen line that contains all `texts`, or an empty string."""
        return next((line for line in self.lines if all(text in line for text in texts)), "")

    async def wait_for_row(self, *texts):
        await self.wait_until(lambda: self.find_row(*texts))

    async def click_text(self, text, times=1):
        await self.wait_for_text(text)
        line = self.find_row(text)
        await self.pilot.click(offset=(line.index(text), self.lines.index(line)), times=times)

    async def submit_values(self, *texts):
        """For each of `texts`, set the focused input's value and press Enter."""
        for text in texts:
            await self.pilot.pause()
            self.app.focused.value = text
            await self.press("enter")

    def get_peer_id(self, label):
        return self.app.swarm[label].peer_id

    async def run_on_peer(self, label, function):
        """Call `function` with the peer named `label`, in the swarm's thread."""
        return await self.app.client.run(lambda _: function(self.app.swarm[label]))


@asynccontextmanager
async def open_app(app, size=(80, 24)):
    async with app.run_test(size=size, notifications=True) as pilot:
        yield AppDriver(pilot)


@asynccontextmanager
async def open_app_as_ann(links=DEFAULT_LINKS, set_up=None, size=(80, 24), **options):
    async with open_app(SwarmApp(links, set_up, options), size) as driver:
        await driver.wait_until(lambda: driver.app.home)
        await driver.pilot.pause()
        yield driver
