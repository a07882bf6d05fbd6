"""The login that a profile holds, when CommonFinder is a Matrix device of its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from nio import AsyncClient, AsyncClientConfig

from commonfinder.plugin import AsyncPeerProxy, InvalidInputError

from .direct_chats import RoomMembers

LOGIN_SECRET, SYNC_SECRET = "matrix/login", "matrix/sync"
STATUS_PREFERENCE = "matrix"
"""What a user interface shows. Unlike a secret, it can be read without the passphrase."""


class StoredLogin(msgspec.Struct):
    homeserver: str
    user_id: str
    device_id: str
    access_token: str
    contacts: list[str] | None = msgspec.field(default_factory=list)
    """The direct contacts that take part, or None for all."""

    def __repr__(self) -> str:
        return "StoredLogin(...)"


class SyncState(msgspec.Struct):
    device_id: str = ""
    since: str = ""
    room_members: RoomMembers = msgspec.field(default_factory=dict)


async def find_login(peer: AsyncPeerProxy, passphrase: str | None = None) -> StoredLogin | None:
    text = await peer.get_secret(LOGIN_SECRET, current_passphrase=passphrase)
    return msgspec.json.decode(text, type=StoredLogin) if text else None


async def require_login(peer: AsyncPeerProxy, passphrase: str | None = None) -> StoredLogin:
    if (login := await find_login(peer, passphrase)) is None:
        raise InvalidInputError("this profile is not logged in to Matrix")
    return login


async def save_login(peer: AsyncPeerProxy, login: StoredLogin) -> None:
    status = {
        "user_id": login.user_id,
        "homeserver": login.homeserver,
        "device_id": login.device_id,
        "error": "",
    }
    await peer.set_preference(STATUS_PREFERENCE, status)
    await peer.set_secret(LOGIN_SECRET, msgspec.json.encode(login).decode())


async def save_error(peer: AsyncPeerProxy, error: str) -> None:
    """Store the last failure, or "" after a success. After a logout it does nothing."""
    status = (await peer.preferences()).get(STATUS_PREFERENCE)
    if status and status["error"] != error:
        await peer.set_preference(STATUS_PREFERENCE, status | {"error": error})


async def load_sync_state(peer: AsyncPeerProxy, login: StoredLogin) -> SyncState:
    state = msgspec.json.decode(await peer.get_secret(SYNC_SECRET) or "{}", type=SyncState)
    return state if state.device_id == login.device_id else SyncState(login.device_id)


@asynccontextmanager
async def open_client(
    homeserver: str, login: StoredLogin | None = None
) -> AsyncIterator[AsyncClient]:
    client = AsyncClient(homeserver, config=AsyncClientConfig(encryption_enabled=False))
    if login:
        client.user_id, client.device_id = login.user_id, login.device_id
        client.access_token = login.access_token
    try:
        yield client
    finally:
        await client.close()
