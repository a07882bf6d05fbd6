"""The training set: some friends, and samples that average the coordinates of their friends.

A score is linear in the other user's coordinate, so the score with a mean coordinate is fitted to
the mean of the members' targets. The digests give each member's mutual friend count.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...algorithms import sampling
from ...algorithms.coordinates import Coordinates, Floats
from ...algorithms.learner import COUNT_EXPONENT
from ...crypto import tags
from ...crypto.hashing import apply_aes
from ...state.records import Contact
from ...wire.training import Sample
from .. import policy
from ..context import Component, Context
from ..notifications import DigestChanged, FriendDropped, FriendUpdated, SessionOpened
from ..scheduler import Steps
from ..suggestions.digest_store import DigestStore
from ..suggestions.filter_matcher import FilterMatcher
from .coordinate_exchange import stack_coordinates
from .sample_fetcher import SampleFetcher

_MAX_MISSED_ROUNDS = 5  # after this many in a row, a friend's samples are replaced
_REFRESHES_PER_ROUND = 8
# Means vary less than single coordinates, so they need more weight against the learner's ridge.
_TOTAL_SAMPLE_WEIGHT = 640
_MAX_WEIGHT_PER_MEMBER = 4.5


class TrainingBatch(NamedTuple):
    """The arguments of `learner.update_model`, for one peer."""

    coordinates: Coordinates
    counts: Floats
    is_friend: NDArray[np.bool_]
    is_present: NDArray[np.bool_]
    sample_weights: None
    fit_weights: Floats


class TrainingSet(Component):
    def __init__(
        self, context: Context, matcher: FilterMatcher, digests: DigestStore, fetcher: SampleFetcher
    ) -> None:
        super().__init__(context)
        self._matcher = matcher
        self._digests = digests
        self._fetcher = fetcher
        self._samples = self._profile.samples
        self._mutual_counts: dict[bytes, float] = {}
        """By the tags of a sample. The count is 0 if a member is not known to be listed."""
        self._missed_rounds: Counter[str] = Counter()
        self._refresh_count = 0
        self._friends: list[Contact] | None = None

    def refresh(self) -> Steps[TrainingBatch]:
        """Update the samples as far as friends respond, and return the training set."""
        for friend in self._select_friends():
            self._matcher.subscribe(friend.peer_id)
        provider_ids = self._select_providers()
        self._samples.remove_where(lambda peer_id, _: peer_id not in provider_ids)
        reachable_ids = [*filter(self._context.can_reach_friend, provider_ids)]
        requested_ids = self._select_due_providers(reachable_ids)
        overdue_ids = yield from self._fetcher.fetch_samples(requested_ids)
        for peer_id in provider_ids:
            if peer_id in overdue_ids or peer_id not in reachable_ids:
                self._missed_rounds[peer_id] += 1
            elif peer_id in requested_ids:
                del self._missed_rounds[peer_id]
        return self._build_batch()

    def handle_digest_changed(self, event: DigestChanged) -> None:
        self._mutual_counts.clear()

    def handle_friend_updated(self, event: FriendUpdated) -> None:
        self._friends = None

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        self._friends = None
        del self._missed_rounds[event.friend.peer_id]

    def handle_session_opened(self, event: SessionOpened) -> None:
        del self._missed_rounds[event.friend.peer_id]

    def _select_friends(self) -> list[Contact]:
        """The order is stable and keyed, so no peer can predict it."""
        if self._friends is None:
            public = [*filter(policy.is_public, self._profile.contacts.values())]
            blocks = b"".join(friend.index.to_bytes(16, "little") for friend in public)
            keys = tags.unpack(apply_aes(self._profile.identity.pad_key, blocks))[::2]
            order = keys.argsort()[: sampling.MAX_FRIEND_NEIGHBOURS]
            self._friends = [public[position] for position in order.tolist()]
        return self._friends

    def _select_providers(self) -> list[str]:
        """Return as many friends as provide the target number of samples."""
        counted, truncated = self._digests.counted_tags, self._digests.truncated_tags
        is_metered = 2 * len(truncated) > len(counted)
        missing_count = sampling.METERED_GROUP_COUNT if is_metered else sampling.GROUP_COUNT
        friend_ids = [each.peer_id for each in self._select_friends()]
        # Unresponsive friends come last, and those who already provide samples come first.
        friend_ids.sort(
            key=lambda key: (
                self._missed_rounds[key] >= _MAX_MISSED_ROUNDS,
                key not in self._samples,
            )
        )
        provider_ids = []
        for peer_id in friend_ids:
            if missing_count > 0 and len(counted.get(peer_id, ())):
                provider_ids.append(peer_id)
                held = self._samples.get(peer_id)
                missing_count -= sampling.MAX_GROUPS_PER_FRIEND if held is None else len(held)
        return provider_ids

    def _select_due_providers(self, peer_ids: list[str]) -> list[str]:
        """Return the providers that have never answered, and some of the others in rotation."""
        answered_ids = [peer_id for peer_id in peer_ids if peer_id in self._samples]
        start = self._refresh_count % max(1, len(answered_ids))
        due_ids = (answered_ids[start:] + answered_ids[:start])[:_REFRESHES_PER_ROUND]
        self._refresh_count += len(due_ids)
        return due_ids + [peer_id for peer_id in peer_ids if peer_id not in self._samples]

    def _count_mutual_friends(self, samples: list[Sample]) -> None:
        """Give each sample the count whose target is the mean of its members' targets."""
        if all(sample.tags in self._mutual_counts for sample in samples):
            return
        self._mutual_counts.clear()
        member_tags = tags.unpack(b"".join(sample.tags for sample in samples))
        counts = np.zeros(len(member_tags))
        for listed in self._digests.counted_tags.values():
            counts += tags.contains_each(member_tags, listed)
        sizes = np.array([len(sample.tags) // tags.TAG_BYTES for sample in samples])
        starts = sizes.cumsum() - sizes
        targets = np.add.reduceat(counts**COUNT_EXPONENT, starts) / sizes
        targets[np.minimum.reduceat(counts, starts) == 0] = 0
        for sample, target in zip(samples, targets.tolist(), strict=True):
            self._mutual_counts[sample.tags] = target ** (1 / COUNT_EXPONENT)

    def _build_batch(self) -> TrainingBatch:
        rows: list[tuple[bytes, float, bool, float]] = []
        for friend in self._select_friends():
            coordinate = self._profile.coordinates.get(friend.peer_id)
            mutual_bits = self._matcher.get_mutual_bits(friend.peer_id)
            if coordinate and mutual_bits is not None:
                rows.append((coordinate, mutual_bits.bit_count(), True, 1))
        samples = [each for held in self._samples.values() for each in held if each.coordinate]
        self._count_mutual_friends(samples)
        member_count = sum(len(sample.tags) for sample in samples) // tags.TAG_BYTES
        member_weight = min(_MAX_WEIGHT_PER_MEMBER, _TOTAL_SAMPLE_WEIGHT / max(1, member_count))
        for sample in samples:
            if count := self._mutual_counts[sample.tags]:
                weight = member_weight * len(sample.tags) / tags.TAG_BYTES
                rows.append((sample.coordinate, count, False, weight))
        packed, counts, is_friend, weights = zip(*rows, strict=True) if rows else ((),) * 4
        return TrainingBatch(
            stack_coordinates(packed)[None],
            np.array([counts], np.float32),
            np.array([is_friend], np.bool_),
            np.ones((1, len(rows)), np.bool_),
            None,
            np.array([weights], np.float32),
        )
