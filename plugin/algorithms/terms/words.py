"""Segmentation of text into words, and of words into tokens."""

import unicodedata
from itertools import pairwise
from typing import NamedTuple

import regex

from commonfinder.text import fold_text, normalize_attribute

from .stems import remove_script_affixes, stem_word
from .stop_words import UNSPACED_STOP_WORDS, is_stop_word

_INVISIBLE_CHARACTER = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\u0640]")
_HAN = r"\p{Han}"
_SOUTHEAST_ASIAN = r"\p{Line_Break=Complex_Context}"
_UNSPACED = rf"{_HAN}\p{{Hiragana}}\p{{Katakana}}ー{_SOUTHEAST_ASIAN}"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_ALPHANUMERIC = rf"[{_LETTER}\p{{N}}]"
_APOSTROPHE_CLASS = r"['`\u2018\u2019\u02bc]"
_CODE_PART = r"(?: \d+ [A-Za-z]{0,3} | [A-Za-z]{1,3} \d* )"
_WORD = regex.compile(
    rf"""
    (?P<unspaced> {_HAN}+ | \p{{Hiragana}}[\p{{Hiragana}}ー]* | \p{{Katakana}}[\p{{Katakana}}ー]*
                | {_SOUTHEAST_ASIAN}+ )
    | (?: {_LETTER}{{1,2}} \. )+ {_LETTER}{{1,2}} (?!{_ALPHANUMERIC})   # U.S.A, Ph.D
    | (?= [A-Za-z_-]{{0,8}} \d ) {_CODE_PART} (?: [-_] {_CODE_PART} )+
      (?! {_ALPHANUMERIC} | [-.,:/_] \d )                            # B-12
    | (?i: ab | [abo] ) - (?!\S)                                     # AB-
    | (?: (?<!\S) [-+.] (?=\d) )?                                    # -1
      {_ALPHANUMERIC}+
      (?: (?: {_APOSTROPHE_CLASS} | (?<=\d) [-.,:/_] (?=\d) ) {_ALPHANUMERIC}+ )*   # O'Brien, 1.5
      (?: \+\+ | [+\#] (?!{_ALPHANUMERIC}) )?                        # C++, C#
    | \p{{Extended_Pictographic}} | \p{{Regional_Indicator}}{{2}}
    """,
    regex.VERBOSE | regex.VERSION1,
)
_HYPHEN = regex.compile(r"[\-\u2010]")
_HYPHENATED_COMPOUND = regex.compile(
    rf"\b{_LETTER}+(?:{_HYPHEN.pattern}{_LETTER}+)+\b", regex.VERSION1
)
_APOSTROPHE = regex.compile(_APOSTROPHE_CLASS)
# Removed from "U.S.A" and "B-12", but not from "1.5", "1-2" or "-1".
_CODE_SEPARATOR = regex.compile(r"(?<=[a-z])[-_.](?=.)|(?<=.)[-_.](?=[a-z])")
# A single hiragana character, or hiragana that directly follow a word.
_JAPANESE_PARTICLE = regex.compile(
    r"\p{Hiragana}(?![\p{Hiragana}ー])|(?<=[\p{L}\p{N}])\p{Hiragana}"
)
# Scripts in which no space separates the family name from the given name.
_UNSPACED_NAME = regex.compile(rf"[{_UNSPACED}\p{{Hangul}}]")
_UNSPACED_STOP_WORD = regex.compile("|".join(UNSPACED_STOP_WORDS))
# An elided article (l'hôpital), an English possessive or a Turkish case suffix (İzmir'de).
_CLITIC = regex.compile(r"^(?:[dl]|dell|all|qu)'(?=...)|'(?:s|m|[dt][ae]n?)$")


class Word(NamedTuple):
    text: str
    tokens: tuple[str, ...]
    is_stop_word: bool


def normalize_text(text: str) -> str:
    """Return `text` in NFKC, without invisible characters."""
    return unicodedata.normalize("NFKC", _INVISIBLE_CHARACTER.sub("", text.replace("\u00b4", "'")))


def fold_word(word: str) -> str:
    """Return `word` in lowercase ASCII, without punctuation that has no meaning."""
    folded = fold_text(word).replace("'", "").replace("`", "")
    return _CODE_SEPARATOR.sub("", folded) or normalize_attribute(word)


def split_words(text: str) -> list[Word]:
    text = normalize_text(text)
    text = _UNSPACED_STOP_WORD.sub(" ", text).strip() or text
    return [
        _build_unspaced_word(match) if match["unspaced"] else _build_spaced_word(match[0])
        for match in _WORD.finditer(text)
    ]


def _build_spaced_word(text: str) -> Word:
    word = _CLITIC.sub("", _APOSTROPHE.sub("'", text.casefold().replace("i\u0307", "i")))
    token = stem_word(fold_word(remove_script_affixes(word)))
    return Word(text, (token,), is_stop_word(word))


def _build_unspaced_word(match: regex.Match[str]) -> Word:
    """The tokens are character bigrams. Transliteration would merge homophones."""
    text = match[0]
    bigrams = tuple(first + second for first, second in pairwise(regex.findall(r"\X", text)))
    is_particle = _JAPANESE_PARTICLE.match(match.string, match.start()) is not None
    return Word(text, bigrams or (text,), is_particle)


def list_alternative_tokens(text: str) -> list[str]:
    """Return a profile's extra tokens: joined compounds ("e-mail") and single Han characters."""
    text = normalize_text(text)
    compounds = _HYPHENATED_COMPOUND.findall(text)
    joined_words = (_build_spaced_word(_HYPHEN.sub("", compound)) for compound in compounds)
    return [word.tokens[0] for word in joined_words] + regex.findall(_HAN, text)


def split_han_compound(word: Word) -> list[Word]:
    """Split a run of 4 or more Han characters, which is usually several words, into bigrams."""
    if len(word.tokens) < 3 or not regex.match(_HAN, word.text):
        return [word]
    # Most words have 2 characters, so only the last bigram of an odd-length run overlaps.
    bigrams = dict.fromkeys([*word.tokens[::2], word.tokens[-1]])
    return [Word(bigram, (bigram,), is_stop_word=False) for bigram in bigrams]


def matches_name_prefix(query: str, name: str) -> bool:
    """Return whether each word of `query` starts a word of `name`. An empty query does not."""
    name = normalize_text(name)
    # "O'Brien" is listed whole and in parts.
    name_words = [
        fold_word(word) for word in _list_words(name) + _list_words(_APOSTROPHE.sub(" ", name))
    ]

    def matches_prefix(prefix: str) -> bool:
        if _UNSPACED_NAME.match(prefix) and prefix in name:
            return True
        if regex.match(_HAN, prefix):  # Transliteration would match homophones.
            return False
        return any(word.startswith(fold_word(prefix)) for word in name_words)

    prefixes = _list_words(normalize_text(query))
    return bool(prefixes) and all(map(matches_prefix, prefixes))


def _list_words(text: str) -> list[str]:
    return [match[0] for match in _WORD.finditer(text)]
