"""JSON-RPC, the control socket, and the asyncio client on top of them."""

import asyncio
import json
import socket
import stat
from contextlib import asynccontextmanager

import pytest
import trio
import trio.testing
from support.graphs import parse_graph

from commonfinder.plugin import (
    PEER_METHODS,
    ClosedError,
    FriendRemoved,
    InvalidInputError,
    Trust,
    WrongPassphraseError,
    open_asyncio,
)
from commonfinder.sim_harness import open_swarm
from commonfinder.transport import background
from commonfinder.tui.client.paths import connect_socket, get_socket_path
from commonfinder.tui.client.source import ProfileSource
from commonfinder.tui.rpc import methods, server
from commonfinder.tui.rpc.remote import open_remote_client
from commonfinder.tui.rpc.sockets import SocketError, serve_socket


@asynccontextmanager
async def open_swarm_peer():
    async with open_swarm(parse_graph("a-b b-c")) as swarm:
        await swarm["c"].set_attributes({"job": "baker"})
        await swarm.settle()
        yield swarm["a"]


def make_request(method, params=(), **kwargs):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params} | kwargs


class RpcTestClient:
    def __init__(self, peer, stream):
        self.peer, self.stream, self.buffer = peer, stream, b""

    async def send_message(self, message):
        raw = message if isinstance(message, bytes) else json.dumps(message).encode()
        await self.stream.send_all(raw + b"\n")

    async def read_message(self):
        while b"\n" not in self.buffer:
            self.buffer += await self.stream.receive_some()
        response, _, self.buffer = self.buffer.partition(b"\n")
        return json.loads(response)

    async def exchange_message(self, message):
        await self.send_message(message)
        return await self.read_message()


@pytest.fixture
async def client():
    client_stream, server_stream = trio.testing.memory_stream_pair()
    async with open_swarm_peer() as peer, background() as nursery:
        nursery.start_soon(server.RpcConnection(peer, server_stream).run)
        yield RpcTestClient(peer, client_stream)


async def test_invalid_messages_are_rejected_and_connection_stays_open(client):
    for message, code in [
        (b"{", -32700),
        (b'"\xff"', -32700),
        (b"[]", -32600),
        (b"[" * 100_000, -32600),
        (make_request("set_name", json.loads("[" * 40 + "]" * 40)), -32600),
        (make_request("set_name", ["x" * server.MAX_MESSAGE_BYTES]), -32600),
        ([make_request("name")] * (server.MAX_CALLS + 1), -32600),
        (make_request("name", jsonrpc="1.0"), -32600),
        (make_request("name", id={}), -32600),
        (make_request("name", "text"), -32600),
        *((make_request(name), -32601) for name in ("_node", "__class__", "events", "name.upper")),
        (make_request("name", [1]), -32602),
        (make_request("set_name", {"self": 1, "name": "x"}), -32602),
        (make_request("set_consent", {"introducer": "no"}), -32602),
        (make_request("set_trusts", [{"x": {"trust": "high"}}]), -32602),
    ]:
        assert (await client.exchange_message(message))["error"]["code"] == code, str(message)[:80]
    assert (await client.exchange_message(make_request("name")))["result"] == "a"


async def test_batch_has_one_response_array_without_notifications(client):
    notification = {"jsonrpc": "2.0", "method": "set_name", "params": ["Ann"]}
    responses = await client.exchange_message([notification, make_request("peer_id", id="x"), 7])
    assert {response["id"]: "result" in response for response in responses} == {
        "x": True,
        None: False,
    }
    assert client.peer.name == "Ann"


async def test_slow_call_does_not_block_others_and_can_be_cancelled(client, monkeypatch):
    monkeypatch.setattr(client.peer, "train", trio.sleep_forever)
    await client.send_message(make_request("train", id="slow"))
    assert (await client.exchange_message(make_request("name")))["result"] == "a"
    await client.send_message({"jsonrpc": "2.0", "method": "rpc.cancel", "params": {"id": "slow"}})
    response = await client.read_message()
    assert (response["id"], response["error"]["code"]) == ("slow", -32001)


def test_every_method_has_result_decoder():
    for method in PEER_METHODS:
        assert callable(methods._get_result_decoder(method))


def test_remote_and_local_clients_return_equal_results(tmp_path):
    path = get_socket_path(tmp_path / "p")

    @asynccontextmanager
    async def open_served_peer():
        async with open_swarm_peer() as peer, serve_socket(peer, path):
            yield peer

    async def main():
        local = await (local_context := open_asyncio(open_served_peer())).__aenter__()
        async with open_remote_client(connect_socket(path)) as remote:
            events = remote.events()
            (friend,) = await remote.friends()
            await remote.set_trusts({friend.peer_id: Trust(0.9)})
            for method, *args in [
                *zip(["friends", "recommend", "consent", "coordinate", "labels", "export"]),
                ("trust", friend.peer_id),
                ("estimate", friend.coordinate),
            ]:
                assert await remote.call(method, *args) == await local.call(method, *args)
            progress_results = []
            query = {"job": "baker"}
            result = await remote.search(
                query, weights=Trust(), on_progress=progress_results.append
            )
            assert (result.matches[0].name, type(progress_results[0])) == ("c", type(result))
            with pytest.raises(InvalidInputError, match="name must have"):
                await remote.set_name("")
            await remote.remove_friend(friend.peer_id)
            while await anext(events) != FriendRemoved(friend.peer_id):
                pass
            await local_context.__aexit__(None, None, None)
            async for _ in events:
                pass
            with pytest.raises(ClosedError):
                await remote.name()

    asyncio.run(asyncio.wait_for(main(), 60))


@pytest.mark.parametrize("directory", ["short", "long" * 40])
def test_second_client_connects_to_first_clients_peer(tmp_path, directory, monkeypatch):
    monkeypatch.setenv("COMMONFINDER_LISTEN", "/ip4/127.0.0.1/tcp/0")
    source = ProfileSource(tmp_path / directory / "p")

    async def main():
        async with source.open("secret", "Ann") as first:
            assert stat.S_IMODE(get_socket_path(source.path).stat().st_mode) == 0o600
            async with source.open(None) as second:
                assert not await second.online()
                await source.connect_peer(second)
            assert await first.addresses() == (await first.preferences())["listen"]
        assert not await source.is_running()
        assert not get_socket_path(source.path).exists()
        with pytest.raises(WrongPassphraseError):
            async with source.open(None):
                pass

    asyncio.run(main())


async def test_only_stale_socket_is_replaced(client, tmp_path):
    path = get_socket_path(tmp_path / "p")
    path.parent.mkdir(0o700, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as stale_socket:
        stale_socket.bind(str(path))
    async with serve_socket(client.peer, path):
        with pytest.raises(SocketError, match="another program"):
            async with serve_socket(client.peer, path):
                pass
    (tmp_path / "f").write_text("mine")
    with pytest.raises(SocketError, match="not a socket"):
        async with serve_socket(client.peer, tmp_path / "f"):
            pass
    assert (tmp_path / "f").read_text() == "mine"


async def test_unknown_field_is_rejected_at_every_depth_and_changes_nothing(client):
    friend_id, trust = client.peer.friends()[0].peer_id, Trust(0.9, 0.8, 0.7)
    await client.peer.set_trusts({friend_id: trust})
    for request, expected_code, expected_text in [
        (make_request("set_trusts", [{friend_id: {"trsut": 1}}]), -32602, "unknown field 'trsut'"),
        (
            make_request("set_trusts", [{friend_id: {"trust": 1, "x": 1}}]),
            -32602,
            "unknown field 'x'",
        ),
        (make_request("set_trusts", [{friend_id: {"trust": {"x": 1}}}]), -32602, "got `object`"),
        (make_request("set_trust", {"peer_id": friend_id, "trsut": 1}), -32602, "trsut"),
        (
            make_request("search", {"query": {"a": "b"}, "weights": {"rol": 1}}),
            -32602,
            "field 'rol'",
        ),
        (
            make_request("search", {"query": {"a": "b"}, "on_progress": {"x": 1}}),
            -32602,
            "on_progress",
        ),
        (make_request("search", {"query": {"a": {"x": "b"}}}), -32602, "dict"),
        (make_request("name", {"x": 1}), -32602, "'x'"),
        (make_request("rpc.methods", {"x": 1}), -32602, "'x'"),
        (make_request("rpc.subscribe", {"x": 1}), -32602, "'x'"),
        (make_request("rpc.unsubscribe", [1]), -32602, "too many"),
        (make_request("rpc.cancel", {"id": 7, "x": 1}), -32602, "'x'"),
        (make_request("recommend", parms={"limit": 1}), -32600, "unknown field 'parms'"),
    ]:
        error = (await client.exchange_message(request))["error"]
        assert error["code"] == expected_code, request
        assert expected_text in error["message"]
    request = make_request("set_friends", [{friend_id: {"addresses": []}}])
    report = (await client.exchange_message(request))["result"]
    assert "dict" in report["skipped"][friend_id]
    assert friend_id not in report["removed"]
    assert client.peer.trust(friend_id) == trust
