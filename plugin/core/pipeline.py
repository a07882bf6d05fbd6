"""The builder of each topic, the handlers of each message and notification, and the phases."""

from collections.abc import Callable
from typing import Any

from ..delivery.publications import Publication
from ..protocols import notifications
from ..protocols.notifications import Notification
from ..state.records import Contact
from ..wire import friendship, search, suggestions, training
from ..wire.fields import Message
from .components import Components

Phase = list[Callable[[], None]]
ContactTopics = dict[type[Message], Callable[[Contact], Publication | None]]


def _route[Sender, M: Message](
    message_type: type[M], handler: Callable[[Sender, M], None]
) -> tuple[type[Message], Callable[[Sender, Any], None]]:
    return message_type, handler


def _subscribe[N: Notification](
    notification_type: type[N], *handlers: Callable[[N], None]
) -> tuple[type[Notification], tuple[Callable[[Any], None], ...]]:
    return notification_type, handlers


def build_peer_topics(c: Components) -> dict[type[Message], Callable[[str], Publication | None]]:
    """Topics that any peer may be sent."""
    return {
        friendship.FriendshipUpdate: c.contacts.build_update,
        friendship.RecoveryRequest: c.recovery.build_request,
        friendship.RecoveryResponse: c.recovery.build_response,
    }


def build_offer_topics(c: Components) -> ContactTopics:
    """Topics that accompany an offer of friendship, so that no answer has to be awaited."""
    return {
        friendship.GrantUpdate: c.grants.build_grant_update,
        friendship.AddressUpdate: c.grants.build_address_update,
        friendship.CardUpdate: c.grants.build_card_update,
        suggestions.Subscription: c.digests.build_subscription,
        training.CoordinateUpdate: c.coordinates.build_update,
    }


def build_friend_topics(c: Components) -> ContactTopics:
    return {
        friendship.ForwardedAddresses: c.addresses.build_update,
        friendship.RoutedBatch: c.forwarder.build_batch,
        suggestions.FilterUpdate: c.filter_publisher.build_update,
        suggestions.DigestUpdate: c.digest_publisher.build_digest,
        suggestions.RerankRequest: c.digests.build_rerank_request,
        suggestions.PickList: c.digest_publisher.build_picks,
        suggestions.ConfirmationRequest: c.digests.build_confirmation_request,
        suggestions.ConfirmationResponse: c.digest_publisher.build_confirmation,
        suggestions.CardRequest: c.cards.build_request,
        suggestions.CardResponse: c.card_provider.build_response,
        training.SampleRequest: c.sample_fetcher.build_request,
        training.SampleResponse: c.sample_provider.build_response,
        search.SearchBatch: c.search_queue.build_update,
    }


def build_peer_handlers(c: Components) -> dict[type[Message], Callable[[str, Any], None]]:
    """Messages that any peer may send."""
    return dict(
        [
            _route(friendship.FriendshipUpdate, c.invites.handle_update),
            _route(friendship.RecoveryRequest, c.recovery.handle_request),
            _route(friendship.RecoveryResponse, c.recovery.handle_response),
            _route(friendship.Ping, c.barrier.handle_ping),
            _route(friendship.Pong, c.barrier.handle_pong),
            _route(suggestions.FilterRequest, c.filter_publisher.handle_request),
            _route(suggestions.FilterResponse, c.matcher.handle_response),
            _route(training.CoordinateRequest, c.coordinates.handle_request),
            _route(training.CoordinateResponse, c.coordinates.handle_response),
        ]
    )


def build_friend_handlers(c: Components) -> dict[type[Message], Callable[[Contact, Any], None]]:
    """Messages that are ignored unless their sender is a friend."""
    return dict(
        [
            _route(friendship.GrantUpdate, c.grants.handle_grant),
            _route(friendship.AddressUpdate, c.grants.handle_address),
            _route(friendship.CardUpdate, c.grants.handle_card),
            _route(friendship.ForwardedAddresses, c.addresses.handle_update),
            _route(friendship.RoutedBatch, c.forwarder.handle_batch),
            _route(suggestions.Subscription, c.digest_publisher.handle_subscription),
            _route(suggestions.FilterUpdate, c.matcher.handle_update),
            _route(suggestions.DigestUpdate, c.digests.handle_update),
            _route(suggestions.RerankRequest, c.digest_publisher.handle_rerank_request),
            _route(suggestions.PickList, c.digests.handle_picks),
            _route(suggestions.ConfirmationRequest, c.digest_publisher.handle_confirmation_request),
            _route(suggestions.ConfirmationResponse, c.digests.handle_confirmation),
            _route(suggestions.CardRequest, c.card_provider.handle_request),
            _route(suggestions.CardResponse, c.cards.handle_response),
            _route(training.CoordinateUpdate, c.coordinates.handle_update),
            _route(training.SampleRequest, c.sample_provider.handle_request),
            _route(training.SampleResponse, c.sample_fetcher.handle_response),
            _route(search.SearchBatch, c.search_dispatcher.handle_batch),
        ]
    )


def build_subscriptions(
    c: Components,
) -> dict[type[Notification], tuple[Callable[[Any], None], ...]]:
    """The handlers of each notification, in the order in which they run."""
    return dict(
        [
            _subscribe(
                notifications.OnlineChanged,
                c.recommender.invalidate,
                c.shortlist.invalidate,
                c.trainer.schedule_round,
                c.requests.invalidate,
            ),
            _subscribe(notifications.LinkOpened, c.identity.handle_link_opened),
            _subscribe(
                notifications.LinkClosed,
                c.contacts.handle_link_closed,
                c.matcher.handle_link_closed,
                c.coordinates.handle_link_closed,
                c.barrier.handle_link_closed,
            ),
            _subscribe(notifications.EnvelopeAccepted, c.contacts.handle_envelope_accepted),
            _subscribe(
                notifications.TopicAcknowledged,
                c.contacts.handle_topic_acknowledged,
                c.invites.handle_topic_acknowledged,
                c.grants.handle_topic_acknowledged,
                c.forwarder.handle_topic_acknowledged,
                c.search_queue.handle_topic_acknowledged,
            ),
            _subscribe(
                notifications.ChannelClosed,
                c.contacts.handle_channel_closed,
                c.recovery.handle_channel_closed,
            ),
            _subscribe(
                notifications.SessionOpened,
                c.cards.handle_session_opened,
                c.recommender.invalidate,
                c.searcher.invalidate,
                c.shortlist.invalidate,
                c.training_set.handle_session_opened,
                c.trainer.schedule_round,
                c.requests.invalidate,
            ),
            _subscribe(
                notifications.SessionClosed,
                c.sample_fetcher.handle_session_closed,
                c.cards.handle_session_closed,
                c.shortlist.invalidate,
                c.searcher.invalidate,
                c.recommender.invalidate,
            ),
            _subscribe(
                notifications.StateChanged,
                c.identity.handle_state_changed,
                c.requests.handle_state_changed,
                c.directory.handle_state_changed,
                c.introductions.handle_state_changed,
                c.recovery.check_progress,
                c.registry.invalidate,
                c.coordinates.invalidate,
                c.shortlist.invalidate,
                c.ranker.invalidate,
            ),
            _subscribe(
                notifications.FriendUpdated,
                c.grants.handle_friend_updated,
                c.accounts.handle_friend_updated,
                c.filter_publisher.handle_friend_updated,
                c.matcher.handle_friend_updated,
                c.introductions.handle_friend_updated,
                c.digests.handle_friend_updated,
                c.training_set.handle_friend_updated,
                c.addresses.handle_friend_updated,
                c.forwarder.handle_friend_updated,
                c.search_queue.handle_friend_updated,
                c.searcher.invalidate,
                c.requests.invalidate,
                c.registry.invalidate,
            ),
            _subscribe(
                notifications.FriendDropped,
                c.filter_publisher.handle_friend_updated,
                c.matcher.handle_friend_dropped,
                c.coordinates.handle_friend_dropped,
                c.introductions.handle_friend_updated,
                c.digest_publisher.handle_friend_dropped,
                c.card_provider.handle_friend_dropped,
                c.card_cache.handle_friend_dropped,
                c.digests.handle_friend_dropped,
                c.cards.handle_friend_dropped,
                c.sample_provider.handle_friend_dropped,
                c.sample_fetcher.handle_friend_dropped,
                c.training_set.handle_friend_dropped,
                c.search_profile.handle_friend_dropped,
                c.search_queue.handle_friend_dropped,
                c.recommender.handle_friend_dropped,
                c.searcher.invalidate,
                c.addresses.handle_friend_updated,
                c.forwarder.handle_friend_dropped,
                c.requests.invalidate,
            ),
            _subscribe(
                notifications.IdentityChanged,
                c.identity.update_address_record,
                c.grants.handle_identity_changed,
                c.introductions.handle_identity_changed,
                c.addresses.handle_identity_changed,
                c.forwarder.queue.invalidate,
                c.reveals.handle_identity_changed,
                c.candidate.withdraw_stale_answers,
                c.search_queue.invalidate,
                c.searcher.invalidate,
                c.requests.invalidate,
                c.registry.invalidate,
                c.shortlist.invalidate,
                c.ranker.invalidate,
            ),
            _subscribe(notifications.GrantConflict, c.recovery.handle_grant_conflict),
            _subscribe(notifications.SearchProfileChanged, c.candidate.withdraw_stale_answers),
            _subscribe(notifications.SampleTagsChanged, c.shortlist.invalidate),
            _subscribe(notifications.InvitesChanged, c.registry.invalidate),
            _subscribe(
                notifications.MutualFriendsChanged,
                c.digest_publisher.handle_mutual_friends_changed,
                c.digests.handle_mutual_friends_changed,
                c.addresses.handle_mutual_friends_changed,
            ),
            _subscribe(
                notifications.DigestChanged,
                c.scorer.invalidate,
                c.shortlist.invalidate,
                c.ranker.invalidate,
                c.training_set.handle_digest_changed,
                c.trainer.handle_digest_changed,
                c.requests.invalidate,
            ),
            _subscribe(
                notifications.CoordinateChanged,
                c.coordinates.invalidate,
                c.trainer.handle_coordinate_changed,
            ),
            _subscribe(
                notifications.CardReceived,
                c.identity.handle_card_received,
                c.requests.handle_card_received,
                c.accounts.handle_card_received,
            ),
            _subscribe(
                notifications.CardsChanged,
                c.searcher.invalidate,
                c.shortlist.invalidate,
                c.ranker.invalidate,
            ),
            _subscribe(
                notifications.AccountsChanged,
                c.introductions.handle_accounts_changed,
                c.shortlist.invalidate,
                c.ranker.invalidate,
            ),
            _subscribe(notifications.RequestCompleted, c.accounts.handle_request_completed),
            _subscribe(notifications.MatchRevealed, c.reveals.handle_match_revealed),
            _subscribe(notifications.RequestArrived, c.requests.handle_request_arrived),
        ]
    )


def build_start_phase(c: Components) -> Phase:
    """Runs once. Notifications are dispatched only after all of it."""
    return [
        c.recovery.start,
        c.contacts.start,
        c.identity.update_address_record,
        c.digests.start,
        c.trainer.start,
    ]


def build_maintenance_phase(c: Components) -> Phase:
    """Runs at the start and hourly, to expire and renew."""
    return [
        c.contacts.run_maintenance,
        c.identity.run_maintenance,
        c.grants.run_maintenance,
        c.invites.run_maintenance,
        c.introductions.run_maintenance,
        c.cards.run_maintenance,
        c.card_cache.run_maintenance,
        c.ranker.invalidate,
        c.routes.run_maintenance,
        c.forwarder.run_maintenance,
        c.requests.run_maintenance,
        c.directory.run_maintenance,
        c.addresses.run_maintenance,
        c.registry.run_maintenance,
        c.sample_fetcher.run_maintenance,
        c.sample_provider.run_maintenance,
        c.searcher.run_maintenance,
        c.recommender.run_maintenance,
        c.reveals.run_maintenance,
        c.search_queue.run_maintenance,
        c.candidate.quota.remove_expired,
        c.card_provider.quota.remove_expired,
        c.digest_publisher.quota.remove_expired,
        c.trainer.quota.remove_expired,
    ]


def build_update_phase(c: Components) -> Phase:
    """Runs before every commit, so that derived state is stored with its inputs."""
    return [c.filter_publisher.update, c.matcher.update, c.introductions.update]


def build_flush_phase(c: Components, publish: Callable[[], None]) -> Phase:
    """Runs after a burst of changes, and does the expensive work for other peers."""
    return [
        c.recommender.flush_updates,
        c.searcher.flush_updates,  # before the shortlist, which requests the matches' cards
        c.shortlist.flush_updates,
        c.ranker.flush_updates,
        c.requests.flush_updates,
        publish,  # after everything that marks a topic stale
        c.barrier.flush_updates,  # last, because a pong follows everything that is due
    ]
