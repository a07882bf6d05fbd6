# ruff: noqa: RUF001
"""Stop words, which a query ignores unless it has no other word.

All languages apply at once, so the list omits a word that is a frequent search term in another
language ("it", "go", "art", "war", "ai"). Published lists for single languages contain such words.
"""

import unicodedata

import regex

_WORDS_BY_LANGUAGE = {
    "ar": "في من عن على إلى مع و",
    "de": "der die das den dem ein eine einen und oder aus bei im mit von für nach ich suche",
    "el": "ο η το οι τα και σε στο στη στην στον από",
    "en": "a an the and or of in at on to for from with by near around who that which is are am"
    " i me my any some someone somebody anyone anybody people person find looking named called"
    " lives live living works based likes loves speaks knows plays good please need"
    " want can does working",
    "es": "el la los las un una y o de del en con por para que busco alguien",
    "fr": "le la les un une des du de et ou à au aux en dans pour avec qui je cherche",
    "hi": "में का की के और से",
    "it": "il lo gli di da della dei e che cerco",
    "ko": "사는 있는",
    "nb, da, sv": "og och i på av af fra från med til som en ett",
    "nl": "de het een en van uit voor",
    "pl": "w z na dla",
    "pt": "o a os as um uma do da dos em no na com",
    "ru, uk": "в во и из на с по для у з та ищу",
    "tr": "ve bir ile için",
}

# Particles that separate words in scripts without spaces.
UNSPACED_STOP_WORDS = ("的", "住んでいる", "在住", "ใน", "และ")


def _remove_accents(text: str) -> str:
    # Transliteration would turn the stop words of other scripts into Latin abbreviations.
    return regex.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.casefold()))


_STOP_WORDS = frozenset(_remove_accents(" ".join(_WORDS_BY_LANGUAGE.values())).split())


def is_stop_word(word: str) -> bool:
    return _remove_accents(word) in _STOP_WORDS
