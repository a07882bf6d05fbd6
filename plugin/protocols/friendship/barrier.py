"""Ping and pong, which tell a peer that a friend has sent everything that is due."""

from collections import deque
from collections.abc import Collection

from ...state.records import State
from ...wire.friendship import Ping, Pong
from ..context import Component, Context
from ..notifications import LinkClosed
from ..scheduler import Future, PendingReplies

_MAX_PENDING_PINGS = 256


class SyncBarrier(Component):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._serial = 0
        self._barrier_message_count = 0
        self._pending_serials: dict[str, deque[int]] = {}
        self._pongs: PendingReplies[Pong] = PendingReplies(context.scheduler)

    @property
    def update_count(self) -> int:
        """The number of messages received so far, other than pings and pongs."""
        return self._context.received_count - self._barrier_message_count

    def send_pings(self, peer_ids: Collection[str], timeout: float) -> Future[dict[str, Pong]]:
        self._serial += 1
        for peer_id in peer_ids:
            self._context.send(peer_id, Ping(self._serial))
        return self._pongs.collect(peer_ids, self._serial, timeout)

    def handle_link_closed(self, event: LinkClosed) -> None:
        self._pending_serials.pop(event.peer_id, None)
        self._pongs.remove_peer(event.peer_id)

    def flush_updates(self) -> None:
        if not self._context.is_flush_scheduled:
            for peer_id, serials in self._pending_serials.items():
                for serial in serials:
                    self._context.send(peer_id, Pong(serial))
            self._pending_serials.clear()
        elif self._pending_serials:
            self._context.schedule_flush(immediately=True)

    def handle_ping(self, peer_id: str, message: Ping) -> None:
        self._barrier_message_count += 1
        if (contact := self._profile.contacts.get(peer_id)) and contact.state is State.FRIENDS:
            serials = self._pending_serials.setdefault(peer_id, deque(maxlen=_MAX_PENDING_PINGS))
            serials.append(message.serial)
            self._context.schedule_flush(immediately=True)
        else:
            self._context.send(peer_id, Pong(message.serial))

    def handle_pong(self, peer_id: str, message: Pong) -> None:
        self._barrier_message_count += 1
        self._pongs.resolve(peer_id, message, message.serial)
