"""Links over libp2p. Importing libp2p takes seconds, so it is deferred until a transport opens."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from importlib import import_module
from typing import TYPE_CHECKING

import trio

from commonfinder.extras import require_extra

from ..codec import Codec
from ..errors import TransportError
from ..interface import Opener, Relay, Transport
from ..mailbox.server import MailboxServer
from ..tasks import open_in_shielded_task
from .compat.optional_modules import register_missing_modules
from .idle import all_quiet

if TYPE_CHECKING:
    from libp2p.abc import IHost

__all__ = [
    "all_quiet",
    "host_opener",
    "libp2p_opener",
    "open_relay",
    "preload_libp2p",
    "seed_of_host",
]


register_missing_modules()


def _require_libp2p() -> None:
    require_extra("p2p", "going online", TransportError)


async def preload_libp2p() -> None:
    """Import libp2p in a worker thread, so that opening a transport does not block the loop."""
    _require_libp2p()
    # The trio type stubs that libp2p installs lack this keyword argument.
    await trio.to_thread.run_sync(  # type: ignore[call-arg]
        import_module, f"{__name__}.own_host", abandon_on_cancel=True
    )


def libp2p_opener(listen: Sequence[str], relays: Sequence[str] = ()) -> Opener:
    """Return an opener for a managed host, reachable at the TCP or WebSocket multiaddrs in `listen`
    and through `relays`, which end in /p2p/<id>. With neither, the host only dials."""

    def open_transport(
        seed: bytes, codec: Codec, previous: Sequence[str] = ()
    ) -> AbstractAsyncContextManager[Transport]:
        _require_libp2p()
        from .own_host import open_own_host

        return open_in_shielded_task(open_own_host(listen, relays, seed, codec, previous))

    return open_transport


def open_relay(
    seed: bytes, listen: Sequence[str], mailbox: MailboxServer | None = None
) -> AbstractAsyncContextManager[Relay]:
    """Run a public circuit relay on `listen`, with the Ed25519 `seed` as its identity."""
    _require_libp2p()
    from .relay import run_relay

    return open_in_shielded_task(run_relay(seed, listen, mailbox))


def host_opener(host: IHost) -> Opener:
    """Return an opener for the app's running `host`. Closing the transport does not stop it."""

    def open_transport(
        seed: bytes, codec: Codec, previous: Sequence[str] = ()
    ) -> AbstractAsyncContextManager[Transport]:
        from .app_host import open_app_host

        if seed != seed_of_host(host):
            raise TransportError("this profile's identity is not the host's")
        return open_in_shielded_task(open_app_host(host, codec))

    return open_transport


def seed_of_host(host: IHost) -> bytes:
    """Return the 32-byte Ed25519 seed of `host`."""
    key = host.get_private_key()
    if (key_type := key.get_type().name) != "Ed25519":
        raise TransportError(f"the host's key is {key_type}, and CommonFinder needs an Ed25519 key")
    return key.to_bytes()
