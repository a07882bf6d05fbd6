"""Operations that dial peers and wait for them."""

from collections.abc import Collection
from contextlib import suppress

import trio

from commonfinder.transport import UnreachableError

from ..limits import REPLY_TIMEOUT_SECONDS
from ..state.records import ADDED_STATES, Contact
from .driver import Driver

_MAX_ROUNDS = 16  # a friend who keeps sending must not block the caller indefinitely
_MAX_CONCURRENT_DIALS = 64
_MAILBOX_TIMEOUT_SECONDS = 30
_OPTIONAL_DIAL_SECONDS = 3
"""The timeout of a dial to a contact whom mailboxes reach in both directions."""


async def dial_peers(driver: Driver, peer_ids: Collection[str]) -> None:
    limiter = trio.CapacityLimiter(_MAX_CONCURRENT_DIALS)

    async def dial_peer(peer_id: str) -> None:
        async with limiter:
            with suppress(UnreachableError):
                await driver.transport.connect(peer_id)

    async with trio.open_nursery() as nursery:
        for peer_id in peer_ids:
            if peer_id not in driver.engine.context.links:
                nursery.start_soon(dial_peer, peer_id)


async def wait_for_pongs(
    driver: Driver, peer_ids: Collection[str], timeout: float = REPLY_TIMEOUT_SECONDS
) -> set[str]:
    """Ping those of `peer_ids` who have a link, and return those who timed out."""
    links = driver.engine.context.links
    pinged_ids = [peer_id for peer_id in peer_ids if peer_id in links]
    driver.update()
    pongs = await driver.wait_for(driver.engine.components.barrier.send_pings(pinged_ids, timeout))
    return {peer_id for peer_id in pinged_ids if peer_id not in pongs and peer_id in links}


async def exchange_updates(driver: Driver, peer_ids: Collection[str]) -> None:
    """Ping `peer_ids` until a round receives no other message, or `_MAX_ROUNDS` is reached."""
    barrier = driver.engine.components.barrier
    timed_out_ids: set[str] = set()
    for _ in range(_MAX_ROUNDS):
        update_count = barrier.update_count
        with trio.move_on_after(_MAILBOX_TIMEOUT_SECONDS):
            await driver.flush()
        responsive_ids = [peer_id for peer_id in peer_ids if peer_id not in timed_out_ids]
        timed_out_ids |= await wait_for_pongs(driver, responsive_ids)
        if update_count == barrier.update_count:
            return


async def synchronize_contacts(driver: Driver) -> None:
    """Dial every contact and exchange updates.

    A second round dials those whom the first made dialable, such as someone whose acceptance of a
    request has just arrived, and those whose mailboxes took nothing.
    """
    engine = driver.engine
    contacts = engine.context.profile.contacts
    dialled_addresses = {key: _get_dial_addresses(each) for key, each in contacts.items()}
    mailbox_ids = _get_mailbox_ids(driver)
    await _dial_contacts(driver, set(contacts), mailbox_ids)
    await driver.wait_for(engine.components.trainer.start_rerank())
    await exchange_updates(driver, contacts)

    changed_ids = {
        peer_id
        for peer_id, contact in contacts.items()
        if _get_dial_addresses(contact) - dialled_addresses.get(peer_id, set())
    }
    waiting_ids = {
        peer_id
        for peer_id in mailbox_ids & contacts.keys()
        if engine.publisher.get_status(contacts[peer_id]) == "waiting"
    }
    if redial_ids := changed_ids | waiting_ids:
        await _dial_contacts(driver, redial_ids, _get_mailbox_ids(driver) - waiting_ids)
        await exchange_updates(driver, contacts)


def _get_dial_addresses(contact: Contact) -> set[str]:
    if contact.state not in ADDED_STATES:
        return set()
    advertised = contact.address_record.addresses if contact.address_record else ()
    return {*advertised, *contact.manual_addresses}


def _get_mailbox_ids(driver: Driver) -> set[str]:
    """Return the contacts who have a mailbox, if the user has one too."""
    profile = driver.engine.context.profile
    if not profile.identity.mailboxes:
        return set()
    return {peer_id for peer_id, contact in profile.contacts.items() if contact.get_mailboxes()}


async def _dial_contacts(driver: Driver, peer_ids: set[str], optional_ids: set[str]) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(dial_peers, driver, sorted(peer_ids - optional_ids))
        with trio.move_on_after(_OPTIONAL_DIAL_SECONDS):
            await dial_peers(driver, sorted(peer_ids & optional_ids))
