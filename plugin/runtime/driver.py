"""The one task that steps the engine, commits its profile, and then sends its envelopes."""

import logging
from collections.abc import Callable
from math import inf

import trio

from commonfinder.store import Store
from commonfinder.transport import Transport

from ..core.engine import Engine, Instant
from ..errors import ClosedError, ProfileError, RemoteProtocolError
from ..events import EnvelopesReady, IncompatiblePeer, SaveFailed
from ..protocols.scheduler import Future
from ..wire.fields import Message
from ..wire.registry import EnvelopeFrame
from .error_translation import translate_errors
from .event_streams import EventBroadcaster
from .mailbox_client import MailboxClient

log = logging.getLogger(__name__)

_SAVE_RETRY_SECONDS = 5
_DRAIN_SECONDS = 3
_APP_CHANNEL_DEBOUNCE_SECONDS = 0.05
# On a real network, steps are rate limited after a burst. Input that arrives meanwhile shares the
# next step, so a flood causes few transactions.
_STEP_COST_SECONDS = 0.01
_WRITE_COST_SECONDS = 0.2
_BURST_SECONDS = 30


class Driver:
    """It is also the transport's `Listener`."""

    def __init__(
        self,
        engine: Engine,
        store: Store,
        transport: Transport,
        get_unix_time: Callable[[], float],
        nursery: trio.Nursery,
    ) -> None:
        self.engine = engine
        self.store = store
        self.transport = transport
        self.nursery = nursery
        self.events = EventBroadcaster()
        self.mailboxes = MailboxClient(self, nursery)
        self.incompatible_ids: set[str] = set()
        """Contacts who were last seen with another protocol version."""
        self._context = engine.context
        self._get_unix_time = get_unix_time
        self._wakeup = trio.Event()
        self._waiters = trio.lowlevel.ParkingLot()
        self._retry_at = inf
        self._rate_limit_time = -inf

    def link_up(self, peer_id: str) -> None:
        self.incompatible_ids.discard(peer_id)
        self.engine.handle_link_opened(peer_id, self._get_time())
        self.wake()

    def link_down(self, peer_id: str) -> None:
        self.engine.handle_link_closed(peer_id, self._get_time())
        self.wake()

    def addresses_changed(self) -> None:
        self._update_debounce()
        self.engine.set_addresses(tuple(self.transport.addresses), self._get_time())
        self.wake()

    def version_mismatch(self, peer_id: str) -> None:
        if peer_id in self._context.profile.contacts and peer_id not in self.incompatible_ids:
            self.incompatible_ids.add(peer_id)
            self._context.emit(IncompatiblePeer(peer_id))
            self.wake()

    def received(self, peer_id: str, message: Message) -> None:
        try:
            data = message.data if isinstance(message, EnvelopeFrame) else b""
            if not self.receive_envelope(peer_id, data, is_live=True):
                raise RemoteProtocolError("envelope failed authentication")
        except RemoteProtocolError as error:
            log.info("dropped a link: %s", error)
            self.transport.drop(peer_id)

    def receive_envelope(self, peer_id: str, data: bytes, *, is_live: bool) -> bool:
        self.wake()
        return self.engine.receive_envelope(peer_id, data, self._get_time(), is_live=is_live)

    def receive_from_account(self, account: str, data: bytes) -> bool:
        try:
            is_accepted = self.engine.receive_from_account(account, data, self._get_time())
        except RemoteProtocolError as error:
            log.info("discarded an envelope: %s", error)
            is_accepted = False
        self.commit()
        return is_accepted

    @property
    def is_engine_idle(self) -> bool:
        context = self._context
        return not (self._wakeup.is_set() or context.is_flush_scheduled or context.scheduler.ready)

    @property
    def is_idle(self) -> bool:
        return self.is_engine_idle and self.mailboxes.is_idle

    def wake(self) -> None:
        self._wakeup.set()

    def set_online(self, is_online: bool) -> None:
        self.engine.set_online(is_online, self._get_time())
        if not is_online:
            self.transport.pause()
        self.mailboxes.update_tasks()
        self.wake()

    def announce_envelopes(self) -> None:
        is_ready = self._context.has_app_channel and not self._context.is_flush_scheduled
        if is_ready and self.engine.components.account_channel.has_due_envelopes():
            self._context.emit(EnvelopesReady())

    def require_open(self) -> None:
        if self.events.is_closed:
            raise ClosedError("this peer is closed: use it inside its `async with` block")

    def update(self) -> None:
        """Bring the engine's clock and derived state up to date, before a read or a command."""
        self.engine.set_time(self._get_time())
        self.engine.update()

    def commit(self) -> None:
        """Store the effects of a command. Raises `ProfileError`."""
        self.wake()
        self.engine.update()
        self._save_profile()
        self._apply_local_output()

    async def wait_until(self, predicate: Callable[[], object]) -> None:
        """`predicate` is evaluated after each step. Raises `ClosedError` if the peer closes."""
        while not predicate():
            self.require_open()
            await self._waiters.park()

    async def wait_for[Result](self, future: Future[Result]) -> Result:
        self.wake()
        await self.wait_until(lambda: future.is_done)
        return future.result

    async def flush(self) -> None:
        """Send what is due without the debounce delay, and wait for the mailboxes."""
        self._context.schedule_flush(immediately=True)
        self.wake()
        await self.wait_until(lambda: self.is_idle)

    async def drain(self) -> None:
        """Before closing, give what is due a short time to leave."""
        if self._context.is_online and not self.is_idle:
            with trio.move_on_after(_DRAIN_SECONDS):
                await self.flush()

    def start(self) -> None:
        self._context.addresses = tuple(self.transport.addresses)
        self._update_debounce()
        self.engine.start(self._get_time())
        self._run_step()

    async def run(self) -> None:
        while True:
            with trio.move_on_at(min(self.engine.get_next_deadline(), self._retry_at)):
                await self._wakeup.wait()
            self._run_step()
            delay = self._rate_limit_time - _BURST_SECONDS - trio.current_time()
            if delay > 0 and self.transport.debounce_seconds:
                await trio.sleep(min(delay, _WRITE_COST_SECONDS))

    def close(self) -> None:
        """Store and send what is pending. Links stay up, so that it can arrive."""
        self.events.close()
        self.update()
        self.engine.flush()
        self._commit_and_send(includes_deferred=True)

    def _update_debounce(self) -> None:
        """An app passes envelopes one at a time, and `take_outgoing_envelopes` flushes at once."""
        app_debounce = _APP_CHANNEL_DEBOUNCE_SECONDS * (
            not self._context.has_network and self._context.has_app_channel
        )
        self._context.debounce_seconds = self.transport.debounce_seconds or app_debounce

    def _get_time(self) -> Instant:
        return Instant(self._get_unix_time(), trio.current_time())

    def _run_step(self) -> None:
        if self.engine.is_superseded and self._context.is_online:
            self.set_online(False)
        now = self._get_time()
        self._context.has_event_readers = bool(self.events.streams)
        self.engine.handle_timer(now)
        cost = _WRITE_COST_SECONDS if self._context.profile.is_dirty else _STEP_COST_SECONDS
        self._rate_limit_time = max(self._rate_limit_time, now.monotonic) + cost
        self.announce_envelopes()
        self._commit_and_send()
        self.mailboxes.update_tasks()

    def _save_profile(self) -> None:
        """Write every change or none. After a failure the changes stay dirty."""
        if self._context.profile.is_dirty:
            with translate_errors():
                self.store.write(self._context.profile.encode_changes())
            self._context.profile.mark_saved()

    def _commit_and_send(self, *, includes_deferred: bool = False) -> None:
        outgoing = [] if self.engine.is_superseded else self.engine.publisher.take_link_envelopes()
        if includes_deferred:
            self._context.profile.mark_deferred_dirty()
        self._retry_at = inf
        try:
            self._save_profile()
        except ProfileError as error:
            log.error("the profile cannot be saved; retrying in %d s", _SAVE_RETRY_SECONDS)
            self._context.emit(SaveFailed(str(error)))
            self._retry_at = trio.current_time() + _SAVE_RETRY_SECONDS
            # They acknowledge what is not stored. A new link resends the current values.
            while outgoing:
                self.transport.drop(outgoing.pop()[0])
        self._wakeup = trio.Event()
        self._apply_local_output()
        for peer_id, envelopes in outgoing:
            self.transport.send(peer_id, [*map(EnvelopeFrame, envelopes)])
        self._waiters.unpark_all()

    def _apply_local_output(self) -> None:
        context = self._context
        for peer_id, addresses in context.pin_changes.items():
            if addresses is None:
                self.transport.release(peer_id)
            else:
                self.transport.keep(peer_id, addresses)
        for event in context.events:
            self.events.emit(event)
        context.pin_changes.clear()
        context.events.clear()
