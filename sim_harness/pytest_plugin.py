"""The `swarm_of` fixture, for pytest-trio or pytest-asyncio. List it in `pytest_plugins`."""

import random
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import ExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

import pytest
import trio
import trio.testing

from .asyncio_swarm import AsyncioSwarm
from .graphs.graph import Graph
from .scheduling import seeded_scheduling
from .swarm import Swarm, open_swarm

if TYPE_CHECKING:
    from trio_typing import TaskStatus

_SEED_KEY = pytest.StashKey[int]()


def pytest_addoption(parser: pytest.Parser) -> None:
    def parse_seed(text: str) -> str:
        return text if text == "random" else str(int(text))

    parser.addoption(
        "--swarm-seed",
        type=parse_seed,
        help="an integer, or 'random'; the default is derived from each test's name",
    )


def _run_with_mock_clock(test: Callable[[], Awaitable[None]], clock: Any, **options: Any) -> None:
    trio.run(test, clock=clock or trio.testing.MockClock(autojump_threshold=0), **options)


def _is_trio_test(item: pytest.Item) -> bool:
    return item.config.pluginmanager.has_plugin("trio") and not item.get_closest_marker("asyncio")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    # pytest-trio takes a clock only from a test's own arguments, and not from its fixtures'.
    for item in items:
        if "swarm_of" in getattr(item, "fixturenames", ()) and _is_trio_test(item):
            item.add_marker(pytest.mark.trio(run=_run_with_mock_clock), append=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and _SEED_KEY in item.stash:
        seed = item.stash[_SEED_KEY]
        report.sections.append(("swarm", f"Replay this run with --swarm-seed={seed}"))
    return report


@pytest.fixture
def swarm_seed(request: pytest.FixtureRequest) -> Iterator[int]:
    """The seed of keys, faults, and the order in which trio runs tasks."""
    option = request.config.getoption("--swarm-seed") or zlib.crc32(request.node.name.encode())
    seed = random.randrange(1 << 32) if option == "random" else int(option)
    request.node.stash[_SEED_KEY] = seed
    with seeded_scheduling(seed):
        yield seed


@pytest.fixture
def swarm_of(request: pytest.FixtureRequest, swarm_seed: int) -> Any:
    """`await swarm_of("ann-bob bob-cy", **options)` returns a settled, recorded swarm on a virtual
    clock: a `Swarm` under trio, and an `AsyncioSwarm` under asyncio. It also accepts a `Graph`,
    and the options of `open_swarm`."""
    is_trio = _is_trio_test(request.node)
    return request.getfixturevalue("_trio_swarm_factory" if is_trio else "_asyncio_swarm_factory")


@asynccontextmanager
async def _open_settled_swarm(
    graph: Graph | str, seed: int, options: dict[str, Any]
) -> AsyncIterator[Swarm]:
    graph = Graph.from_text(graph) if isinstance(graph, str) else graph
    options = {"seed": seed, "record": True, **options}
    async with open_swarm(graph, **options) as swarm:
        await swarm.settle()
        yield swarm


@pytest.fixture
async def _trio_swarm_factory(
    swarm_seed: int, nursery: trio.Nursery
) -> Callable[..., Awaitable[Swarm]]:
    async def create_swarm(graph: Graph | str, **options: Any) -> Swarm:
        async def run_swarm(task_status: TaskStatus[Swarm]) -> None:
            async with _open_settled_swarm(graph, swarm_seed, options) as swarm:
                task_status.started(swarm)
                await trio.sleep_forever()

        swarm: Swarm = await nursery.start(run_swarm)
        return swarm

    return create_swarm


@pytest.fixture
def _asyncio_swarm_factory(swarm_seed: int) -> Iterator[Callable[..., Awaitable[AsyncioSwarm]]]:
    async def create_swarm(graph: Graph | str, **options: Any) -> AsyncioSwarm:
        swarm = AsyncioSwarm(_open_settled_swarm(graph, swarm_seed, options))
        exit_stack.callback(swarm.close)
        await swarm.wait_until_open()
        return swarm

    with ExitStack() as exit_stack:
        yield create_swarm
