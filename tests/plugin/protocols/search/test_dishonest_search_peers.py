"""A friend who alters a search's messages affects only its own branch."""

import pytest
import trio
from msgspec.structs import replace
from support.graphs import format_star
from support.messages import inject_messages
from support.peers import get_identity
from support.search import (
    DOCTOR,
    LINE,
    get_names,
    get_search_messages,
    rewrite_search_messages,
    run_search,
    set_chain_trust,
    set_doctors,
)

from commonfinder.plugin.wire import search_sealing
from commonfinder.plugin.wire.search import (
    ExpandRequest,
    RevealRequest,
    SearchAnswer,
    SearchBatch,
    SearchQuery,
    SearchReport,
)


def flip_last_bit(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def rewrite_entries(peer, transform):
    """Apply `transform` to each report entry, before `peer` seals it."""
    recommender = peer._components.recommender
    build_entries = recommender._build_entries
    recommender._build_entries = lambda *arguments: [*map(transform, build_entries(*arguments))]


@pytest.mark.parametrize(
    "fault",
    ["altered report", "replayed report", "nested report", "altered answer", "replayed answer"],
)
async def test_altered_or_replayed_result_is_refused(swarm_of, fault):
    swarm = await swarm_of("me-r r-doc me-honest honest-good")
    await set_doctors(swarm, "doc", "good")
    assert sorted(get_names((await run_search(swarm)).matches)) == ["doc", "good"]
    old_report = get_search_messages(swarm, "me", SearchReport, sender="r")[0].sealed
    (old_answer,) = get_search_messages(swarm, "r", SearchAnswer, sender="doc")

    def seal_nested_arrays(message):
        key = swarm["me"]._profile.searches[message.search_id.hex()].query.public_key
        plaintext = b"\x93\x94\x01\x00\x00\x00\x90" + b"\x91" * 60_000 + b"\0"
        return search_sealing._seal(b"report", bytes(32), key, plaintext)

    report_faults = {
        "altered report": lambda message: flip_last_bit(message.sealed),
        "replayed report": lambda _: old_report,
        "nested report": seal_nested_arrays,
    }
    answer_faults = {
        "altered answer": flip_last_bit,
        "replayed answer": lambda _: old_answer.sealed,
    }
    if change := report_faults.get(fault):
        rewrite_search_messages(swarm["r"], SearchReport, lambda m: replace(m, sealed=change(m)))
    else:
        change = answer_faults[fault]
        rewrite_entries(swarm["r"], lambda e: replace(e, sealed_answer=change(e.sealed_answer)))
    found = await run_search(swarm, max_hops=2)
    assert (get_names(found.matches), found.unnamed) == (["good"], 0)
    assert (found.refused, found.is_finished) == (1, True)


async def test_inflated_trust_is_limited_by_the_first_link(swarm_of):
    swarm = await swarm_of("me-liar liar-doc me-honest honest-good")
    await set_chain_trust(swarm, ["me", "liar"], 0.1)
    await set_chain_trust(swarm, ["me", "honest", "good"], 0.6)
    await set_doctors(swarm, "doc", "good")
    rewrite_entries(swarm["liar"], lambda entry: replace(entry, grid_indices=(4, 4, 4)))
    assert get_names((await run_search(swarm)).matches) == ["good", "doc"]


async def test_friend_cannot_rename_a_match_on_a_better_chain(swarm_of):
    swarm = await swarm_of("me-liar me-honest liar-doc honest-doc liar-other")
    await set_chain_trust(swarm, ["me", "liar"], 0)
    await set_doctors(swarm, "doc")
    tags = swarm["me"]._components.cards.get_tags_by_friend(swarm["other"].peer_id)
    false_tag = tags[swarm["liar"].peer_id].to_bytes(8, "little")
    rewrite_entries(swarm["liar"], lambda entry: replace(entry, tag=false_tag))
    swarm["honest"].pause()
    found = await run_search(swarm, max_hops=2)
    assert get_names(found.matches) == ["other"]
    swarm["honest"].resume()
    await trio.sleep(60)
    assert get_names(swarm["me"].get_search(found.search_id).matches) == ["doc"]


async def test_branch_with_many_good_candidates_does_not_take_the_whole_budget(swarm_of):
    swarm = await swarm_of("me-liar me-r r-x x-doc " + format_star("liar", 12))
    for index in range(12):
        await swarm[str(index)].set_attributes({"city": "Oslo"})
    await swarm["doc"].set_attributes(DOCTOR | {"city": "Oslo"})
    found = await run_search(swarm, query=DOCTOR | {"city": "Oslo"}, budget=6)
    assert found.unnamed_matches[0].similarity == 2


@pytest.mark.parametrize("fault", ["altered request", "another user's card"])
async def test_forged_reveal_names_nobody(swarm_of, fault):
    swarm = await swarm_of(LINE + " famous")
    await set_doctors(swarm, "doc")
    (match,) = (await run_search(swarm)).unnamed_matches
    if fault == "altered request":
        rewrite_search_messages(
            swarm["r2"], RevealRequest, lambda m: replace(m, sealed=flip_last_bit(m.sealed))
        )
    else:
        get_identity(swarm["doc"]).card = get_identity(swarm["famous"]).card
    assert await swarm["me"].reveal_match(match.match_id) is None
    assert get_search_messages(swarm, "doc", RevealRequest)


@pytest.mark.parametrize("field", ["public_key", "blinded"])
async def test_point_of_low_order_is_refused_and_closes_no_honest_link(swarm_of, field):
    swarm = await swarm_of("liar-r r-c")
    await run_search(swarm, "liar")
    (query,) = get_search_messages(swarm, "r", SearchQuery, sender="liar")
    query = replace(query, **{field: bytes(len(getattr(query, field)))})
    inject_messages(swarm["liar"], swarm["r"], SearchBatch([query, ExpandRequest(query, 0, 1, ())]))
    await swarm.settle()
    assert get_search_messages(swarm, "liar", SearchAnswer)[-1] == SearchAnswer(
        query.search_id, b""
    )
    assert get_search_messages(swarm, "liar", SearchReport)[-1].search_id == query.search_id
    assert swarm["c"].friends()[0].online
    assert not swarm["r"]._profile.search_messages
