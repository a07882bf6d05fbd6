"""Stores what friends report about their friends: digests, confirmations and picks."""

import numpy as np
from numpy.typing import NDArray

from ...algorithms.pick_scores import combine_pick_scores
from ...algorithms.ranking import Scores, compute_share_weight
from ...algorithms.ranking_ages import BASELINE_DAYS, clamp_day, update_seen_days
from ...crypto import tags
from ...crypto.hashing import compute_fingerprint
from ...crypto.tags import Tags
from ...delivery.publications import Publication, compute_version, publish_message
from ...errors import RemoteProtocolError
from ...limits import DAY, MAX_FRIENDS
from ...state.records import Confirmation, Contact, Digest, Picks
from ...wire.suggestions import (
    MAX_PICKS,
    PICK_DTYPE,
    ConfirmationRequest,
    ConfirmationResponse,
    DigestUpdate,
    PickList,
    RerankRequest,
    Subscription,
)
from .. import policy
from ..context import Component, Context, NotApplicableError
from ..notifications import (
    DigestChanged,
    FriendDropped,
    FriendUpdated,
    MutualFriendsChanged,
)
from .filter_matcher import FilterMatcher

PICK_COUNT = 12
"""How many people each friend selects by coordinates alone."""


class DigestStore(Component):
    def __init__(self, context: Context, matcher: FilterMatcher) -> None:
        super().__init__(context)
        self.counted_tags: dict[str, Tags] = {}
        """For each friend who counts as a mutual friend, every tag that they are known to list."""
        self.truncated_tags: dict[str, Tags] = {}
        """For those whose digest is truncated, the tags in the digest itself."""
        self.weights: dict[str, float] = {}
        self._matcher = matcher

    def start(self) -> None:
        for peer_id in self._profile.digests:
            self._recount(peer_id)

    def are_exact(self, queries: Tags) -> NDArray[np.bool_]:
        """For each tag, return whether every friend who may count has reported on it."""
        has_everyone_reported = all(map(self._has_reported, self._profile.contacts.values()))
        has_everyone_reported &= not policy.has_awaited_account(self._profile, self._context.now)
        is_exact = np.full(len(queries), has_everyone_reported)
        for peer_id, digest_tags in self.truncated_tags.items():
            confirmation = self._profile.confirmations.get(peer_id)
            confirmed = tags.unpack(confirmation.requested_tags if confirmation else b"")
            is_exact &= tags.contains_each(queries, tags.merge_sets(digest_tags, confirmed))
        return is_exact

    def get_friend_tags(self) -> Tags:
        return np.sort(np.fromiter(self._profile.friend_tags.values(), np.uint64))

    def estimate_scores(
        self, queries: Tags, mutual_counts: NDArray[np.integer]
    ) -> NDArray[np.float64]:
        """Return a coordinate score for each tag, from the friends' picks. Negative if none."""
        picks = [*filter(None, map(self._profile.picks.get, self.counted_tags))]
        picked_tags = tags.unpack(b"".join(each.tags for each in picks))
        picked_scores = np.array([score for each in picks for score in each.scores], np.float64)
        return combine_pick_scores(queries, mutual_counts, picked_tags, picked_scores)

    def merge_picks(self, candidates: Scores) -> Tags:
        """Return the `candidates` whom any friend has picked, by descending score."""
        if not self._profile.picks:
            return candidates.tags[:0]
        scores = self.estimate_scores(candidates.tags, candidates.mutual)
        rows = np.flatnonzero(scores >= 0)
        return candidates.tags[rows[(-scores[rows]).argsort(kind="stable")]]

    def request_rerank(self) -> None:
        """Have each friend select by the current coordinates."""
        identity = self._profile.identity
        identity.rerank_revision = self._context.get_next_revision(identity.rerank_revision)
        self._profile.mark_identity_dirty()
        self._context.invalidate_all(RerankRequest)

    def widen_digest(self, peer_id: str, unusable_count: int) -> None:
        """Request enough pages of a truncated digest to make up for its unusable tags."""
        page_count = 1 + -(-unusable_count // self._context.settings.digest_width)
        if page_count > self._profile.digest_pages.get(peer_id, 1):
            self._profile.digest_pages.put(peer_id, page_count)
            self._context.invalidate(peer_id, Subscription)

    def request_confirmations(self, shortlist: Tags) -> None:
        """Have each friend whose digest is truncated report on `shortlist` and the samples."""
        sampled = b"".join(each.tags for held in self._profile.samples.values() for each in held)
        packed = tags.pack(tags.merge_sets(shortlist, tags.unpack(sampled))[:MAX_FRIENDS])
        for peer_id in filter(self._context.can_reach_friend, self.truncated_tags):
            confirmation = self._profile.confirmations.get(peer_id) or Confirmation(b"", b"")
            if confirmation.pending_tags is None and confirmation.requested_tags != packed:
                confirmation.pending_tags = packed
                self._profile.confirmations.put(peer_id, confirmation)
                self._context.invalidate(peer_id, ConfirmationRequest)

    def is_awaiting_online_confirmation(self) -> bool:
        confirmations, sessions = self._profile.confirmations.items(), self._context.sessions
        return any(each.pending_tags is not None and key in sessions for key, each in confirmations)

    def build_subscription(self, contact: Contact) -> Publication:
        peer_id = contact.peer_id
        return publish_message(
            Subscription(self._get_width(peer_id), self._matcher.is_subscribed(peer_id))
        )

    def build_rerank_request(self, friend: Contact) -> Publication | None:
        revision = self._profile.identity.rerank_revision
        if not revision or friend.peer_id not in self.counted_tags:
            return None
        excluded_count = len(self._profile.dismissed) + len(self._profile.blocked)
        request = RerankRequest(revision, min(MAX_PICKS, PICK_COUNT + excluded_count))
        return publish_message(request, is_urgent=False)

    def build_confirmation_request(self, friend: Contact) -> Publication | None:
        if (confirmation := self._profile.confirmations.get(friend.peer_id)) is None:
            return None
        pending = confirmation.pending_tags
        items = confirmation.requested_tags if pending is None else pending
        return Publication(compute_version(items), lambda delta: ConfirmationRequest(*delta), items)

    def handle_mutual_friends_changed(self, event: MutualFriendsChanged) -> None:
        self._recount(event.peer_id)

    def handle_friend_updated(self, event: FriendUpdated) -> None:
        friend = event.friend
        has_new_tag = self._update_friend_tag(friend)
        if has_new_tag and self._context.settings.filters_on_demand:
            for peer_id in self.counted_tags.keys() - self.truncated_tags.keys():
                self._recount(peer_id)
        # A new name, address or key does not affect the counts.
        is_counted = policy.get_witness_key(friend) and friend.peer_id in self.counted_tags
        if has_new_tag or not is_counted:
            self._recount(friend.peer_id)

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        profile = self._profile
        for table in (profile.digests, profile.confirmations, profile.picks, profile.digest_pages):
            table.remove(event.friend.peer_id)
        self.handle_friend_updated(event)

    def handle_update(self, friend: Contact, message: DigestUpdate) -> None:
        peer_id, packed = friend.peer_id, message.added
        if not message.is_snapshot:
            if (base := self._profile.digests.get(peer_id)) is None:
                raise RemoteProtocolError("digest delta has no base")
            packed = tags.apply_delta(base.tags, message.added, message.removed)
        if (tag_count := len(packed) // tags.TAG_BYTES) > (width := self._get_width(peer_id)):
            subscription = self.build_subscription(friend)
            if self._context.get_status(peer_id, Subscription, subscription) != "acknowledged":
                raise NotApplicableError  # it was built for an earlier, greater width
            raise RemoteProtocolError(f"digest has {tag_count} tags; requested width is {width}")
        friend_count, omitted_count = map(
            int.from_bytes, (message.friend_count, message.omitted_count)
        )
        digest = Digest(
            friend_count, packed, omitted_count, message.is_truncated, message.is_incomplete
        )
        self._record_seen_days(digest, self._profile.digests.get(peer_id))
        self._profile.digests.put(peer_id, digest)
        self._recount(peer_id)

    def handle_picks(self, friend: Contact, message: PickList) -> None:
        digest = self._profile.digests.get(friend.peer_id)
        digest_tags = tags.unpack(digest.tags if digest else b"")
        entries = np.frombuffer(message.picks, PICK_DTYPE)
        entries = entries[tags.contains_each(entries["tag"], digest_tags)]
        entries = entries[np.unique(entries["tag"], return_index=True)[1]]
        picks = Picks(tags.pack(entries["tag"]), entries["score"].tolist())
        if picks != self._profile.picks.get(friend.peer_id):
            self._profile.picks.put(friend.peer_id, picks)
            self._recount(friend.peer_id)

    def handle_confirmation(self, friend: Contact, message: ConfirmationResponse) -> None:
        confirmation = self._profile.confirmations.get(friend.peer_id) or Confirmation(b"", b"")
        pending = confirmation.pending_tags
        if pending is not None and compute_fingerprint(pending) == message.fingerprint:
            confirmation.requested_tags, confirmation.pending_tags = pending, None
        elif compute_fingerprint(confirmation.requested_tags) != message.fingerprint:
            raise NotApplicableError  # another copy of this profile requested it
        queries = tags.unpack(confirmation.requested_tags)
        bits = np.frombuffer(message.listed.ljust(len(queries) // 8 + 1, b"\0"), np.uint8)
        is_listed = np.unpackbits(bits, count=len(queries), bitorder="little").view(np.bool_)
        confirmation.listed_tags = tags.pack(queries[is_listed])
        self._profile.confirmations.put(friend.peer_id, confirmation)
        self._recount(friend.peer_id)

    def _record_seen_days(self, digest: Digest, previous: Digest | None) -> None:
        """Date the new tags. One that enters a truncated digest may be an old friendship."""
        today = clamp_day(self._context.now // DAY)
        if (
            not previous
            or not previous.friend_count
            or previous.is_truncated
            or digest.is_truncated
        ):
            digest.baseline_day = today
            return
        digest.baseline_day = min(previous.baseline_day, today)
        day = today if today > digest.baseline_day + BASELINE_DAYS else 0
        digest.seen_days = update_seen_days(
            tags.unpack(previous.tags), previous.seen_days, tags.unpack(digest.tags), day
        )

    def _has_reported(self, contact: Contact) -> bool:
        if contact.peer_id in self.counted_tags:
            return not self._profile.digests[contact.peer_id].is_incomplete
        return not policy.get_witness_key(contact) and not policy.is_awaited(
            contact, self._context.now
        )

    def _recount(self, peer_id: str) -> None:
        digest, friend = self._profile.digests.get(peer_id), self._profile.contacts.get(peer_id)
        for derived in (self.counted_tags, self.truncated_tags, self.weights):
            derived.pop(peer_id, None)
        if digest and digest.friend_count and friend and policy.get_witness_key(friend):
            listed = tags.unpack(digest.tags)
            mutual_count = self._count_mutual_friends(peer_id, digest)
            self.weights[peer_id] = compute_share_weight(mutual_count, digest.friend_count)
            if digest.is_truncated:
                self.truncated_tags[peer_id] = listed
                if confirmation := self._profile.confirmations.get(peer_id):
                    listed = tags.merge_sets(listed, tags.unpack(confirmation.listed_tags))
            self.counted_tags[peer_id] = listed
        self._context.notify(DigestChanged(peer_id))

    def _count_mutual_friends(self, peer_id: str, digest: Digest) -> int:
        if not self._context.settings.filters_on_demand:
            return (self._matcher.get_mutual_bits(peer_id) or 0).bit_count()
        is_mutual = tags.contains_each(self.get_friend_tags(), tags.unpack(digest.tags))
        return digest.omitted_count + int(is_mutual.sum())

    def _get_width(self, peer_id: str) -> int:
        page_count = self._profile.digest_pages.get(peer_id, 1)
        return min(MAX_FRIENDS, self._context.settings.digest_width * page_count)

    def _update_friend_tag(self, friend: Contact) -> bool:
        """Return whether the tag changed."""
        friend_tags, peer_id = self._profile.friend_tags, friend.peer_id
        previous = friend_tags.get(peer_id)
        if policy.get_witness_key(friend) and (key := policy.get_listing_key(friend)):
            tag = tags.compute_tag(tags.derive_opening(key, self._context.peer_id), peer_id)
            if tag != previous:
                friend_tags.put(peer_id, tag)
        else:
            friend_tags.remove(peer_id)
        return previous != friend_tags.get(peer_id)
