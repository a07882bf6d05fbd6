"""Records the messages that each peer receives."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from commonfinder.plugin import wire_codec
from commonfinder.transport import MalformedError, Message, Tap


class Received(NamedTuple):
    sender: str
    """The user's label."""
    frame: bytes

    @property
    def message(self) -> Message | None:
        """None if `frame` is malformed."""
        try:
            return wire_codec().decode(self.frame[4:])
        except MalformedError:
            return None


class Recorder:
    """A tap that stores every frame, and forwards it to `next_tap`."""

    def __init__(self, next_tap: Tap | None) -> None:
        self._next_tap = next_tap
        self._frames: defaultdict[str, list[tuple[str, bytes]]] = defaultdict(list)

    def __call__(self, sender: str, receiver: str, frame: bytes) -> None:
        self._frames[receiver].append((sender, frame))
        if self._next_tap is not None:
            self._next_tap(sender, receiver, frame)

    def get_received(self, peer_id: str, get_label: Callable[[str], str]) -> list[Received]:
        return [Received(get_label(sender), frame) for sender, frame in self._frames[peer_id]]
