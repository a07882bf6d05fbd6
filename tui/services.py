"""The long-running services: a peer with its JSON-RPC endpoints, and a relay."""

import hmac
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import trio

from commonfinder.plugin import (
    Event,
    IncompatiblePeer,
    InvalidInputError,
    InviteFailed,
    MailboxesChanged,
    NetworkError,
    Peer,
    ProfileSuperseded,
    RecoveryFinished,
    SaveFailed,
    Settings,
    call_by_name,
    open_peer,
)
from commonfinder.transport import (
    MailboxLimits,
    TransportError,
    background,
    open_mailbox_server,
    open_relay,
)

from . import notices
from .client.addresses import get_matrix_status, is_matrix_only, iter_connect_calls
from .client.matrix import run_matrix_login
from .client.paths import HAS_SOCKETS, create_private_file, get_socket_path
from .rpc.server import RpcConnection
from .rpc.sockets import SocketError, StandardStreams, serve_socket

ReadyCallback = Callable[[dict[str, Any]], None]

_SEED_BYTES = 32
_RELAY_FILE_LIMIT = 4096


async def _run_until_signal(task: Callable[[], Awaitable[None]]) -> None:
    """Run `task` until it returns or a stop signal arrives. A signal is not an error."""
    stop_signals = [signal.SIGINT, signal.SIGTERM]
    # Under nohup SIGHUP is ignored, and must remain so.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stop_signals.append(signal.SIGHUP)

    async def cancel_on_signal() -> None:
        await anext(signals)
        scope.cancel()

    with trio.open_signal_receiver(*stop_signals) as signals, trio.CancelScope() as scope:
        async with background() as nursery:
            nursery.start_soon(cancel_on_signal)
            await task()


@dataclass(frozen=True)
class PeerService:
    profile: Path
    name: str | None
    settings: Settings
    network: dict[str, list[str]] | None
    """Overrides of the stored preferences, or None to stay offline."""
    stdio: bool
    extra_socket: Path | None
    serves_mailbox: bool = False
    account: str | None = None
    """The account on the channel of the app that is the JSON-RPC client."""
    max_envelope_size: int | None = None

    def run(
        self, passphrase: str, on_ready: ReadyCallback, on_warning: Callable[[str], None]
    ) -> None:
        trio.run(_run_until_signal, partial(self._serve, passphrase, on_ready, on_warning))

    async def _serve(
        self, passphrase: str, on_ready: ReadyCallback, on_warning: Callable[[str], None]
    ) -> None:
        peer_context = open_peer(
            self.profile,
            passphrase=passphrase,
            name=self.name,
            settings=self.settings,
            online=False,
        )
        async with peer_context as peer, AsyncExitStack() as exit_stack:
            if self.account is not None:
                if get_matrix_status(peer.preferences):
                    raise InvalidInputError("--account excludes this profile's Matrix login")
                sizes = [] if self.max_envelope_size is None else [self.max_envelope_size]
                await peer.use_account(self.account, *sizes)
            sockets = await self._open_sockets(peer, exit_stack, on_warning)
            # Subscribe before connecting, to miss no event. With `stdio` the client subscribes.
            events = None if self.stdio else peer.events()
            if peer.recovering:
                on_warning(notices.RECOVERING)
            if self.network is not None:
                await self._connect_peer(peer, self.network)
                if self.account is None:
                    await exit_stack.enter_async_context(run_matrix_login(peer, on_warning))
            state = {key: getattr(peer, key) for key in ("name", "peer_id", "online", "addresses")}
            if self.serves_mailbox:
                state["mailbox_addresses"] = await self._serve_mailbox(peer)
            on_ready(state | {"sockets": list(map(str, sockets))})
            if events is None:
                await RpcConnection(peer, StandardStreams(), authenticated=True).run()
            else:
                await _report_events(peer, events, on_warning)

    async def _connect_peer(self, peer: Peer, overrides: dict[str, list[str]]) -> None:
        if overrides or self.serves_mailbox or not is_matrix_only(peer.preferences):
            for method, params in iter_connect_calls(peer.preferences | overrides):
                await call_by_name(peer, method, **params)
        if status := get_matrix_status(peer.preferences):
            await peer.use_account(status["user_id"])  # so that the ready state is `online`

    async def _serve_mailbox(self, peer: Peer) -> list[str]:
        if all("p2p-circuit" in address for address in peer.addresses):
            raise InvalidInputError("--mailbox needs a direct address: give --listen")
        return await peer.serve_mailbox(f"{self.profile}.mailbox")

    async def _open_sockets(
        self, peer: Peer, exit_stack: AsyncExitStack, on_warning: Callable[[str], None]
    ) -> list[Path]:
        sockets = []
        try:
            if HAS_SOCKETS:
                await exit_stack.enter_async_context(
                    serve_socket(peer, get_socket_path(self.profile))
                )
                sockets.append(get_socket_path(self.profile))
        except SocketError as error:
            on_warning(f"Other commands cannot use this peer: {error}")
        if self.extra_socket and (extra_path := self.extra_socket.resolve()) not in sockets:
            await exit_stack.enter_async_context(serve_socket(peer, extra_path))
            sockets.append(extra_path)
        return sockets


async def _report_events(
    peer: Peer, events: AsyncIterator[Event], on_warning: Callable[[str], None]
) -> None:
    async for event in events:
        match event:
            case SaveFailed(reason=reason):
                on_warning(f"The profile cannot be written, so nothing is sent: {reason}")
            case InviteFailed(name=name):
                on_warning(notices.format_invite_failure(name))
            case IncompatiblePeer(peer_id=peer_id):
                on_warning(notices.format_incompatible_peer(peer.labels().get(peer_id, peer_id)))
            case ProfileSuperseded():
                on_warning(f"{notices.PROFILE_SUPERSEDED} `commonfinder sync` resumes this one.")
            case RecoveryFinished():
                on_warning(notices.RECOVERY_FINISHED)
            case MailboxesChanged():
                for mailbox in peer.mailboxes:
                    if mailbox.error:
                        on_warning(notices.format_mailbox_failure(mailbox.address, mailbox.error))


@dataclass(frozen=True)
class MailboxConfig:
    path: Path
    admission_token: bytes | None
    """None admits everyone."""
    limits: MailboxLimits

    def is_admitted(self, token: bytes) -> bool:
        return self.admission_token is None or hmac.compare_digest(token, self.admission_token)


def run_relay(
    identity: Path, listen: Sequence[str], mailbox: MailboxConfig | None, on_ready: ReadyCallback
) -> None:
    seed = _load_or_create_seed(identity)
    _raise_file_limit()

    async def serve_forever() -> None:
        async with AsyncExitStack() as exit_stack:
            server = None
            if mailbox:
                server_context = open_mailbox_server(
                    mailbox.path, is_admitted=mailbox.is_admitted, limits=mailbox.limits
                )
                server = await exit_stack.enter_async_context(server_context)
            relay = await exit_stack.enter_async_context(open_relay(seed, listen, server))
            on_ready({"peer_id": relay.peer_id, "addresses": list(relay.addresses)})
            await trio.sleep_forever()

    try:
        trio.run(_run_until_signal, serve_forever)
    except TransportError as error:
        raise NetworkError(str(error)) from None


def _raise_file_limit() -> None:
    """The usual soft limit of 1,024 would let mailbox connections displace circuits."""
    if sys.platform != "win32":
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft_limit < _RELAY_FILE_LIMIT:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (_RELAY_FILE_LIMIT, hard_limit))


def _load_or_create_seed(path: Path) -> bytes:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError), create_private_file(path) as file:
        file.write(os.urandom(_SEED_BYTES))
        file.flush()
        os.fsync(file.fileno())
    with path.open("rb") as seed_file:
        seed = seed_file.read(_SEED_BYTES + 1)
    if len(seed) != _SEED_BYTES:
        raise InvalidInputError(f"--identity: {path} is not a relay key of {_SEED_BYTES} bytes")
    return seed
