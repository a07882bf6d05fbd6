"""Runs the sync loop of a profile's stored login."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import msgspec
from nio import AsyncClient

from commonfinder.plugin import AsyncPeerProxy, ProfileError

from .attachment import run_sender
from .channel import MAX_ENVELOPE_BYTES, MatrixChannel
from .homeserver import MatrixError, build_path, iterate_backoff, send_request
from .stored_login import (
    SYNC_SECRET,
    StoredLogin,
    SyncState,
    load_sync_state,
    open_client,
    require_login,
    save_error,
)
from .sync_response import SYNC_FILTER, SyncBody

_POLL_SECONDS = 30
_PAUSE_CHECK_SECONDS = 1
_MAX_PAGE_COUNT = 200  # so that a flood cannot keep `sync_once` running


class _Device:
    def __init__(
        self, client: AsyncClient, peer: AsyncPeerProxy, login: StoredLogin, state: SyncState
    ) -> None:
        self._client, self._peer, self._state = client, peer, state
        self.channel = MatrixChannel(client, peer, login.contacts, room_members=state.room_members)

    async def receive_page(self, poll_seconds: int = 0) -> int:
        """Return the number of to-device messages. The request deletes those of the last page."""
        state = self._state
        body = await self._request_page(poll_seconds)
        if not await self._peer.online():
            return 0  # the token is not advanced, so the messages stay on the homeserver
        await self.channel.handle_sync(body)
        state.since = body.next_batch
        if body.to_device.events or body.list_changed_rooms() or not poll_seconds:
            await self._peer.set_secret(SYNC_SECRET, msgspec.json.encode(state).decode())
        await self.channel.update_contacts()  # raises the error that `handle_sync` only logs
        return len(body.to_device.events)

    async def _request_page(self, poll_seconds: int) -> SyncBody:
        query: dict[str, str | int] = {"filter": SYNC_FILTER, "set_presence": "offline"}
        if self._state.since:
            query |= {"since": self._state.since, "timeout": poll_seconds * 1000}
        path = build_path("sync", **query)
        try:
            return await send_request(
                self._client, "GET", path, SyncBody, poll_seconds=poll_seconds
            )
        except MatrixError as error:
            if error.status != 400 or not self._state.since:
                raise
        # The homeserver no longer accepts the token, as after a migration.
        self._state.since = ""
        self._state.room_members.clear()
        return await self._request_page(poll_seconds)


@asynccontextmanager
async def _open_device(peer: AsyncPeerProxy) -> AsyncIterator[_Device]:
    login = await require_login(peer)
    await peer.use_account(login.user_id, MAX_ENVELOPE_BYTES)
    async with open_client(login.homeserver, login) as client:
        yield _Device(client, peer, login, await load_sync_state(peer, login))


async def sync_once(peer: AsyncPeerProxy) -> None:
    """Receive every waiting message, and send what is due. Raises `MatrixError`."""
    async with _open_device(peer) as device:
        try:
            for _ in range(_MAX_PAGE_COUNT):
                if not await device.receive_page():
                    break
            await device.channel.send_envelopes()
        except MatrixError as error:
            await save_error(peer, str(error))
            raise
        await save_error(peer, "")


async def sync_forever(
    peer: AsyncPeerProxy, on_error: Callable[[str], object] = lambda _: None
) -> None:
    """Receive and send until cancelled. `on_error` receives each new cause of failure.

    Raises `MatrixError` if the token is no longer valid; every other failure is retried.
    """
    async with _open_device(peer) as device, run_sender(device.channel):
        delays, last_error, poll_seconds = iterate_backoff(), "", 0
        while True:
            while not await peer.online():
                await asyncio.sleep(_PAUSE_CHECK_SECONDS)
            try:
                await device.receive_page(poll_seconds)
                await save_error(peer, "")
            except ProfileError:
                await asyncio.sleep(next(delays))  # the peer reports it with `SaveFailed`
            except MatrixError as error:
                await save_error(peer, str(error))
                if error.code == "M_UNKNOWN_TOKEN":
                    raise
                if str(error) != last_error:
                    on_error(last_error := str(error))
                poll_seconds = 0
                await asyncio.sleep(max(next(delays), error.retry_seconds))
            else:
                delays, last_error, poll_seconds = iterate_backoff(), "", _POLL_SECONDS
