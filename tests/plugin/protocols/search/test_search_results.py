"""What a search finds and how it ranks, with everyone online."""

import random
from itertools import pairwise

import numpy as np
import pytest
import trio
from support.graphs import build_clustered_graph, format_star, parse_graph
from support.messages import ignore_messages
from support.search import (
    DOCTOR,
    LINE,
    count_strangers,
    drop_search_messages,
    get_names,
    get_search_messages,
    run_search,
    set_chain_trust,
    set_doctors,
    set_random_attributes,
)

from commonfinder.plugin import ClosedError, InvalidInputError, Settings, Trust
from commonfinder.plugin.algorithms.trust import Quality, compute_utility
from commonfinder.plugin.wire.search import ExpandRequest, SearchAnswer, SearchQuery, SearchReport
from commonfinder.plugin.wire.suggestions import CardRequest
from commonfinder.sim_harness import load_graph, open_swarm, sample_connected
from commonfinder.sim_harness.baselines.plaintext_search import PlaintextSearch


def get_quality(swarm, label, friend):
    rating = swarm[label].trust(swarm[friend].peer_id)
    return Quality(*(round(1000 * each) for each in (rating.trust, rating.intimacy, rating.role)))


def compute_best_two_hop_matches(swarm, searcher, query, weights):
    """Return {label: (matched terms, utility)} for every friend's friend, without the plugin."""
    friends, best = swarm.graph.friends(searcher), {}
    for friend in friends:
        first = np.array(get_quality(swarm, searcher, friend)) / 1000
        for label in set(swarm.graph.friends(friend)) - {searcher, *friends}:
            second = np.minimum(np.array(get_quality(swarm, friend, label)) // 200, 4) / 5 + 0.1
            parts = first[0] * second[0], first[1] * second[1], (first[2] + second[2]) / 2
            held = swarm[label].attributes
            terms = [f"{key}={value}" for key, value in query.items() if value in held[key]]
            if terms:
                candidate = terms, np.average(parts, weights=weights)
                best[label] = max(best.get(label, candidate), candidate)
    return best


@pytest.mark.parametrize("weights", [(1, 1, 1), (7, 2, 1), (0, 1, 3)])
async def test_every_friends_friend_is_found_on_their_best_chain(swarm_of, weights):
    swarm = await swarm_of(build_clustered_graph(30, 3, sum(weights)), record=False)
    await set_random_attributes(swarm, 1)
    query = {"a": "w", "b": "x", "c": "y"}
    found = await run_search(swarm, "5", query, limit=100, budget=30, max_hops=2, weights=weights)
    expected = compute_best_two_hop_matches(swarm, "5", query, weights)
    assert len(expected) > 5
    assert {match.name: (match.matched_terms, match.utility) for match in found.matches} == {
        label: (terms, pytest.approx(utility, abs=0.002))
        for label, (terms, utility) in expected.items()
    }
    similarities = [match.similarity for match in found.matches]
    assert similarities == sorted(similarities, reverse=True)
    assert all(match.peer_id == swarm[match.name].peer_id for match in found.matches)
    assert (found.unnamed, found.unreachable, found.is_finished) == (0, 0, True)


async def test_both_strategies_agree_with_the_plaintext_search_on_a_school(swarm_of, data):
    graph = sample_connected(load_graph(data / "facebook100/Caltech36.mat"), 50, seed=1)
    swarm, rng, keys = await swarm_of(graph, record=False), random.Random(1), ["dorm", "year"]
    pairs = zip(graph.sources, graph.indices, strict=True)
    qualities = np.array([get_quality(swarm, graph.labels[a], graph.labels[b]) for a, b in pairs])
    targets = [label for label in swarm if graph.attributes(label).keys() >= set(keys)]
    for strategy in ("best-first", "greedy") * 3:
        searcher, target = rng.sample(targets, 2)
        query = {key: graph.attributes(target)[key] for key in keys}
        found = await run_search(swarm, searcher, query, strategy=strategy, budget=2)
        expected = PlaintextSearch(graph, qualities).search(
            graph.index(searcher), graph.index(target), keys, strategy, 2
        )
        assert [(swarm.label(each.first_hop), each.hops) for each in found.recommenders] == [
            (graph.labels[int(each.first_hop)], each.hops) for each in expected.recommenders
        ]
        assert found.asked == expected.reached[-1]
        assert len(found.matches) + found.unnamed == len(expected.non_friends)


async def test_four_hops_over_libp2p_with_a_utility_within_the_grid():
    async with open_swarm(parse_graph(LINE), "libp2p") as swarm:
        await swarm["doc"].set_attributes({" Job": "CARDIOLOGIST", "speaks": ["nb", "en"]})
        query = {"job": "\uff43ardiologist ", "speaks": ["en", "de"]}
        (unnamed,) = (await run_search(swarm, query=query)).unnamed_matches
        match = await swarm["me"].reveal_match(unnamed.match_id)
        assert (match.name, match.similarity, match.hops) == ("doc", 2, 4)
        assert match.first_hop == swarm["r1"].peer_id
        first, *others = (get_quality(swarm, *pair) for pair in pairwise(swarm))

        def compute_bound(shift):
            shifted = [Quality(*(value + shift for value in link)) for link in others]
            return compute_utility([first, *shifted], Quality(1, 1, 1))

        assert compute_bound(-100) <= match.utility <= compute_bound(100)


async def test_trust_decides_between_equal_matches(swarm_of):
    swarm = await swarm_of("me-r r-liked r-doubted")
    await set_doctors(swarm, "liked", "doubted")
    await set_chain_trust(swarm, ["r", "liked"], 0.9)
    await set_chain_trust(swarm, ["r", "doubted"], 0.2)
    await swarm["r"].set_trust(swarm["liked"].peer_id, role=1)
    await swarm.restart("r")
    await swarm.restart("liked")
    assert swarm["r"].trust(swarm["liked"].peer_id) == Trust(0.9, 0.9, 1)
    assert get_names((await run_search(swarm)).matches) == ["liked", "doubted"]


@pytest.mark.parametrize("trusted_chain", ["me good doc", "me good far doc"])
async def test_best_chain_counts_although_another_arrives_first(swarm_of, trusted_chain):
    labels = trusted_chain.split()
    swarm = await swarm_of("me-bad bad-doc " + " ".join(map("-".join, pairwise(labels))))
    me = swarm["me"]
    await set_chain_trust(swarm, ["me", "bad"], 0.05)
    await set_chain_trust(swarm, labels, 1)
    await set_doctors(swarm, "doc")
    swarm["good"].pause()
    found = await run_search(swarm, budget=8, max_hops=len(labels) - 1)
    assert found.matches[0].score < 0.4
    swarm["good"].resume()
    await trio.sleep(60)
    result = me.get_search(found.search_id)
    (match,) = result.matches
    assert (match.first_hop, match.hops) == (swarm["good"].peer_id, len(labels) - 1)
    assert match.score > 0.95
    assert result.unnamed == 0


async def test_text_query_ranks_more_terms_first_and_then_rarer_terms(swarm_of):
    swarm = await swarm_of("me-r r-both r-rare " + format_star("r", 3))
    await swarm["both"].set_attributes({"job": "Cardiologist", "city": "Oslo"})
    await swarm["rare"].set_attributes({"work": "cardiologist"})
    await set_chain_trust(swarm, ["r", "rare"], 0)
    for label in "012":
        await swarm[label].set_attributes({"job": "baker", "city": "OSLO"})
    found = await run_search(swarm, query="Cardiologists in Oslo")
    assert (found.query, found.terms) == ("Cardiologists in Oslo", ["Cardiologists", "Oslo"])
    assert get_names(found.matches[:2]) == ["both", "rare"]
    assert [match.matched_terms for match in found.matches[:3]] == [
        ["Cardiologists", "Oslo"],
        ["Cardiologists"],
        ["Oslo"],
    ]


async def test_name_prefix_finds_friends_and_suggested_people_offline(swarm_of):
    swarm = await swarm_of("me-Marta Marta-Martin Marta-Olga Martin-Marty")
    swarm["me"].pause()
    start = trio.current_time()
    found = await swarm["me"].search("mart")
    assert trio.current_time() == start
    assert (get_names(found.friends), get_names(found.matches)) == (["Marta"], ["Martin"])
    assert (found.asked, found.awaited, found.is_finished) == (0, 1, False)


async def test_whole_name_finds_a_distant_person_only_if_their_name_is_searchable(swarm_of):
    swarm = await swarm_of(LINE)
    await swarm["doc"].set_name("José Álvarez")
    assert count_strangers(await run_search(swarm, query="alvar")) == 0
    (match,) = (await run_search(swarm, query="alvarez jose")).unnamed_matches
    assert (match.similarity, match.hops) == (2, 4)
    await swarm["doc"].set_name_searchable(False)
    assert count_strangers(await run_search(swarm, query="alvarez jose")) == 0


async def test_person_who_was_already_asked_is_shown_and_marked(swarm_of):
    swarm = await swarm_of("me-r r-doc")
    await set_doctors(swarm, "doc")
    (match,) = (await run_search(swarm)).matches
    assert not match.is_requested
    await swarm["me"].request_friend(match.peer_id)
    found = await run_search(swarm)
    assert ([each.is_requested for each in found.matches], found.hidden) == ([True], 0)


async def test_trust_comes_from_a_weighted_graph(data):
    whole = load_graph(data / "trust/out.advogato")
    part = whole.subgraph(whole.labels[:25])
    async with open_swarm(part) as swarm:
        ratings = [(user, *pair) for user in swarm for pair in part.trust(user).items()]
        assert len(ratings) > 20
        for user, friend, value in ratings:
            assert swarm[user].trust(swarm[friend].peer_id).trust == pytest.approx(value)


async def test_hops_and_budget_are_capped(swarm_of):
    swarm = await swarm_of(" ".join(f"{index}-{index + 1}" for index in range(8)))
    await set_doctors(swarm, *swarm)
    for options, max_hops in [({}, 6), ({"max_hops": 3}, 3), ({"budget": 1}, 2)]:
        found = await run_search(swarm, "0", **options)
        hop_counts = sorted(match.hops for match in found.matches + found.unnamed_matches)
        assert hop_counts == list(range(2, max_hops + 1))


async def test_on_progress_receives_results_as_they_arrive(swarm_of):
    swarm, updates = await swarm_of(LINE), []
    await set_doctors(swarm, "r1", "r2", "doc")
    found = await swarm["me"].search(DOCTOR, on_progress=updates.append)
    counts = [count_strangers(each) for each in updates]
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2}
    assert updates[-1] == found


@pytest.mark.parametrize("dropped_type", [SearchAnswer, SearchReport, SearchQuery])
async def test_silent_peer_costs_only_its_branch(swarm_of, dropped_type):
    swarm = await swarm_of("me-slow slow-a me-r r-slow r-b")
    await set_chain_trust(swarm, ["me", "slow"], 1)
    await set_doctors(swarm, "a", "b")
    drop_search_messages(swarm["slow"], dropped_type)
    found = await run_search(swarm)
    assert set(get_names(found.matches)) == ({"a", "b"} if dropped_type is SearchAnswer else {"b"})
    assert found.unreachable == found.awaited == 1


async def test_friend_who_withholds_cards_leaves_the_match_unnamed(swarm_of):
    swarm = await swarm_of("me-r r-doc", settings=Settings(cards=0))
    await set_doctors(swarm, "doc")
    ignore_messages(swarm["r"], CardRequest)
    start = trio.current_time()
    found = await swarm["me"].search(DOCTOR)
    assert (found.matches, found.unnamed) == ([], 1)
    assert trio.current_time() - start < 10


async def test_stalled_branch_does_not_use_the_whole_deadline(swarm_of):
    swarm = await swarm_of("me-slow me-r r-x x-doc " + format_star("slow", 8))
    for label in ("slow", *"01234567"):
        await swarm[label].set_attributes({"city": "Oslo"})
    await swarm["doc"].set_attributes(DOCTOR | {"city": "Oslo"})
    drop_search_messages(swarm["slow"], ExpandRequest)
    found = await run_search(swarm, query=DOCTOR | {"city": "Oslo"})
    assert found.unnamed_matches[0].similarity == 2


async def test_bad_arguments_name_their_cause_and_send_nothing(swarm_of):
    swarm = await swarm_of("me-r x")
    me, friend_id = swarm["me"], swarm["r"].peer_id
    await me.set_attributes({"year": 2008, "Speaks": ("NB", "nb", " e  n")})
    trust_before = me.trust(friend_id)
    for cause, call in [
        ("at least one attribute", lambda: me.search({})),
        ("at least one word", lambda: me.search("\u200b")),
        ("query", lambda: me.search(["cardiologist"])),
        ("at most 16", lambda: me.search({"n": range(17)})),
        ("at most 32", lambda: me.search(" ".join(map(str, range(33))))),
        ("at most 16", lambda: me.set_attributes({"n": range(17)})),
        ("1 to 100", lambda: me.set_attributes({"job": " "})),
        ('"="', lambda: me.set_attributes({"a=b": "c"})),
        ("integer, got NoneType", lambda: me.set_attributes({"job": None})),
        ("best-first, greedy", lambda: me.search(DOCTOR, strategy="dfs")),
        ("three numbers", lambda: me.search(DOCTOR, weights=(1, 2))),
        ("all be 0", lambda: me.search(DOCTOR, weights=(0, 0, 0))),
        ("max_hops", lambda: me.search(DOCTOR, max_hops=7)),
        ("budget", lambda: me.start_search(DOCTOR, budget=65)),
        ("deadline", lambda: me.search(DOCTOR, deadline=-1)),
        ("no search has", lambda: me.cancel_search("unknown")),
        ("no match has", lambda: me.reveal_match("unknown-0")),
        ("intimacy must be a number", lambda: me.set_trust(friend_id, 0.1, float("nan"))),
        ("role must be a number", lambda: me.set_trust(friend_id, role=1.5)),
        ("not a friend", lambda: me.set_trust(swarm["x"].peer_id, 1)),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            await call()
    await swarm.settle()
    assert me.attributes == {"year": ["2008"], "speaks": ["NB", "e n"]}
    assert me.trust(friend_id) == trust_before
    assert me.list_searches() == get_search_messages(swarm, "r") == []


async def test_closing_the_peer_ends_a_search_with_closed_error(swarm_of):
    swarm = await swarm_of(LINE)

    async def restart_searcher(found):
        if found.recommenders:
            await swarm.restart("me")

    with pytest.raises(ClosedError):
        await swarm["me"].search(DOCTOR, on_progress=restart_searcher)


async def test_matches_that_are_not_listed_are_counted(swarm_of):
    swarm = await swarm_of("me-hub " + format_star("hub", 25))
    await set_doctors(swarm, *map(str, range(25)))
    for dismissed_count in (0, 5, 10):
        found = await run_search(swarm)
        assert (len(found.matches), found.hidden) == (5, dismissed_count)
        assert found.unnamed == 20 - dismissed_count
        for match in found.matches:
            await swarm["me"].dismiss(match.peer_id)


async def test_search_just_after_going_online_waits_for_friends_to_be_dialled():
    async with open_swarm(parse_graph("me-r1 r1-doc"), "libp2p") as swarm:
        await set_doctors(swarm, "doc")
        await swarm["me"].add_friend(swarm["r1"].peer_id, swarm["r1"].addresses)
        swarm["me"].pause()
        swarm["me"].resume()
        assert get_names((await swarm["me"].search(DOCTOR)).matches) == ["doc"]


async def test_zero_deadline_returns_before_any_answer(swarm_of):
    swarm = await swarm_of("me-doc")
    assert (await swarm["me"].search(DOCTOR, deadline=0)).asked == 0
