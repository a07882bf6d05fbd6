"""Recording, injecting, dropping and rewriting the messages of peers in a swarm."""

from commonfinder.plugin import wire_codec
from commonfinder.plugin.wire.suggestions import DigestUpdate


class FrameRecorder(list):
    """A `tap` or `message_tap` that stores each frame as (sender id, receiver id, bytes)."""

    def __call__(self, sender_id, receiver_id, frame):
        self.append((sender_id, receiver_id, frame))

    def get_messages(self, message_type, sender=None, receiver=None):
        return [
            message
            for sender_id, receiver_id, frame in self
            if (sender is None or sender_id == sender.peer_id)
            and (receiver is None or receiver_id == receiver.peer_id)
            and isinstance(message := wire_codec().decode(frame[4:]), message_type)
        ]


def inject_messages(sender, receiver, *messages):
    """Send `messages` on the live link as transient messages, bypassing the sender's protocols."""
    for message in messages:
        sender._context.send(receiver.peer_id, message)
    sender._driver.wake()


def ignore_messages(peer, *message_types):
    """Disable the handlers of `message_types`. Return a function that restores them."""
    handlers = peer._engine.friend_handlers
    original_handlers = dict(handlers)
    handlers.update(dict.fromkeys(message_types, lambda *_: None))
    return lambda: handlers.update(original_handlers)


def rewrite_messages(peer, message_type, transform):
    """Apply `transform` to each `message_type` that `peer` sends, before it is sealed."""
    peer._context.outbox._intercept = lambda _, message: [
        transform(message) if isinstance(message, message_type) else message
    ]


def build_unchecked_message(message_type, *fields):
    """Return a value that encodes like `message_type`, without the validation of `fields`."""
    return [message_type.__struct_config__.tag, *fields]


def build_digest(friend_count, added, *, is_snapshot=False, is_truncated=False):
    return DigestUpdate(friend_count.to_bytes(2), bytes(2), is_truncated, is_snapshot, added, b"")
