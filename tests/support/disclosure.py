"""Detects messages that disclose a user after that user's revocation was acknowledged."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from commonfinder.plugin import wire_codec
from commonfinder.plugin.crypto import tags
from commonfinder.plugin.protocols.friendship.contacts import ContactManager
from commonfinder.plugin.protocols.transitions import Trigger
from commonfinder.plugin.state.records import State
from commonfinder.plugin.wire.friendship import (
    AddressUpdate,
    CardUpdate,
    ForwardedAddresses,
    GrantUpdate,
)
from commonfinder.plugin.wire.suggestions import CardResponse, DigestUpdate, PickList
from commonfinder.plugin.wire.training import CARD_QUERY_DTYPE, CoordinateUpdate, SampleResponse
from commonfinder.transport import public_key_of

from .peers import get_identity

OWN_DATA_TYPES = AddressUpdate | CardUpdate | CoordinateUpdate | GrantUpdate


class DisclosureWatcher:
    """Checks each message as it is sealed. Users are identified by label."""

    def __init__(self, swarm, monkeypatch):
        self.violations = []
        self.checked_counts = Counter()
        """By message type: how many disclosures of a third user were checked."""
        self.restored = set()
        """Users whose profile may lack their own decisions, which friends have acknowledged."""
        self.rolled_back = set()
        """Users who run from a plain copy, and cannot know that friends' grants are stale."""
        self._swarm = swarm
        self._address_holders = {frozenset(link) for link in swarm.graph.links()}
        self._unacknowledged_endings = set()
        for user in swarm:
            member, intercept = swarm._get_member(user), partial(self._check_message, user)
            member._environment = replace(member._environment, intercept_message=intercept)
            member.peer._context.outbox._intercept = intercept
        set_state = ContactManager._set_state

        def record_state(manager, contact, state, trigger):
            if contact.state is State.LEAVING:
                pair = manager._context.peer_id, contact.peer_id
                if trigger not in (Trigger.ACKNOWLEDGE, Trigger.REMOTE_END):
                    self._unacknowledged_endings.add(pair)
            set_state(manager, contact, state, trigger)

        monkeypatch.setattr(ContactManager, "_set_state", record_state)

    def _check_message(self, sender, receiver_id, message):
        swarm, type_name = self._swarm, type(message).__name__
        receiver, frame = swarm.label(receiver_id), wire_codec().frame(message)
        if isinstance(message, AddressUpdate):
            self._address_holders.add(frozenset((sender, receiver)))
        if isinstance(message, OWN_DATA_TYPES) and (
            receiver_id in swarm[sender].blocked() or swarm[sender].recovering
        ):
            self.violations.append((type_name, sender, receiver, sender))
        packed_tags = self._get_disclosed_tags(sender, receiver_id, message)
        for subject in swarm:
            if subject in (sender, receiver) or not (
                public_key_of(swarm[subject].peer_id) in frame
                or (packed_tags and self._compute_tag(receiver, subject) in packed_tags)
            ):
                continue
            self.checked_counts[type_name] += 1
            if isinstance(message, ForwardedAddresses):
                is_allowed = frozenset((subject, receiver)) in self._address_holders
                is_allowed &= not self._is_revoked(sender, receiver, subject, is_listing=False)
            elif isinstance(message, CardResponse | DigestUpdate | PickList | SampleResponse):
                is_allowed = not self._is_revoked(sender, receiver, subject, is_listing=True)
            else:
                is_allowed = False
            if not is_allowed:
                self.violations.append((type_name, sender, receiver, subject))
        return [message]

    def _get_disclosed_tags(self, sender, receiver_id, message):
        match message:
            case DigestUpdate():
                return message.added
            case PickList():
                return message.picks
            case SampleResponse():
                request = self._swarm[sender]._profile.received_sample_requests[receiver_id]
                queried = np.frombuffer(request.card_queries, CARD_QUERY_DTYPE)["tag"]
                is_answered = [coordinate != b"" for coordinate in message.card_coordinates]
                sampled = b"".join(sample.tags for sample in message.samples if sample)
                return queried[is_answered].tobytes() + sampled
        return b""

    def _compute_tag(self, receiver, subject):
        peer = self._swarm[subject]
        opening = tags.derive_opening(get_identity(peer).listing_key, self._swarm[receiver].peer_id)
        return tags.compute_tag(opening, peer.peer_id).to_bytes(tags.TAG_BYTES, "little")

    def _is_revoked(self, sender, receiver, subject, *, is_listing):
        owner, introducer = self._swarm[subject], self._swarm[sender]
        if not introducer.consent.introducer or introducer.recovering:
            return True
        if subject in self.restored or sender in self.rolled_back:
            return False
        if introducer.peer_id in owner.unacknowledged():
            return False
        contact = owner._profile.contacts.get(introducer.peer_id)
        if contact is None or contact.state not in (State.FRIENDS, State.OFFERED):
            return (owner.peer_id, introducer.peer_id) not in self._unacknowledged_endings
        is_blocked = self._swarm[receiver].peer_id in owner.blocked()
        return is_blocked or contact.is_private or (is_listing and not owner.consent.discoverable)
