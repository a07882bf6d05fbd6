"""A command's client: of the running peer if there is one, or else of a peer in this process."""

import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from commonfinder.extras import require_extra

from ..client import Client
from ..client.addresses import get_matrix_status, is_matrix_only, iter_connect_calls
from ..client.blocking import BlockingClient, call_local_peer, call_remote_peer
from ..client.paths import connect_socket, get_socket_path
from ..notices import (
    DELIVERY_DESCRIPTIONS,
    RECOVERING,
    format_incompatible_peer,
    format_invite_failure,
    format_mailbox_failure,
)
from ..wording import NAME_SEARCHABLE_QUESTION, PEER_ID
from .errors import CommandError, translate_errors
from .output import print_json, print_result, print_stderr, print_table
from .prompts import is_interactive, iter_passphrases, prompt_confirmation

if TYPE_CHECKING:
    from commonfinder.plugin import DeliveryStatus, Peer, SyncPeer

_PROFILE_LOCK_TIMEOUT_SECONDS = 10
_MATRIX_SEND_WAIT_SECONDS = 2


class CommandContext(BlockingClient):
    """The methods of `Peer`, which raise `CommandError`, and the steps that commands share."""

    def __init__(
        self,
        call: Callable[..., Any],
        profile: Path,
        passphrase: str | None,
        local_peer: SyncPeer | None = None,
    ) -> None:
        self._local_peer = local_peer
        self._call, self._profile, self._passphrase = call, profile, passphrase
        self._labels: dict[str, str] | None = None
        self.is_remote = passphrase is None
        """Whether the peer runs in another process, and so outlives this command."""

    def call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        with translate_errors():
            return self._call(method, *args, **kwargs)

    def get_verified_passphrase(self) -> str:
        """Return the profile's passphrase. A running peer verifies each candidate for it."""

        def verify_passphrase(passphrase: str) -> str:
            self.verify_secret(passphrase=passphrase)
            return passphrase

        return self._passphrase or try_passphrases(self._profile, verify_passphrase)

    def run_async[T](self, function: Callable[[Client], Awaitable[T]]) -> T:
        """Run `function` on asyncio, with a client of the same peer."""
        import asyncio

        from ..client.matrix import run_on_asyncio
        from ..rpc.remote import open_remote_client

        async def run_with_remote_peer() -> T:
            if (connection := connect_socket(get_socket_path(self._profile))) is None:
                raise CommandError("the running peer has stopped")
            async with open_remote_client(connection) as client:
                return await function(client)

        with translate_errors():
            if self._local_peer:
                work: Callable[[Peer], Any] = partial(run_on_asyncio, function=function)
                return cast(T, self._local_peer.run(work))
            return asyncio.run(run_with_remote_peer())

    def ensure_online(self) -> None:
        """Start libp2p."""
        preferences = self.preferences()
        uses_matrix = is_matrix_only(preferences) or get_matrix_status(preferences)
        if uses_matrix or not self.online():  # Matrix alone also makes a peer `online`
            for method, params in iter_connect_calls(preferences):
                self.call(method, **params)

    def sync_with_matrix(self) -> None:
        """If the profile is logged in, exchange envelopes. A failure is stored in its status."""
        if not get_matrix_status(self.preferences()):
            return
        if self.is_remote:  # the running peer sends by itself
            deadline = time.monotonic() + _MATRIX_SEND_WAIT_SECONDS
            while self.get_delivery_status() == "waiting" and time.monotonic() < deadline:
                time.sleep(0.1)
            return
        require_extra("matrix", "The Matrix login", CommandError)
        from commonfinder.matrix import sync_once

        try:
            self.run_async(sync_once)
        except CommandError as error:
            if error.error_type != "MatrixError":
                raise

    def sync_with_friends(self, card_count: int | None = None) -> None:
        """Connect if offline, then synchronize with every reachable friend."""
        if not is_matrix_only(self.preferences()):
            self.ensure_online()
        elif not self.online():
            self.resume()
        self.sync_with_matrix()
        if card_count is not None or not is_matrix_only(self.preferences()):
            self.sync(card_count)
            self.sync_with_matrix()  # it sends what `sync` made due
        self._labels = None

    def try_flush_updates(self) -> None:
        """Fetch and send what is due. A paused peer stays offline, and a network error is only
        printed, because the command's change is already stored."""
        try:
            uses_network = not is_matrix_only(self.preferences())
            if not self.is_remote and uses_network and self._has_recipients():
                self.ensure_online()
            if self.online():
                self.flush_updates()
        except CommandError as error:
            if error.error_type != "NetworkError":
                raise
            print_stderr(f"Could not go online: {error.cause}")
        self.sync_with_matrix()
        self._labels = None

    def send_change(self, peer_id: str | None = None) -> DeliveryStatus:
        """Send a stored change, and return its status for `peer_id`, or else for all contacts."""
        self.try_flush_updates()
        return self.get_delivery_status(peer_id)

    def _has_recipients(self) -> bool:
        return bool(self.friends() or self.pending() or self.unacknowledged() or self.mailboxes())

    def resolve_person(self, person: str, *, exact: bool = True) -> str:
        """Pass `exact=False` only if the command changes nothing and discloses nothing."""
        return self.resolve(text=person, exact=exact)

    def get_label(self, peer_id: str) -> str:
        if self._labels is None:
            self._labels = self.labels()
        return self._labels.get(peer_id) or peer_id

    def describe_person(self, peer_id: str) -> dict[str, Any]:
        return {"peer_id": peer_id, "label": self.get_label(peer_id)}

    def is_friend(self, peer_id: str) -> bool:
        return any(friend.peer_id == peer_id for friend in self.friends())

    def describe_mailboxes(self) -> list[dict[str, Any]]:
        """`error` is empty for a working mailbox, and None while offline."""
        is_online = self.online()
        return [
            {"address": mailbox.address, "error": mailbox.error if is_online else None}
            for mailbox in self.mailboxes()
        ]

    def print_change_result(
        self, as_json: bool, data: dict[str, Any], line: str, status: DeliveryStatus
    ) -> None:
        print_result(as_json, data | {"delivery": status}, line)
        self.print_delivery_notice(status)

    def print_offer_result(
        self, peer_id: str, as_json: bool, condition: str, status: DeliveryStatus
    ) -> None:
        """Print the friendship, or the `condition` on which it begins."""
        is_friend = self.is_friend(peer_id)
        result = self.describe_person(peer_id) | {"friends": is_friend, "delivery": status}
        state = "are now friends" if is_friend else f"become friends {condition}"
        print_result(as_json, result, f"You and {self.get_label(peer_id)} {state}.")
        if status != "acknowledged":
            self.print_delivery_notice(status)

    def print_people(self, peer_ids: list[str], as_json: bool, empty_text: str) -> None:
        if as_json:
            print_json(list(map(self.describe_person, peer_ids)))
        elif peer_ids:
            print_table(("Name", PEER_ID), [(self.get_label(each), each) for each in peer_ids])
        else:
            print_stderr(empty_text)

    def ask_name_searchable(self, as_json: bool) -> None:
        """Ask a user who allowed searches when they did not cover names. A script gets a hint."""
        if as_json or self.name_searchable() is not None:
            return
        if is_interactive():
            self.set_name_searchable(prompt_confirmation(NAME_SEARCHABLE_QUESTION))
        else:
            print_stderr(
                f"{NAME_SEARCHABLE_QUESTION} They do not, until you answer with"
                " `commonfinder attributes --by-name` or `--no-by-name`."
            )

    def print_delivery_notice(self, status: DeliveryStatus) -> None:
        if status == "acknowledged" and not self.friends():
            return  # There may have been no recipient.
        details = {
            "waiting": "someone could not be reached. `commonfinder sync`, `commonfinder serve`"
            " and the app try again",
            "sent": "it has left this device, and has not been confirmed yet",
            "acknowledged": "every recipient has stored it",
        }
        print_stderr(f"The change is {DELIVERY_DESCRIPTIONS[status]}: {details[status]}.")
        self.print_warnings()

    def print_warnings(self) -> None:
        """Print each known cause of undelivered updates."""
        for mailbox in self.mailboxes():
            if mailbox.error:
                print_stderr(format_mailbox_failure(mailbox.address, mailbox.error))
        for peer_id in self.list_incompatible_peers():
            print_stderr(format_incompatible_peer(self.get_label(peer_id)))
        if error := (get_matrix_status(self.preferences()) or {}).get("error"):
            print_stderr(f"Matrix: {error}.")
        if self.recovering():
            print_stderr(RECOVERING)


@contextmanager
def open_context(profile: Path) -> Iterator[CommandContext]:
    with ExitStack() as exit_stack:

        def open_when_available(passphrase: str) -> CommandContext:
            # The process that locks the profile may be about to exit, or to open its socket.
            deadline = time.monotonic() + _PROFILE_LOCK_TIMEOUT_SECONDS
            while not (connection := connect_socket(get_socket_path(profile))):
                try:
                    return exit_stack.enter_context(open_local_context(profile, passphrase))
                except CommandError as error:
                    if error.error_type != "ProfileInUseError" or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)
            return open_remote_context(connection)

        def open_remote_context(connection: socket.socket) -> CommandContext:
            reader = exit_stack.enter_context(exit_stack.enter_context(connection).makefile("rb"))
            return CommandContext(partial(call_remote_peer, connection, reader), profile, None)

        if connection := connect_socket(get_socket_path(profile)):
            yield open_remote_context(connection)
        else:
            require_profile(profile)
            yield try_passphrases(profile, open_when_available)


@contextmanager
def open_local_context(
    profile: Path, passphrase: str, name: str | None = None
) -> Iterator[CommandContext]:
    """Run an offline peer in this process. With `name`, create `profile` if it is missing."""
    from commonfinder.plugin import open_sync

    peer_context = _open_local_peer(profile, passphrase, name)
    with translate_errors(), open_sync(peer_context) as peer:
        yield CommandContext(partial(call_local_peer, peer), profile, passphrase, peer)


@asynccontextmanager
async def _open_local_peer(profile: Path, passphrase: str, name: str | None) -> AsyncIterator[Peer]:
    """Any command that goes online may receive the refusal of an invite, so each reports it."""
    from commonfinder.plugin import InviteFailed, open_peer

    async with open_peer(profile, passphrase=passphrase, name=name, online=False) as peer:
        pending_ids = peer.pending()
        events = peer.events() if pending_ids else None
        yield peer
    if events:
        async for event in events:
            if isinstance(event, InviteFailed) and event.peer_id in pending_ids:
                print_stderr(format_invite_failure(event.name))


def require_profile(profile: Path) -> None:
    if not profile.exists():
        raise CommandError(f"there is no profile at {profile}", "ProfileMissingError")


def try_passphrases[T](profile: Path, use: Callable[[str], T], prompt: str = "Passphrase: ") -> T:
    """Return `use(passphrase)` for the first candidate passphrase that is correct."""
    last_error = CommandError("no passphrase was given")
    for passphrase in iter_passphrases(profile, prompt):
        try:
            with translate_errors():
                return use(passphrase)
        except CommandError as error:
            if error.error_type != "WrongPassphraseError":
                raise
            last_error = error
    raise last_error
