"""The server must answer any line, and any call with any arguments, without an internal error."""

import json
from typing import Any

import trio
import trio.testing
from mutation import Choices
from seed_swarm import QUERY, SETTINGS, open_seed_swarm, run_with_mock_clock

from commonfinder.plugin import PEER_METHODS
from commonfinder.tui.rpc import methods
from commonfinder.tui.rpc.server import RpcConnection

# These would write to a path, or listen at an address, that the fuzzer chose.
_EXCLUDED_METHODS = {"backup", "connect", "serve_mailbox"}
_METHODS = [
    *sorted(PEER_METHODS - _EXCLUDED_METHODS),
    *["rpc.methods", "rpc.subscribe", "rpc.unsubscribe", "rpc.cancel"],
]
_SCALARS = [None, True, False, 0, 1, -1, 0.5, 10**6, 2**63, 10**30, 1e308, "", "x", "best", "\0"]
_MAX_CALLS = 40


def fuzz_json_rpc(data: bytes) -> None:
    run_with_mock_clock(_run_session, data)


def _generate_value(choices: Choices, ids: list[str], depth: int = 0) -> Any:
    def generate_items() -> list[Any]:
        return [_generate_value(choices, ids, depth + 1) for _ in range(choices.pick_index(4))]

    match choices.pick_index(7 if depth < 3 else 4):
        case 0 | 1:
            return choices.pick(_SCALARS)
        case 2:
            return choices.pick(ids)
        case 3:
            return choices.pick(
                [QUERY, ["/memory/0"], choices.take_bytes(8).decode(errors="ignore")]
            )
        case 4 | 5:
            return generate_items()
        case _:
            return {choices.pick([*ids, "trust", "job", ""]): each for each in generate_items()}


def _generate_call(choices: Choices, ids: list[str]) -> dict[str, Any]:
    method = choices.pick(_METHODS)
    names = methods.get_signature(method).parameters if method in PEER_METHODS else ["id"]
    params = {
        name: choices.pick(ids)
        if name == "peer_id" and choices.pick_index(4)
        else _generate_value(choices, ids)
        for index, name in enumerate(names)
        if not index or choices.pick_index(2)
    }
    return {"jsonrpc": "2.0", "id": f"{method}({params})", "method": method, "params": params}


async def _run_session(data: bytes) -> None:
    async with open_seed_swarm(SETTINGS[0]) as swarm:
        choices, ids = Choices(data), [swarm[label].peer_id for label in swarm]
        calls = [_generate_call(choices, ids) for _ in range(_MAX_CALLS) if choices]
        client_stream, server_stream = trio.testing.memory_stream_pair()
        if not any(text.encode() in data for text in (*_EXCLUDED_METHODS, "\\u")):
            await client_stream.send_all(data + b"\n")
        await client_stream.send_all("\n".join(map(json.dumps, calls)).encode())
        await client_stream.send_eof()
        await RpcConnection(swarm["me"], server_stream).run()
        await server_stream.send_eof()
        lines = b"".join([bytes(chunk) async for chunk in client_stream]).splitlines()
    responses = [each for each in map(json.loads, lines) if isinstance(each, dict)]
    internal_errors = [
        a for a in responses if a.get("error", {}).get("code") == methods.INTERNAL_ERROR
    ]
    assert not internal_errors, internal_errors
    assert {call["id"] for call in calls} <= {each.get("id") for each in responses}
