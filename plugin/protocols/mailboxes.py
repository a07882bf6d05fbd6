"""The mailbox protocol without I/O: which capabilities to register, and what to deposit where."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from nacl.bindings import sodium_pad, sodium_unpad
from nacl.exceptions import CryptoError

from ..crypto.hashing import derive_bytes
from ..crypto.identity import peer_id_of, public_key_of
from ..events import FriendChanged, MailboxesChanged, RequestsChanged
from ..limits import HOUR, MAX_ENVELOPE_DELAY, MAX_FRIENDS, MAX_MAILBOXES
from ..state.records import ADDED_STATES
from ..wire.fields import Mailboxes, PublicKey, Revision
from . import policy
from .context import Component, Context, strip_admission_token
from .friendship.contacts import ContactManager
from .friendship.invites import compute_invite_id

_MAX_PART_BYTES = 1 << 20
_LABEL_PADDING_BYTES = 64
_SENDER_PREFIX_BYTES = 16 + 32
_FIRST_FAILURE_DELAY_SECONDS, _MAX_FAILURE_DELAY_SECONDS = 5, HOUR
_label_decoder = msgspec.msgpack.Decoder(tuple[PublicKey, Revision, Mailboxes])

CapabilityEntry = tuple[bytes, bytes]
"""A capability's id and its label."""


class DepositOutcome(Enum):
    STORED = auto()
    REFUSED = auto()
    NO_CAPABILITY = auto()
    UNKNOWN = auto()
    """The connection failed, so the envelope may or may not be stored."""


class PreparedDeposit(NamedTuple):
    peer_id: str
    token: bytes
    parts: tuple[bytes, ...]
    sequence: bytes
    acknowledged_sequence: bytes
    had_left_device: bool


def _get_mailbox_id(address: str) -> bytes:
    """The last component identifies a mailbox, by whichever host name it is reached."""
    return strip_admission_token(address).rpartition("/")[2].encode()


def _derive_invite_key(invite_id: str) -> bytes:
    return derive_bytes(b"cf2/invite-key/", invite_id.encode(), size=32)


def _derive_token(key: bytes, owner_id: str, address: str) -> bytes:
    return derive_bytes(
        b"cf2/capability/", key, owner_id.encode(), _get_mailbox_id(address), size=16
    )


class MailboxRegistry(Component):
    """The owner's side. Capabilities are keyed by a contact's peer id or an invite's id."""

    def __init__(self, context: Context, contacts: ContactManager) -> None:
        super().__init__(context)
        self._contacts = contacts
        self._get_label = lru_cache(MAX_FRIENDS)(self._encrypt_label)
        self.revision = 0
        """Increases whenever the capabilities may have changed."""

    def invalidate(self, _event: object = None) -> None:
        self.revision += 1

    def set_mailboxes(self, addresses: tuple[str, ...]) -> None:
        identity = self._profile.identity
        if addresses != identity.mailboxes:
            # Friends deposit at the old mailboxes until the new address record reaches them.
            retired = (
                dict.fromkeys(identity.mailboxes, self._context.now) | identity.retired_mailboxes
            )
            identity.retired_mailboxes = {k: v for k, v in retired.items() if k not in addresses}
            identity.mailboxes, identity.mailboxes_changed_at = addresses, self._context.now
            self._context.notify_identity_changed()
            self._context.emit(MailboxesChanged())

    def discard_mailbox(self, address: str) -> None:
        """Stop using `address` at once. `set_mailboxes` would poll it for 30 more days."""
        identity = self._profile.identity
        self.set_mailboxes(tuple(each for each in identity.mailboxes if each != address))
        identity.retired_mailboxes.pop(address, None)
        self._profile.capabilities.remove(address)

    @property
    def is_adopting(self) -> bool:
        """Whether a mailbox that an invite offers would become the user's."""
        identity = self._profile.identity
        return not identity.has_chosen_mailboxes and not identity.mailboxes

    def list_open_mailboxes(self) -> list[str]:
        """Return the user's mailboxes that admit them without a token, and so admit anyone."""
        addresses = self._profile.identity.mailboxes
        return [address for address in addresses if not self.get_credentials(address)[1]]

    def get_polled_addresses(self) -> list[str]:
        identity = self._profile.identity
        return [*identity.mailboxes, *identity.retired_mailboxes]

    def run_maintenance(self) -> None:
        identity, cutoff = self._profile.identity, self._context.now - MAX_ENVELOPE_DELAY
        for address in [key for key, time in identity.retired_mailboxes.items() if time < cutoff]:
            del identity.retired_mailboxes[address]
            self._profile.capabilities.remove(address)
            self._profile.mark_identity_dirty()

    def get_credentials(self, address: str) -> tuple[bytes, bytes]:
        """Return the owner secret and the admission token. Neither reveals the peer id."""
        mailbox_id = _get_mailbox_id(address)
        secret = derive_bytes(
            b"cf2/mailbox-owner/", self._profile.identity.pad_key, mailbox_id, size=32
        )
        if (
            token := address.partition("#")[2].encode()
        ) or mailbox_id.decode() not in self._profile.contacts:
            return secret, token
        return secret, self.derive_friend_admission(mailbox_id.decode())

    def derive_friend_admission(self, peer_id: str) -> bytes:
        """Return the token with which one of two friends registers at the other's mailbox."""
        return derive_bytes(b"cf2/admission/", self._get_static_key(peer_id), size=16)

    def build_capabilities(
        self, address: str, hash_token: Callable[[bytes], bytes]
    ) -> dict[str, CapabilityEntry]:
        """Each label is readable only by this user, whose restored backup finds friends in it."""
        profile, registered = self._profile, self._profile.capabilities.get(address, {})
        labels = dict.fromkeys(profile.invites, b"")
        for peer_id, contact in profile.contacts.items():
            if policy.can_connect(profile, contact):
                epoch = contact.epoch if contact.state in ADDED_STATES else 0
                labels[peer_id] = self._get_label(peer_id, epoch, contact.get_mailboxes())

        def get_id(subject: str) -> bytes:
            if subject in registered:
                return registered[subject][0]
            is_invite = subject in profile.invites
            key = _derive_invite_key(subject) if is_invite else self._get_static_key(subject)
            return hash_token(_derive_token(key, self._context.peer_id, address))

        return {subject: (get_id(subject), label) for subject, label in labels.items()}

    def restore_friends(self, labels: Iterable[bytes]) -> None:
        """Add the friends whose capabilities another copy of this profile registered."""
        cipher = self._create_label_cipher()
        for label in filter(None, labels):
            try:
                plaintext = sodium_unpad(cipher.decrypt(label, None), _LABEL_PADDING_BYTES)
                public_key, epoch, mailboxes = _label_decoder.decode(plaintext)
            except InvalidTag, CryptoError, ValueError:
                continue
            self._contacts.restore_friend(peer_id_of(public_key), epoch, mailboxes)

    def identify_sender(self, subject: str, data: bytes) -> tuple[str, bytes] | None:
        """Return the sender and the envelope in what was deposited under a capability."""
        if subject not in self._profile.invites:
            return (subject, data) if subject in self._profile.contacts else None
        try:
            public_key = AESSIV(_derive_invite_key(subject)).decrypt(
                data[:_SENDER_PREFIX_BYTES], None
            )
        except InvalidTag:
            return None
        return (
            (peer_id_of(public_key), data[_SENDER_PREFIX_BYTES:]) if len(public_key) == 32 else None
        )

    def _encrypt_label(self, peer_id: str, epoch: int, mailboxes: tuple[str, ...]) -> bytes:
        fields = public_key_of(peer_id), epoch, mailboxes[:MAX_MAILBOXES]
        padded = sodium_pad(msgspec.msgpack.encode(fields), _LABEL_PADDING_BYTES)
        return self._create_label_cipher().encrypt(padded, None)

    def _create_label_cipher(self) -> AESSIV:
        return AESSIV(derive_bytes(b"cf2/label/", self._profile.identity.pad_key, size=32))

    def _get_static_key(self, peer_id: str) -> bytes:
        return self._context.channels.key_ring.get_static_key(peer_id)


class MailboxDepositor(Component):
    """The depositor's side. An envelope goes to one mailbox, and a retransmission to the next."""

    def __init__(self, context: Context, contacts: ContactManager) -> None:
        super().__init__(context)
        self._contacts = contacts
        self._in_flight_ids: set[str] = set()
        # Keyed by an address, or by an address and the peer for whom it refused a deposit.
        self._failure_counts: dict[tuple[str, str], int] = {}
        self._backed_off: set[tuple[str, str]] = set()

    def reset_backoff(self) -> None:
        self._failure_counts.clear()
        self._backed_off.clear()

    def get_due_addresses(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._select_address, self._context.due_ids))))

    def take_deposits(self, address: str) -> list[PreparedDeposit]:
        context, deposits = self._context, []
        for peer_id in [key for key in context.due_ids if self._select_address(key) == address]:
            sealed = context.seal_envelopes(peer_id, _MAX_PART_BYTES - _SENDER_PREFIX_BYTES)
            key, prefix = context.channels.key_ring.get_static_key(peer_id), b""
            contact = self._profile.contacts.get(peer_id)
            # The inviter may have either capability alone, so refusals alternate between them.
            refusal_count = self._failure_counts.get((address, peer_id), 0)
            if contact and contact.invite_token and refusal_count % 2 == 0:
                key = _derive_invite_key(compute_invite_id(contact.invite_token))
                prefix = AESSIV(key).encrypt(public_key_of(context.peer_id), None)
            parts = tuple(prefix + envelope for envelope in sealed.envelopes)
            token, channel = _derive_token(key, peer_id, address), context.channels[peer_id]
            deposits.append(
                PreparedDeposit(
                    peer_id, token, parts, *sealed[1:], channel.outbound.has_left_device
                )
            )
            if not channel.outbound.has_left_device:
                channel.outbound.has_left_device = True  # stored first, in case of a crash
                context.channels.save_outbound(channel, is_durable=True)
            self._in_flight_ids.add(peer_id)
        return deposits

    def record_outcome(
        self, address: str, deposit: PreparedDeposit, outcome: DepositOutcome
    ) -> None:
        context, peer_id = self._context, deposit.peer_id
        self._in_flight_ids.discard(peer_id)
        context.check_channel(peer_id)
        channel = context.channels[peer_id]
        if outcome is DepositOutcome.STORED:
            context.outbox.record_stored(
                channel, deposit.sequence, deposit.acknowledged_sequence, context.now
            )
            self._failure_counts.pop((address, ""), None)
            self._failure_counts.pop((address, peer_id), None)
            context.emit(FriendChanged(peer_id))
            if self._profile.requests:
                context.emit(RequestsChanged())
        elif peer_id not in self._profile.contacts:
            channel.mailboxes = ()  # a last reply is attempted only once
        elif outcome is not DepositOutcome.UNKNOWN:
            self._back_off((address, peer_id))
            channel.outbound.has_left_device = deposit.had_left_device or channel.has_link
            if outcome is DepositOutcome.NO_CAPABILITY and not self._select_mailbox(peer_id):
                self._contacts.expire_silent_friend(peer_id)

    def record_connection_failure(self, address: str) -> None:
        self._back_off((address, ""))

    def retry_peer(self, peer_id: str) -> None:
        """An envelope from `peer_id` shows that it has now registered its capabilities."""
        for address in self._context.channels[peer_id].mailboxes:
            self._backed_off.discard((address, peer_id))

    def _back_off(self, key: tuple[str, str]) -> None:
        count = self._failure_counts[key] = self._failure_counts.get(key, 0) + 1
        delay = min(_MAX_FAILURE_DELAY_SECONDS, _FIRST_FAILURE_DELAY_SECONDS * 4 ** min(count, 8))
        self._backed_off.add(key)
        self._context.scheduler.call_later(delay, lambda: self._backed_off.discard(key))

    def _select_address(self, peer_id: str) -> str | None:
        context = self._context
        is_busy = peer_id in self._in_flight_ids or context.has_stale_topics(peer_id)
        has_link = context.channels[peer_id].has_link
        return None if has_link or is_busy else self._select_mailbox(peer_id)

    def _select_mailbox(self, peer_id: str) -> str | None:
        """Return None if every mailbox of `peer_id` has failed recently."""
        context, channel = self._context, self._context.channels[peer_id]
        if context.uses_app_channel(peer_id):
            return None
        attempt = channel.outbound.retry_count + context.outbox.is_retry_due(channel, context.now)
        for offset in range(len(channel.mailboxes)):
            address = channel.mailboxes[(attempt + offset) % len(channel.mailboxes)]
            if self._backed_off.isdisjoint([(address, ""), (address, peer_id)]):
                return address
        return None
