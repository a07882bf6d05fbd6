"""Fault injection for a memory swarm. The seed determines every fault."""

import random
from collections.abc import Callable, Iterable

from commonfinder.plugin import InvalidInputError
from commonfinder.plugin.arguments import require_number
from commonfinder.transport import MemoryNetwork

from .lies import LIES, Lie
from .member import Member

_MAX_VALUES = {"latency": 3600, "jitter": 3600, "loss": 1, "duplication": 1}


class Faults:
    """The attributes can be set at any time. Delays need a real or an autojumping clock."""

    def __init__(
        self, network: MemoryNetwork, get_member: Callable[[str], Member], seed: int
    ) -> None:
        self.latency = 0.0
        """Seconds, one way."""
        self.jitter = 0.0
        """The maximum random extra delay in seconds. A link preserves its order."""
        self.loss = 0.0
        """The probability that a write is lost, which breaks its link until it is dialled again."""
        self.duplication = 0.0
        """The probability that a message arrives twice, which no real link does."""
        self._network, self._get_member = network, get_member
        self._random = random.Random(f"{seed}/faults")
        self._partition_indices: dict[str, int] = {}
        self._dishonest_members: list[Member] = []
        network.fault_model = self

    def __setattr__(self, name: str, value: object) -> None:
        """Reject a misspelled attribute, with which a test would pass without its fault."""
        if name in _MAX_VALUES:
            require_number(name, value, 0, _MAX_VALUES[name])
        elif not name.startswith("_") and not hasattr(self, name):
            raise AttributeError(f"unknown fault {name!r}: choose from {', '.join(_MAX_VALUES)}")
        super().__setattr__(name, value)

    def partition(self, *groups: str | Iterable[str]) -> None:
        """Each group of labels reaches only itself. All other users form one more group."""
        label_groups = ([group] if isinstance(group, str) else group for group in groups)
        self._partition_indices = {
            self._get_member(label).peer.peer_id: index
            for index, group in enumerate(label_groups)
            for label in group
        }
        self._network.apply_reachability()

    def lie(self, label: str, lie: str | Lie | None) -> None:
        """Rewrite a user's outgoing messages with `lie`: a name in `LIES`, or a function from a
        message and a `Random` to its replacement messages. None ends the rewriting."""
        if isinstance(lie, str) and lie not in LIES:
            raise InvalidInputError(f"lie is {lie!r}; it must be one of {', '.join(LIES)}")
        member, function = self._get_member(label), LIES[lie] if isinstance(lie, str) else lie
        member.rewrite_message = function and (lambda message: function(message, self._random))
        self._dishonest_members.append(member)

    def heal(self) -> None:
        """End every fault."""
        self.latency = self.jitter = self.loss = self.duplication = 0
        while self._dishonest_members:
            self._dishonest_members.pop().rewrite_message = None
        self.partition()

    # The memory network's `FaultModel` interface.

    def is_reachable(self, one: str, other: str) -> bool:
        return self._partition_indices.get(one) == self._partition_indices.get(other)

    def sample_delay(self) -> float:
        return self.latency + self._random.uniform(0, self.jitter)

    def apply_faults(self, sender: str, receiver: str, frames: list[bytes]) -> list[bytes] | None:
        if self._random.random() < self.loss:
            return None
        copy_counts = (1 + (self._random.random() < self.duplication) for _ in frames)
        return [
            frame for frame, count in zip(frames, copy_counts, strict=True) for _ in range(count)
        ]
