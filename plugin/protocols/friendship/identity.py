"""The user's name, consent, blocks and keys, and the grant that follows from them."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ...crypto import tags
from ...errors import InvalidInputError
from ...limits import CARD_LIFETIME, DAY, HOUR, MAX_ADDRESSES, MAX_BLOCKED, SECRET_BYTES
from ...state.records import ADDED_STATES
from ...wire.cards import issue_card
from ...wire.grants import Grant, sign_address_record
from .. import policy
from ..context import Component, Context
from ..notifications import CardReceived, LinkOpened, StateChanged
from .contacts import ContactManager
from .decision_log import DecisionLog, encrypt_log, read_log

_CARD_RENEWAL_MARGIN = 20 * DAY
_KEY_ROTATION_DELAY = DAY


class IdentityManager(Component):
    def __init__(self, context: Context, contacts: ContactManager) -> None:
        super().__init__(context)
        self._contacts = contacts
        self._identity = self._profile.identity

    @property
    def latest_revision(self) -> int:
        return max(self._identity.setting_revisions.values(), default=0)

    def build_grant(self, *, is_private: bool) -> Grant:
        identity = self._identity
        consent = policy.get_granted_consent(identity.consent, is_private=is_private)
        deny_set = tags.pad_deny_set(self._get_deny_set(), identity.pad_key)
        return Grant(
            name=identity.name,
            is_private=is_private,
            is_listed=consent.discoverable,
            is_searchable=consent.searchable,
            witness_key=identity.witness_key if consent.introducer else None,
            listing_key=None if is_private else identity.listing_key,
            deny_set=b"" if is_private else deny_set,
            decision_log=encrypt_log(self._get_decision_log(), identity.pad_key),
            is_public=consent.public,
            min_mutual_friends=consent.min_mutual_friends,
        )

    def update_address_record(self, _event: object = None) -> None:
        identity, record = self._identity, self._identity.address_record
        endpoints = self._context.addresses[:MAX_ADDRESSES], self._context.get_own_mailboxes()
        if record is None or endpoints != (record.addresses, record.mailboxes):
            revision = self._context.get_next_revision(record.revision if record else 0)
            identity.address_record = sign_address_record(identity.seed, revision, *endpoints)
            self._context.notify_identity_changed()

    def set_consent(self, switches: dict[str, Any]) -> None:
        previous = self._identity.consent
        self._identity.consent = replace(previous, **switches)
        if any(getattr(previous, switch) and not value for switch, value in switches.items()):
            self._rotate_witness_key()
        if self._identity.consent.searchable and not previous.searchable:
            self._identity.is_name_searchable = self._identity.is_name_searchable is not False
        self._record_decision(*switches)

    def set_name_searchable(self, is_searchable: bool) -> None:
        self._identity.is_name_searchable = is_searchable
        self._context.notify_identity_changed()

    def set_name(self, name: str) -> None:
        self._identity.name = name
        self._renew_card()
        self._record_decision("name")

    def set_account_details(self, account: str, avatar_url: str) -> None:
        if (account, avatar_url) != (self._identity.account, self._identity.avatar_url):
            self._identity.account, self._identity.avatar_url = account, avatar_url
            self._renew_card()
            self._context.notify_identity_changed()

    def block(self, peer_id: str) -> None:
        self.identify_blocks([peer_id])
        if peer_id in self._profile.blocked:
            return
        if len(self._get_deny_set()) >= MAX_BLOCKED:
            raise InvalidInputError(f"a profile holds at most {MAX_BLOCKED} blocks")
        self._profile.blocked.put(peer_id, self._context.now)
        self._contacts.remove_friend(peer_id)
        self._rotate_witness_key()
        self._record_block_decision(peer_id, is_blocked=True)

    def unblock(self, peer_id: str) -> None:
        self.identify_blocks([peer_id])
        if peer_id in self._profile.blocked:
            self._profile.blocked.remove(peer_id)
            self._record_block_decision(peer_id, is_blocked=False)
            if contact := self._profile.contacts.get(peer_id):
                self._contacts.update_endpoints(contact)

    def set_dismissed(self, peer_id: str, is_dismissed: bool) -> None:
        if is_dismissed:
            self._profile.dismissed.put(peer_id, self._context.now)
        else:
            self._profile.dismissed.remove(peer_id)
        self._context.notify_identity_changed()

    def identify_blocks(self, peer_ids: Iterable[str]) -> None:
        """List by peer id those of `peer_ids` who are blocked only by a recovered deny tag."""
        identity = self._identity
        for peer_id in peer_ids if identity.unidentified_blocks else ():
            if peer_id not in self._profile.blocked and policy.is_blocked(self._profile, peer_id):
                tag = tags.pack(tags.compute_deny_set(identity.listing_key, [peer_id]))
                identity.unidentified_blocks = tags.apply_delta(
                    identity.unidentified_blocks, b"", tag
                )
                self._profile.mark_identity_dirty()
                self._profile.blocked.put(peer_id, 0)

    def merge_grant(self, grant: Grant, revision: int) -> None:
        """Merge the decisions that another copy of this profile put in `grant`."""
        identity, profile = self._identity, self._profile
        local, remote = self._get_decision_log(), read_log(grant, revision, identity.pad_key)
        original_revisions = dict(identity.setting_revisions)
        for name, (remote_revision, value) in remote.settings.items():
            if remote_revision > local.settings[name][0]:
                identity.setting_revisions[name] = remote_revision
                if isinstance(value, str):
                    identity.name = value
                    self._renew_card()
                else:
                    identity.consent = replace(identity.consent, **{name: value})  # type: ignore[arg-type]
        for tag, signed_revision in remote.blocks.items():
            if abs(signed_revision) > abs(local.blocks.get(tag, 0)):
                local.blocks[tag] = signed_revision
                profile.block_revisions.put(tags.to_table_key(tag), signed_revision)
                identity.setting_revisions["blocks"] = max(
                    self.latest_revision + 1, abs(signed_revision)
                )
        if identity.setting_revisions == original_revisions:
            return
        self._set_deny_set([tag for tag, revision in local.blocks.items() if revision > 0])
        self._rotate_witness_key()  # the other copy may have revoked the current key
        self._context.notify_identity_changed()

    def handle_link_opened(self, event: LinkOpened) -> None:
        self.identify_blocks([event.peer_id])

    def handle_card_received(self, event: CardReceived) -> None:
        self.identify_blocks([event.card.peer_id])

    def handle_state_changed(self, event: StateChanged) -> None:
        is_revoked = event.old_state in ADDED_STATES and event.new_state not in ADDED_STATES
        # Batched, because each rotation reveals an unfriending and changes every friend's filter.
        if is_revoked and event.contact.grant_lineage and self._identity.rotate_at is None:
            self._identity.rotate_at = self._context.now + _KEY_ROTATION_DELAY
            self._profile.mark_identity_dirty()

    def run_maintenance(self) -> None:
        card, rotate_at, now = self._identity.card, self._identity.rotate_at, self._context.now
        key_ring = self._context.channels.key_ring
        if card is None or not _CARD_RENEWAL_MARGIN < card.expires - now < CARD_LIFETIME + DAY:
            self._renew_card()
            self._context.notify_identity_changed()
        if key_ring.delete_expired_prekeys(now):
            self._profile.mark_identity_dirty()
        if rotate_at is not None and not 0 < rotate_at - now <= _KEY_ROTATION_DELAY:
            self._rotate_witness_key()
            self._context.notify_identity_changed()

    def _get_deny_set(self) -> tags.Tags:
        identified = tags.compute_deny_set(self._identity.listing_key, self._profile.blocked)
        return tags.merge_sets(identified, tags.unpack(self._identity.unidentified_blocks))

    def _set_deny_set(self, deny_tags: list[int]) -> None:
        profile = self._profile
        deny_set = tags.to_set(np.array(deny_tags, np.uint64))[:MAX_BLOCKED]
        known_ids = [*profile.blocked, *profile.contacts, *profile.dismissed, *profile.match_routes]
        known_ids += [cached.card.peer_id for cached in profile.cards.values()]
        profile.blocked.remove_where(lambda *_: True)
        self._identity.unidentified_blocks = tags.pack(deny_set)
        self.identify_blocks(known_ids)
        for peer_id in sorted(profile.blocked.keys() & profile.contacts.keys()):
            self._contacts.remove_friend(peer_id)

    def _get_decision_log(self) -> DecisionLog:
        identity = self._identity
        blocks = dict.fromkeys(self._get_deny_set().tolist(), 1)  # format 1 has no revisions
        blocks |= {int(key, 16): value for key, value in self._profile.block_revisions.items()}
        # Past the limit the oldest unblocks are omitted, which can only preserve a block.
        retained = sorted(blocks.items(), key=lambda entry: (entry[1] < 0, entry[1]))[:MAX_BLOCKED]
        values = asdict(identity.consent) | {"name": identity.name}
        settings = {
            name: (identity.setting_revisions.get(name, 0), values[name]) for name in values
        }
        return DecisionLog(settings, dict(retained))

    def _record_block_decision(self, peer_id: str, *, is_blocked: bool) -> None:
        revision = self._record_decision("blocks")
        tag = tags.compute_deny_set(self._identity.listing_key, [peer_id]).item()
        signed_revision = revision if is_blocked else -revision
        self._profile.block_revisions.put(tags.to_table_key(tag), signed_revision)

    def _record_decision(self, *names: str) -> int:
        revision = self._context.get_next_revision(self.latest_revision)
        self._identity.setting_revisions |= dict.fromkeys(names, revision)
        self._context.notify_identity_changed()
        return revision

    def _rotate_witness_key(self) -> None:
        self._identity.witness_key = self._context.random(SECRET_BYTES)
        self._identity.rotate_at = None

    def _renew_card(self) -> None:
        """The prekey changes with the card, so that one envelope to each friend carries both."""
        identity, now = self._identity, self._context.now
        if identity.card and abs(identity.card.expires - CARD_LIFETIME - now) > HOUR:
            self._context.channels.key_ring.rotate_prekey(now)
        fields = identity.seed, identity.name, int(now) + CARD_LIFETIME
        identity.card = issue_card(*fields, "", identity.avatar_url)
        if identity.account:
            identity.account_card = issue_card(*fields, identity.account, identity.avatar_url)
