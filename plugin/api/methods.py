"""The table of `Peer` members that a proxy or an RPC client can call, with their types."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any, Concatenate, Self, overload

from ..events import Event
from .peer import Peer


class _ProxyMethod[**P, R]:
    """A descriptor that forwards to the proxy's `call`, typed like the `Peer` member."""

    def __init__(self, member: object) -> None:
        self.member = member
        self.__doc__ = member.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, proxy: None, owner: type) -> Self: ...
    @overload
    def __get__(self, proxy: SyncPeerProxy, owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(
        self, proxy: AsyncPeerProxy, owner: type
    ) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, proxy: SyncPeerProxy | AsyncPeerProxy | None, owner: type) -> Any:
        return self if proxy is None else partial(proxy.call, self._name)


@overload
def _expose[**P, R](
    member: Callable[Concatenate[Peer, P], Coroutine[Any, Any, R]],
) -> _ProxyMethod[P, R]: ...
@overload
def _expose[**P, R](member: Callable[Concatenate[Peer, P], R]) -> _ProxyMethod[P, R]: ...
def _expose(member: object) -> Any:
    return _ProxyMethod(member)


class _MethodTable:
    """Every public member of `Peer` except `events`. A property becomes a method."""

    invite = _expose(Peer.invite)
    accept_invite = _expose(Peer.accept_invite)
    inspect_invite = _expose(Peer.inspect_invite)
    list_invites = _expose(Peer.list_invites)
    cancel_invite = _expose(Peer.cancel_invite)
    request_friend = _expose(Peer.request_friend)
    requests = _expose(Peer.requests)
    sent_requests = _expose(Peer.sent_requests)
    accept = _expose(Peer.accept)
    decline = _expose(Peer.decline)
    undo_decline = _expose(Peer.undo_decline)
    list_declined = _expose(Peer.list_declined)
    add_friend = _expose(Peer.add_friend)
    set_friends = _expose(Peer.set_friends)
    remove_friend = _expose(Peer.remove_friend)
    set_private = _expose(Peer.set_private)
    friends = _expose(Peer.friends)
    pending = _expose(Peer.pending)
    unacknowledged = _expose(Peer.unacknowledged)
    block = _expose(Peer.block)
    unblock = _expose(Peer.unblock)
    blocked = _expose(Peer.blocked)
    dismiss = _expose(Peer.dismiss)
    undismiss = _expose(Peer.undismiss)
    dismissed = _expose(Peer.dismissed)
    set_nickname = _expose(Peer.set_nickname)
    labels = _expose(Peer.labels)
    resolve = _expose(Peer.resolve)
    recommend = _expose(Peer.recommend)
    mutual_friends = _expose(Peer.mutual_friends)
    coordinate = _expose(Peer.coordinate)
    coordinate_of = _expose(Peer.coordinate_of)
    estimate = _expose(Peer.estimate)
    estimate_many = _expose(Peer.estimate_many)
    drift_history = _expose(Peer.drift_history)
    train = _expose(Peer.train)
    attributes = _expose(Peer.attributes)
    set_attributes = _expose(Peer.set_attributes)
    trust = _expose(Peer.trust)
    set_trust = _expose(Peer.set_trust)
    set_trusts = _expose(Peer.set_trusts)
    search = _expose(Peer.search)
    start_search = _expose(Peer.start_search)
    get_search = _expose(Peer.get_search)
    list_searches = _expose(Peer.list_searches)
    cancel_search = _expose(Peer.cancel_search)
    delete_search = _expose(Peer.delete_search)
    reveal_match = _expose(Peer.reveal_match)
    name_searchable = _expose(Peer.name_searchable)
    set_name_searchable = _expose(Peer.set_name_searchable)
    prepare_search = _expose(Peer.prepare_search)
    sync = _expose(Peer.sync)
    flush_updates = _expose(Peer.flush_updates)
    list_incompatible_peers = _expose(Peer.list_incompatible_peers)
    connect = _expose(Peer.connect)
    online = _expose(Peer.online)
    pause = _expose(Peer.pause)
    resume = _expose(Peer.resume)
    use_account = _expose(Peer.use_account)
    set_avatar_url = _expose(Peer.set_avatar_url)
    set_contacts = _expose(Peer.set_contacts)
    take_outgoing_envelopes = _expose(Peer.take_outgoing_envelopes)
    receive_envelope = _expose(Peer.receive_envelope)
    requeue_envelopes = _expose(Peer.requeue_envelopes)
    list_accounts = _expose(Peer.list_accounts)
    set_mailboxes = _expose(Peer.set_mailboxes)
    serve_mailbox = _expose(Peer.serve_mailbox)
    finish_recovery = _expose(Peer.finish_recovery)
    get_delivery_status = _expose(Peer.get_delivery_status)
    idle = _expose(Peer.idle)
    bytes_sent = _expose(Peer.bytes_sent)
    bytes_received = _expose(Peer.bytes_received)
    preferences = _expose(Peer.preferences)
    set_preference = _expose(Peer.set_preference)
    get_secret = _expose(Peer.get_secret)
    set_secret = _expose(Peer.set_secret)
    verify_secret = _expose(Peer.verify_secret)
    backup = _expose(Peer.backup)
    change_passphrase = _expose(Peer.change_passphrase)
    export = _expose(Peer.export)
    peer_id = _expose(Peer.peer_id)
    addresses = _expose(Peer.addresses)
    account = _expose(Peer.account)
    mailboxes = _expose(Peer.mailboxes)
    recovering = _expose(Peer.recovering)
    name = _expose(Peer.name)
    consent = _expose(Peer.consent)
    set_name = _expose(Peer.set_name)
    set_consent = _expose(Peer.set_consent)


PEER_METHODS = frozenset(name for name in vars(_MethodTable) if not name.startswith("_"))
"""The names that `call`, `call_by_name` and JSON-RPC accept."""


class SyncPeerProxy(_MethodTable, ABC):
    """The members of `Peer` as blocking methods. A subclass implements `call`."""

    @abstractmethod
    def call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call the method, or read the property, that `method` names."""


class AsyncPeerProxy(_MethodTable, ABC):
    """The members of `Peer` as asyncio coroutines. A subclass implements `call` and `events`."""

    @abstractmethod
    async def call(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call the method, or read the property, that `method` names."""

    @abstractmethod
    def events(self) -> AsyncIterator[Event]:
        """Iterate over the events from this call on, until the peer closes."""
