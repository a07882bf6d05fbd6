"""Opens a peer: its profile, its transport, its engine and the driver."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import trio

from commonfinder.store import Change, Store
from commonfinder.transport import Opener, background, host_opener, peer_id_of_seed, seed_of_host

from ..arguments import normalize_addresses, require_path, require_secret, require_type
from ..core.engine import Engine
from ..errors import InvalidInputError
from ..protocols.context import Context
from ..runtime.connection import Connection, create_libp2p_opener
from ..runtime.driver import Driver
from ..runtime.error_translation import translate_errors
from ..settings import Environment, Settings
from ..state.migration import build_migration
from ..state.profile import Profile, create_initial_records
from ..text import clean_name
from .peer import Peer
from .validation import DEFAULT_ENVELOPE_BYTES, validate_channel

if TYPE_CHECKING:
    from libp2p.abc import IHost

_DEFAULT_SETTINGS, _SYSTEM_ENVIRONMENT = Settings(), Environment()


@asynccontextmanager
async def open_peer(
    path: str | os.PathLike[str],
    *,
    passphrase: str | None = None,
    key: bytes | None = None,
    name: str | None = None,
    account: str | None = None,
    max_envelope_size: int = DEFAULT_ENVELOPE_BYTES,
    identity_key: bytes | None = None,
    listen: Iterable[str] | None = None,
    relays: Iterable[str] = (),
    mailboxes: Iterable[str] | None = None,
    host: IHost | None = None,
    online: bool = True,
    settings: Settings = _DEFAULT_SETTINGS,
) -> AsyncIterator[Peer]:
    """Open the profile at `path`, with a `passphrase` or the app's own 32-byte `key`.

    A missing profile is created if `name` is given; an existing one keeps its name. The peer
    listens on `listen` (by default on loopback alone), or runs on the app's own `host`, whose
    identity it then shares. With `online=False` it loads no network code until `Peer.connect`.
    `mailboxes` replaces the stored ones. If none was ever chosen, relays that offer one are used.

    With `account`, envelopes of up to `max_envelope_size` bytes travel on the app's own channel,
    and libp2p is used only if a network argument is given. `identity_key` is an Ed25519 seed.
    """
    _require_trio("open_peer")
    require_type("settings", settings, Settings)
    require_type("online", online, bool)
    require_secret(passphrase, key)
    require_path(path)
    if host is not None and (listen is not None or relays or not hasattr(host, "get_network")):
        raise InvalidInputError(
            "host must be a running libp2p host, and excludes listen and relays"
        )
    if identity_key is not None and (
        host or not isinstance(identity_key, bytes) or len(identity_key) != 32
    ):
        raise InvalidInputError("identity_key must be a 32-byte Ed25519 seed, and excludes host")
    if account is not None:
        validate_channel(account, max_envelope_size)
    has_network = account is None or any((listen is not None, relays, mailboxes, host))
    with translate_errors():
        seed = identity_key if host is None else seed_of_host(host)
        opener = create_libp2p_opener(listen, relays) if host is None else host_opener(host)
        initial = None if name is None else new_profile(name, seed=seed)
        # In a thread, since deriving a key from a passphrase is slow on purpose.
        store = await trio.to_thread.run_sync(
            partial(Store.open, path, key=key, passphrase=passphrase, initial=initial)
        )
    with store:
        async with run_peer(
            store,
            opener,
            settings=settings,
            online=online and has_network,
            account=account,
            max_envelope_size=max_envelope_size,
        ) as peer:
            if identity_key and peer.peer_id != peer_id_of_seed(identity_key):
                raise InvalidInputError("identity_key is not the key of the existing profile")
            peer._driver.mailboxes.candidate_addresses = normalize_addresses(relays or ())
            if mailboxes is not None:
                await peer.set_mailboxes(mailboxes)
            yield peer


async def restore_backup(
    backup: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    passphrase: str | None = None,
    key: bytes | None = None,
) -> None:
    """Create a profile at `path` from `backup`, under the same secret, on trio or asyncio.

    `backup` is only read, and an existing file at `path` is never replaced.
    """
    require_secret(passphrase, key)
    for each in (backup, path):
        require_path(each)

    def copy_records() -> None:
        records = Store.dump_file(backup, key=key, passphrase=passphrase)
        with Store.in_memory(records) as store:
            _load_profile(
                store, _SYSTEM_ENVIRONMENT
            )  # Raises `ProfileDamagedError` if the records are not a profile's.
        Store.create(path, key=key, passphrase=passphrase, records=records)

    with translate_errors():
        if _is_trio_task():
            await trio.to_thread.run_sync(copy_records)
        else:
            import asyncio  # Imported lazily: trio apps never need it.

            await asyncio.to_thread(copy_records)


def _is_trio_task() -> bool:
    # The stubs of trio-typing, which libp2p installs, predate this function.
    return bool(trio.lowlevel.in_trio_task())  # type: ignore[attr-defined]


def _require_trio(function_name: str) -> None:
    if not _is_trio_task():
        raise InvalidInputError(
            f"{function_name} must be entered in a trio task. Under asyncio, use "
            f"`async with open_asyncio({function_name}(...))`; in synchronous code, use "
            f"`with open_sync({function_name}(...))`"
        )


def new_profile(
    name: str, environment: Environment = _SYSTEM_ENVIRONMENT, seed: bytes | None = None
) -> list[Change]:
    """Return the initial records of a profile: a name, new keys and no consent."""
    return create_initial_records(clean_name(name), environment.random, seed)


@asynccontextmanager
async def run_peer(
    store: Store,
    opener: Opener,
    *,
    settings: Settings = _DEFAULT_SETTINGS,
    environment: Environment = _SYSTEM_ENVIRONMENT,
    online: bool = True,
    account: str | None = None,
    max_envelope_size: int = DEFAULT_ENVELOPE_BYTES,
) -> AsyncIterator[Peer]:
    """`open_peer` on a store and a transport of the caller's choice. The store stays open."""
    _require_trio("run_peer")
    profile = _load_profile(store, environment)
    async with AsyncExitStack() as exit_stack:
        connection_tasks = await exit_stack.enter_async_context(background())
        connection = Connection(profile.identity, opener, connection_tasks)
        if online:
            transport = await connection.open_transport(exit_stack)
        else:
            transport = connection.create_deferred_transport()
        context = Context(profile, transport.peer_id, settings, environment)
        context.has_network, context.has_app_channel = online, account is not None
        engine = Engine(context, environment.observe_message)
        async with AsyncExitStack() as close_stack, background() as nursery:
            driver = Driver(engine, store, transport, environment.now, nursery)
            driver.start()
            close_stack.callback(driver.close)
            nursery.start_soon(driver.run)
            peer = Peer(driver, connection)
            if account is not None:
                await peer.use_account(account, max_envelope_size)
            peer.resume()
            try:
                yield peer
            except Exception:
                await driver.drain()
                raise
            await driver.drain()


def _load_profile(store: Store, environment: Environment) -> Profile:
    with translate_errors():
        if changes := build_migration(store.read, environment.random):
            # The migration is irreversible, so it is written only if its result loads.
            with Store.in_memory([*store.dump(), *changes]) as migrated:
                Profile(migrated.read)
            store.write(changes)
        return Profile(store.read)
