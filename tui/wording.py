"""The names of figures and settings, and the search status, for the app and the commands."""

from typing import TYPE_CHECKING, NamedTuple

from .formatting import format_count

if TYPE_CHECKING:
    from commonfinder.plugin import Found, Step

MUTUAL_FRIENDS = "Mutual"
"""The column title for `Friend.mutual` and `Suggestion.mutual`. In a sentence: mutual friends."""
REASON = "Why"
THROUGH = "Through"
"""`Suggestion.via`, `Request.via` and `Step.first_hop`."""
MATCHED_TERMS = "Matched"
DISTANCE = "How far"
"""`Step.hops`, as `format_distance` renders it. `score` and `utility` appear only in JSON."""
LAST_SEEN = "Last seen"
DELIVERY_STATUS = "Status"
TRUST = "Trust"
ATTRIBUTES = "Details"
PEER_ID = "Id"
UNNAMED_MATCH = "Someone"
MIN_MUTUAL_FRIENDS = "Mutual friends needed"
MIN_MUTUAL_FRIENDS_QUESTION = "How many friends must someone share with you to see your name?"
NAME_SEARCHABLE_QUESTION = "May searches find you by name too?"


class ConsentQuestion(NamedTuple):
    setting: str
    """The field of `Consent`."""
    question: str
    if_yes: str
    if_no: str


CONSENT_QUESTIONS = (
    ConsentQuestion(
        "discoverable",
        "May your friends suggest you to their friends?",
        "Your friends' friends see your name, and which of their friends know you.",
        "You are suggested to nobody. You still get suggestions.",
    ),
    ConsentQuestion(
        "introducer",
        "Will you introduce your friends to each other?",
        "You count as a mutual friend and pass on requests and searches. Your friends can see"
        " which of your friends agreed to be suggested.",
        "You pass nothing on, and do not count as anyone's mutual friend.",
    ),
    ConsentQuestion(
        "searchable",
        "May searches find you by your name and details, such as your job?",
        "Someone who searches for the right words can find you through friends.",
        "No search finds you. You can still search.",
    ),
    ConsentQuestion(
        "public",
        "May strangers check which friends they share with you?",
        "Anyone who can connect to your device learns which of their friends are yours, roughly"
        " how many you have, and clues to who they are.",
        "Strangers learn nothing. Most people should keep this off.",
    ),
)


def describe_min_mutual_friends(count: int) -> str:
    if count == 1:
        return "One mutual friend is enough to see your name in suggestions and searches."
    return f"Only people who share at least {count} friends with you see your name unasked."


def format_distance(match: Step) -> str:
    return {1: "friend", 2: "friend of a friend"}.get(match.hops, f"{match.hops} steps away")


def format_search_progress(result: Found) -> str:
    """Return the answer counts, as in "12 people answered, waiting for 3"."""
    parts = [f"{format_count(result.asked, 'person', 'people')} answered"]
    if result.awaited:
        parts.append(f"waiting for {result.awaited:,}")
    elif missing_count := result.unreachable - result.refused:
        parts.append(f"{missing_count:,} did not")
    if result.refused:
        parts.append(f"{result.refused:,} could not take part")
    return ", ".join(parts)


def describe_empty_search(result: Found) -> str:
    """Explain a result with no match. It suggests other words only if no answer is missing."""
    if not result.is_finished:
        return "People who are offline answer when they return. The search stays open for a week."
    if result.is_cancelled:
        return "You stopped this search."
    if result.unreachable:
        return "Not everyone could answer, so there may still be a match. Try again later."
    if not result.asked:
        return "There was nobody to ask. A search travels through your friends."
    return "Only people who agreed to be found can match. Other words may find someone."
