"""The parts of a `/sync` response that the adapter reads, and a filter that selects them."""

import json
from typing import Any

from msgspec import Struct, field

DIRECT_CHATS, IGNORED_USERS, _MEMBER = "m.direct", "m.ignored_user_list", "m.room.member"

_NOTHING = {"not_types": ["*"]}
SYNC_FILTER = json.dumps(
    {
        "presence": _NOTHING,
        "account_data": {"types": [DIRECT_CHATS, IGNORED_USERS]},
        "room": {
            "timeline": {"types": [_MEMBER], "limit": 1},
            "state": {"types": [_MEMBER], "lazy_load_members": True},
            "ephemeral": _NOTHING,
            "account_data": _NOTHING,
        },
    }
)


class MatrixEvent(Struct):
    """Other users choose these values, so their types are checked where they are used."""

    type: Any = None
    sender: Any = None
    content: Any = None


class _EventList(Struct):
    events: list[MatrixEvent] = field(default_factory=list)
    limited: bool = False


class _JoinedRoom(Struct):
    state: _EventList = field(default_factory=_EventList)
    timeline: _EventList = field(default_factory=_EventList)

    def may_have_new_members(self) -> bool:
        events = self.state.events + self.timeline.events
        return self.timeline.limited or any(event.type == _MEMBER for event in events)


class _Rooms(Struct):
    join: dict[str, _JoinedRoom] = field(default_factory=dict)
    leave: dict[str, Any] = field(default_factory=dict)


class SyncBody(Struct):
    next_batch: str
    to_device: _EventList = field(default_factory=_EventList)
    account_data: _EventList = field(default_factory=_EventList)
    rooms: _Rooms = field(default_factory=_Rooms)

    def list_changed_rooms(self) -> list[str]:
        """Return the rooms whose members may have changed."""
        joined = [key for key, room in self.rooms.join.items() if room.may_have_new_members()]
        return [*joined, *self.rooms.leave]

    def has_contact_data(self) -> bool:
        return any(each.type in (DIRECT_CHATS, IGNORED_USERS) for each in self.account_data.events)
