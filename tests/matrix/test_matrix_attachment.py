"""A peer that is attached to a developer's own `AsyncClient`."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from nio import SyncResponse
from support.matrix import (
    get_friend_names,
    open_device,
    open_nio_client,
    open_profile,
    run_on_asyncio,
    sync_in_turns,
)
from support.synapse import PASSWORD

from commonfinder import matrix
from commonfinder.plugin import ClosedError

pytestmark = pytest.mark.xdist_group("synapse")
ROOT = Path(__file__).parents[2]


@run_on_asyncio
async def test_sync_token_advances_only_after_commit(synapse, tmp_path, monkeypatch):
    users = synapse.create_users("ann-bob ann-cat")
    async with (
        open_nio_client(users[0]) as client,
        open_profile(tmp_path, users[0]) as ann,
        open_device(tmp_path, users[1]) as bob,
        matrix.attach_client(client, ann, contacts=[users[1].user_id]) as channel,
    ):
        await matrix.sync_once(bob)
        assert isinstance(await client.sync(), SyncResponse)
        assert len(client.rooms) == len(channel.direct_contacts) == 2
        assert [each.account for each in await ann.list_accounts()] == [users[1].user_id]
        await channel.send_envelopes()
        await matrix.sync_once(bob)
        token = client.next_batch

        async def fail_to_commit(*_):
            raise ClosedError("the profile is closed")

        with monkeypatch.context() as patch:
            patch.setattr(ann, "receive_envelope", fail_to_commit)
            with pytest.raises(ClosedError):
                await client.sync()
        assert (client.next_batch, await get_friend_names(ann)) == (token, [])
        await client.sync()
        assert await get_friend_names(ann) == ["bob"]


@run_on_asyncio
async def test_example_prints_suggestion_and_is_in_the_guide(synapse, tmp_path):
    ann, bob, cat = synapse.create_users("ann-bob bob-cat")
    example = ROOT / "examples/matrix_client.py"
    assert example.read_text() in (ROOT / "docs/matrix.md").read_text()
    env = os.environ | {"MATRIX_PASSWORD": PASSWORD, "PROFILE_PASSPHRASE": "secret"}
    command = [sys.executable, example, synapse.url, ann.user_id, tmp_path / "example"]
    async with open_device(tmp_path, bob) as hub, open_device(tmp_path, cat) as other:
        await sync_in_turns([hub, other], 3)
        sync_task = asyncio.create_task(matrix.sync_forever(hub))
        result = await asyncio.to_thread(
            subprocess.run, command, env=env, capture_output=True, text=True, timeout=180
        )
        sync_task.cancel()
        await asyncio.wait([sync_task])
    assert (result.stdout, result.stderr) == (f"You may know cat ({cat.user_id})\n", "")
