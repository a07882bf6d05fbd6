"""Text folding, display labels and name resolution."""

import sys
import unicodedata

import pytest

from commonfinder.plugin import InvalidInputError, fold_text
from commonfinder.plugin.api.labels import build_labels, resolve_peer_id

FIRST_ID, SECOND_ID = "12D3KooWAnnQx7" + "a" * 38, "12D3KooWBt4xq2" + "b" * 38


def resolve_name(text, *names, exact=False):
    table = dict(zip((FIRST_ID, SECOND_ID), names, strict=False))
    return resolve_peer_id(text, build_labels(table), table, exact=exact)


def test_fold_text_returns_lowercase_ascii_with_single_spaces():
    assert fold_text(" Åse\u00a0 STRAßE\u200b Łódź ") == "ase strasse lodz"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Michał", "Michal"),
        ("Søren", "soren"),
        ("Đức", "Duc"),
        ("O\u2019Dell", "O'Dell"),
        ("Işık", "IŞIK"),  # noqa: RUF001
        ("Weiß", "Weiss"),
        ("Hùng", "Hưng"),
        ("Mary Ann", "Maryann"),
        ("Ελένη", "ελενη"),
        ("李明", "Li Ming"),
        ("सुनील", "सुनिल"),
    ],
)
def test_similar_name_resolves_only_without_exact(name, text):
    assert resolve_name(text, name, "Bob") == FIRST_ID
    with pytest.raises(InvalidInputError, match=f"exact name.*{name}.*AnnQx7"):
        resolve_name(text, name, "Bob", exact=True)


@pytest.mark.parametrize(("name", "text"), [("सुनील", "सोनल"), ("李明", "黎明"), ("ㅇ", "\u200b")])
def test_different_name_does_not_resolve(name, text):
    with pytest.raises(InvalidInputError, match="nobody known"):
        resolve_name(text, name)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    "names",
    [("Hùng", "Hưng"), ("Hung", "Hùng"), ("李明", "黎明"), ("bob", "Bob"), ("Ana", "Ана")],
)
def test_exact_match_has_priority_and_labels_have_id_suffixes(names, exact):
    labels = build_labels({FIRST_ID: names[0], SECOND_ID: names[1]})
    assert list(labels.values()) == [f"{names[0]} (AnnQx7)", f"{names[1]} (Bt4xq2)"]
    for texts in (names, labels.values()):
        assert [resolve_name(text, *names, exact=exact) for text in texts] == list(labels)


@pytest.mark.parametrize(("text", "names"), [("Hung", ("Hùng", "Hưng")), ("Sam", ("Sam", "Sam"))])
def test_equally_close_matches_are_ambiguous(text, names):
    with pytest.raises(InvalidInputError, match="ambiguous"):
        resolve_name(text, *names)


@pytest.mark.parametrize("text", ["RENÉE", "Rene\u0301e", "AnnQx7", FIRST_ID[:14]])
def test_exact_accepts_other_case_decomposed_form_and_short_id(text):
    assert resolve_name(text, "Renée", exact=True) == FIRST_ID


@pytest.mark.parametrize("text", ["Ann", "12D3Koo", "12D3KooW", FIRST_ID[:13]])
def test_exact_rejects_short_id_prefix(text):
    assert resolve_name(text, "Zoe") == FIRST_ID
    with pytest.raises(InvalidInputError, match="exact name or id"):
        resolve_name(text, "Zoe", exact=True)


def test_invisible_character_does_not_hide_duplicate_name():
    characters = map(chr, range(sys.maxunicode + 1))
    format_characters = [char for char in characters if unicodedata.category(char) == "Cf"]
    for char in [*format_characters, *"\u3164\u2800\ufe0f\u034f\U000e0100"]:
        assert build_labels({FIRST_ID: "Al", SECOND_ID: f"A{char}l"})[FIRST_ID] == "Al (AnnQx7)"


def test_only_blank_name_is_replaced_by_id():
    labels = build_labels({FIRST_ID: "\u3164", SECOND_ID: "ㅇ"})
    assert labels == {FIRST_ID: "AnnQx7", SECOND_ID: "ㅇ"}


@pytest.mark.parametrize("exact", [False, True])
def test_first_name_resolves_only_if_unique(exact):
    assert resolve_name("maria", "Maria Lopez", "Mario Lopez", exact=exact) == FIRST_ID
    assert resolve_name("Maria", "Maria Lopez", "Maria", exact=exact) == SECOND_ID
    with pytest.raises(InvalidInputError, match=r"ambiguous: Maria Lopez or María Ruiz"):
        resolve_name("Maria", "Maria Lopez", "María Ruiz", exact=exact)


def test_similar_first_name_resolves_only_without_exact():
    assert resolve_name("Soren", "Søren Holm", "Bob") == FIRST_ID
    with pytest.raises(InvalidInputError, match=r"exact name.*Søren Holm"):
        resolve_name("Soren", "Søren Holm", "Bob", exact=True)
