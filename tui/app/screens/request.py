"""The dialog that sends a friend request."""

from textual.app import ComposeResult

from commonfinder.plugin import MAX_NOTE_LENGTH

from ..session import Session, Undo
from ..widgets.toggle import Toggle
from .dialog import PRIVATE_LABEL, Field, FormDialog


class RequestDialog(FormDialog):
    def __init__(self, session: Session, peer_id: str, name: str) -> None:
        async def send_request(note: str) -> None:
            private = self.query_one(Toggle).value or None
            change = session.client.request_friend(peer_id, note.strip(), private=private)
            await session.commit_change(change)
            is_friend = any(friend.peer_id == peer_id for friend in session.view.friends)
            undo = None if is_friend else Undo(session.withdraw_request, peer_id)
            session.notify_success(f"Asked {name} to be friends. Press 3 to follow it", undo)

        super().__init__(
            f"Ask {name} to be friends",
            "It travels through the friends between you, who cannot read it, and waits for anyone"
            " who is offline.",
            [Field("A note, if you like", placeholder="We met at…", max_length=MAX_NOTE_LENGTH)],
            send_request,
            "Send",
        )

    def compose_body(self) -> ComposeResult:
        yield from super().compose_body()
        yield Toggle(PRIVATE_LABEL, False)
