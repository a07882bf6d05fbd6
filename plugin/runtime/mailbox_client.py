"""The tasks that fetch from this peer's mailboxes and deposit at those of other peers."""

import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import trio

from commonfinder.transport import (
    Capability,
    Deposit,
    DepositResult,
    MailboxConnection,
    MailboxRefusedError,
    RefusalReason,
    StoredEnvelope,
    TransportError,
    compute_capability_checksum,
    compute_capability_id,
)

from ..errors import ProfileError, RemoteProtocolError
from ..events import MailboxesChanged
from ..limits import MAX_MAILBOXES
from ..protocols.context import strip_admission_token
from ..protocols.mailboxes import CapabilityEntry, DepositOutcome

if TYPE_CHECKING:
    from .driver import Driver

log = logging.getLogger(__name__)

_FETCH_PRIORITY_SECONDS = 3
"""How long a deposit waits for fetches, whose envelopes it may then acknowledge and answer."""
_MAX_RECONNECT_SECONDS = 300
_MAX_CAPABILITY_LISTINGS = 2
_ENVELOPES_PER_STEP = 32
_MAX_CONCURRENT_DEPOSITS = 16
_OUTCOMES = {
    DepositResult.STORED: DepositOutcome.STORED,
    DepositResult.UNKNOWN_CAPABILITY: DepositOutcome.NO_CAPABILITY,
}


@dataclass
class _OwnerTask:
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    wait_scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    is_busy: bool = True
    is_fetch_due: bool = True
    capability_revision: int = -1
    error: str = ""

    def interrupt_wait(self) -> None:
        self.is_busy = True
        self.wait_scope.cancel()


class MailboxClient:
    def __init__(self, driver: Driver, nursery: trio.Nursery) -> None:
        self.candidate_addresses: tuple[str, ...] = ()
        """Relays, which become mailboxes if they offer one and the user has chosen none."""
        self._driver = driver
        self._nursery = nursery
        self._context = driver.engine.context
        self._registry = driver.engine.components.registry
        self._depositor = driver.engine.components.depositor
        self._owner_tasks: dict[str, _OwnerTask] = {}
        self._deposit_scopes: dict[str, trio.CancelScope] = {}

    @property
    def is_idle(self) -> bool:
        return not self._deposit_scopes and not self._is_fetching()

    def get_error(self, address: str) -> str:
        return self._owner_tasks[address].error if address in self._owner_tasks else ""

    def poll_now(self) -> None:
        self._depositor.reset_backoff()
        for task in self._owner_tasks.values():
            task.is_fetch_due = True
            task.interrupt_wait()

    def update_tasks(self) -> None:
        """Start and stop tasks to match the engine's state. The driver calls it after each step."""
        is_online, identity = (
            self._context.is_online and self._context.has_network,
            self._context.profile.identity,
        )
        addresses = self._registry.get_polled_addresses() if is_online else []
        if is_online and not identity.has_chosen_mailboxes:
            addresses += self.candidate_addresses
        for address in [key for key in self._owner_tasks if key not in addresses]:
            self._owner_tasks.pop(address).scope.cancel()
        for address in addresses:
            if (task := self._owner_tasks.get(address)) is None:
                task = self._owner_tasks[address] = _OwnerTask()
                self._nursery.start_soon(self._run_owner_task, address, task)
            elif not task.error and task.capability_revision != self._registry.revision:
                task.interrupt_wait()
        if not is_online:
            for scope in self._deposit_scopes.values():
                scope.cancel()
        elif self._context.due_ids:
            for address in self._depositor.get_due_addresses():
                has_capacity = len(self._deposit_scopes) < _MAX_CONCURRENT_DEPOSITS
                if has_capacity and address not in self._deposit_scopes:
                    scope = self._deposit_scopes[address] = trio.CancelScope()
                    self._nursery.start_soon(self._run_deposit_task, address, scope)

    def _is_fetching(self) -> bool:
        return any(task.is_busy for task in self._owner_tasks.values())

    async def _run_owner_task(self, address: str, task: _OwnerTask) -> None:
        failure_count = 0
        with task.scope:
            while True:
                try:
                    connect = self._driver.transport.connect_mailbox
                    async with connect(strip_admission_token(address)) as connection:
                        while True:
                            await self._synchronize(connection, address, task)
                            failure_count = 0
                            with self._begin_wait(address, task, ""):
                                await connection.wait_for_envelopes()
                                task.is_fetch_due = True
                            task.is_busy = True
                except (TransportError, ProfileError) as error:
                    failure_count += 1
                    if isinstance(error, MailboxRefusedError):
                        self.candidate_addresses = tuple(
                            a for a in self.candidate_addresses if a != address
                        )
                    with self._begin_wait(address, task, str(error)):
                        await trio.sleep(
                            min(_MAX_RECONNECT_SECONDS, 2 ** min(failure_count, 16) / 2)
                        )
                    task.is_busy = task.is_fetch_due = True

    def _begin_wait(self, address: str, task: _OwnerTask, error: str) -> trio.CancelScope:
        identity = self._context.profile.identity
        is_new = address in self.candidate_addresses and address not in identity.mailboxes
        if is_new and not (error or identity.has_chosen_mailboxes):
            self._registry.set_mailboxes((*identity.mailboxes, address)[-MAX_MAILBOXES:])
        if error != task.error:
            self._context.emit(MailboxesChanged())
        task.wait_scope, task.is_busy, task.error = trio.CancelScope(), False, error
        self._driver.wake()
        return task.wait_scope

    async def _synchronize(
        self, connection: MailboxConnection, address: str, task: _OwnerTask
    ) -> None:
        """Register capabilities, fetch envelopes, and delete them once they are committed."""
        table, delivered_ids, listing_count = self._context.profile.capabilities, list[int](), 0
        while True:
            self._driver.update()
            task.capability_revision = self._registry.revision
            desired = self._registry.build_capabilities(address, compute_capability_id)
            registered = table.get(address, {})
            added = [
                Capability(*each) for key, each in desired.items() if registered.get(key) != each
            ]
            removed = [each[0] for key, each in registered.items() if key not in desired]
            if not (task.is_fetch_due or added or removed or delivered_ids):
                return
            task.is_fetch_due, credentials = False, self._registry.get_credentials(address)
            try:
                result = await connection.fetch(
                    *credentials, added=added, removed=removed, delivered=delivered_ids
                )
            except MailboxRefusedError as error:
                if error.reason in (RefusalReason.FULL, RefusalReason.TOO_MANY_CAPABILITIES):
                    await self._fetch_without_registering(connection, credentials, desired)
                raise
            if added or removed:
                table.put(address, desired)
            task.is_fetch_due |= result.has_more
            checksum = compute_capability_checksum(Capability(*each) for each in desired.values())
            if result.capability_checksum == checksum:
                delivered_ids = await self._receive_envelopes(result.envelopes, desired)
            elif (listing_count := listing_count + 1) <= _MAX_CAPABILITY_LISTINGS:
                self._store_listing(address, await connection.list_capabilities(credentials[0]))
                task.is_fetch_due, delivered_ids = True, []
            else:
                raise TransportError("the mailbox does not store this peer's capabilities")

    async def _fetch_without_registering(
        self,
        connection: MailboxConnection,
        credentials: tuple[bytes, bytes],
        capabilities: dict[str, CapabilityEntry],
    ) -> None:
        """Receive what a full mailbox holds. The first request is served even by a full disk."""
        delivered_ids: list[int] = []
        while envelopes := (
            await connection.fetch(*credentials, delivered=delivered_ids)
        ).envelopes:
            delivered_ids = await self._receive_envelopes(envelopes, capabilities)

    def _store_listing(self, address: str, listed: list[Capability]) -> None:
        """The mailbox has lost data, or another copy of this profile has changed it."""
        self._driver.update()
        self._registry.restore_friends(capability.label for capability in listed)
        self._driver.update()
        desired = self._registry.build_capabilities(address, compute_capability_id)
        subjects = {capability_id: subject for subject, (capability_id, _) in desired.items()}
        registered = {subjects.get(c.id, c.id.hex()): (c.id, c.label) for c in listed}
        self._context.profile.capabilities.put(address, registered)

    async def _receive_envelopes(
        self, envelopes: list[StoredEnvelope], capabilities: dict[str, CapabilityEntry]
    ) -> list[int]:
        subjects = {capability_id: subject for subject, (capability_id, _) in capabilities.items()}
        for index, envelope in enumerate(envelopes, 1):
            subject = subjects.get(envelope.capability_id, "")
            if identified := self._registry.identify_sender(subject, envelope.data):
                try:
                    self._driver.receive_envelope(*identified, is_live=False)
                except RemoteProtocolError as error:
                    log.info("discarded an envelope: %s", error)
            if self._driver.engine.is_superseded:
                await (
                    trio.sleep_forever()
                )  # the envelopes are for the other copy; the task is ending
            if index % _ENVELOPES_PER_STEP == 0:
                await trio.lowlevel.checkpoint()
        self._driver.commit()
        return [envelope.id for envelope in envelopes]

    async def _run_deposit_task(self, address: str, scope: trio.CancelScope) -> None:
        try:
            with scope:
                async with self._driver.transport.connect_mailbox(address) as connection:
                    while await self._deposit_batch(connection, address):
                        pass
        except TransportError, ProfileError:
            self._driver.update()
            self._depositor.record_connection_failure(address)
        finally:
            del self._deposit_scopes[address]
            self._driver.wake()

    async def _deposit_batch(self, connection: MailboxConnection, address: str) -> bool:
        """Return whether anything was due."""
        driver = self._driver
        with trio.move_on_after(_FETCH_PRIORITY_SECONDS):
            await driver.wait_until(lambda: driver.is_engine_idle and not self._is_fetching())
        driver.update()
        if not (deposits := self._depositor.take_deposits(address)):
            return False
        outcomes = [DepositOutcome.UNKNOWN] * len(deposits)
        try:
            driver.commit()
            results = await connection.deposit(
                [Deposit(each.token, each.parts) for each in deposits]
            )
            outcomes = [_OUTCOMES.get(result, DepositOutcome.REFUSED) for result in results]
        finally:
            driver.update()
            for deposit, outcome in zip(deposits, outcomes, strict=True):
                self._depositor.record_outcome(address, deposit, outcome)
            driver.wake()
        return True
