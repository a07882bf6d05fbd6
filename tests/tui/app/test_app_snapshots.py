"""Text snapshots of whole screens. UPDATE_SNAPSHOTS=1 regenerates them.

Snapshots exclude colors and the tab underline, so that they do not depend on the Textual version.
"""

import os
from pathlib import Path

import pytest
from app_driver import open_app_as_ann, run_on_asyncio

from commonfinder.plugin import short_id

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
SCREENS = {
    "suggestions": ("1", "Through Bob"),
    "friends": ("2", "highest"),
    "requests": ("3", "expires"),
    "me": ("5", "While I am away"),
}


async def set_up(swarm):
    await swarm["Ann"].set_trust(swarm["Bob"].peer_id, 0.9, 0.5, 0.25)
    await swarm["Gus"].request_friend(swarm["Ann"].peer_id, "We met at Fay's party")


@pytest.mark.parametrize("size", [(80, 24), (140, 40)], ids=str)
@run_on_asyncio
async def test_screens_match_snapshots(size):
    async with open_app_as_ann(set_up=set_up, size=size) as ann:

        def capture_screen():
            text = "\n".join(line for line in ann.lines if set(line) - set("━╸╺"))
            for label in ann.app.swarm:
                text = text.replace(short_id(ann.get_peer_id(label)), "<id..>")
            return text + "\n"

        for name, (key, marker) in SCREENS.items():
            path = SNAPSHOT_DIRECTORY / f"{name}-{size[0]}x{size[1]}.txt"
            await ann.press(key)
            await ann.wait_for_text(marker)
            if os.environ.get("UPDATE_SNAPSHOTS"):
                await ann.pilot.pause(1)
                path.write_text(capture_screen(), encoding="utf-8")
            expected = path.read_text(encoding="utf-8")
            await ann.wait_until(lambda expected=expected: capture_screen() == expected)
