"""Publishes training samples to a friend: the mean coordinates of groups of other friends.

The recipient chooses nothing. It gets at most `MAX_GROUPS_PER_FRIEND` disjoint groups, and a group
of users who are not public is replaced only when it is both invalid and 30 days old. Overlapping
groups would let the recipient solve for one member's coordinate.

Responses come from stored data, so they do not reveal who is online.
"""

from itertools import batched
from random import Random

import numpy as np

from ...algorithms import coordinates
from ...algorithms.sampling import GROUP_SIZE, MAX_GROUPS_PER_FRIEND
from ...crypto import tags
from ...crypto.hashing import compute_checksum, derive_bytes
from ...delivery.publications import Publication, compute_version
from ...limits import DAY, SECRET_BYTES
from ...state.records import Contact, SampleGroup
from ...wire.training import CARD_QUERY_DTYPE, Sample, SampleRequest, SampleResponse
from .. import policy
from ..context import Component, Context
from ..notifications import FriendDropped
from ..suggestions.filter_matcher import FilterMatcher
from ..suggestions.introductions import Introductions, Subscriber
from .coordinate_exchange import stack_coordinates

MIN_GROUP_LIFETIME = 30 * DAY
_MIN_CHANGED_MEMBERS = 2  # otherwise the difference of two means is one member's movement


def compute_sample_checksum(sample: Sample) -> int:
    return compute_checksum(sample.tags + sample.coordinate)


class SampleProvider(Component):
    def __init__(
        self, context: Context, introductions: Introductions, matcher: FilterMatcher
    ) -> None:
        super().__init__(context)
        self._introductions = introductions
        self._matcher = matcher
        self._requests = self._profile.received_sample_requests
        self._groups = self._profile.sample_groups

    def build_response(self, friend: Contact) -> Publication | None:
        if (request := self._requests.get(friend.peer_id)) is None:
            return None
        subscriber = self._introductions.get_subscriber(friend)
        if request.held_checksums is not None:
            self._update_groups(subscriber)

        def build_message(_: object) -> SampleResponse:
            samples = self._build_samples(subscriber, request)
            card_coordinates = self._find_card_coordinates(subscriber, request)
            return SampleResponse(request.serial, samples, card_coordinates)

        return Publication(compute_version(request.serial), build_message, is_urgent=False)

    def run_maintenance(self) -> None:
        """Groups outlast the friendship, which the recipient can end and renew at will."""
        contacts = self._profile.contacts
        self._groups.remove_where(
            lambda peer_id, groups: peer_id not in contacts and all(map(self._is_released, groups))
        )

    def handle_friend_dropped(self, event: FriendDropped) -> None:
        self._requests.remove(event.friend.peer_id)
        for group in self._groups.get(event.friend.peer_id, ()):
            group.created_at = self._context.now
            self._groups.mark_dirty(event.friend.peer_id)

    def handle_request(self, friend: Contact, message: SampleRequest) -> None:
        self._requests.put(friend.peer_id, message)
        self._context.invalidate(friend.peer_id, SampleResponse)

    def _find_card_coordinates(
        self, subscriber: Subscriber, request: SampleRequest
    ) -> list[bytes | None]:
        queries = np.frombuffer(request.card_queries, CARD_QUERY_DTYPE)
        indices = subscriber.find_indices(queries["tag"]).tolist()
        results: list[bytes | None] = []
        for index, checksum in zip(indices, queries["checksum"].tolist(), strict=True):
            listed, coordinate = self._introductions.listed.get(index), b""
            if listed and policy.can_attach_coordinate(listed.friend):
                coordinate = self._profile.coordinates.get(listed.friend.peer_id, b"")
            results.append(None if compute_checksum(coordinate) == checksum else coordinate)
        return results

    def _build_samples(self, subscriber: Subscriber, request: SampleRequest) -> list[Sample | None]:
        if request.held_checksums is None:
            return []
        samples: list[Sample | None] = []
        for group in self._groups.get(subscriber.friend.peer_id, ()):
            if members := self._get_members(subscriber, group):
                member_tags = sorted(int(subscriber.row[member.index]) for member in members)
                self._update_mean(subscriber.friend.peer_id, group)
                sample = Sample(tags.pack(np.array(member_tags, np.uint64)), group.coordinate)
                held = request.held_checksums[len(samples) : len(samples) + 1]
                samples.append(None if compute_sample_checksum(sample) in held else sample)
        return samples

    def _update_mean(self, recipient_id: str, group: SampleGroup) -> None:
        packed = [self._profile.coordinates[peer_id] for peer_id in group.member_ids]
        checksums = [*map(compute_checksum, packed)]
        changed_count = sum(
            new != old for new, old in zip(checksums, group.checksums, strict=False)
        )
        if not group.coordinate or changed_count >= (
            1 if group.is_public else _MIN_CHANGED_MEMBERS
        ):
            mean = coordinates.dequantise(stack_coordinates(packed)).mean(axis=0)
            group.coordinate = coordinates.pack(coordinates.quantise(mean))
            group.checksums = checksums
            self._groups.put_deferred(recipient_id, self._groups[recipient_id])

    def _get_members(self, subscriber: Subscriber, group: SampleGroup) -> list[Contact]:
        """Return an empty list unless the subscriber may have a sample of the whole group."""
        members = []
        for peer_id in group.member_ids:
            member = self._profile.contacts.get(peer_id)
            if member is None or not subscriber.is_listed(member.index):
                return []
            if peer_id not in self._profile.coordinates:
                return []
            if group.is_public and not policy.can_attach_coordinate(member):
                return []
            members.append(member)
        return members

    def _is_released(self, group: SampleGroup) -> bool:
        return group.is_public or self._context.now - group.created_at >= MIN_GROUP_LIFETIME

    def _update_groups(self, subscriber: Subscriber) -> None:
        held = self._groups.get(subscriber.friend.peer_id, [])
        groups = [
            group
            for group in held
            if not self._is_released(group) or self._get_members(subscriber, group)
        ]
        if len(groups) < MAX_GROUPS_PER_FRIEND:
            groups += self._create_groups(subscriber, groups)
        if groups != held:
            self._groups.put(subscriber.friend.peer_id, groups)

    def _create_groups(
        self, subscriber: Subscriber, groups: list[SampleGroup]
    ) -> list[SampleGroup]:
        """Group users with similar mutual friend counts. The closest group comes first."""
        indices = self._introductions.find_non_friends(subscriber)
        if indices is None:
            return []
        grouped_ids = {peer_id for group in groups for peer_id in group.member_ids}
        listed = [self._introductions.listed[index].friend for index in indices.tolist()]
        available_ids = self._profile.coordinates.keys() - grouped_ids
        candidates = [friend for friend in listed if friend.peer_id in available_ids]
        if not candidates:
            return []
        seed_parts = self._profile.identity.pad_key, subscriber.friend.peer_id.encode()
        rng = Random(derive_bytes(b"cf2/sample-order/", *seed_parts, size=SECRET_BYTES))
        get_bits = self._matcher.get_mutual_bits
        subscriber_bits = get_bits(subscriber.friend.peer_id) or 0
        closeness = {
            friend.peer_id: (subscriber_bits & (get_bits(friend.peer_id) or 0)).bit_count()
            for friend in candidates
        }
        rng.shuffle(candidates)
        candidates.sort(key=lambda friend: -closeness[friend.peer_id])
        free_count = MAX_GROUPS_PER_FRIEND - len(groups)
        created = self._split_candidates(candidates, free_count)
        created.sort(key=lambda group: -closeness[group.member_ids[0]])
        others = created[1:]
        rng.shuffle(others)
        return (created[:1] + others)[:free_count]

    def _split_candidates(self, candidates: list[Contact], free_count: int) -> list[SampleGroup]:
        """Public users are grouped separately, because the recipient can subtract them."""
        public_ids = [each.peer_id for each in candidates if policy.can_attach_coordinate(each)]
        other_ids = [each.peer_id for each in candidates if not policy.can_attach_coordinate(each)]
        now, public_size = (
            self._context.now,
            min(GROUP_SIZE, 1 + len(public_ids) // (free_count + 1)),
        )
        groups = [
            SampleGroup(member_ids, now, is_public=True)
            for member_ids in batched(public_ids, public_size, strict=False)
        ]
        return groups + [
            SampleGroup(member_ids, now)
            for member_ids in batched(other_ids, GROUP_SIZE, strict=False)
            if len(member_ids) == GROUP_SIZE
        ]
