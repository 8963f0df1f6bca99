"""One attempt while it is under way."""

import asyncio
from collections import deque
from collections.abc import Callable
from math import inf

from scheduler.core.attempt import Attempt, Decision
from scheduler.core.margins import Margin
from scheduler.core.scheduler import Scheduler
from scheduler.core.tokens import Usage
from scheduler.engine.clock import Alarm
from scheduler.engine.states import (
    DONE,
    MOVES,
    RECORDING_START,
    REQUIRE_EXIT,
    TOLD_TO_STOP,
    AttemptEvent,
    AttemptState,
    IllegalMove,
)
from scheduler.model.token_times import TokenTimes, with_pieces
from scheduler.model.work import Hop, Outcome, Phase, Work
from scheduler.senders.sender import Prepared

_CHUNKS_KEPT = 4000


class LiveAttempt:
    """The state of one attempt, and what has been seen of it. Times are on the engine's clock.

    Its sender knows it only as a `Progress`, where the reporting methods are described. Its state
    changes only through `move`, so it is always one that `states.MOVES` allows.
    """

    sent: float | None = None
    first_byte: float | None = None
    tokens: TokenTimes | None = None
    ended = 0.0  # when it was judged
    worker = ""
    usage: Usage | None = None
    phases: tuple[Phase, ...] = ()
    output: deque[str] | None = None  # the latest chunks
    stop_reason: Outcome | None = None  # stands in for what the sender returns
    result: tuple[Outcome, Decision] | None = None  # once it is judged

    def __init__(
        self,
        attempt: Attempt,
        prepared: Prepared,
        core: Scheduler,
        now: Callable[[], float],
        alarm: Alarm,
    ) -> None:
        self.attempt = attempt
        self.prepared = prepared
        self.state = RECORDING_START
        self.queued = core.jobs.since[attempt.job]
        self._core = core
        self._now = now
        self._alarm = alarm

    @property
    def work(self) -> Work:
        return self.prepared.work

    @property
    def hop(self) -> Hop | None:
        return self.prepared.hop

    @property
    def correlation_id(self) -> str:
        return self.prepared.correlation_id

    @property
    def is_stopping(self) -> bool:
        return self.state in TOLD_TO_STOP

    def move(self, event: AttemptEvent) -> AttemptState | None:
        """The new state, or None if the event came too late to change it."""
        old = self.state
        try:
            new = self.state = MOVES[old][event]
        except KeyError:
            raise IllegalMove(old, event) from None
        return None if new is old else new

    def report_sent(self, margin: Margin) -> None:
        if self.state in TOLD_TO_STOP:
            # The sender missed its cancellation, and the job may be back in its queue as unsent.
            raise asyncio.CancelledError
        if self.sent is not None:
            return
        self.sent = now = self._now()
        self._core.sent(self.attempt, self.prepared.config.arrival_margin or margin, now)
        if self.attempt.arrived is None:
            self._alarm.at(self.attempt.arrives_by)

    def report_first_byte(self) -> None:
        self.first_byte = self.attempt.first_byte = now = self._now()
        if self.attempt.arrived is None:
            self._core.arrived(self.attempt, now)
            self._alarm.soon()

    def report_pieces(self, count: int) -> None:
        self.tokens = with_pieces(self.tokens, count, self._now())

    def report_chunk(self, text: str) -> None:
        if self.output is None:
            self.output = deque(maxlen=_CHUNKS_KEPT)
        self.output.append(text)

    def report_done(self) -> None:
        self.move(DONE)

    def require_exit(self) -> None:
        self.move(REQUIRE_EXIT)

    def seconds_left(self) -> float:
        return self.attempt.deadline - self._now()

    def set_timeout(self, seconds: float) -> None:
        if seconds == inf:
            self.attempt.deadline = inf
        else:
            deadline = self._now() + seconds
            self._core.set_deadline(self.attempt, deadline)
            self._alarm.at(deadline)
