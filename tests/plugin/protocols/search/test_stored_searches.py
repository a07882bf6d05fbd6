"""A search as a stored job: offline people, restarts, carriers, deadlines and quotas."""

import pytest
import trio
from support.accounts import AccountNetwork
from support.graphs import format_star
from support.mailboxes import advance_clock, disable_links, run_sessions, set_online_users
from support.search import (
    DOCTOR,
    LINE,
    drop_search_messages,
    get_names,
    get_search_messages,
    run_search,
    set_doctors,
)

from commonfinder.plugin import InvalidInputError, SearchUpdated, Settings
from commonfinder.plugin.limits import DAY, HOUR
from commonfinder.plugin.protocols.search import search_queue, searcher
from commonfinder.plugin.wire.search import SearchAnswer, SearchQuery

NO_CARDS = Settings(cards=0, training_interval=None)


async def run_sessions_with_restarts(swarm, round_count):
    """Bring each user online alone, and restart them before and after."""
    for label in list(swarm) * round_count:
        await swarm.restart(label)
        await set_online_users(swarm, label)
        await set_online_users(swarm)
        await advance_clock(swarm, HOUR)


async def test_search_and_reveal_survive_restarts_on_every_hop_through_a_mailbox(swarm_of):
    swarm = await swarm_of("me-r1 r1-r2 r2-doc", mailbox=True, settings=NO_CARDS)
    await set_doctors(swarm, "r2", "doc")
    await set_online_users(swarm)
    search_id = await swarm["me"].start_search(DOCTOR)
    await run_sessions_with_restarts(swarm, 12)
    found = swarm["me"].get_search(search_id)
    (unnamed,) = found.unnamed_matches
    assert (get_names(found.matches), unnamed.hops, found.asked) == (["r2"], 3, 3)
    assert await swarm["me"].reveal_match(unnamed.match_id) is None
    assert swarm["me"].get_search(search_id).unnamed_matches[0].is_requested
    await run_sessions_with_restarts(swarm, 4)
    assert (await swarm["me"].reveal_match(unnamed.match_id)).name == "doc"
    await swarm["me"].request_friend(swarm["doc"].peer_id)
    await run_sessions_with_restarts(swarm, 1)
    assert get_names(swarm["doc"].requests()) == ["me"]


async def test_search_advances_whenever_two_neighbours_are_online_together(swarm_of):
    swarm = await swarm_of("me-r r-doc")
    await set_doctors(swarm, "doc")
    await set_online_users(swarm, "me")
    found = await swarm["me"].search(DOCTOR, max_hops=2)
    assert (found.matches, found.asked, found.awaited, found.is_finished) == ([], 0, 1, False)
    for labels, counts in [("me r", (1, 1)), ("r doc", (1, 1)), ("me r", (2, 0))]:
        await set_online_users(swarm, *labels.split())
        await trio.sleep(60)
        found = swarm["me"].get_search(found.search_id)
        assert (found.asked, found.awaited) == counts
        await set_online_users(swarm)
        for label in swarm:
            await swarm.restart(label)
    assert get_names(found.matches) == ["doc"]


async def test_search_and_reveal_run_over_an_app_channel(nursery, swarm_seed, autojump_clock):
    network = AccountNetwork(nursery, swarm_seed)
    await network.populate("me-r1 r1-r2 r2-doc")
    network.channel.duplication = network.channel.reordering = 0.3
    for account in ("r2", "doc"):
        await network[account].set_consent(searchable=True)
        await network[account].set_attributes(DOCTOR)
    await network.channel.settle()
    search_id = await network["me"].start_search("cardiologists")
    for _ in range(12):
        await network.channel.exchange_envelopes()
        await trio.sleep(5)
        for account in list(network):
            await network.restart(account)
    (unnamed,) = network["me"].get_search(search_id).unnamed_matches
    await network["me"].reveal_match(unnamed.match_id, deadline=0)
    await network.channel.settle()
    found = network["me"].get_search(search_id)
    assert [match.account for match in found.matches] == ["r2", "doc"]
    assert SearchUpdated(search_id) in network.events["me"]


async def test_empty_result_distinguishes_no_match_from_no_answer(swarm_of):
    swarm = await swarm_of(LINE)
    found = await run_search(swarm)
    assert (found.matches, found.asked, found.awaited, found.is_finished) == ([], 4, 0, True)
    swarm["r3"].pause()
    found = await run_search(swarm)
    assert (found.matches, found.asked, found.awaited, found.is_finished) == ([], 2, 1, False)


@pytest.mark.parametrize(("latency", "deadline"), [(0.9, None), (0.9, 600), (20, 600)])
async def test_search_finds_a_match_despite_latency(swarm_of, latency, deadline):
    swarm = await swarm_of(LINE)
    await set_doctors(swarm, "r2", "doc")
    swarm.faults.latency = latency
    found = await swarm["me"].search(DOCTOR, deadline=deadline)
    assert (get_names(found.matches), found.unnamed) == (["r2"], 1)


async def test_deadline_waits_for_an_offline_person(swarm_of, nursery):
    swarm = await swarm_of("me-r r-doc r-late r-never")
    await set_doctors(swarm, "doc", "late", "never")
    await set_online_users(swarm, "me", "r", "doc")

    async def resume_later():
        await trio.sleep(400)
        swarm["late"].resume()

    nursery.start_soon(resume_later)
    start = trio.current_time()
    found = await swarm["me"].search(DOCTOR, deadline=600)
    assert trio.current_time() - start == pytest.approx(600)
    assert (sorted(get_names(found.matches)), found.awaited) == (["doc", "late"], 1)


async def test_offline_friends_do_not_use_the_budget_of_online_ones(swarm_of):
    offline_edges = " ".join(f"me-off{index} off{index}-x{index}" for index in range(12))
    online_edges = " ".join(f"me-on{index} on{index}-doc{index}" for index in range(8))
    swarm = await swarm_of(f"{offline_edges} {online_edges}", record=False)
    await set_doctors(swarm, *(f"doc{index}" for index in range(8)))
    for index in range(12):
        swarm[f"off{index}"].pause()
    assert len((await run_search(swarm, limit=8)).matches) == 8


async def test_54_concurrent_searches_all_find_their_match(swarm_of):
    swarm, results = await swarm_of("a-r b-r " + format_star("r", 6), record=False), []
    for label in swarm:
        await swarm[label].set_attributes({"id": label})
    await swarm.settle()

    async def search_for(label, target):
        results.append(get_names((await swarm[label].search({"id": target})).matches) == [target])

    async with trio.open_nursery() as nursery:
        for target in "012345" * 9:
            nursery.start_soon(search_for, "a", target)
        nursery.start_soon(search_for, "b", "a")
    assert results == [True] * 55


async def test_54_searches_through_a_mailbox_take_no_extra_round_trip(swarm_of, monkeypatch):
    swarm = await swarm_of("me-r r-doc", mailbox=True)
    await set_doctors(swarm, "doc")
    await set_online_users(swarm)
    disable_links(monkeypatch)
    for _ in range(54):
        await swarm["me"].start_search(DOCTOR)
    await run_sessions(swarm, 1, ["me", "r", "doc", "r", "me"])
    assert [get_names(found.matches) for found in swarm["me"].list_searches()] == [["doc"]] * 54


async def test_slow_candidate_delays_a_report_only_briefly(swarm_of):
    swarm = await swarm_of("me-r r-doc r-slow")
    await set_doctors(swarm, "doc")
    drop_search_messages(swarm["slow"], SearchAnswer)
    found = await swarm["me"].search(DOCTOR, deadline=4)
    assert (get_names(found.matches), found.awaited) == (["doc"], 1)


async def test_query_over_the_quota_is_reported_and_spares_other_friends(swarm_of):
    swarm = await swarm_of("me-doc other-doc", settings=Settings(searches_per_day=3))
    await set_doctors(swarm, "doc")
    results = [await run_search(swarm, budget=0) for _ in range(4)]
    assert [(len(each.friends), each.refused) for each in results] == [(1, 0)] * 3 + [(0, 1)]
    await swarm.restart("doc")
    assert (await run_search(swarm, budget=0)).refused == 1
    assert (await run_search(swarm, "other", budget=0)).friends
    await advance_clock(swarm, 9 * HOUR)
    assert (await run_search(swarm, budget=0)).friends


async def test_one_friend_cannot_exhaust_the_quota_of_a_recommender(swarm_of):
    swarm = await swarm_of("greedy-r other-r r-doc", settings=Settings(searches_per_day=8))
    await set_doctors(swarm, "doc")
    results = [await run_search(swarm, "greedy", max_hops=2) for _ in range(8)]
    assert [(len(each.matches), each.refused) for each in results] == [(1, 0)] * 2 + [(0, 1)] * 6
    assert len(get_search_messages(swarm, "doc", SearchQuery)) == 2
    assert (await run_search(swarm, "other")).matches
    assert (await run_search(swarm, "r")).friends


async def test_byte_quota_bounds_storage_and_defers_the_remaining_work(swarm_of, monkeypatch):
    monkeypatch.setattr(search_queue, "_BYTES_PER_QUERY", 2)  # 2,000 bytes a day
    swarm = await swarm_of("me-doc", settings=NO_CARDS)
    for _ in range(8):
        await swarm["me"].start_search(DOCTOR, budget=0)
    await trio.sleep(60)
    assert len(swarm["doc"]._profile.search_visits) == 4
    await advance_clock(swarm, 4 * DAY, 2 * HOUR)
    assert [found.asked for found in swarm["me"].list_searches()] == [1] * 8


async def test_full_queue_for_an_offline_candidate_is_reported(swarm_of, monkeypatch):
    monkeypatch.setattr(search_queue, "_MAX_QUEUED_MESSAGES", 3)
    swarm = await swarm_of("me-r r-doc")
    swarm["doc"].pause()
    results = [await run_search(swarm) for _ in range(5)]
    assert [(each.awaited, each.refused) for each in results] == [(1, 0)] * 3 + [(0, 1)] * 2
    assert len(swarm["r"]._profile.search_messages) == 3


async def test_two_full_queues_do_not_block_each_other(swarm_of, monkeypatch):
    monkeypatch.setattr(search_queue, "_MAX_QUEUED_MESSAGES", 3)
    swarm = await swarm_of("a-b")
    await set_online_users(swarm)
    for label in "ab" * 3:
        await swarm[label].start_search(DOCTOR, budget=0)
    await set_online_users(swarm, "a", "b")
    await trio.sleep(60)
    assert [found.asked for label in "ab" for found in swarm[label].list_searches()] == [1] * 6


async def test_cancelling_withdraws_unsent_queries_and_keeps_the_results(swarm_of):
    swarm = await swarm_of("me-doc me-late")
    me = swarm["me"]
    await set_doctors(swarm, "doc", "late")
    swarm["late"].pause()
    first, second = await run_search(swarm), await run_search(swarm, query="baker")
    await trio.sleep(1)
    third_id = await me.start_search("nurse")
    await me.cancel_search(first.search_id)
    await me.delete_search(second.search_id)
    await swarm.restart("me")
    swarm["late"].resume()
    await trio.sleep(60)
    latest, cancelled = swarm["me"].list_searches()
    assert (latest.search_id, latest.asked, latest.is_cancelled) == (third_id, 2, False)
    assert (get_names(cancelled.friends), cancelled.is_cancelled) == (["doc"], True)
    assert {each.search_id.hex() for each in get_search_messages(swarm, "late")} == {third_id}
    assert not any(b"baker" in value for *_, value in swarm.snapshot("me"))


async def test_search_expires_and_every_hop_deletes_its_state(swarm_of):
    swarm = await swarm_of("me-r1 r1-r2 r2-doc r1-offline", settings=NO_CARDS)
    await set_doctors(swarm, "doc")
    swarm["offline"].pause()
    found = await run_search(swarm)
    assert await swarm["me"].reveal_match(found.unnamed_matches[0].match_id)
    await advance_clock(swarm, 6 * DAY)
    assert not swarm["me"].get_search(found.search_id).is_finished
    await advance_clock(swarm, 2 * DAY)
    expired = swarm["me"].get_search(found.search_id)
    assert (expired.is_finished, expired.awaited, expired.unreachable) == (True, 0, 1)
    await advance_clock(swarm, 23 * DAY)
    with pytest.raises(InvalidInputError, match="expired"):
        swarm["me"].get_search(found.search_id)
    kinds = {kind for label in swarm for kind, _, _ in swarm.snapshot(label)}
    assert not kinds & {"search", "search-visit", "search-message", "reveal", "route", "matched"}


@pytest.mark.parametrize("remover", ["me", "r"])
async def test_search_stops_awaiting_a_removed_friend(swarm_of, remover):
    swarm = await swarm_of("me-r r-offline")
    swarm["offline"].pause()
    found = await run_search(swarm)
    await swarm[remover].remove_friend(swarm["r" if remover == "me" else "offline"].peer_id)
    await swarm.settle()
    assert not found.is_finished
    assert swarm["me"].get_search(found.search_id).is_finished


async def test_open_searches_are_limited_with_an_error(swarm_of, monkeypatch):
    monkeypatch.setattr(searcher, "MAX_STORED_SEARCHES", 2)
    swarm = await swarm_of("me-offline")
    swarm["offline"].pause()
    first_id, _ = [await swarm["me"].start_search(DOCTOR) for _ in range(2)]
    with pytest.raises(InvalidInputError, match="2 searches are open"):
        await swarm["me"].start_search(DOCTOR)
    await swarm["me"].cancel_search(first_id)
    await swarm["me"].start_search(DOCTOR)
    assert first_id not in [found.search_id for found in swarm["me"].list_searches()]
