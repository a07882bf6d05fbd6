"""Reads a user's direct chats and ignored users from their homeserver."""

import asyncio
from itertools import batched
from typing import Any, NamedTuple

from msgspec import Struct
from nio import AsyncClient

from .homeserver import MatrixError, build_path, send_request
from .sync_response import DIRECT_CHATS, IGNORED_USERS

_CONCURRENT_REQUEST_COUNT = 8

type RoomMembers = dict[str, list[str]]
"""The joined members of each direct chat, by room id."""


class ContactLists(NamedTuple):
    direct: list[str]
    """Those who share a direct chat with the user, in which both have joined, and not ignored."""
    ignored: list[str]


class _JoinedMembers(Struct):
    joined: dict[str, Any]


async def fetch_contact_lists(client: AsyncClient, members: RoomMembers) -> ContactLists:
    """`members` is a cache: only the rooms that it lacks are requested, and added to it."""
    ignored = (await _fetch_account_data(client, IGNORED_USERS)).get("ignored_users")
    ignored = ignored if isinstance(ignored, dict) else {}
    # Any client of the user's can write account data, so it may have any shape.
    chats = [
        (account, room_id)
        for account, room_ids in (await _fetch_account_data(client, DIRECT_CHATS)).items()
        if isinstance(room_ids, list) and account != client.user_id and account not in ignored
        for room_id in room_ids
        if isinstance(room_id, str) and room_id.startswith("!")
    ]
    missing_ids = sorted({room_id for _, room_id in chats} - members.keys())
    for batch in batched(missing_ids, _CONCURRENT_REQUEST_COUNT, strict=False):
        requests = (_fetch_members(client, room_id) for room_id in batch)
        results = await asyncio.gather(*requests, return_exceptions=True)
        for room_id, result in zip(batch, results, strict=True):
            if isinstance(result, BaseException):
                raise result
            members[room_id] = result
    direct = {account for account, room_id in chats if account in members[room_id]}
    return ContactLists(sorted(direct), sorted(ignored))


async def _fetch_account_data(client: AsyncClient, event_type: str) -> dict[str, Any]:
    path = build_path("user", client.user_id, "account_data", event_type)
    try:
        return await send_request(client, "GET", path, dict[str, Any])
    except MatrixError as error:
        if error.code != "M_NOT_FOUND":
            raise
        return {}


async def _fetch_members(client: AsyncClient, room_id: str) -> list[str]:
    """Return an empty list unless the user has joined the room."""
    path = build_path("rooms", room_id, "joined_members")
    try:
        members = (await send_request(client, "GET", path, _JoinedMembers)).joined
    except MatrixError as error:
        if error.code not in ("M_FORBIDDEN", "M_NOT_FOUND", "M_INVALID_PARAM"):
            raise
        return []
    return list(members) if client.user_id in members else []
