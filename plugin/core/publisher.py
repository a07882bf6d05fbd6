"""Rebuilds stale topics from current state, and finds the peers who are due an envelope."""

from ..delivery.channels import Channel
from ..delivery.payload import TOPIC_IDS
from ..models import DeliveryStatus
from ..protocols import policy
from ..protocols.context import MAINTENANCE_INTERVAL_SECONDS, Context, get_topic_bits
from ..protocols.notifications import ChannelClosed
from ..protocols.suggestions.introductions import INTRODUCTION_TOPICS
from ..state.records import Contact, State
from ..wire.friendship import GrantUpdate
from . import pipeline
from .components import Components

_INTRODUCTION_BITS = get_topic_bits(*INTRODUCTION_TOPICS)
_MAX_PEERS_PER_STEP = 256
_MAX_LINK_ENVELOPE_BYTES = 120 * 1024  # below the limit on a message from a stranger
_STATUS_ORDER: tuple[DeliveryStatus, ...] = ("waiting", "sent", "acknowledged")


def get_least_advanced(*statuses: DeliveryStatus) -> DeliveryStatus:
    return min(statuses, key=_STATUS_ORDER.index, default="acknowledged")


class Publisher:
    def __init__(self, context: Context, components: Components) -> None:
        self._context = context
        self._components = components
        self._peer_topics = [
            (TOPIC_IDS[key], build) for key, build in pipeline.build_peer_topics(components).items()
        ]
        offer_topics = pipeline.build_offer_topics(components)
        self._contact_topics = [
            (TOPIC_IDS[key], build, key in offer_topics)
            for key, build in (offer_topics | pipeline.build_friend_topics(components)).items()
        ]

    def get_status(self, contact: Contact) -> DeliveryStatus:
        """Return how far the user's latest decisions that bind `contact` have travelled."""
        context, components, peer_id = self._context, self._components, contact.peer_id
        request = context.profile.requests.get(peer_id)
        if contact.state is State.REQUEST_RECEIVED or contact.has_declined:
            return "acknowledged"
        if request and contact.state is State.REQUEST_SENT:
            return components.router.get_status(request)
        status = components.contacts.get_update_status(peer_id)
        if request and status == "waiting" and request.sent_addresses is not None:
            return components.router.get_status(request)  # the acceptance of a request
        if contact.state is State.LEAVING:
            return status
        grant = components.grants.build_grant_update(contact)
        return get_least_advanced(status, context.get_status(peer_id, GrantUpdate, grant))

    def get_overall_status(self) -> DeliveryStatus:
        """A blocked contact cannot acknowledge through a mailbox, so "sent" is final for them."""
        profile, statuses = self._context.profile, []
        for peer_id, contact in profile.contacts.items():
            status = self.get_status(contact)
            if status != "sent" or not policy.is_blocked(profile, peer_id):
                statuses.append(status)
        return get_least_advanced(*statuses)

    def is_bound(self, contact: Contact) -> bool:
        """Whether `contact` holds no permission that the user has since changed or revoked."""
        if (
            contact.state is State.OFFERED
            and not self._context.channels[contact.peer_id].outbound.has_left_device
        ):
            return True
        is_binding = contact.state in (State.OFFERED, State.FRIENDS, State.LEAVING)
        return not is_binding or self.get_status(contact) == "acknowledged"

    def flush_offer_backlog(self) -> bool:
        """If more than one step's worth of offers is due, publish that many and return True.

        Each answer changes every digest and the shortlist, so the rest of the flush waits.
        """
        contacts = self._context.profile.contacts
        if len(contacts) <= _MAX_PEERS_PER_STEP:
            return False
        offered_ids = [
            peer_id
            for peer_id in self._list_reachable_stale_ids()
            if (contact := contacts.get(peer_id)) and contact.state is State.OFFERED
        ]
        if len(offered_ids) <= _MAX_PEERS_PER_STEP:
            return False
        self._refresh_channels(offered_ids)
        return True

    def flush_updates(self) -> None:
        stale_topics, contacts = self._context.stale_topics, self._context.profile.contacts
        reachable_ids = self._list_reachable_stale_ids()
        subscribers = [
            contact
            for peer_id in reachable_ids
            if stale_topics[peer_id] & _INTRODUCTION_BITS and (contact := contacts.get(peer_id))
        ]
        postponed_ids = self._components.introductions.prepare_rows(subscribers)
        self._refresh_channels([key for key in reachable_ids if key not in postponed_ids])
        if postponed_ids:
            self._context.schedule_flush(immediately=True)

    def take_link_envelopes(self) -> list[tuple[str, list[bytes]]]:
        context, outgoing = self._context, []
        due_ids = [
            key
            for key in context.due_ids
            if key in context.links and not context.has_stale_topics(key)
        ]
        for peer_id in dict.fromkeys([*due_ids, *context.transient_messages]):
            # A stale value may disclose what is no longer allowed.
            if bits := context.stale_topics.get(peer_id, 0) | context.topics_stale_for_all:
                publications = context.channels[peer_id].publications
                for topic in [topic for topic in publications if bits >> topic & 1]:
                    del publications[topic]
            outgoing.append(
                (peer_id, context.seal_envelopes(peer_id, _MAX_LINK_ENVELOPE_BYTES).envelopes)
            )
        return outgoing

    def release_channel(self, peer_id: str) -> None:
        """Drop the state of a peer that is not a contact, once no reply to it is outstanding."""
        context, channel = self._context, self._context.channels.get(peer_id)
        if peer_id in context.profile.contacts or peer_id in context.links:
            return
        if (
            channel
            and (channel.mailboxes or channel.account)
            and (channel.inbound.needs_ack or peer_id in context.due_ids)
        ):
            return
        context.channels.discard(peer_id)
        context.stale_topics.pop(peer_id, None)
        context.due_ids.pop(peer_id, None)
        context.notify(ChannelClosed(peer_id))

    def run_maintenance(self) -> None:
        for peer_id, channel in list(self._context.channels.items()):
            if channel.publications:
                self._context.check_channel(peer_id)
            self.release_channel(peer_id)

    def _list_reachable_stale_ids(self) -> list[str]:
        context = self._context
        if not context.is_online and not context.links:
            return []
        stale_topics = context.stale_topics
        if bits := context.topics_stale_for_all:
            context.topics_stale_for_all = 0
            for peer_id in context.profile.contacts:
                stale_topics[peer_id] = stale_topics.get(peer_id, 0) | bits
        links, has_offline_carrier = context.links, context.has_offline_carrier
        return [key for key in stale_topics if key in links or has_offline_carrier(key)]

    def _refresh_channels(self, peer_ids: list[str]) -> None:
        """Refresh one step's worth of `peer_ids`, and schedule a flush for the rest."""
        context = self._context
        for peer_id in peer_ids[:_MAX_PEERS_PER_STEP]:
            self._refresh_channel(context.channels[peer_id], context.stale_topics.pop(peer_id))
        if len(peer_ids) > _MAX_PEERS_PER_STEP:
            context.schedule_flush(immediately=True)

    def _refresh_channel(self, channel: Channel, stale_bits: int) -> None:
        context, peer_id = self._context, channel.peer_id
        set_publication = context.outbox.set_publication
        if stale_bits:
            for topic, build_for_peer in self._peer_topics:
                if stale_bits >> topic & 1:
                    set_publication(channel, topic, build_for_peer(peer_id))
            contact = context.profile.contacts.get(peer_id)
            is_offered = contact is not None and policy.can_send_offer(context.profile, contact)
            is_friend = is_offered and contact is not None and contact.state is State.FRIENDS
            for topic, build, is_offer_topic in self._contact_topics:
                if stale_bits >> topic & 1:
                    is_allowed = is_offered if is_offer_topic else is_friend
                    set_publication(
                        channel, topic, build(contact) if contact and is_allowed else None
                    )
        has_key = bool(context.channels.key_ring.get_static_key(peer_id))
        if has_key and context.outbox.is_due(channel, context.now):
            context.due_ids[peer_id] = None
            return
        context.due_ids.pop(peer_id, None)
        retry_at = channel.outbound.retry_at
        is_soon = 0 < retry_at - context.now <= MAINTENANCE_INTERVAL_SECONDS
        if is_soon and channel.scheduled_retry_at != retry_at:
            channel.scheduled_retry_at, delay = retry_at, retry_at - context.now + 0.001
            context.scheduler.call_later(delay, lambda: context.check_channel(peer_id))
        self.release_channel(peer_id)
