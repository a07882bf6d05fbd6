"""Zachary's karate club, a real graph that NetworkX includes."""

from .graph import Graph


def karate_club() -> Graph:
    """Return Zachary's karate club, with labels "0" to "33"."""
    import networkx

    club = networkx.karate_club_graph()
    links = ((str(a), str(b)) for a, b in club.edges)
    return Graph.from_links(links, map(str, club)).with_name("karate club")
