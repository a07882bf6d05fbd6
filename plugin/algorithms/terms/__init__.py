"""Conversion of queries and profiles to the tokens of a private set intersection."""

from .tokens import (
    MAX_PROFILE_TOKENS,
    MAX_QUERY_TOKENS,
    Attributes,
    ParsedQuery,
    QueryTerm,
    build_profile_tokens,
    get_matched_terms,
    list_tokens,
    parse_query,
)
from .words import matches_name_prefix

__all__ = [
    "MAX_PROFILE_TOKENS",
    "MAX_QUERY_TOKENS",
    "Attributes",
    "ParsedQuery",
    "QueryTerm",
    "build_profile_tokens",
    "get_matched_terms",
    "list_tokens",
    "matches_name_prefix",
    "parse_query",
]
