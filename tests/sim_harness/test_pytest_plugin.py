import os
import re
import subprocess
import sys

import pytest

REPLAY_TEST = """
import trio, zlib
async def test_trace(swarm_of):
    swarm = await swarm_of("a-b b-c c-d a-c d-e b-e")
    swarm.faults.loss, swarm.faults.jitter = 0.2, 0.1
    await swarm.befriend("a", "e")
    await trio.sleep(200)
    print("TRACE", zlib.crc32(repr([swarm.received(user) for user in swarm]).encode()))
    assert False
"""
ASYNCIO_TESTS = """
import asyncio, threading, pytest, trio
from commonfinder.plugin import AsyncioPeer, InvalidInputError
from commonfinder.sim_harness import GraphError

{marker}
async def test_peers_are_asyncio_proxies(swarm_of):
    swarm = await swarm_of('"ann-marie"-bob bob-cy')
    ann = swarm["ann-marie"]
    assert isinstance(ann, AsyncioPeer)
    assert [swarm.label(each.peer_id) for each in await ann.recommend()] == ["cy"]
    await swarm.run(lambda trio_swarm: trio_swarm.restart("ann-marie"))
    events = ann.events()
    await swarm["cy"].block(await ann.peer_id())
    await swarm.settle()
    assert await asyncio.wait_for(anext(events), 60)
    assert await ann.recommend() == []

{marker}
async def test_clock_advances_only_during_calls(swarm_of):
    swarm = await swarm_of("a-b c")
    get_time = lambda _: trio.current_time()
    start = await swarm.run(get_time)
    await asyncio.sleep(0.1)
    await swarm.sleep(86400)
    assert await swarm.run(get_time) == start + 86400
    await swarm.set_online("c", False)
    await swarm.befriend("a", "c")
    await swarm.run(lambda trio_swarm: setattr(trio_swarm.faults, "latency", 1))
    await swarm["a"].sync()
    assert await swarm.run(get_time) >= start + 86402
    assert await swarm["a"].pending() == [await swarm["c"].peer_id()]

{marker}
async def test_errors_reach_the_test(swarm_of):
    with pytest.raises(InvalidInputError, match="transport"):
        await swarm_of("a-b", transport="x")
    with pytest.raises(GraphError):
        (await swarm_of("a-b"))["x"]

def test_swarms_are_closed():
    for thread in threading.enumerate():
        if thread.name == "commonfinder":
            thread.join(30)
            assert not thread.is_alive()
"""


def run_pytest(directory, source, *options, **environment):
    (directory / "test_example.py").write_text(source)
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "commonfinder.sim_harness.pytest_plugin", *options],
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout


def test_failure_prints_a_seed_that_replays_every_byte(tmp_path):
    def get_seed_and_trace(seed, hash_seed):
        options = "-o", "trio_mode=true", f"--swarm-seed={seed}"
        output = run_pytest(tmp_path, REPLAY_TEST, *options, PYTHONHASHSEED=hash_seed)
        return re.search(r"with --swarm-seed=(\d+)", output)[1], re.search(r"TRACE \d+", output)[0]

    first = get_seed_and_trace("random", "1")
    assert get_seed_and_trace(first[0], "2") == first


@pytest.mark.parametrize(
    ("marker", "options"),
    [("@pytest.mark.asyncio", ["-p", "no:trio"]), ("", ["-o", "asyncio_mode=auto"])],
    ids=["strict mode without pytest-trio", "auto mode with pytest-trio"],
)
def test_fixture_works_under_pytest_asyncio(tmp_path, marker, options):
    output = run_pytest(tmp_path, ASYNCIO_TESTS.format(marker=marker), *options)
    assert re.search(r"=+ 4 passed in", output), output
