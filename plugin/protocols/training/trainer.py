"""Holds this peer's model, and schedules its training rounds."""

import io
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from ...algorithms import coordinates, learner
from ...algorithms.coordinates import Floats
from ...algorithms.hinge import Counts
from ...algorithms.learner import Model
from ...errors import InvalidInputError
from ...events import Trained
from ...limits import HOUR
from ...state.records import TrainingState
from ...state.table import SINGLETON_KEY
from ...wire.training import MAX_CARD_QUERIES
from ..context import Component, Context
from ..notifications import CoordinateChanged, DigestChanged
from ..quota import DailyQuota
from ..scheduler import Future, Steps, Timer
from ..suggestions.card_fetcher import CardFetcher
from ..suggestions.digest_store import DigestStore
from .coordinate_exchange import CoordinateExchange
from .sample_fetcher import SampleFetcher
from .training_set import TrainingSet

_MAX_INTERVAL_SECONDS = 12 * HOUR
_FAST_ROUNDS_PER_DAY = 100  # or one friend's continual changes would prevent the back-off
_ROUNDS_PER_RERANK = 16
_DRIFT_HISTORY_LENGTH = 100
_CONVERGED_BACKOFF_FACTOR = 4


def _serialize_model(model: Model) -> bytes:
    with io.BytesIO() as file:
        for array in model:
            np.save(file, array)
        return file.getvalue()


class Trainer(Component):
    model: Model
    state: TrainingState

    def __init__(
        self,
        context: Context,
        exchange: CoordinateExchange,
        digests: DigestStore,
        cards: CardFetcher,
        training_set: TrainingSet,
        fetcher: SampleFetcher,
    ) -> None:
        super().__init__(context)
        self._exchange = exchange
        self._digests = digests
        self._cards = cards
        self._training_set = training_set
        self._fetcher = fetcher
        self.quota = DailyQuota(context, self._profile.training_usage, _FAST_ROUNDS_PER_DAY)
        self._round_count = 0
        self._friend_counts: dict[str, int | None] = {}
        self._last_task: Future[float] | Future[None] | None = None
        self._idle_timer: Timer | None = None
        self._is_round_scheduled = False

    def start(self) -> None:
        if SINGLETON_KEY not in self._profile.training:
            uniforms = (
                np.frombuffer(self._context.random(2 * coordinates.DIMENSIONS), "<u2") / 65536
            )
            model = _serialize_model(learner.create_model(uniforms[None]))
            self._profile.training.put(SINGLETON_KEY, TrainingState(model))
        self.state = self._profile.training[SINGLETON_KEY]
        with io.BytesIO(self.state.model) as file:
            self.model = Model(*[np.load(file) for _ in Model._fields])
        self._friend_counts = {key: self._get_friend_count(key) for key in self._profile.digests}
        self._exchange.publish(coordinates.pack(self.model.published[0]))

    def estimate(self, others: ArrayLike) -> tuple[Counts, Floats]:
        """Return a mutual count and a score for each row of `others`."""
        steps: Floats = np.zeros(0)
        with suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
            steps = np.rint(np.asarray(others, np.float64) * coordinates.STEPS_PER_UNIT)
        if steps.shape[1:] != (coordinates.DIMENSIONS,):
            raise InvalidInputError(f"a coordinate must have {coordinates.DIMENSIONS} numbers")
        is_representable = ((steps >= -128) & (steps <= 127)).all()
        if not is_representable or not coordinates.is_in_range(rows := steps.astype(np.int8)).all():
            raise InvalidInputError("coordinate is not finite, or is out of range")
        counts, scores = learner.estimate_counts(self.model, rows[None])
        return counts[0], scores[0]

    def start_round(self) -> Future[float]:
        """The result is the drift."""
        self._last_task = task = self._context.scheduler.start_task(
            self._run_round(self._last_task)
        )
        return task

    def start_rerank(self) -> Future[None]:
        """If a round has run since the last rerank, refresh what depends on coordinates."""
        self._last_task = task = self._context.scheduler.start_task(self._rerank(self._last_task))
        return task

    def schedule_round(self, _event: object = None) -> None:
        interval = self._context.settings.training_interval
        if interval is None or self._is_round_scheduled or self._is_at_rest():
            return
        if not self._can_reach_friends():
            return
        if self._idle_timer:
            self._idle_timer.cancel()
        elapsed = self._context.now - self.state.last_round_at
        idle_seconds = min(interval * self.state.backoff_factor, _MAX_INTERVAL_SECONDS) - interval
        scheduler = self._context.scheduler
        if elapsed >= 0 and (remaining := round(idle_seconds - elapsed)) > 0:
            self._idle_timer = scheduler.call_later(remaining, self.schedule_round)
        else:
            # The interval also follows a wake-up, so that a burst of changes causes one round.
            self._is_round_scheduled = True
            scheduler.call_later(
                interval, lambda: scheduler.start_task(self._run_scheduled_round())
            )

    def handle_digest_changed(self, event: DigestChanged) -> None:
        """Resume for a changed friendship, but not for changes that training itself causes."""
        friend_count = self._get_friend_count(event.peer_id)
        if self._friend_counts.get(event.peer_id) != friend_count:
            self._friend_counts[event.peer_id] = friend_count
            self.model = learner.reset_tolerance(self.model)
            if self.state.backoff_factor > 1 and self.quota.consume(SINGLETON_KEY):
                self.state.backoff_factor = 1
            self._profile.training.put_deferred(SINGLETON_KEY, self.state)
            self.schedule_round()

    def handle_coordinate_changed(self, event: CoordinateChanged) -> None:
        """Run one more round if training had stopped."""
        if self._is_at_rest():
            self.state.backoff_factor = (
                _MAX_INTERVAL_SECONDS / 2 / (self._context.settings.training_interval or 1)
            )
            self._profile.training.put_deferred(SINGLETON_KEY, self.state)
            self.schedule_round()

    def _is_at_rest(self) -> bool:
        interval = self._context.settings.training_interval or 0
        return (
            self.state.backoff_factor > 1
            and interval * self.state.backoff_factor >= _MAX_INTERVAL_SECONDS
        )

    def _can_reach_friends(self) -> bool:
        context = self._context
        return bool(context.sessions) or any(
            map(context.has_offline_carrier, self._digests.counted_tags)
        )

    def _get_friend_count(self, peer_id: str) -> int | None:
        is_counted = peer_id in self._digests.counted_tags
        return self._profile.digests[peer_id].friend_count if is_counted else None

    def _run_scheduled_round(self) -> Steps[None]:
        if self._can_reach_friends():
            yield from self.start_round().wait()
            is_converged = (
                self.state.backoff_factor == _CONVERGED_BACKOFF_FACTOR or self._is_at_rest()
            )
            if is_converged or self._round_count % _ROUNDS_PER_RERANK == 0:
                yield from self.start_rerank().wait()
        self._is_round_scheduled = False
        self.schedule_round()

    def _run_round(self, previous_task: Future[float] | Future[None] | None) -> Steps[float]:
        if previous_task:
            yield from previous_task.wait()
        batch = yield from self._training_set.refresh()
        state, drift, old_coordinate = self.state, 0.0, self._exchange.own_coordinate
        if batch.counts.size:
            self.model, drifts = learner.update_model(self.model, *batch)
            drift = float(drifts[0])
            self._exchange.publish(coordinates.pack(self.model.published[0]))
        state.model, state.is_reranked = _serialize_model(self.model), False
        state.drifts = (*state.drifts, round(drift, 3))[-_DRIFT_HISTORY_LENGTH:]
        state.last_round_at = self._context.now
        self._round_count += 1
        has_moved = self._exchange.own_coordinate != old_coordinate
        if has_moved and self.quota.consume(SINGLETON_KEY):
            state.backoff_factor = 1
        else:
            state.backoff_factor = min(2 * state.backoff_factor, _MAX_INTERVAL_SECONDS)
        self._profile.training.mark_dirty(SINGLETON_KEY)
        self._context.emit(Trained(drift))
        return drift

    def _rerank(self, previous_task: Future[float] | Future[None] | None) -> Steps[None]:
        """Doing this after every round would be most of the traffic."""
        if previous_task:
            yield from previous_task.wait()
        if self.state.is_reranked:
            return
        self._digests.request_rerank()
        public_tags = [cached.tag for cached in self._profile.cards.values() if cached.coordinate]
        assignments = self._cards.assign_tags(
            np.array(sorted(public_tags), np.uint64),
            MAX_CARD_QUERIES,
            [*self._digests.counted_tags],
        )
        yield from self._fetcher.fetch_card_coordinates(assignments)
        self.state.is_reranked = True
        self._profile.training.mark_dirty(SINGLETON_KEY)
