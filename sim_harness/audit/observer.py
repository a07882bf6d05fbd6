"""A user who requests everything from each friend, and collects the responses."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import batched

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from commonfinder.plugin.algorithms import coordinates
from commonfinder.plugin.crypto import tags
from commonfinder.plugin.limits import MAX_MUTUAL_THRESHOLD
from commonfinder.plugin.wire.suggestions import (
    MAX_PICKS,
    MAX_REQUESTED_CARDS,
    PICK_DTYPE,
    CardRequest,
    CardResponse,
    DigestUpdate,
    PickList,
    RerankRequest,
)
from commonfinder.plugin.wire.threshold_cards import SealedCard, open_card
from commonfinder.plugin.wire.training import (
    CARD_QUERY_DTYPE,
    MAX_CARD_QUERIES,
    CoordinateUpdate,
    SampleRequest,
    SampleResponse,
)
from commonfinder.transport import Message

from ..swarm import Swarm

Vector = NDArray[np.float64]

_PROBE_STEPS = 12


def unpack_vector(packed: bytes) -> Vector:
    return np.frombuffer(packed, np.int8) / coordinates.STEPS_PER_UNIT


class Observer:
    """Friends are identified by label, and their friends by tag."""

    def __init__(self, swarm: Swarm, label: str) -> None:
        self.label = label
        self.digests: dict[str, set[int]] = {friend: set() for friend in swarm.graph.friends(label)}
        self.friend_coordinates: dict[str, Vector] = {}
        self.means: dict[tuple[int, ...], Vector] = {}
        """The mean coordinate of each group of tags. A card's coordinate is a group of one."""
        self.scores: list[tuple[int, Vector, float]] = []
        """A tag, the observer's coordinate, and the score of the two."""
        self.probe_scores: list[tuple[int, Vector, float]] = []
        """The same for false coordinates."""
        self.named_ids: set[str] = set()
        self.shares: defaultdict[bytes, dict[str, SealedCard]] = defaultdict(dict)
        self._swarm = swarm
        self._last_picks: dict[str, bytes] = {}
        self._queried_tags: dict[str, list[int]] = {}
        self._read_count = self._serial = 0
        self._read_messages(None)

    async def request_cards(self) -> None:
        for friend, listed in self.digests.items():
            for batch in batched(sorted(listed), MAX_REQUESTED_CARDS, strict=False):
                self._serial += 1
                packed = tags.pack(np.array(batch, np.uint64))
                self._swarm.inject(self.label, friend, CardRequest(self._serial, packed))
                if len(listed) > MAX_REQUESTED_CARDS:  # a request replaces the previous one
                    await self._swarm.settle()
        await self._swarm.settle()
        self._read_messages(None)

    async def request_samples_and_scores(self, rng: np.random.Generator | None = None) -> None:
        """With `rng`, claim a random coordinate in order to measure a new dimension."""
        own = np.rint(np.array(self._swarm[self.label].coordinate) * coordinates.STEPS_PER_UNIT)
        claimed = own if rng is None else rng.choice([-_PROBE_STEPS, _PROBE_STEPS], len(own))
        packed = claimed.astype(np.int8).tobytes()
        self._serial += 1
        for friend, listed in self.digests.items():
            self._queried_tags[friend] = sorted(listed)[:MAX_CARD_QUERIES]
            queries = np.array([(tag, 0) for tag in self._queried_tags[friend]], CARD_QUERY_DTYPE)
            self._swarm.inject(
                self.label,
                friend,
                CoordinateUpdate(packed),
                RerankRequest(self._serial, MAX_PICKS),
                SampleRequest(self._serial, (), queries.tobytes()),
            )
        await self._swarm.settle()
        self._read_messages(unpack_vector(packed), is_probe=rng is not None)
        for friend in self.digests if rng is not None else ():
            self._swarm.inject(self.label, friend, CoordinateUpdate(own.astype(np.int8).tobytes()))

    def open_sealed_cards(self, extra_shares: Iterable[SealedCard] = ()) -> set[str]:
        """Return the owners of the sealed cards that open under any assumed threshold."""
        shares = {tag: [*by_friend.values()] for tag, by_friend in self.shares.items()}
        for sealed in extra_shares:
            shares.get(sealed.tag, []).append(sealed)
        owner_ids = set()
        for held in shares.values():
            for threshold in range(1, MAX_MUTUAL_THRESHOLD + 1):
                first, *others = (replace(each, threshold=threshold) for each in held[:threshold])
                if entry := open_card(first, others):
                    owner_ids.add(entry[1].peer_id)
        return owner_ids

    def _read_messages(self, claimed: Vector | None, *, is_probe: bool = False) -> None:
        received = self._swarm.received(self.label)[self._read_count :]
        self._read_count += len(received)
        for each in received:
            if isinstance(message := each.message, PickList):
                if claimed is not None:
                    self._read_picks(each.sender, message, claimed, is_probe)
            elif message is not None:
                self._read_message(each.sender, message)

    def _read_message(self, friend: str, message: Message) -> None:
        match message:
            case DigestUpdate():
                self.digests[friend].update(tags.unpack(message.added).tolist())
            case CoordinateUpdate() if not self.probe_scores:  # another observer may be probing
                self.friend_coordinates[friend] = unpack_vector(message.coordinate)
            case CardResponse():
                self.named_ids.update(card.peer_id for _, card, _ in message.cards)
                for sealed in message.sealed_cards:
                    self.shares[sealed.tag][friend] = sealed
            case SampleResponse():
                for sample in filter(None, message.samples):
                    group = tuple(tags.unpack(sample.tags).tolist())
                    self.means[group] = unpack_vector(sample.coordinate)
                queried = self._queried_tags.get(friend, [])
                for tag, packed in zip(queried, message.card_coordinates, strict=False):
                    if packed:
                        self.means[tag,] = unpack_vector(packed)

    def _read_picks(self, friend: str, message: PickList, claimed: Vector, is_probe: bool) -> None:
        """Unchanged scores show that the friend has refused to use the claimed coordinate."""
        picks, previous = np.frombuffer(message.picks, PICK_DTYPE), self._last_picks.get(friend)
        if message.picks != previous:
            self._last_picks[friend] = message.picks
            target = self.probe_scores if is_probe else self.scores
            target += [(tag, claimed, score) for tag, score in picks.tolist()]
