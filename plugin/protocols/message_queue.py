"""A stored queue of messages for each friend, delivered as one topic."""

from collections.abc import Callable, Iterator

import msgspec

from ..crypto import tags
from ..crypto.hashing import compute_fingerprint
from ..delivery.publications import Publication, publish_members
from ..state.records import QueuedMessage
from ..state.table import Table
from ..wire.fields import MAX_BATCH_MESSAGES, Message
from .context import Context
from .notifications import TopicAcknowledged

_MAX_BATCH_BYTES = 1 << 20  # a quarter of a payload


def _compute_id(message: object) -> int:
    return int.from_bytes(compute_fingerprint(msgspec.msgpack.encode(message)))


class MessageQueue[Item]:
    """A message stays queued until its recipient acknowledges a batch that contains it."""

    def __init__(
        self,
        context: Context,
        batch_type: type[Message],
        table: Table[QueuedMessage[Item]],
        received_ids: Table[list[int]],
        batch_size: int = MAX_BATCH_MESSAGES,
    ) -> None:
        self._context = context
        self._batch_type = batch_type
        self._batch_size = batch_size
        self._table = table
        self._received_ids = received_ids
        self._keys: dict[str, dict[int, str]] = {}
        """By recipient and message id, oldest first."""
        for key, queued in sorted(table.items(), key=lambda pair: pair[1].position):
            self._keys.setdefault(queued.recipient_id, {})[_compute_id(queued.message)] = key
        self._position = max((queued.position for queued in table.values()), default=0)

    def __iter__(self) -> Iterator[QueuedMessage[Item]]:
        return iter(self._table.values())

    def count_messages(self, recipient_id: str) -> int:
        return len(self._keys.get(recipient_id, ()))

    def enqueue(self, recipient_id: str, message: Item) -> None:
        message_id, self._position = _compute_id(message), self._position + 1
        key = self._keys.setdefault(recipient_id, {}).setdefault(
            message_id, f"{recipient_id}{message_id:x}"
        )
        self._table.put(key, QueuedMessage(recipient_id, message, self._position))
        self._context.invalidate(recipient_id, self._batch_type)

    def remove_where(self, predicate: Callable[[QueuedMessage[Item]], object]) -> None:
        for queued in [*filter(predicate, self)]:
            self.remove_message(queued)

    def remove_message(self, queued: QueuedMessage[Item]) -> None:
        self._dequeue(queued.recipient_id, _compute_id(queued.message))

    def forget_friend(self, peer_id: str) -> None:
        for message_id in list(self._keys.get(peer_id, ())):
            self._dequeue(peer_id, message_id)
        self._received_ids.remove(peer_id)

    def invalidate(self, _event: object = None) -> None:
        for recipient_id in self._keys:
            self._context.invalidate(recipient_id, self._batch_type)

    def build_batch(
        self, recipient_id: str, can_send: Callable[[Item], bool]
    ) -> Publication | None:
        members: dict[int, Item] = {}
        byte_count = 0
        for message_id, key in self._keys.get(recipient_id, {}).items():
            if len(members) == self._batch_size or byte_count >= _MAX_BATCH_BYTES:
                break
            if can_send(message := self._table[key].message):
                members[message_id] = message
                byte_count += len(msgspec.msgpack.encode(message))
        if not members:
            return None
        order = {id(message): index for index, message in enumerate(members.values())}
        return publish_members(
            members,
            lambda added: self._batch_type(sorted(added, key=lambda each: order[id(each)])),
        )

    def handle_topic_acknowledged(self, event: TopicAcknowledged) -> None:
        if event.message_type is self._batch_type:
            for message_id in tags.unpack(event.items).tolist():
                self._dequeue(event.peer_id, message_id)

    def process_new(
        self, sender_id: str, messages: list[Item], handle: Callable[[Item], None]
    ) -> None:
        """Call `handle` once for each message, although an unacknowledged batch is repeated."""
        for message in messages:
            received_ids = self._received_ids.get(sender_id, [])
            if (message_id := _compute_id(message)) not in received_ids:
                handle(message)
                self._received_ids.put(
                    sender_id, [*received_ids, message_id][-2 * self._batch_size :]
                )

    def _dequeue(self, recipient_id: str, message_id: int) -> None:
        if key := self._keys.get(recipient_id, {}).pop(message_id, None):
            self._table.remove(key)
            self._context.invalidate(recipient_id, self._batch_type)
            if not self._keys[recipient_id]:
                del self._keys[recipient_id]
