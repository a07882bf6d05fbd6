"""Moves envelopes and the contact list between a peer and a logged-in Matrix client."""

import asyncio
import logging
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from uuid import uuid4

import msgspec
from nio import AsyncClient

from commonfinder.plugin import (
    AsyncPeerProxy,
    ClosedError,
    Envelope,
    EnvelopesReady,
    InvalidInputError,
    ProfileError,
)

from .direct_chats import RoomMembers, fetch_contact_lists
from .homeserver import MatrixError, build_path, iterate_backoff, send_request
from .sync_response import MatrixEvent, SyncBody

log = logging.getLogger(__name__)

EVENT_TYPE = "org.commonfinder.envelope"
MAX_ENVELOPE_BYTES = 45_000
"""60,000 bytes in base64, which leaves room for federation's fields within 65,536."""
_MAX_BATCH_BYTES = 512 * 1024  # in base64, below the 1 MiB default of common reverse proxies
_MAX_BATCH_COUNT = 250
_ALL_DEVICES = "*"
_IGNORED_SECRET = "matrix/ignored"


def split_batches(envelopes: list[Envelope]) -> Iterator[list[Envelope]]:
    """A request holds one message for each recipient. Each recipient's order is kept."""
    indices: Counter[str] = Counter()
    rounds: dict[int, list[Envelope]] = {}
    for envelope in envelopes:
        rounds.setdefault(indices[envelope.account], []).append(envelope)
        indices[envelope.account] += 1
    for round_envelopes in rounds.values():
        batch: list[Envelope] = []
        batch_size = 0
        for envelope in round_envelopes:
            if batch_size + len(envelope.data) > _MAX_BATCH_BYTES or len(batch) == _MAX_BATCH_COUNT:
                yield batch
                batch, batch_size = [], 0
            batch.append(envelope)
            batch_size += len(envelope.data)
        yield batch


async def send_batch(client: AsyncClient, batch: list[Envelope]) -> None:
    messages = {
        envelope.account: {_ALL_DEVICES: {"data": b64encode(envelope.data).decode()}}
        for envelope in batch
    }
    path = build_path("sendToDevice", EVENT_TYPE, str(uuid4()))
    await send_request(client, "PUT", path, dict, {"messages": messages})


def _decode_envelope(event: MatrixEvent) -> tuple[str, bytes] | None:
    match event:
        case MatrixEvent(sender=str(sender), content={"data": str(data)}):
            with suppress(ValueError):
                return (
                    (sender, b64decode(data, validate=True)) if event.type == EVENT_TYPE else None
                )
    return None


class MatrixChannel:
    def __init__(
        self,
        client: AsyncClient,
        peer: AsyncPeerProxy,
        contacts: Collection[str] | None = None,
        private: Collection[str] = (),
        room_members: RoomMembers | None = None,
    ) -> None:
        for name, accounts in (("contacts", contacts), ("private", private)):
            if isinstance(accounts, str):
                raise InvalidInputError(f"{name} must be a list of Matrix user ids, got str")
        self.contacts = contacts
        """The direct contacts that take part, or None for all. `refresh_contacts` applies it."""
        self.private = private
        self.direct_contacts: list[str] = []
        self.room_members = {} if room_members is None else room_members
        self._client, self._peer = client, peer
        self._are_contacts_stale = True
        self._contacts_lock = asyncio.Lock()

    async def handle_sync(self, body: SyncBody) -> None:
        """Commit the envelopes in `body`. Only then may its `next_batch` be used."""
        async with self._contacts_lock:
            for room_id in body.list_changed_rooms():
                self._are_contacts_stale |= self.room_members.pop(room_id, None) is not None
            self._are_contacts_stale |= body.has_contact_data()
        try:
            await self.update_contacts()  # first, so that a new contact's hello is accepted
        except MatrixError as error:
            log.warning("the contact list is not up to date: %s", error)
        for event in body.to_device.events:
            if envelope := _decode_envelope(event):
                await self._peer.receive_envelope(*envelope)

    async def refresh_contacts(self) -> None:
        """Read the direct chats again, and apply `contacts` and `private`."""
        async with self._contacts_lock:
            self.room_members.clear()
            self._are_contacts_stale = True
        await self.update_contacts()

    async def update_contacts(self) -> None:
        """Give the peer the contact list, if it may have changed. Raises `MatrixError`."""
        async with self._contacts_lock:
            if not self._are_contacts_stale:
                return
            lists = await fetch_contact_lists(self._client, self.room_members)
            await self._block_ignored(lists.ignored)
            statuses = await self._peer.list_accounts()
            # Listing someone whom the user has unfriended would undo that.
            removed = {each.account for each in statuses if each.dismissed and not each.listed}
            selected = set(lists.direct) - removed
            if self.contacts is not None:
                selected.intersection_update(self.contacts)
            await self._peer.set_contacts(sorted(selected), private=list(self.private))
            self.direct_contacts, self._are_contacts_stale = lists.direct, False

    async def _block_ignored(self, ignored: list[str]) -> None:
        """A block that the user made in CommonFinder outlasts the account's being ignored."""
        peer = self._peer
        stored = msgspec.json.decode(await peer.get_secret(_IGNORED_SECRET) or "[]", type=set[str])
        blocked = {each.account for each in await peer.list_accounts() if each.blocked}
        for account in stored.difference(ignored):
            await peer.unblock(account)
        own_blocks = stored.intersection(ignored)
        for account in set(ignored) - blocked:
            with suppress(InvalidInputError):  # not an account
                await peer.block(account)
                own_blocks.add(account)
        await peer.set_secret(_IGNORED_SECRET, msgspec.json.encode(sorted(own_blocks)).decode())

    async def send_envelopes(self) -> None:
        """Send what is due. If that fails or is cancelled, what was not sent stays due."""
        take_task = asyncio.ensure_future(self._peer.take_outgoing_envelopes())
        sent_count = 0
        try:
            await asyncio.wait([take_task])  # a cancellation must not discard its result
            for batch in split_batches(take_task.result()):
                await send_batch(self._client, batch)
                sent_count += 1
        except BaseException:
            with suppress(ClosedError):
                unsent = list(split_batches(await take_task))[sent_count:]
                await self._peer.requeue_envelopes(
                    [envelope.account for batch in unsent for envelope in batch]
                )
            raise

    async def send_forever(self) -> None:
        """Send envelopes as they become due, with backoff after a failure."""
        events = self._peer.events()
        with suppress(ClosedError):
            await self._send_until_accepted()
            async for event in events:
                if isinstance(event, EnvelopesReady):
                    await self._send_until_accepted()

    async def _send_until_accepted(self) -> None:
        delays = iterate_backoff()
        while True:
            try:
                return await self.send_envelopes()
            except (MatrixError, ProfileError) as error:
                log.warning("envelopes were not sent: %s", error)
                await asyncio.sleep(max(next(delays), getattr(error, "retry_seconds", 0)))
