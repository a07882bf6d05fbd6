import numpy as np

from commonfinder.plugin.algorithms import waves
from commonfinder.plugin.algorithms.waves import Reach, SearchNode, SearchState


def build_node(first_hop, path=(), utility=0.5, matched_bits=0):
    return SearchNode(
        first_hop, path, (), utility, similarity=matched_bits.bit_count(), matched_bits=matched_bits
    )


def build_reach(**listed):
    return {key: Reach(np.array(each, np.uint64), 0) for key, each in listed.items()}


def get_terms(bits):
    return [index for index in range(3) if bits >> index & 1]


def build_state(nodes, used_count=0, answer_count=0, has_full_match=False):
    weights = waves.compute_weights(nodes, get_terms)
    return SearchState(nodes, used_count, [], {}, answer_count, has_full_match, weights)


def get_first_hops(nodes):
    return "".join(node.first_hop for node in nodes)


def test_covering_selects_by_new_people_and_by_trust():
    reach = build_reach(a=[1, 2, 3, 4], b=[1, 2, 3], c=[5, 6], d=[7, 8, 9, 10, 11])
    friends = [*map(build_node, "abc"), build_node("d", utility=0)]
    assert get_first_hops(waves.select_covering(friends, reach, [], 4)) == "acd"
    assert get_first_hops(waves.select_covering(friends[1:], reach, ["a"], 1)) == "c"


def test_offline_wave_covers_twice_those_whom_no_online_friend_reaches():
    reach = build_reach(a=[1, 2, 3], b=[1, 2], c=[1], d=[4], e=[4])
    wave = waves.plan_offline_wave([*map(build_node, "abcd")], reach, ["e"], 8)
    assert get_first_hops(wave) == "ab"


def test_deeper_wave_prefers_rare_terms_and_shares_itself_between_branches():
    rare = [build_node("a", (slot,), matched_bits=1) for slot in range(3)]
    common = [build_node("b", (slot,), 0.6, matched_bits=2) for slot in range(20)]
    assert get_first_hops(waves.plan_wave(build_state(common + rare), None)) == "aabb"


def test_default_budget_ends_early_only_with_a_full_match():
    nodes = [build_node("a", (slot,)) for slot in range(30)]

    def get_size(budget=None, **changes):
        return len(waves.plan_wave(build_state(nodes, **changes), budget))

    assert get_size(used_count=4, has_full_match=True) == 4
    assert get_size(used_count=8, has_full_match=True) == 0
    assert get_size(used_count=4, answer_count=400, has_full_match=True) == 0
    assert get_size(10, used_count=8, has_full_match=True) == 2
    assert [get_size(used_count=count) for count in (8, 30, 63, 64)] == [4, 10, 1, 0]


def test_greedy_walk_continues_only_to_a_better_friend_of_the_last_recommender():
    recommender = build_node("a", matched_bits=1)
    equal, better = build_node("a", (0,), matched_bits=1), build_node("a", (1,), matched_bits=3)
    elsewhere = build_node("b", matched_bits=7)
    assert waves.plan_greedy_step([equal, better, elsewhere], [recommender], None) == [better]
    assert waves.plan_greedy_step([equal, elsewhere], [recommender], None) == []
    assert waves.plan_greedy_step([better], [recommender], 1) == []
