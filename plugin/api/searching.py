"""Validates a search's arguments, and waits for its results."""

import re
from collections.abc import Callable, Iterable
from inspect import isawaitable

import trio

from commonfinder.text import plain

from ..algorithms.waves import MAX_BUDGET, STRATEGIES, Strategy
from ..arguments import require_choice, require_count, require_type
from ..core.engine import Engine
from ..errors import InvalidInputError
from ..models import Found, Match, Trust
from ..protocols.search.search_job import Search
from ..protocols.search.search_profile import group_attributes
from ..runtime.driver import Driver
from ..state.search_records import SearchOptions
from ..wire.search import MAX_HOPS
from .attributes import MAX_QUERY_LENGTH, Attributes, clean_attributes, clean_text
from .validation import convert_weights

DEFAULT_WAIT_SECONDS = 30
_MAX_LIMIT = 100
_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")  # pasted text often has them


def validate_query(query: str | Attributes) -> str | dict[str, list[str]]:
    if isinstance(query, str):
        return plain(_DIRECTION_MARKS.sub("", clean_text(query, "query", MAX_QUERY_LENGTH)))
    if not (pairs := clean_attributes(query, "query")):
        raise InvalidInputError("query must have at least one attribute")
    return group_attributes(pairs)


def validate_options(
    limit: int,
    strategy: Strategy,
    budget: int | None,
    max_hops: int,
    weights: Trust | Iterable[float],
) -> SearchOptions:
    require_count("limit", limit, 0, _MAX_LIMIT)
    require_choice("strategy", strategy, STRATEGIES)
    require_count("budget", 0 if budget is None else budget, 0, MAX_BUDGET)
    require_count("max_hops", max_hops, 1, MAX_HOPS)
    checked_budget = None if budget is None else int(budget)
    return SearchOptions(
        int(limit), strategy, checked_budget, int(max_hops), convert_weights(weights)
    )


async def wait_for_search(
    driver: Driver,
    search: Search,
    *,
    is_until_finished: bool,
    on_progress: Callable[[Found], object] | None,
) -> None:
    """Wait until `search` finishes, or else until the people who are online have answered."""
    components = driver.engine.components

    def is_done() -> bool:
        return (
            search.job.is_finished if is_until_finished else components.searcher.is_settled(search)
        )

    def get_counts() -> tuple[int, int]:
        return search.job.answer_count, sum(bool(each.progress) for each in search.job.expansions)

    def has_news() -> bool:
        return is_done() or bool(on_progress and get_counts() != reported_counts)

    while True:
        was_done, reported_counts = is_done(), get_counts()
        if on_progress and isawaitable(
            result := on_progress(components.search_results.build_result(search))
        ):
            await result
        if was_done:
            return
        await driver.wait_until(has_news)


def parse_match_id(engine: Engine, match_id: str) -> tuple[Search, int]:
    require_type("match_id", match_id, str)
    search_id, _, number = match_id.partition("-")
    search = engine.components.searcher.searches.get(search_id)
    index = int(number) if number.isdecimal() and len(number) < 9 else -1
    if (
        not search
        or not 0 <= index < len(search.job.nodes)
        or not search.job.nodes[index].similarity
    ):
        raise InvalidInputError("no match has that id: its search may have expired")
    return search, index


def find_named_match(engine: Engine, search: Search, index: int) -> Match | None:
    components = engine.components
    names = components.match_names
    card = names.find_card(search, index, names.get_unopenable_tags())
    if search.job.nodes[index].path and (card is None or names.is_hidden(card)):
        return None
    return components.search_results.build_match(search, index, card)


def request_name(engine: Engine, search: Search, index: int) -> None:
    """Ask a friend for the match's card where that suffices, and otherwise the match itself."""
    components, job = engine.components, search.job
    names = components.match_names
    unopenable_tags = names.get_unopenable_tags()
    if not job.nodes[index].path or job.nodes[index].tag in names.get_excluded_tags():
        return
    if names.find_card(search, index, unopenable_tags) or names.find_lister(
        search, index, unopenable_tags
    ):
        if index not in job.pinned_indices:
            job.pinned_indices.append(index)
            components.searcher.save_search(search)
    else:
        components.reveals.send_request(search, index)


async def wait_for_name(
    driver: Driver, search: Search, index: int, deadline: float
) -> Match | None:
    engine = driver.engine
    first_hop = search.job.nodes[index].first_hop
    names = engine.components.match_names

    def is_listed() -> bool:
        return bool(names.find_lister(search, index, names.get_unopenable_tags()))

    with trio.move_on_after(deadline if engine.components.search_queue.is_live(first_hop) else 0):
        await driver.wait_until(lambda: not is_listed() or find_named_match(engine, search, index))
        request_name(engine, search, index)  # the friend may have reported a threshold
        driver.commit()
        await driver.wait_until(lambda: find_named_match(engine, search, index))
    return find_named_match(engine, search, index)
