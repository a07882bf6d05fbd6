"""The questions that the first run asks and that the settings ask again."""

from .. import wording
from .widgets.choice_list import Choice, Question

_MAX_MUTUAL_FRIENDS = 5


def _build_yes_no_question(text: str, if_yes: str, if_no: str, note: str = "") -> Question:
    return Question(text, [Choice("y", True, "Yes", if_yes), Choice("n", False, "No", if_no)], note)


CONSENT_QUESTIONS = {
    each.setting: _build_yes_no_question(each.question, each.if_yes, each.if_no)
    for each in wording.CONSENT_QUESTIONS
} | {
    "min_mutual_friends": Question(
        wording.MIN_MUTUAL_FRIENDS_QUESTION,
        [
            Choice(str(count), count, "One is enough" if count == 1 else f"At least {count}")
            for count in range(1, _MAX_MUTUAL_FRIENDS + 1)
        ],
        "With a higher number, fewer people find you in suggestions and searches.",
    )
}
"""The question for each field of `Consent`."""

NAME_SEARCHABLE_QUESTION = _build_yes_no_question(
    wording.NAME_SEARCHABLE_QUESTION,
    "Someone who searches for your name can find you through friends.",
    "Searches find you only by your details, such as your job.",
)

_REACHABILITY_CHOICES = (
    Choice("1", "invite", "I have an invite", "Use my friend's mailbox, if the invite offers one."),
    Choice("2", "mailbox", "A mailbox", "I have the address of one. It cannot read my messages."),
    Choice("3", "matrix", "My Matrix account", "It also finds my Matrix contacts who use this."),
    Choice("4", "none", "Nothing", "Messages move only while both of us are online."),
)
REACHABILITY_QUESTION = Question(
    "Where should friends leave messages while you are away?", _REACHABILITY_CHOICES
)
