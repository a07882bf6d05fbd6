"""Logs a profile in and out, and chooses its contacts.

`passphrase` is the profile's. It is required only if `peer` is reached through a socket.
"""

from collections.abc import Collection

from msgspec import Struct, field
from nio import AsyncClient

from commonfinder.plugin import AsyncPeerProxy, InvalidInputError

from .channel import MAX_ENVELOPE_BYTES, MatrixChannel
from .direct_chats import fetch_contact_lists
from .homeserver import MatrixError, build_path, send_request, validate_url
from .stored_login import (
    LOGIN_SECRET,
    STATUS_PREFERENCE,
    SYNC_SECRET,
    StoredLogin,
    find_login,
    open_client,
    require_login,
    save_login,
)

_DEVICE_NAME = "CommonFinder"


class _ServerEntry(Struct):
    base_url: str


class _WellKnown(Struct):
    homeserver: _ServerEntry = field(name="m.homeserver")


class _LoginResult(Struct):
    user_id: str
    device_id: str
    access_token: str


def get_discovery_url(user_id: str) -> str:
    """Return the origin that serves `.well-known` for `user_id`: its hostname, without a port."""
    localpart, _, server_name = user_id.partition(":")
    if not localpart.startswith("@") or not server_name:
        raise InvalidInputError(f"user_id must look like @name:example.org, got {user_id!r}")
    hostname, _, port = server_name.rpartition(":")
    return validate_url(hostname if hostname and port.isdecimal() else server_name)


async def discover_homeserver(url: str) -> str:
    """Return the homeserver that `url` delegates to, or `url` if it delegates to none."""
    async with open_client(url) as client:
        try:
            result = await send_request(client, "GET", "/.well-known/matrix/client", _WellKnown)
        except MatrixError as error:
            if error.status != 404:
                raise MatrixError(f"{error}. Give the homeserver's URL", error.status) from None
            return url
    return validate_url(result.homeserver.base_url)


async def log_in(
    peer: AsyncPeerProxy,
    user_id: str,
    password: str,
    homeserver: str | None = None,
    *,
    passphrase: str | None = None,
) -> None:
    """Create a device, and store its token in the profile. No contact takes part yet.

    Logging in again keeps the device, its waiting messages, and the chosen contacts.
    """
    discovery_url, previous = get_discovery_url(user_id), await find_login(peer, passphrase)
    if (account := await peer.account()) and account.casefold() != user_id.casefold():
        raise InvalidInputError(f"this profile belongs to {account}: use another for {user_id}")
    if homeserver is None:
        homeserver = previous.homeserver if previous else await discover_homeserver(discovery_url)
    body = {
        "type": "m.login.password",
        "identifier": {"type": "m.id.user", "user": user_id},
        "password": password,
        "initial_device_display_name": _DEVICE_NAME,
    }
    if previous:
        body["device_id"] = previous.device_id
    async with open_client(homeserver := validate_url(homeserver)) as client:
        await send_request(client, "GET", "/_matrix/client/versions", dict)
        try:
            result = await send_request(client, "POST", build_path("login"), _LoginResult, body)
        except MatrixError as error:
            if error.code == "M_FORBIDDEN":
                raise InvalidInputError("the homeserver refused that user id or password") from None
            raise
    await peer.use_account(result.user_id, MAX_ENVELOPE_BYTES)
    contacts = previous.contacts if previous else []
    login = StoredLogin(homeserver, result.user_id, result.device_id, result.access_token, contacts)
    await save_login(peer, login)


async def list_direct_contacts(
    peer: AsyncPeerProxy, *, passphrase: str | None = None
) -> dict[str, bool]:
    """Map each direct contact to whether it takes part."""
    login = await require_login(peer, passphrase)
    async with open_client(login.homeserver, login) as client:
        direct = (await fetch_contact_lists(client, {})).direct
    statuses = await peer.list_accounts()
    listed = {each.account for each in statuses if each.listed}
    removed = {each.account for each in statuses if each.dismissed or each.blocked} - listed
    chosen = set(direct if login.contacts is None else login.contacts) - removed
    return {account: account in chosen for account in direct}


async def choose_contacts(
    peer: AsyncPeerProxy, accounts: Collection[str] | None, *, passphrase: str | None = None
) -> None:
    """Set the direct contacts that take part. None means all, including future ones.

    It applies at the next sync. Naming someone whom the user has unfriended adds them again.
    """
    if isinstance(accounts, str):
        raise InvalidInputError("accounts must be a list of Matrix user ids, got str")
    login = await require_login(peer, passphrase)
    for status in await peer.list_accounts():
        if status.dismissed and status.account in (accounts or ()):
            await peer.undismiss(status.account)
    login.contacts = None if accounts is None else sorted(set(accounts))
    await save_login(peer, login)


async def log_out(
    peer: AsyncPeerProxy, *, force: bool = False, passphrase: str | None = None
) -> bool:
    """Suspend the friendships with contacts, remove the device, and delete the token.

    Return False if the device may remain, because the token had expired, or because `force`
    ignored an unreachable homeserver.
    """
    login, is_removed = await require_login(peer, passphrase), False
    async with open_client(login.homeserver, login) as client:
        try:
            await send_request(client, "GET", build_path("account", "whoami"), dict)
            await _suspend_contacts(client, peer, login)
            await send_request(client, "POST", build_path("logout"), dict, {})
            is_removed = True
        except MatrixError as error:
            if error.code != "M_UNKNOWN_TOKEN" and not force:
                raise
    await peer.set_preference(STATUS_PREFERENCE, None)
    for name in (LOGIN_SECRET, SYNC_SECRET):
        await peer.set_secret(name, None)
    return is_removed


async def _suspend_contacts(client: AsyncClient, peer: AsyncPeerProxy, login: StoredLogin) -> None:
    """Afterwards no change of consent could reach them, so they must stop suggesting the user."""
    login.contacts = []
    await save_login(peer, login)
    await peer.use_account(login.user_id, MAX_ENVELOPE_BYTES)
    accounts = [each.account for each in await peer.list_accounts() if each.listed]
    # An account that a friend request added is dropped only after a list has included it.
    await peer.set_contacts(accounts)
    await peer.set_contacts([])
    await peer.requeue_envelopes(accounts)  # a running sync may have taken them, and been stopped
    await MatrixChannel(client, peer).send_envelopes()
