"""The app's channel from trio, synchronous code and JSON-RPC. The examples cover asyncio."""

import base64
import json
import os
from contextlib import ExitStack

import pytest
from nacl.signing import SigningKey

from commonfinder.plugin import InvalidInputError, open_peer, open_sync
from commonfinder.transport import public_key_of

KEY = bytes(32)


def test_synchronous_peers_exchange_envelopes(tmp_path):
    contacts, peers = {"a": ["b"], "b": ["a", "c"], "c": ["b"]}, {}
    with ExitStack() as exit_stack:
        for account in contacts:
            peer_context = open_peer(tmp_path / account, key=KEY, name=account, account=account)
            peer = peers[account] = exit_stack.enter_context(open_sync(peer_context))
            peer.set_consent(discoverable=True, introducer=True)
            peer.set_contacts(contacts[account])
        while outgoing := [(k, each) for k in peers for each in peers[k].take_outgoing_envelopes()]:
            for sender, envelope in outgoing:
                assert peers[envelope.account].receive_envelope(sender, envelope.data)
        assert [(each.account, each.exact) for each in peers["a"].recommend()] == [("c", True)]


async def test_serve_with_account_uses_base64_and_never_imports_libp2p(cli, tmp_path):
    options = "--stdio", "--name", "Ann", "--account", "ann", "--max-envelope-size", 600
    cli.env["PYTHONPROFILEIMPORTTIME"] = "1"
    with (tmp_path / "imports").open("w") as import_log:
        process = cli.start_process("serve", *options, stderr=import_log)

    def call_method(method, *params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=process.stdin, flush=True)
        response = json.loads(process.stdout.readline())
        return response["result"] if "result" in response else response["error"]["code"]

    async with open_peer(tmp_path / "bob", key=KEY, name="Bob", account="bob") as bob:
        await bob.set_contacts(["ann"])
        assert call_method("set_contacts", ["bob"])["added"] == ["bob"]
        while envelopes := call_method("take_outgoing_envelopes"):
            for data in (base64.b64decode(each["data"]) for each in envelopes):
                assert len(data) <= 600
                assert await bob.receive_envelope("ann", data)
            for envelope in await bob.take_outgoing_envelopes():
                encoded = base64.b64encode(envelope.data).decode()
                assert call_method("receive_envelope", "bob", encoded) is True
        assert [friend.account for friend in bob.friends()] == ["ann"]
    assert [friend["account"] for friend in call_method("friends")] == ["bob"]
    assert call_method("receive_envelope", "bob", "not base64!") == -32602
    process.communicate(timeout=60)
    imported = {line.split()[-1] for line in (tmp_path / "imports").read_text().splitlines()}
    assert "trio" in imported
    assert not imported & {"libp2p", "nio"}


async def test_identity_key_is_the_peer_identity(tmp_path):
    seed, path = os.urandom(32), tmp_path / "profile"
    async with open_peer(path, key=KEY, name="Ann", account="ann", identity_key=seed) as me:
        assert public_key_of(me.peer_id) == bytes(SigningKey(seed).verify_key)
    for identity_key, message in ((os.urandom(32), "existing profile"), (b"short", "32-byte")):
        with pytest.raises(InvalidInputError, match=message):
            async with open_peer(path, key=KEY, account="ann", identity_key=identity_key):
                pass


async def test_profile_belongs_to_one_account(tmp_path):
    async with open_peer(tmp_path / "profile", key=KEY, name="Ann", account="ann"):
        pass
    with pytest.raises(InvalidInputError, match="account differs"):
        async with open_peer(tmp_path / "profile", key=KEY, account="bob"):
            pass
    async with open_peer(tmp_path / "profile", key=KEY, online=False) as me:
        with pytest.raises(InvalidInputError, match="no app channel"):
            await me.take_outgoing_envelopes()


async def test_secret_is_stored_but_not_exported(tmp_path):
    async with open_peer(tmp_path / "profile", key=KEY, name="Ann", online=False) as me:
        await me.set_secret("token", "syt_example")
    async with open_peer(tmp_path / "profile", key=KEY, online=False) as me:
        assert await me.get_secret("token") == "syt_example"
        assert "syt_example" not in json.dumps([me.export(), me.preferences])
        await me.set_secret("token", None)
        assert await me.get_secret("token") is None
