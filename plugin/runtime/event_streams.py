"""Delivers the engine's events to any number of readers."""

from weakref import WeakSet

import trio

from ..events import Event


class EventStream:
    """One reader's events. A duplicate replaces the unread event, which bounds the queue."""

    def __init__(self, broadcaster: EventBroadcaster) -> None:
        self._broadcaster = broadcaster
        self.unread: dict[Event, None] = {}
        self.readers = trio.lowlevel.ParkingLot()

    def __aiter__(self) -> EventStream:
        return self

    async def __anext__(self) -> Event:
        await trio.lowlevel.checkpoint()
        while not self.unread:
            if self._broadcaster.is_closed:
                raise StopAsyncIteration
            await self.readers.park()
        event = next(iter(self.unread))
        del self.unread[event]
        return event


class EventBroadcaster:
    def __init__(self) -> None:
        self.is_closed = False
        self.streams: WeakSet[EventStream] = WeakSet()

    def open_stream(self) -> EventStream:
        self.streams.add(stream := EventStream(self))
        return stream

    def emit(self, event: Event) -> None:
        for stream in self.streams:
            stream.unread.pop(event, None)
            stream.unread[event] = None
            stream.readers.unpark_all()

    def close(self) -> None:
        self.is_closed = True
        for stream in self.streams:
            stream.readers.unpark_all()
