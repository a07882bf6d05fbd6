"""Serves a mailbox for this peer's friends."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from commonfinder.transport import open_mailbox_server

from ..state.records import State
from .driver import Driver

if TYPE_CHECKING:
    from trio_typing import TaskStatus


async def run_mailbox_host(
    driver: Driver, path: str | os.PathLike[str], task_status: TaskStatus[None]
) -> None:
    registry, contacts = driver.engine.components.registry, driver.engine.context.profile.contacts
    admitted_tokens: set[bytes] = set()
    revision = -1

    def is_admitted(token: bytes) -> bool:
        nonlocal admitted_tokens, revision
        if revision != registry.revision:
            revision = registry.revision
            friend_ids = (key for key, each in contacts.items() if each.state is State.FRIENDS)
            admitted_tokens = set(map(registry.derive_friend_admission, friend_ids))
        return token in admitted_tokens

    async with open_mailbox_server(Path(path).expanduser(), is_admitted=is_admitted) as server:
        driver.transport.serve_mailbox(server)
        task_status.started()
        await trio.sleep_forever()
