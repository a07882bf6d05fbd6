"""Sequence numbers, and the detection of a second copy of this profile.

A *run* begins each time that the peer goes online. Its id follows the clock, and prefixes every
sequence number. Receivers therefore accept the copy that started last, and their
acknowledgements show the other copy a run that is not its own. Each sequence number has a MAC, so
that a contact cannot pause this peer, or exhaust its run ids, with a forged acknowledgement.
"""

from hmac import compare_digest

from ..crypto.hashing import derive_bytes
from ..state.profile import Profile
from .channels import Channel
from .envelope import COUNTER_BYTES, RUN_BYTES, SEQUENCE_MAC_BYTES

_COUNTS_PER_SECOND = 10_000
_SIMULTANEOUS_START_MILLISECONDS = 2_000
_MAX_CLOCK_SKEW_SECONDS = 600


class RunTracker:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._started_at = 0.0
        self._run = b""
        self._counter = 0
        self._is_saved = False

    def start_run(self, now: float, monotonic: float, after: bytes = b"") -> None:
        """Begin a run whose id also exceeds that of the sequence number `after`."""
        identity = self._profile.identity
        previous = max(identity.run_id, int.from_bytes(after[:RUN_BYTES]))
        identity.run_id = min(max(previous + 1, int(now * 1000)), (1 << 8 * RUN_BYTES) - 1)
        self._run, self._started_at = identity.run_id.to_bytes(RUN_BYTES), monotonic
        self._counter, self._is_saved = 0, False

    def take_sequence(self, monotonic: float) -> bytes:
        """The counter follows the clock, so that it does not reveal the number of envelopes."""
        if not self._is_saved:
            self._profile.mark_identity_dirty()
            self._is_saved = True
        elapsed_count = int((monotonic - self._started_at) * _COUNTS_PER_SECOND)
        self._counter = max(self._counter + 1, elapsed_count)
        prefix = self._get_latest_prefix()
        return prefix + self._compute_mac(prefix)

    def is_foreign(self, sequence: bytes) -> bool:
        """Whether an acknowledged sequence number is another copy's, and later than this one's."""
        prefix, mac = sequence[:-SEQUENCE_MAC_BYTES], sequence[-SEQUENCE_MAC_BYTES:]
        return prefix > self._get_latest_prefix() and compare_digest(mac, self._compute_mac(prefix))

    def is_current(self, sequence: bytes) -> bool:
        return sequence.startswith(self._run)

    def is_superseded(self, channel: Channel, foreign_sequence: bytes, now: float) -> bool:
        """Whether the foreign run began after this one. Otherwise a clock was wrong."""
        started_at = int.from_bytes(foreign_sequence[:RUN_BYTES])
        earliest = self._profile.identity.run_id + _SIMULTANEOUS_START_MILLISECONDS
        is_plausible = earliest < started_at <= (now + _MAX_CLOCK_SKEW_SECONDS) * 1000
        return is_plausible or channel.has_acknowledged_run

    def _get_latest_prefix(self) -> bytes:
        return self._run + self._counter.to_bytes(COUNTER_BYTES)

    def _compute_mac(self, prefix: bytes) -> bytes:
        key = self._profile.identity.pad_key
        return derive_bytes(b"cf2/sequence/", key, prefix, size=SEQUENCE_MAC_BYTES)
