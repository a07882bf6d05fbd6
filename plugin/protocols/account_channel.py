"""Produces the envelopes that the app sends on its own channel."""

from collections.abc import Iterable

from ..crypto.identity import public_key_of
from ..events import FriendChanged
from ..limits import DAY
from ..models import Envelope
from ..state.records import Account
from ..wire.account_hello import AccountHello, encode_hello
from .context import Component

_HELLO_DELAYS = 0, 2 * DAY, 14 * DAY
"""Seconds after listing. Whoever lists the other later sends a hello too, so retries cover loss."""


class AccountChannel(Component):
    def has_due_envelopes(self) -> bool:
        return bool(self._list_accounts_due_hello() or self._list_due_peer_ids())

    def take_envelopes(self, max_size: int) -> list[Envelope]:
        envelopes = [self._take_hello(account) for account in self._list_accounts_due_hello()]
        for peer_id in self._list_due_peer_ids():
            envelopes += self._take_sealed_envelopes(peer_id, max_size)
        return envelopes

    def requeue_envelopes(self, accounts: Iterable[str]) -> None:
        """Make `accounts` due again, because the app could not send what it last took for them."""
        context = self._context
        for account in accounts:
            record = self._profile.accounts.get(account)
            if record and record.peer_id in self._profile.contacts:
                channel = context.channels[record.peer_id]
                channel.outbound.stored_sequence, channel.inbound.needs_ack = b"", True
                context.channels.save_outbound(channel, is_durable=True)
                context.channels.save_inbound(channel)
                context.check_channel(record.peer_id)
            elif record and record.hello_count:
                record.hello_count -= 1
                self._profile.accounts.mark_dirty(account)

    def _take_hello(self, account: str) -> Envelope:
        self._profile.accounts[account].hello_count += 1
        self._profile.accounts.mark_dirty(account)
        return Envelope(account, self._encode_hello(account))

    def _take_sealed_envelopes(self, peer_id: str, max_size: int) -> list[Envelope]:
        """Each starts with a hello until the recipient is known to hold this peer's key."""
        context, channel = self._context, self._context.channels[peer_id]
        has_confirmed_key = self._profile.accounts[channel.account].has_confirmed_key
        hello = b"" if has_confirmed_key else self._encode_hello(channel.account)
        sealed = context.seal_envelopes(peer_id, max_size - len(hello))
        context.outbox.record_stored(
            channel, sealed.sequence, sealed.acknowledged_sequence, context.now
        )
        context.check_channel(peer_id)
        context.emit(FriendChanged(peer_id))
        return [Envelope(channel.account, hello + data) for data in sealed.envelopes]

    def _encode_hello(self, account: str) -> bytes:
        identity = self._profile.identity
        identity.hello_revision = self._context.get_next_revision(identity.hello_revision)
        self._profile.mark_identity_dirty()
        hello = AccountHello(public_key_of(self._context.peer_id), identity.hello_revision)
        return encode_hello(hello, identity.seed, identity.account, account)

    def _list_accounts_due_hello(self) -> list[str]:
        is_active = self._context.is_online and self._context.has_app_channel
        if not is_active or self._profile.identity.is_recovering:
            return []
        return [key for key, record in self._profile.accounts.items() if self._is_hello_due(record)]

    def _is_hello_due(self, record: Account) -> bool:
        if not record.is_listed or record.peer_id or record.hello_count >= len(_HELLO_DELAYS):
            return False
        age = self._context.now - record.listed_at
        return age < 0 or age >= _HELLO_DELAYS[record.hello_count]  # the clock can go back

    def _list_due_peer_ids(self) -> list[str]:
        context = self._context
        return [
            peer_id
            for peer_id in context.due_ids
            if context.uses_app_channel(peer_id) and not context.has_stale_topics(peer_id)
        ]
