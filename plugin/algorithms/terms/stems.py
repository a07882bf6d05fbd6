"""Stemming without a language tag, since the searcher and the candidate cannot agree on one.

Only inflection is removed. Snowball's English stemmer also removes derivation, which merges
"engineer" with "engine" and separates the plurals of other languages from their singulars, so it is
applied only to short words.
"""

import regex
import Stemmer

MAX_UNSTEMMED_LENGTH = 3
# A stem of 5 letters keeps "Maria" distinct from "Mario".
MIN_STEM_LENGTH = 5

# Each rule is a pattern and its replacement. They apply in order.
_REWRITE_RULES = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=..[^s])s$", ""),
        (r"(?<=wi|kni)ve$", "fe"),  # midwives
        (r"(?<=(?:wo|fire|sales|police|fisher|business|crafts|chair))men$", "man"),
        (r"^children$", "child"),
        (r"(?<=..)(?<!e)aux$", "al"),  # chevaux
        (r"(?<=eau|eu)x$", ""),  # jeux
        (r"(?<=....)(?:oe|ae)$", "ao"),  # cirurgiões
        (r"(?<=....)ai$", "al"),  # animais
        (r"(?<=..tri)z$", "ce"),  # actriz
        (r"(?<=.{6})ing$", ""),  # engineering
    ]
]
# ASCII spellings of ä, å, ö, ø and ü, as in "Muenchen".
_UMLAUT_DIGRAPH = regex.compile(r"(?<=a)[ae](?=..)|(?<=[ou])e(?=...)")
# Endings of number, gender and case. The lookbehind keeps "Andersen" distinct from "Anders".
_INFLECTION = regex.compile(
    rf"(?<=.{{{MIN_STEM_LENGTH}}})(?:(?<=er|t)inn?|(?<![^t]s)en|l[ae]r|[aeiouys])$"
)
_HEBREW_ENDING = regex.compile("(?<=...)(?:ים|ות|ה|ת)$")
_KOREAN_PARTICLES = regex.compile("(?<=..)들?(?:에서|의|에|을|를|는)?$")


def stem_word(word: str) -> str:
    """Return the stem of a lowercase ASCII `word`. Codes and abbreviations are unchanged."""
    if len(word) <= MAX_UNSTEMMED_LENGTH or not word.isalpha():
        return word
    for pattern, replacement in _REWRITE_RULES:
        word = pattern.sub(replacement, word)
    if len(word) > MIN_STEM_LENGTH:
        word = _UMLAUT_DIGRAPH.sub("", word)
    if word.endswith("ing"):
        word = _apply_snowball(word, "english")
    while match := _INFLECTION.search(word):
        word = word[: match.start()]
    return _apply_snowball(word, "english") if len(word) <= MIN_STEM_LENGTH else word


def remove_script_affixes(word: str) -> str:
    """Remove the Arabic, Hebrew and Korean affixes that transliteration would make ambiguous."""
    if word.isascii():
        return word
    if regex.match(r"\p{Arabic}", word):
        return _apply_snowball(word, "arabic") or word
    return _KOREAN_PARTICLES.sub("", _HEBREW_ENDING.sub("", word))


def _apply_snowball(word: str, language: str) -> str:
    # A stemmer is not thread-safe, so each call constructs one, without a cache.
    return str(Stemmer.Stemmer(language, 0).stemWord(word))
