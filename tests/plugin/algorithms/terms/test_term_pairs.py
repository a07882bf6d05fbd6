"""Recall and false matches on model-labelled pairs of a profile and a query."""

from pathlib import Path

import pytest

from commonfinder.plugin.algorithms.terms import (
    build_profile_tokens,
    get_matched_terms,
    parse_query,
)
from commonfinder.text import normalize_attribute

DATA_DIRECTORY = Path(__file__).parent / "data"


def is_full_match(query, name, attributes):
    parsed = parse_query(query)
    tokens = build_profile_tokens(name, attributes, is_text=parsed.is_text)
    return len(get_matched_terms(parsed, tokens)) == len(parsed.terms)


def evaluate_pairs(set_name, normalize_text=str):
    """Return the row count, the missed queries and the falsely matched queries."""
    lines = (DATA_DIRECTORY / f"term_pairs_{set_name}.txt").read_text("utf-8").splitlines()
    rows = [line.split(" | ") for line in lines if not line.startswith("#")]
    misses, false_matches = [], []
    for _, name, items, positive_query, negative_query in rows:
        attributes = {}
        for item in normalize_text(items).split("; "):
            key, value = item.split("=")
            attributes.setdefault(key, []).append(value)
        if not is_full_match(positive_query, name, attributes):
            misses.append(positive_query)
        if is_full_match(negative_query, name, attributes):
            false_matches.append(negative_query)
    return len(rows), misses, false_matches


# Format 1 profiles store case-folded attributes.
@pytest.mark.parametrize("normalize_text", [str, normalize_attribute])
def test_tuning_pairs(normalize_text):
    row_count, misses, false_matches = evaluate_pairs("tuning", normalize_text)
    assert row_count == 81
    assert set(misses) <= {"cuochi", "leger"}
    assert set(false_matches) <= {"The The", "July", "Daniel Ruiz", "cirurgia"}


def test_held_out_pairs():
    row_count, misses, false_matches = evaluate_pairs("held_out")
    assert row_count == 40
    assert len(misses) <= 5, misses
    assert len(false_matches) <= 1, false_matches
