"""Attaches a peer to an `AsyncClient` whose sync loop belongs to the app."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from nio import AsyncClient, Response, SyncResponse

from commonfinder.plugin import AsyncPeerProxy, InvalidInputError

from .channel import MAX_ENVELOPE_BYTES, MatrixChannel
from .homeserver import MatrixError, decode_response
from .sync_response import SyncBody

log = logging.getLogger(__name__)

_FINAL_SEND_SECONDS = 5


@asynccontextmanager
async def attach_client(
    client: AsyncClient,
    peer: AsyncPeerProxy,
    *,
    contacts: Collection[str] | None = None,
    private: Collection[str] = (),
) -> AsyncIterator[MatrixChannel]:
    """In this block, `peer` receives through the syncs of `client`, and sends in the background.

    `contacts` limits which of the direct chats take part; `private` marks friendships private.
    """
    if not client.logged_in:
        raise InvalidInputError("client must be logged in")
    if not isinstance(peer, AsyncPeerProxy):
        raise InvalidInputError("peer must come from `open_asyncio(open_peer(...))`")
    channel = MatrixChannel(client, peer, contacts, private)
    await peer.use_account(client.user_id, MAX_ENVELOPE_BYTES)
    receive_response = client.receive_response

    async def commit_then_receive(response: Response) -> None:
        # nio advances and stores the sync token before it runs any callback. The homeserver
        # deletes the messages when it sees that token, so a callback could lose them in a crash.
        if isinstance(response, SyncResponse) and response.transport_response:
            content = await response.transport_response.text()
            await channel.handle_sync(decode_response(content, SyncBody))
        await receive_response(response)

    client.receive_response = commit_then_receive
    try:
        async with run_sender(channel):
            yield channel
    finally:
        client.receive_response = receive_response


@asynccontextmanager
async def run_sender(channel: MatrixChannel) -> AsyncIterator[None]:
    """Send in the background, and once more on a normal exit. Exceptions are not grouped."""
    send_task = asyncio.create_task(channel.send_forever())
    try:
        yield
    finally:
        send_task.cancel()
        await asyncio.wait([send_task])
        if not send_task.cancelled():
            send_task.result()
    try:
        await asyncio.wait_for(channel.send_envelopes(), _FINAL_SEND_SECONDS)
    except MatrixError, TimeoutError:
        log.warning("some envelopes stay due until the next run")
