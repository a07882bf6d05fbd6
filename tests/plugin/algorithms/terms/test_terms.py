# ruff: noqa: RUF001
"""Tokenization of queries and profiles."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commonfinder.plugin.algorithms.terms import (
    MAX_PROFILE_TOKENS,
    MAX_QUERY_TOKENS,
    build_profile_tokens,
    get_matched_terms,
    list_tokens,
    matches_name_prefix,
    parse_query,
)
from commonfinder.text import normalize_attribute


def match_profile(query, attributes, name=""):
    parsed = parse_query(query)
    return get_matched_terms(parsed, build_profile_tokens(name, attributes, is_text=parsed.is_text))


def test_matched_terms_are_shown_as_typed():
    cardiologist = {"job": ["cardiologist"], "city": ["oslo"]}
    baker = {"job": ["baker"], "city": ["oslo"]}
    query = {"Job": ["Cardiologists"], "city": ["Oslo"]}
    assert match_profile(query, cardiologist) == ["Job=Cardiologists", "city=Oslo"]
    assert match_profile(query, baker) == ["city=Oslo"]
    assert match_profile("Cardiologists in OSLO!", cardiologist) == ["Cardiologists", "OSLO"]


def test_mapping_value_requires_all_its_words_under_its_key():
    profile = {"job": ["Software Engineer"], "city": ["New York"]}
    assert match_profile("job=engineer", profile) == ["job=engineer"]
    assert match_profile("job=civil engineer, city=New Delhi, home=New York", profile) == []


def test_name_matches_text_and_the_name_key_only():
    assert match_profile("nguyen", {}, "An Nguyễn") == ["nguyen"]
    assert match_profile("nguy", {}, "An Nguyễn") == []
    assert match_profile("Name=An Nguyen, job=Nguyen", {}, "An Nguyễn") == ["Name=An Nguyen"]
    assert match_profile("name=An Nguyen", {}, "Binh Nguyễn") == []
    assert build_profile_tokens("", {}, is_text=True) == []


def test_distinct_codes_match_only_themselves():
    codes = [str(number) for number in range(-3, 130)]
    codes += [
        "2008",
        "2008s",
        "007",
        "1.5",
        "15.0",
        "1,5",
        "5.1",
        "1-2",
        "2-1",
        "1/2",
        ".5",
        "1e5",
        "a1",
        "b-1",
        "a-2",
        "1-a",
        "12a",
        "12s",
    ]
    codes += [
        "a",
        "a+",
        "a-",
        "ab",
        "ab-",
        "c",
        "c++",
        "c#",
        "f#",
        "no",
        "in",
        "is",
        "us",
        "de",
        "m",
        "f",
        "?",
        "-",
        "??",
    ]
    codes += ["a 99", "b 99"]
    queries = {code: parse_query({"dorm": [code]}) for code in codes}
    for code in codes:
        tokens = build_profile_tokens("", {"dorm": [code]}, is_text=False)
        matches = [other for other in codes if get_matched_terms(queries[other], tokens)]
        # A value of several words also matches each of them.
        assert set(matches) - set(code.split()) <= {code}
        assert code in matches


def test_single_word_values_cost_one_token_each():
    profile = {"dorm": ["12"], "major": ["12"], "second_major": ["12"], "year": ["2008"]}
    assert len(list_tokens(parse_query(profile))) == 4
    assert len(build_profile_tokens("", profile, is_text=False)) == 4
    assert match_profile(profile, {"major": ["12"], "year": ["2008"]}) == ["major=12", "year=2008"]


@pytest.mark.parametrize(
    "query",
    [
        "NURSE sao paulo",
        "Paulo, São: nurses?",
        "a nurse who lives in Sa\u0303o\u00a0Paulo",
        "\ufeffnur\u00adse\u200b S\u200dão \u202ePaulo\U000e0041\ufe0f",
        "ｎｕｒｓｅ　“São-Paulo”\r\n",
        "nurse nurses São Paulo",
        "nurse, city=São Paulo",
    ],
)
def test_spelling_variants_have_equal_tokens(query):
    expected_tokens = list_tokens(parse_query("nurse São Paulo"))
    assert sorted(list_tokens(parse_query(query))) == sorted(expected_tokens)


@pytest.mark.parametrize(
    ("text", "mapping"),
    [
        ("job=nurse, city=New York", {"job": ["nurse"], "city": ["New York"]}),
        ("job=nurse city=New York,", {"job": ["nurse"], "city": ["New York"]}),
        ("job = nurse;\ncity = Oslo;", {"job": ["nurse"], "city": ["Oslo"]}),
        ("speaks=nb,speaks=en", {"speaks": ["nb", "en"]}),
        ("job=nurse, home town=Oslo", {"job": ["nurse"], "home town": ["Oslo"]}),
        ("city=Paris, Texas", {"city": ["Paris, Texas"]}),
        ('"motto=a, b c=d", job=cook', {"motto": ["a, b c=d"], "job": ["cook"]}),
    ],
)
def test_key_value_text_equals_its_mapping(text, mapping):
    assert parse_query(text) == parse_query(mapping)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("", "at least one word"),
        (" ?! \u200b", "at least one word"),
        ({}, "at least one word"),
        ({"job": []}, "at least one word"),
        ("job=", "'job=' must have a key and a value"),
        ("=nurse", "'=nurse' must have a key and a value"),
        (" ".join(map(str, range(33))), "at most 32 words .* got 33"),
        ("x" * 4001, "at most 4000 characters, got 4001"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_invalid_query_names_the_cause(query, message):
    with pytest.raises(ValueError, match=message):
        parse_query(query)


def test_query_at_the_token_limit_is_accepted():
    query = " ".join(map(str, range(MAX_QUERY_TOKENS)))
    assert list_tokens(parse_query(query)) == query.split()


@pytest.mark.parametrize("is_text", [True, False])
def test_truncation_keeps_the_name_and_the_start_of_each_value(is_text):
    values = [" ".join(str(100 * row + column) for column in range(20)) for row in range(16)]
    tokens = build_profile_tokens("Kari Nordmann", {"id": values}, is_text=is_text)
    assert len(set(tokens)) == len(tokens) == MAX_PROFILE_TOKENS
    query = "Kari Nordmann 0 1500" if is_text else "name=Kari name=Nordmann id=0 id=1500"
    assert len(get_matched_terms(parse_query(query), tokens)) == 4


@settings(max_examples=100, deadline=None)
@given(st.text(min_size=1, max_size=8).filter(str.isprintable))
def test_any_value_matches_itself(value):
    if build_profile_tokens("", {"key": [value]}, is_text=False):
        assert match_profile({"key": [value]}, {"key": [value]}) == [f"key={value}"]


@pytest.mark.parametrize("value", ["Straße", "İZMİR'DE", "ΟΔΌΣ", "Ǆ-1", "AB-", "U.S.A.", "ᏣᎳᎩ"])
def test_case_folded_profile_matches_the_typed_value(value):
    assert match_profile({"Key": [value]}, {"key": [normalize_attribute(value)]})


@pytest.mark.parametrize(
    ("query", "name", "is_expected"),
    [
        ("nord ka", "Kari Nordmann", True),
        ("ari", "Kari Nordmann", False),
        ("kari o", "Kari Nordmann", False),
        ("", "Kari Nordmann", False),
        ("JOS\u200bE", "José", True),
        ("an", "An Nguyễn", True),
        ("luc", "Jean-Luc", True),
        ("obr", "Sean O’Brien", True),
        ("brien", "Sean O’Brien", True),
        ("iva", "Иван", True),
        ("IŞ", "Işık", True),
        ("太郎", "山田太郎", True),
        ("wang", "王伟", True),
        ("汪", "王伟", False),
        ("민수", "김민수", True),
    ],
)
def test_name_prefix(query, name, is_expected):
    assert matches_name_prefix(query, name) is is_expected


@pytest.mark.parametrize(
    ("query", "value"),
    [("frontend", "Front-End"), ("front end", "Front-End"), ("MSc", "M.Sc."), ("f16", "F-16")],
)
def test_punctuation_inside_a_profile_word_is_optional(query, value):
    assert match_profile(query, {"key": [value]}) == query.split()
