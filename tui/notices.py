"""Messages about delivery and the profile's state, for the commands and the app."""

DELIVERY_DESCRIPTIONS = {
    "waiting": "waiting on this device",
    "sent": "on its way",
    "acknowledged": "delivered",
}

ONLINE_HINT = "`commonfinder serve` or the app keeps you online."
PROFILE_SUPERSEDED = "Another copy of this profile went online later, so this one has gone offline."
RECOVERING = (
    "This restored profile sends no change until most of your friends have returned the decisions"
    " that you made after the backup. `commonfinder recover --finish` stops waiting."
)
RECOVERY_FINISHED = "Recovery has finished: this profile sends and receives updates again."


def format_invite_failure(sender_name: str) -> str:
    invite = f"{sender_name}'s invite" if sender_name else "An invite that you entered"
    return f"{invite} was used or cancelled, or had expired. Ask for a new one."


def format_incompatible_peer(label: str) -> str:
    return f"{label} uses protocol version 1. You can exchange updates once they have upgraded."


def format_mailbox_failure(address: str, error: str) -> str:
    return f"Your mailbox {address} failed: {error}"
