"""Text sanitization and folding. Separate from the plugin, which is slow for commands to import."""

import re
import unicodedata

# Control characters, line separators, bidirectional overrides and isolates, lone surrogates.
_UNSAFE_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Replace each character that can control a terminal or reorder a line with U+FFFD."""
    return _UNSAFE_CHARACTER.sub("\ufffd", text)


def fold_text(text: str) -> str:
    """Transliterate `text` to lowercase ASCII with single spaces, for approximate matching.

    Folding is lossy: distinct names can have equal results, and a result can be empty.
    """
    if not text.isascii():
        from anyascii import anyascii  # Deferred: every command imports this module.

        normalized = unicodedata.normalize("NFKC", text).casefold()
        # anyascii maps some invisible format characters, such as tags, to visible ones.
        text = anyascii("".join(char for char in normalized if unicodedata.category(char) != "Cf"))
    return " ".join(text.lower().split())


def normalize_attribute(text: str) -> str:
    """Return an attribute key or value as a peer stores it: case-folded NFKC with single spaces."""
    # Case folding can denormalize text, so normalize before and after it.
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return " ".join(folded.split())
