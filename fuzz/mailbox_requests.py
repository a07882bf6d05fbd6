"""The fuzz target for the mailbox's decoders, and for the storage behind its request decoder."""

from contextlib import closing, suppress

from msgspec import msgpack
from mutation import Choices, mutate_value

from commonfinder.transport import (
    Capability,
    Deposit,
    FetchResult,
    MailboxLimits,
    MalformedError,
    compute_capability_checksum,
    compute_capability_id,
)
from commonfinder.transport.mailbox import wire
from commonfinder.transport.mailbox.database import open_database, query_status
from commonfinder.transport.mailbox.storage import MailboxStorage

_LIMITS = MailboxLimits(max_owners=4, max_stored_bytes=8192, owner_quota_bytes=2048)
_SECRET = bytes(32)
_TOKENS = [bytes([index]) * 16 for index in range(3)]
_CAPABILITIES = tuple(Capability(compute_capability_id(token), b"label") for token in _TOKENS)
_REQUESTS = [
    msgpack.decode(wire.encode_message(request))
    for request in (
        wire.FetchRequest(_SECRET, b"", _CAPABILITIES, (), (), True),
        wire.FetchRequest(_SECRET, b"x", _CAPABILITIES[:1], (_CAPABILITIES[1].id,), (1,), False),
        wire.ListRequest(_SECRET, b"", b""),
        wire.DepositRequest([Deposit(token, (b"a", bytes(200))) for token in _TOKENS]),
    )
]
_TOTALS_QUERY = """
SELECT (SELECT count(*) FROM owners), (SELECT count(*) FROM capabilities), count(*),
    total(size) + (SELECT total(size) FROM capabilities) FROM envelopes
"""


def fuzz_mailbox_requests(data: bytes) -> None:
    """Each accepted request must get a valid response, and keep the totals and checksums right."""
    with suppress(MalformedError):
        wire.decode_response(data)
    choices, bodies = Choices(data), [data]
    for _ in range(12):
        body = msgpack.encode(mutate_value(choices.pick(_REQUESTS), _REQUESTS, choices))
        if choices.pick_index(4) == 3:
            index = choices.pick_index(len(body))
            body = (
                body[:index]
                + choices.take_bytes(choices.pick_index(8))
                + body[index + choices.pick_index(8) :]
            )
        bodies.append(body)
    with closing(open_database(None)) as database:
        storage = MailboxStorage(database, None, _LIMITS, lambda: 0.0)
        for body in bodies:
            try:
                request = wire.decode_request(body)
            except MalformedError:
                continue
            if isinstance(request, wire.Ping):
                continue
            response = storage.apply_request(request).response
            assert wire.decode_response(wire.encode_message(response)) == response
            status = query_status(database)
            assert status == database.execute(_TOTALS_QUERY).fetchone()
            assert status.stored_bytes <= _LIMITS.max_stored_bytes
            if isinstance(request, wire.FetchRequest) and isinstance(response, FetchResult):
                listed = storage.apply_request(wire.ListRequest(request.owner_secret, b"", b""))
                assert isinstance(listed.response, wire.ListResponse)
                checksum = compute_capability_checksum(listed.response.capabilities)
                assert response.capability_checksum == checksum
