"""Generate the SVG screenshots of the README, the app's page and the tutorial."""

import asyncio
import os
import re
import tempfile
from math import inf
from pathlib import Path

from textual.pilot import Pilot

from commonfinder.sim_harness import karate_club
from commonfinder.tui.app.demo import DemoApp
from commonfinder.tui.app.profile import ProfileApp
from commonfinder.tui.client.source import ProfileSource
from commonfinder.tui.demo import select_default_user

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
TERMINAL_SIZE = 80, 24
TIMEOUT_SECONDS = 120


async def wait_for_text(pilot: Pilot[None], text: str) -> None:
    async with asyncio.timeout(TIMEOUT_SECONDS):
        while text.replace(" ", "&#160;") not in pilot.app.export_screenshot():
            await pilot.pause(0.3)


async def save_screenshot(pilot: Pilot[None], name: str, expected_text: str) -> None:
    await wait_for_text(pilot, expected_text)
    await pilot.pause(0.5)
    # Remove the web fonts, so that viewing the SVG makes no network request.
    svg = re.sub(r"@font-face \{.*?\}\s*", "", pilot.app.export_screenshot(), flags=re.DOTALL)
    svg = svg.replace("<text ", '<text xml:space="preserve" ')
    svg = svg.replace("Fira Code", "Fira Code, DejaVu Sans Mono, Menlo, Consolas")
    path = DOCS_DIRECTORY / f"{name}.svg"
    path.parent.mkdir(exist_ok=True)
    path.write_text(svg, encoding="utf-8")
    print(path)


async def capture_demo() -> None:
    graph = karate_club()
    app = DemoApp(graph, select_default_user(graph), "memory", return_delay=inf)
    async with app.run_test(size=TERMINAL_SIZE) as pilot:
        await save_screenshot(pilot, "screenshot", "best first")
        assert app.home
        assert app.home.session.demo
        await pilot.press("4", *app.home.session.demo.example_query, "enter")
        await save_screenshot(pilot, "images/search", "waiting for")
        await pilot.press("1", "r", *"We met at choir", "enter", "3", "end")
        await save_screenshot(pilot, "images/requests", "on its way")
        await pilot.press("5")
        await save_screenshot(pilot, "images/settings", "While I am away")


async def capture_first_run(directory: Path) -> None:
    app = ProfileApp(ProfileSource(directory / "profile"))
    async with app.run_test(size=TERMINAL_SIZE) as pilot:
        await wait_for_text(pilot, "Step 1")
        passphrase = "otter ladder maple violin"
        await pilot.press(*"Ann", "enter", *passphrase, "enter", *passphrase, "enter")
        await save_screenshot(pilot, "images/first-run", "Step 2")


async def main() -> None:
    await capture_demo()
    with tempfile.TemporaryDirectory() as directory:
        await capture_first_run(Path(directory))


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"
    asyncio.run(main())
