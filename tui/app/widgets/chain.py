"""Renders a search result's chain. Only the first hop and the match have known names."""

from textual.content import Content

from ..content import dim_text


def render_chain(first_hop: str, hop_count: int, match_name: str) -> Content:
    intermediaries = [first_hop, *["someone"] * (hop_count - 2)] if hop_count > 1 else []
    return dim_text(" → ".join(["You", *intermediaries, match_name]))
