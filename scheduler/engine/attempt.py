"""One attempt while it is under way."""

import asyncio
from collections import deque
from math import inf
from typing import Protocol

from scheduler.config.lanes import LaneConfig
from scheduler.core.attempt import Attempt
from scheduler.core.scheduler import Scheduler
from scheduler.core.tokens import Usage
from scheduler.model.work import Hop, Outcome, Phase, Work, correlation_id
from scheduler.system.clock import monotonic

_LIVE_PIECES = 4000


class Driver(Protocol):
    """What runs the core, and has to hear when a report changes what the core waits for."""

    core: Scheduler

    def pump_soon(self) -> None: ...

    def wake_at(self, when: float) -> None: ...


class LiveAttempt:
    """Times are on the monotonic clock."""

    task: asyncio.Task[None] | None = None
    hop: Hop | None = None
    timeout = 0.0
    queued = 0.0
    sent: float | None = None
    first_byte: float | None = None
    first_token: float | None = None
    ended = 0.0
    worker = ""
    usage: Usage | None = None  # as a handler reports it
    phases: tuple[Phase, ...] = ()
    output: deque[str] | None = None
    stop: Outcome | None = None  # why it was told to stop
    winds_down = False  # its outcome waits until the work has really stopped
    is_done = False
    may_miss_cancel = False
    in_runner = False
    settled = False
    recorded = False

    def __init__(
        self, attempt: Attempt, work: Work, config: LaneConfig, run_id: str, driver: Driver
    ) -> None:
        self._driver = driver
        self.attempt = attempt
        self.work = work
        self.config = config
        self.run_id = run_id

    @property
    def correlation_id(self) -> str:
        return correlation_id(self.run_id, self.attempt.serial)

    @property
    def is_stopping(self) -> bool:
        return self.stop is not None

    def report_sent(self, margin: float) -> None:
        self.sent = monotonic()
        if self.attempt.arrived is None:
            arrived_by = self.sent + (self.config.arrival_margin or margin)
            self._driver.core.sent(self.attempt, arrived_by)
            self._driver.wake_at(arrived_by)

    def report_first_byte(self) -> None:
        self.first_byte = monotonic()
        if self.attempt.arrived is None:
            self._driver.core.arrived(self.attempt, self.first_byte)
            self._driver.pump_soon()

    def report_chunk(self, text: str, *, is_token: bool = False) -> None:
        if is_token and self.first_token is None:
            self.first_token = monotonic()
        if self.output is None:
            self.output = deque(maxlen=_LIVE_PIECES)
        self.output.append(text)

    def report_done(self) -> None:
        self.is_done = self.winds_down = True

    def require_exit(self) -> None:
        self.winds_down = True

    def seconds_left(self) -> float:
        return self.attempt.deadline - monotonic()

    def set_timeout(self, seconds: float) -> None:
        if seconds == inf:
            self.attempt.deadline = inf
        else:
            self._driver.core.set_deadline(self.attempt, monotonic() + seconds)
            self._driver.wake_at(self.attempt.deadline)
