"""What each party receives and stores in a search, and consent at every hop."""

from itertools import batched

import msgspec
import pytest
import trio
from support.graphs import build_clustered_graph, format_star
from support.mailboxes import set_online_users
from support.search import (
    DOCTOR,
    LINE,
    count_strangers,
    get_names,
    get_search_messages,
    run_search,
    set_chain_trust,
    set_doctors,
    set_random_attributes,
)

from commonfinder.plugin import Settings
from commonfinder.plugin.algorithms import terms
from commonfinder.plugin.crypto import similarity
from commonfinder.plugin.wire import search_sealing
from commonfinder.plugin.wire.search import RevealRequest, SearchAnswer, SearchQuery, SearchReport
from commonfinder.transport import public_key_of

NO_CARDS = Settings(cards=0, training_interval=None)


def get_view(swarm, label):
    """Return every byte that the user has received or stored."""
    frames = [received.frame for received in swarm.received(label)]
    return b"".join(frames + [key.encode() + value for _, key, value in swarm.snapshot(label)])


def has_identity(swarm, label, subject):
    view, peer_id = get_view(swarm, label), swarm[subject].peer_id
    return peer_id.encode() in view or public_key_of(peer_id) in view


def open_entries(swarm, found, searcher="me"):
    """Return each report entry with its answer, as the searcher can open them."""
    key = swarm[searcher]._components.searcher.get_search(found.search_id)._key
    return [
        (entry, search_sealing.open_answer(key, entry.sealed_answer))
        for message in get_search_messages(swarm, searcher, SearchReport)
        if message.search_id.hex() == found.search_id
        for entry in search_sealing.open_report(key, message.sealed).entries
    ]


def get_search_bytes(swarm, found):
    return [
        (label, msgspec.msgpack.encode(message))
        for label in swarm
        for message in get_search_messages(swarm, label)
        if message.search_id.hex() == found.search_id
    ]


async def test_no_match_learns_who_searched_or_for_what(swarm_of):
    swarm = await swarm_of("me-r 0-far " + format_star("r", 8), settings=NO_CARDS)
    strangers = ["far", *map(str, range(8))]
    await set_doctors(swarm, *strangers)
    found = await run_search(swarm, query="Cardiologists in Tromsø", limit=5)
    assert (len(found.matches), found.unnamed) == (5, 4)
    assert has_identity(swarm, "r", "me")
    assert [label for label in strangers if has_identity(swarm, label, "me")] == []
    assert [label for label in swarm if b"roms" in get_view(swarm, label)] == ["me"]


async def test_candidate_receives_and_stores_the_same_whether_or_not_it_matched(swarm_of):
    swarm = await swarm_of("me-r r-doc r-baker", settings=NO_CARDS)
    await swarm["baker"].set_attributes({"job": "baker"})
    await set_doctors(swarm, "doc")
    starts = {label: len(swarm.received(label)) for label in ("doc", "baker")}
    assert get_names((await run_search(swarm, budget=1)).matches) == ["doc"]
    frames = [[each.frame for each in swarm.received(key)[start:]] for key, start in starts.items()]
    assert frames[0] == frames[1] != []
    sizes = [
        [(kind, len(value)) for kind, _, value in swarm.snapshot(label) if kind == "search-visit"]
        for label in starts
    ]
    assert sizes[0] == sizes[1] != []


async def test_equal_queries_have_unrelated_bytes_and_small_queries_have_equal_sizes(swarm_of):
    swarm, views = await swarm_of(LINE), []
    large_profile = DOCTOR | {str(index): "x" * 90 for index in range(14)}
    large_query = DOCTOR | {"1": "x" * 90, "2": "b", "3": "c"}
    for query, attributes in [(DOCTOR, DOCTOR), (DOCTOR, DOCTOR), (large_query, large_profile)]:
        await swarm["doc"].set_attributes(attributes)
        found = await run_search(swarm, query=query)
        assert found.unnamed == 1
        views.append(get_search_bytes(swarm, found))
    windows = [
        {data[start : start + 16] for _, data in view for start in range(len(data) - 16)}
        for view in views[:2]
    ]
    assert not windows[0] & windows[1]
    sizes = [[(label, len(data)) for label, data in view] for view in views]
    assert sizes[0] == sizes[1] == sizes[2]


async def test_dictionary_of_every_token_matches_no_recorded_bytes(swarm_of):
    swarm = await swarm_of(build_clustered_graph(30, 3, 1))
    await set_random_attributes(swarm, 1)
    found = await run_search(swarm, "5", {"a": "x"}, budget=29)
    tokens = terms.build_profile_tokens("", {key: [*"wxyz"] for key in "abc"}, is_text=False)
    points = [similarity._hash_to_curve(token).public_bytes_raw() for token in tokens]
    recorded = b"".join(data for _, data in get_search_bytes(swarm, found))
    assert not any(point[:8] in recorded for point in points)

    # The searcher also opens the answers, and knows its own blinded query.
    query = swarm["5"]._profile.searches[found.search_id].query
    guesses = {similarity._hash_point(point) for point in [*points, query.blinded[:32]]}
    entries = open_entries(swarm, found, "5")
    answers = {each.link_token: each.intersection for _, each in entries if any(each.link_token)}
    held = [bytes(tag) for each in answers.values() for tag in batched(each[128:], 4, strict=True)]
    assert len(answers) > 10
    assert len(set(held)) == len(held)
    assert guesses.isdisjoint(held)


async def test_answers_have_one_size_for_a_repeat_and_for_an_unsearchable_relay(swarm_of):
    swarm = await swarm_of("me-a me-b a-c b-d c-d a-relay")
    await swarm["relay"].set_consent(searchable=False)
    found = await run_search(swarm)
    flags = search_sealing.AnswerFlags
    entries = open_entries(swarm, found)
    assert {each.flags for _, each in entries} == {
        flags.MATCH | flags.RELAY,
        flags.RELAY,
        flags.REPEAT,
    }
    assert len({len(entry.sealed_answer) for entry, _ in entries}) == 1


async def test_only_the_chosen_match_receives_the_searchers_card(swarm_of):
    swarm = await swarm_of(LINE + " r3-other", settings=NO_CARDS)
    await set_doctors(swarm, "doc", "other")
    found = await run_search(swarm)
    assert found.matches == []
    assert not any(has_identity(swarm, "me", label) for label in ("r3", "doc", "other"))
    match = await swarm["me"].reveal_match(found.unnamed_matches[0].match_id)
    assert get_names(swarm["me"].get_search(found.search_id).matches) == [match.name]
    assert not has_identity(swarm, "me", "r3")
    openers = []
    for label in ("r1", "r2", "r3", "doc", "other"):
        (visit,) = swarm[label]._profile.search_visits.values()
        (request,) = get_search_messages(swarm, "r1", RevealRequest)
        keys = map(search_sealing.load_key, visit.private_keys.values())
        if any(search_sealing.open_proof(key, request.sealed) for key in keys):
            openers.append(label)
    assert openers == [match.name]
    bystanders = {"r2", "r3", "doc", "other"} - {match.name}
    assert not any(has_identity(swarm, label, "me") for label in bystanders)
    assert swarm[match.name].requests() == []


@pytest.mark.parametrize("is_blocked_first", [True, False])
async def test_blocked_match_three_hops_away_never_gets_the_card(swarm_of, is_blocked_first):
    swarm = await swarm_of("me-r1 r1-r2 r2-doc", settings=NO_CARDS)
    me = swarm["me"]
    await set_doctors(swarm, "doc")
    if is_blocked_first:
        await me.block(swarm["doc"].peer_id)
    (match,) = (await run_search(swarm)).unnamed_matches
    swarm["r1"].pause()
    assert await me.reveal_match(match.match_id) is None
    if not is_blocked_first:
        await me.block(swarm["doc"].peer_id)
    swarm["r1"].resume()
    await trio.sleep(60)
    assert await me.reveal_match(match.match_id) is None
    assert get_search_messages(swarm, "r2", RevealRequest)
    assert not get_search_messages(swarm, "doc", RevealRequest)
    assert not has_identity(swarm, "doc", "me")


async def test_match_who_blocked_the_searcher_looks_offline(swarm_of):
    views = []
    for has_blocked in (True, False):
        swarm = await swarm_of(LINE)
        await set_doctors(swarm, "doc")
        if has_blocked:
            await swarm["doc"].block(swarm["me"].peer_id)
        found = await run_search(swarm)
        await swarm.set_online("doc", has_blocked)
        start = len(swarm.received("me"))
        assert await swarm["me"].reveal_match(found.unnamed_matches[0].match_id) is None
        views.append((found.asked, found.unreachable, swarm.received("me")[start:]))
    assert views[0] == views[1] == (4, 0, [])


@pytest.mark.parametrize("consent", [{"discoverable": False}, {"min_mutual_friends": 2}])
@pytest.mark.parametrize("decision", ["accept", "decline"])
async def test_match_who_cannot_be_suggested_decides_whether_to_be_named(
    swarm_of, consent, decision
):
    swarm = await swarm_of("me-r r-doc", settings=NO_CARDS)
    me, doc = swarm["me"], swarm["doc"]
    await doc.set_consent(**consent)
    await set_doctors(swarm, "doc")
    found = await run_search(swarm)
    (match,) = found.unnamed_matches
    assert (found.matches, match.hops, match.matched_terms) == ([], 2, ["job=cardiologist"])
    assert not has_identity(swarm, "doc", "me")
    assert await me.reveal_match(match.match_id) is None
    assert get_names(doc.requests()) == ["me"]
    assert not has_identity(swarm, "me", "doc")
    await getattr(doc, decision)(me.peer_id)
    await swarm.settle()
    is_accepted = decision == "accept"
    assert has_identity(swarm, "me", "doc") == is_accepted
    assert get_names(me.get_search(found.search_id).friends) == ["doc"] * is_accepted


async def test_match_whose_threshold_is_met_is_named_by_the_friends_in_between(swarm_of):
    swarm = await swarm_of("me-a me-b a-doc b-doc", settings=NO_CARDS)
    await swarm["doc"].set_consent(min_mutual_friends=2)
    await set_doctors(swarm, "doc")
    assert get_names((await run_search(swarm)).matches) == ["doc"]
    assert not has_identity(swarm, "doc", "me")


async def test_searcher_sees_only_grid_values_whatever_the_edits(swarm_of):
    swarm, seen = await swarm_of("me-r r-doc"), set()
    await set_doctors(swarm, "doc")
    for value in (0.6, 0.63, 0.7, 0.751, 0.799):
        await set_chain_trust(swarm, ["r", "doc"], value)
        found = await run_search(swarm, budget=1)
        ((entry, _),) = open_entries(swarm, found)
        seen.add((entry.grid_indices, found.matches[0].utility))
    assert [grid_indices for grid_indices, _ in seen] == [(3, 3, 3)]


async def test_nothing_links_an_undiscoverable_candidate_across_searches(swarm_of):
    swarm = await swarm_of("me-r " + format_star("r", 12))
    for index in range(12):
        await swarm[str(index)].set_consent(discoverable=False)
        await set_chain_trust(swarm, ["r", str(index)], 0.6 + index / 100)
    await set_doctors(swarm, "0")
    results = [await run_search(swarm, budget=1) for _ in range(6)]
    entries = [pair for found in results for pair in open_entries(swarm, found)]
    assert {(entry.tag, entry.grid_indices) for entry, _ in entries} == {(bytes(8), (3, 3, 3))}
    assert len({answer.link_token for _, answer in entries}) == 6 * 12
    jobs = swarm["me"]._profile.searches.values()
    assert len({node.path for job in jobs for node in job.nodes if node.similarity}) > 1


@pytest.mark.parametrize(
    ("label", "change"),
    [("doc", {"searchable": False})]
    + [(each, {"introducer": False}) for each in ("r1", "r2", "r3")],
)
async def test_consent_holds_at_every_hop(swarm_of, label, change):
    swarm = await swarm_of(LINE)
    for user in swarm:
        await swarm[user].set_consent(discoverable=False, searchable=user == "doc")
    await set_doctors(swarm, "doc")
    assert count_strangers(await run_search(swarm)) == 1
    await swarm[label].set_consent(**change)
    assert count_strangers(await run_search(swarm)) == 0


@pytest.mark.parametrize("link", LINE.split())
@pytest.mark.parametrize("direction", [1, -1])
async def test_private_friendship_carries_no_search(swarm_of, link, direction):
    swarm = await swarm_of(LINE)
    one, other = link.split("-")[::direction]
    await set_doctors(swarm, "doc")
    await swarm[one].set_private(swarm[other].peer_id)
    assert count_strangers(await run_search(swarm)) == 0
    assert not get_search_messages(swarm, one, sender=other)
    assert not get_search_messages(swarm, other, sender=one)


@pytest.mark.parametrize(("blocker", "blocked"), [("r2", "me"), ("me", "r2")])
async def test_first_recommender_applies_a_block(swarm_of, blocker, blocked):
    swarm = await swarm_of(LINE)
    await swarm[blocker].set_consent(discoverable=False, searchable=False)
    await swarm["me"].set_consent(introducer=False)
    await swarm[blocker].block(swarm[blocked].peer_id)
    await run_search(swarm)
    assert get_search_messages(swarm, "me", SearchReport)
    assert not get_search_messages(swarm, "r2", SearchQuery)


@pytest.mark.parametrize(
    "revoke",
    [
        lambda doc: doc.set_consent(searchable=False),
        lambda doc: doc.set_name_searchable(False),
        lambda doc: doc.set_attributes({}),
    ],
    ids=["searchable", "name", "attributes"],
)
async def test_queued_answer_does_not_outlive_an_opt_out(swarm_of, revoke):
    swarm = await swarm_of("me-doc")
    me, doc = swarm["me"], swarm["doc"]
    await set_doctors(swarm, "doc")
    await set_online_users(swarm)
    search_id = await me.start_search(DOCTOR, budget=0)
    # The link closes after the query has arrived, and before the answer is sent.
    doc._components.candidate.handle_query(
        doc._profile.contacts[me.peer_id], me._profile.searches[search_id].query
    )
    await revoke(doc)
    await set_online_users(swarm, "me", "doc")
    await trio.sleep(60)
    assert [each.sealed for each in get_search_messages(swarm, "me", SearchAnswer)] == [b""]
    assert (me.get_search(search_id).refused, me.get_search(search_id).is_finished) == (1, True)


@pytest.mark.parametrize(
    ("revoke", "expected_counts"),
    [
        (lambda swarm: swarm["doc"].set_nickname(swarm["r"].peer_id, "R"), (1, 1)),
        (lambda swarm: swarm["doc"].set_consent(discoverable=False), (1, 0)),
        (lambda swarm: swarm["doc"].set_consent(searchable=False), (0, 0)),
        (lambda swarm: swarm["doc"].block(swarm["me"].peer_id), (0, 0)),
        (lambda swarm: swarm["doc"].set_private(swarm["r"].peer_id), (0, 0)),
        (lambda swarm: swarm["doc"].remove_friend(swarm["r"].peer_id), (0, 0)),
        (lambda swarm: swarm["r"].set_consent(introducer=False), (0, 0)),
    ],
    ids=["control", "discoverable", "searchable", "block", "private", "remove", "introducer"],
)
async def test_answer_held_by_a_recommender_does_not_outlive_an_opt_out(
    swarm_of, revoke, expected_counts
):
    swarm = await swarm_of("me-r r-doc")
    await set_doctors(swarm, "doc")
    await set_online_users(swarm, "me", "r")
    found = await run_search(swarm, budget=1)
    await set_online_users(swarm, "r", "doc")
    await trio.sleep(60)
    assert get_search_messages(swarm, "r", SearchAnswer, sender="doc")
    await revoke(swarm)
    await swarm.settle()
    await set_online_users(swarm, "me", "r")
    await trio.sleep(60)
    entries = [entry for entry, _ in open_entries(swarm, found)]
    assert (len(entries), sum(any(entry.tag) for entry in entries)) == expected_counts


async def test_queued_query_is_not_forwarded_after_an_opt_out(swarm_of):
    swarm = await swarm_of("me-r r-doc")
    swarm["doc"].pause()
    await run_search(swarm)
    await swarm["r"].set_consent(introducer=False)
    swarm["doc"].resume()
    await trio.sleep(60)
    assert swarm["r"]._profile.search_messages
    assert swarm["doc"].friends()[0].online
    assert not get_search_messages(swarm, "doc")
