"""What each party can learn under the user's consent settings. See docs/privacy.md."""

from commonfinder.plugin import Consent


def describe_visibility(consent: Consent) -> dict[str, str]:
    return {
        "Your friends": _describe_friend_view(consent),
        "Their friends": _describe_second_degree_view(consent),
        "Someone searching": _describe_searcher_view(consent),
        "Strangers": _describe_stranger_view(consent),
        "A mailbox, or your internet provider": (
            "Which devices exchange messages, and when. Never what they say."
        ),
        "Someone who steals this computer": "Nothing in your profile, without your passphrase.",
    }


def _describe_friend_view(consent: Consent) -> str:
    text = "Your name, how to connect to your device, your number of friends, and those you share."
    if consent.introducer:
        text += " Also those of your friends who agreed to be suggested."
    if consent.searchable:
        text += " Which words of their search fit you."
    return text


def _describe_second_degree_view(consent: Consent) -> str:
    if not consent.discoverable:
        return "You are not suggested to them."
    text = "Your name, and which of their friends know you"
    if consent.min_mutual_friends > 1:
        text += f", if you share at least {consent.min_mutual_friends} friends"
    return f"{text}. Not how to connect to your device."


def _describe_searcher_view(consent: Consent) -> str:
    if not consent.searchable:
        text = "No search finds you."
    elif consent.discoverable and consent.min_mutual_friends == 1:
        text = "Which of their words fit you, and your name if they ask."
    else:
        text = "Which of their words fit you. Your name only if you are suggested to them or agree."
    if consent.introducer:
        text += " If you pass a search on: roughly how much you trust the friends you ask."
    return text


def _describe_stranger_view(consent: Consent) -> str:
    if consent.public:
        return "Which of their friends are yours, roughly how many you have, and clues to who."
    return "Only that your device is running CommonFinder."
