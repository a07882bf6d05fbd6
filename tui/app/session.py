"""A session with one peer: refreshes the view model, applies and undoes changes, handles events."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from textual.app import App

from commonfinder import plugin
from commonfinder.plugin import CommonFinderError, DeliveryStatus

from .. import notices
from ..client import Client
from .content import format_error
from .view_model import ViewModel

HIDING_FIELDS = (
    "suggestions",
    "blocked",
    "dismissed",
    "requests",
    "sent_requests",
    "pending",
    "searches",
)
"""The view model fields that change when someone other than a friend is hidden or unhidden."""
# No event reports a change of these fields.
_POLLED_FIELDS = (
    "online",
    "addresses",
    "bytes_sent",
    "bytes_received",
    "sent_requests",
    "pending_deliveries",
)
# The view model fields that each event invalidates. Any other event invalidates all fields.
_INVALIDATED_FIELDS: dict[type[plugin.Event], tuple[str, ...]] = {
    plugin.FriendChanged: ("friends", "pending", "unacknowledged", "labels"),
    plugin.RequestsChanged: ("requests", "sent_requests", "pending", "labels", "searches"),
    plugin.SearchUpdated: ("searches",),
    plugin.SuggestionsChanged: ("suggestions", "labels"),
    plugin.MailboxesChanged: ("mailboxes",),
    plugin.Trained: ("drift_history",),
}
_MIN_REFRESH_INTERVAL_SECONDS = 0.2
_POLL_INTERVAL_SECONDS = 2
_FULL_REFRESH_INTERVAL_SECONDS = 10
type PeerAction = Callable[[str], Awaitable[object]]


class DemoInfo(NamedTuple):
    summary: str
    example_query: str


class Undo(NamedTuple):
    """Reverts a change by calling `revert(peer_id)`. See `commit_change` for `fields`."""

    revert: PeerAction
    peer_id: str
    fields: Collection[str] = ()


class Session:
    def __init__(self, app: App[None], client: Client, demo: DemoInfo | None = None) -> None:
        self.app, self.client, self.demo = app, client, demo
        self.view = ViewModel()
        self.on_change: Callable[[], object] = lambda: None
        self.on_connected: Callable[[], object] = lambda: None
        self.on_passphrase_changed: Callable[[str], object] = lambda _: None
        self.connect_initially: Callable[[], Awaitable[object]] | None = None
        self.is_remote = False
        """Whether the peer runs in another process, and so outlives the app."""
        self.connection_attempt_done = asyncio.Event()
        self.connection_attempt_done.set()
        self._events = client.events()  # subscribe before the first refresh to miss no event
        self._stale_fields: set[str] = set()
        self._event_received = asyncio.Event()
        self._refresh_lock = asyncio.Lock()
        self._undo_stack: list[tuple[str, Undo]] = []
        self._getters: dict[str, Callable[[], Awaitable[Any]]] = {
            "online": client.online,
            "addresses": client.addresses,
            "bytes_sent": client.bytes_sent,
            "bytes_received": client.bytes_received,
            "mailboxes": client.mailboxes,
            "recovering": client.recovering,
            "peer_id": client.peer_id,
            "name": client.name,
            "consent": client.consent,
            "attributes": client.attributes,
            "preferences": client.preferences,
            "blocked": client.blocked,
            "dismissed": client.dismissed,
            "friends": client.friends,
            "pending": client.pending,
            "unacknowledged": client.unacknowledged,
            "labels": client.labels,
            "requests": client.requests,
            "sent_requests": client.sent_requests,
            "suggestions": lambda: client.recommend(self.view.limit, self.view.rank),
            "drift_history": client.drift_history,
            "name_searchable": client.name_searchable,
            "searches": client.list_searches,
            "invites": client.list_invites,
            "pending_deliveries": self._get_pending_deliveries,
        }

    async def _get_pending_deliveries(self) -> dict[str, DeliveryStatus]:
        peer_ids = await self.client.pending()
        statuses = await asyncio.gather(*map(self.client.get_delivery_status, peer_ids))
        return dict(zip(peer_ids, statuses, strict=True))

    async def refresh_view(self, *fields: str) -> None:
        """Reload `fields` of the view model from the peer. The default is all fields."""
        names = [name for name in self._getters if name in fields or not fields]
        async with self._refresh_lock:  # or a slow, older result could overwrite a newer one
            results = await asyncio.gather(*(self._getters[name]() for name in names))
            values = dict(zip(names, results, strict=True))
            if "labels" in values:
                # The peer drops the labels of removed people, but notifications still need them.
                values["labels"] = self.view.labels | values["labels"]
            changed = [name for name in names if getattr(self.view, name) != values[name]]
            for name in changed:
                setattr(self.view, name, values[name])
        if changed:
            self.on_change()

    async def commit_change[T](self, change: Awaitable[T], fields: Collection[str] = ()) -> T:
        """Await `change`, then refresh the view model. Errors propagate to the caller.

        `fields` limits the refresh, because the friend list and the labels are slow to reload.
        """
        try:
            return await change
        finally:
            await self.refresh_view(*fields)

    async def apply_change(
        self,
        change: Awaitable[object],
        message: str = "",
        undo: Undo | None = None,
        fields: Collection[str] = (),
    ) -> bool:
        """Commit `change` and show `message` or the error. Return True on success."""
        with self.notify_on_error():
            await self.commit_change(change, fields)
            if message:
                self.notify_success(message, undo)
            return True
        return False

    def notify_success(self, message: str, undo: Undo | None = None) -> None:
        if undo:
            self._undo_stack.append((message, undo))
        self.app.clear_notifications()
        self.app.notify(f"{message}. Press u to undo." if undo else f"{message}.")

    @contextmanager
    def notify_on_error(self) -> Iterator[None]:
        """Suppress `CommonFinderError` and show it as a notification."""
        try:
            yield
        except CommonFinderError as error:
            self._notify_error("That did not work", format_error(error), timeout=8)

    def _notify_error(self, title: str, message: str, timeout: float) -> None:
        self.app.notify(message, title=title, severity="error", timeout=timeout)

    async def undo_last_change(self) -> None:
        if not self._undo_stack:
            self.app.notify("There is nothing to undo.")
            return
        message, (revert, peer_id, fields) = self._undo_stack.pop()
        await self.apply_change(revert(peer_id), f"Undid “{message}”", fields=fields)

    def discard_undo(self, peer_id: str) -> None:
        """Drop the undo entries for `peer_id`: undoing an accepted request would unfriend them."""
        self._undo_stack = [entry for entry in self._undo_stack if entry[1].peer_id != peer_id]

    async def withdraw_request(self, peer_id: str) -> None:
        await self.client.remove_friend(peer_id)
        await self.client.undismiss(peer_id)

    async def unhide_person(self, peer_id: str) -> None:
        await self.client.unblock(peer_id)
        await self.client.undismiss(peer_id)

    async def go_online(self) -> None:
        self.view.connecting, self.view.network_error = True, ""
        self.connection_attempt_done.clear()
        self.on_change()
        try:
            await (self.connect_initially or self.client.resume)()
            self.connect_initially = None
            await self.refresh_view(*_POLLED_FIELDS)
            self.on_connected()
        except CommonFinderError as error:
            self.view.network_error = reason = format_error(error)
            self._notify_error("Could not go online", f"{reason} Press o to try again.", timeout=15)
        finally:
            self.view.connecting = False
            self.connection_attempt_done.set()
        self.on_change()

    async def watch_peer(self) -> None:
        """Keep the view model up to date until the peer closes."""
        tasks = [asyncio.create_task(loop) for loop in (self._handle_events(), self._poll_peer())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _handle_events(self) -> None:
        async for event in self._events:
            if isinstance(event, plugin.SaveFailed):
                hint = "Free some disk space. Nothing is sent until it is saved."
                self._notify_error("Cannot save", f"{event.reason}\n{hint}", timeout=30)
            if isinstance(event, plugin.InviteFailed):
                hint = notices.format_invite_failure(event.name)
                self.app.notify(hint, title="Invite failed", severity="warning", timeout=30)
            if isinstance(event, plugin.ProfileSuperseded):
                hint = f"{notices.PROFILE_SUPERSEDED} Press o to use this one instead."
                self._notify_error("Profile in use elsewhere", hint, timeout=60)
            if isinstance(event, plugin.IncompatiblePeer):
                hint = notices.format_incompatible_peer(self.view.get_label(event.peer_id))
                self.app.notify(hint, title="Older version", severity="warning", timeout=30)
            if isinstance(event, plugin.RecoveryFinished):
                self.app.notify(notices.RECOVERY_FINISHED)
            if isinstance(event, plugin.FriendAdded):
                self.discard_undo(event.peer_id)
            self._stale_fields.update(_INVALIDATED_FIELDS.get(type(event), self._getters))
            self._event_received.set()

    async def _poll_peer(self) -> None:
        # No event reports `_POLLED_FIELDS`, or changes made by another client of the same peer.
        last_full_refresh = time.monotonic()
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._event_received.wait(), _POLL_INTERVAL_SECONDS)
            self._event_received.clear()
            fields, self._stale_fields = self._stale_fields, set()
            # The friend list is slow to reload, and events report its changes.
            if (start := time.monotonic()) > last_full_refresh + _FULL_REFRESH_INTERVAL_SECONDS:
                fields, last_full_refresh = fields | set(self._getters) - {"friends"}, start
            await self.refresh_view(*_POLLED_FIELDS, *fields)
            # Spend at most a fifth of the time refreshing, so that event bursts do not delay input.
            await asyncio.sleep(max(_MIN_REFRESH_INTERVAL_SECONDS, 4 * (time.monotonic() - start)))
